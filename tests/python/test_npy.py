"""Loading and saving .npy files."""

import io
import os

import numpy as np
import pytest
import tinplate as tp
from ml_dtypes import bfloat16
from support import DTYPES, assert_same, c64, c128, f32, sample


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe 'a' b.npy"


@pytest.mark.parametrize("dtype", [t for t in (*DTYPES, c64, c128) if t is not bfloat16])
def test_both_ways(device, rng, path, dtype):
    for shape in [(), (0, 2), (5,), (3, 4, 2)]:
        host = np.asarray(sample(rng, shape, dtype))
        np.save(path, host)
        x = tp.load(path, device)
        assert_same(x, host)
        tp.save(path, x.T)
        assert_same(x.T, np.load(path))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions_byte_orders_and_fortran_order(device, rng, path, version):
    host = rng.standard_normal((3, 4, 5), f32)
    with open(path, "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(host.astype(">f4")), version)
    assert_same(tp.load(path, device), host)
    np.save(path, (host + 2j).astype(">c8"))
    assert_same(tp.load(path, device), host + 2j)


def test_a_file_of_many_pieces(put, path):
    host = np.arange(5_000_001, dtype=f32)
    tp.save(path, put(host) + 1)
    assert_same(tp.load(path, put(0).device), host + 1)


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


GOOD = saved(np.ones((3, 4), f32))


@pytest.mark.parametrize(
    "content,error,words",
    [
        (b"", ValueError, "cut short"),
        (b"1,2,3\n4,5,6\n", ValueError, "not a .npy"),
        (b"PK\x03\x04 and so on", ValueError, "npz"),
        (GOOD[:-1], ValueError, "needs 48 bytes"),
        (GOOD[:40], ValueError, "cut short"),
        (GOOD[:6] + b"\x09" + GOOD[7:], ValueError, "version 9"),
        (GOOD.replace(b"shape", b"shope"), ValueError, "damaged"),
        (
            GOOD.replace(b"(3, 4), }" + b" " * 20, b"(9999999999999, 9999999999) }"),
            ValueError,
            "too big",
        ),
        (saved(np.ones(2, np.clongdouble)), TypeError, "complex"),
        (saved(np.array(["a"])), TypeError, "text"),
        (saved(np.array([None])), TypeError, "objects"),
        (saved(np.zeros(1, "i4,f4")), TypeError, "structured"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(device, path, content, error, words):
    path.write_bytes(content)
    with pytest.raises(error, match=f"größe.*{words}"):
        tp.load(path, device)


def test_system_errors_are_pythons(put, tmp_path):
    with pytest.raises(FileNotFoundError, match="nope"):
        tp.load(tmp_path / "nope.npy")
    with pytest.raises(IsADirectoryError):
        tp.save(tmp_path, put(1))


def test_a_save_keeps_links_and_permissions_and_a_failed_one_loses_nothing(put, tmp_path, path):
    path.write_bytes(GOOD)
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    with pytest.raises(TypeError, match="bf16"):
        tp.save(link, put([1], bfloat16))
    assert path.read_bytes() == GOOD
    tp.save(link, put([7]))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, np.load(path).tolist()) == (
        True,
        0o640,
        [7],
    )
    assert len(os.listdir(tmp_path)) == 2
