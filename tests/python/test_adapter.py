"""What is left to NumPy: the host's work, and data that no device can hold."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tinplate as tp
from support import assert_same, f32, i32


def test_our_modules_load_at_first_use_whatever_numpy_has_loaded():
    code = """
import sys, numpy.random, numpy.fft, tinplate
assert "tinplate.random" not in sys.modules and "special" in dir(tinplate)
assert tinplate.fft.__name__ == "tinplate.fft"
from tinplate import *
assert random.__name__ == "tinplate.random" and ones is tinplate.ones"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_text_dates_and_objects_stay_numpys(put):
    names = tp.array(["b", "a", "b"])
    days = tp.arange("2020-01-01", "2020-01-04", dtype="datetime64[D]")
    for found in (names, days, tp.zeros(2, object), tp.full(2, "a"), put([1, 2]).astype(str)):
        assert type(found) is np.ndarray
    values, counts = tp.unique(names, return_counts=True)
    assert values.tolist() == ["a", "b"] and isinstance(counts, tp.Array)
    assert names[tp.argsort(names)].tolist() == ["a", "b", "b"]
    assert tp.where(put([True, False]), "yes", "no").tolist() == ["yes", "no"]
    assert tp.maximum(days, days[1]).tolist() == days[[1, 1, 2]].tolist()
    assert (days + put([1, 1, 1]).astype("m8[D]"))[:2].tolist() == days[1:].tolist()
    assert tp.add.reduce(tp.array(["a", "b"], object)) == "ab"
    assert_same(tp.array(["1.5", "2"]).astype(f32) + put([1, 1], f32), f32([2.5, 3]))


def test_numpys_as_strided_reads_no_wrong_place_and_loses_no_write(put):
    x, as_strided = put(np.arange(6), i32), np.lib.stride_tricks.as_strided
    windows = as_strided(x, (2, 5), x.strides * 2)
    assert windows[1].tolist() == [1, 2, 3, 4, 5] and not windows.flags.writeable
    with pytest.raises(TypeError, match="tinplate's own"):
        as_strided(x[::2], (3,), x[::2].strides)


def test_a_column_of_a_table_is_an_index(put):
    x = put([5, 6, 7], i32)
    assert x[pd.Series([2, 0])].tolist() == x[pd.Series([2, 0, 1]) > 0][::-1].tolist() == [7, 5]


def test_numpys_ufuncs_write_to_our_arrays_where_they_are_told(put):
    special = pytest.importorskip("scipy.special")
    x, out = put([1, 2], f32), put([7, 7], f32)
    assert special.exp10(x, out=out, where=x > 1) is out and out.tolist() == [7, 100]
    tp.frompyfunc(lambda a, b: a + b, 2, 1).at(x, [0, 0], 5)
    assert x.tolist() == [11, 2]


def test_swapped_bytes_stay_numpys(put):
    assert put([1, 2], i32).astype(">i2").tobytes() == tp.array([1, 2], ">i2").tobytes()
    assert tp.array([1, 2], ">i2").tobytes() == b"\0\1\0\2"
    assert put([0, 1, 0, 2], np.uint8).view(">u2").tolist() == [1, 2]
    assert_same(tp.asarray(np.array([1, 2], ">i4")), i32([1, 2]))
    records = put([[2, 1], [1, 5]], i32).view([("a", i32), ("b", i32)])
    assert tp.sort(records, axis=0, order="a").tolist() == [[(1, 5)], [(2, 1)]]
    assert not records.flags.writeable


def test_an_iterator_writes_to_our_arrays(put):
    x, row = put([[1, 2], [3, 4]], i32), put([10, 20], i32)
    with tp.nditer([x, row], op_flags=[["readwrite"], ["readonly"]]) as pairs:
        for a, b in pairs:
            a[...] = a + b
    walk = tp.nditer(x, ["multi_index"], ["readwrite"])
    while not walk.finished:
        walk[0] += 100 * walk.multi_index[0]
        walk.iternext()
    assert [int(a) for a in tp.nditer(x)] == [11, 22, 113, 124]
    with pytest.raises(ValueError, match="read-only"):
        tp.nditer(x, ["external_loop"], ["readwrite"])


def test_views_of_a_mapped_file_or_of_records_write_there(tmp_path):
    tp.save(tmp_path / "x.npy", np.zeros(4, i32))
    records = tp.zeros(4, [("a", i32), ("b", f32)])
    for x in (tp.load(tmp_path / "x.npy", mmap_mode="r+"), records["a"]):
        tp.split(x, 2)[1][:] = 1
        tp.reshape(x, (2, 2))[0, 1] = 2
        assert x.tolist() == [0, 2, 1, 1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_array_that_masks_nothing_yet_stays_masked(put):
    x = put([1, 2], f32)
    masked = tp.ma.masked_invalid(x)
    assert tp.log(masked - 1).mask.tolist() == (x / (masked - 1)).mask.tolist() == [True, False]
    assert tp.copy(tp.ma.masked_less(x, 2), subok=True).tolist() == [None, 2]


def test_masked_arrays_and_tables_keep_their_meaning(put):
    x = put([1, 2, -99], f32)
    masked = tp.ma.masked_where(x < 0, x)
    assert tp.mean(masked) == 1.5
    for found in (x * masked, masked * x, tp.multiply(x, masked), np.multiply(x, masked)):
        assert found.tolist() == [1, 4, None]
    series = pd.Series([1.0, 4.0], ["a", "b"])
    assert tp.sqrt(series).to_dict() == {"a": 1, "b": 2} and tp.sum(series) == 5


def test_text_files(put):
    x, file = put([[1, 2.5], [3, 4]], f32), io.StringIO()
    tp.savetxt(file, x, delimiter=",")
    for load in (tp.loadtxt, tp.genfromtxt):
        found = load(io.StringIO(file.getvalue()), f32, delimiter=",", device=x.device)
        assert found.device == x.device
        assert_same(found, tp.to_numpy(x))


def test_python_functions_are_called_on_the_host(put):
    x = put([[1, 5], [4, 2]], i32)
    assert_same(tp.vectorize(lambda a, b: a if a > b else -a)(x, 3), i32([[-1, 5], [4, -2]]))
    assert_same(tp.apply_along_axis(np.sort, 1, x), i32([[1, 5], [2, 4]]))
    assert tp.frompyfunc(lambda a: a + 1, 1, 1)(x).tolist() == [[2, 6], [5, 3]]
    assert tp.vectorize(tp.sqrt)(x[1, :1]).tolist() == [2]
    assert tp.pad(x, 0, lambda *_: None).device == x.device


def test_no_write_to_a_host_copy_is_lost(put):
    x = put([[1, 5], [4, 2]], i32)
    with pytest.raises(ValueError, match="read-only"):
        tp.apply_along_axis(lambda row: row.fill(0), 0, x)
    tp.add(np.array([1, 2], object), 1, out=x[0], casting="unsafe")
    assert x.tolist() == [[2, 3], [4, 2]]
    host = np.zeros((2, 2))
    tp.fill_diagonal(host, x[1])
    tp.put(host, [1], x[0, 0])
    tp.maximum.at(host, ([1], [0]), x[1, :1])
    assert host.tolist() == [[4, 2], [4, 2]]
    memory = bytearray(2)
    tp.frombuffer(memory, np.uint8)[0] = 7
    assert memory == b"\7\0" and not tp.frombuffer(b"ab", np.uint8).flags.writeable


def test_numpys_modules_take_our_arrays(put):
    x = put([1, -3, 2], f32)
    tp.testing.assert_allclose(tp.sort(tp.roots(tp.poly1d(x))), [1, 2], 1e-6)
    assert tp.poly1d(x)(x).tolist() == [0, 20, 0]
    assert tp.polynomial.Polynomial(x)(2) == 3
    assert tp.emath.sqrt(x[:2] * x[:2] * x[:2] / 3)[1] == 3j
    with pytest.raises(AssertionError, match="Mismatch"):
        tp.testing.assert_array_equal(x, -x)


def test_the_profile_shows_the_transfers(put):
    x = put(np.ones((300, 300), f32))
    with tp.profile() as p:
        tp.apply_along_axis(np.cumsum, 0, x)
    assert [each.name for each in p.transfers] == ["download", "upload"]


def test_functions_pickle_by_name():
    for function in (tp.sum, tp.nanmax, tp.linalg.inv, tp.gcd, tp.hanning):
        assert pickle.loads(pickle.dumps(function)) is function
