"""NumPy's archives, open files, mapped files and pickles. test_npy.py has plain .npy files."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import tinplate as tp
from ml_dtypes import bfloat16
from support import Counting, assert_same, c64, f16, f32, i32, sample

HOST_TYPES = {
    "text": np.array(["größe", "重"]),
    "dates": np.array(["2024-02-01"], "datetime64[D]"),
    "records": np.array([(1, 2.5)], [("n", "i4"), ("x", "f4")]),
    "long": np.ones(2, np.longdouble),
}

# ---- Archives ----


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_archives_both_ways(device, rng, tmp_path, name):
    hosts = {
        "fortran": np.asfortranarray(sample(rng, (3, 4, 2), f16)),
        "a/größe": sample(rng, 5, c64),
        "flag": np.array(True),
        "none": np.zeros((0, 2), f32),
        "pieces": np.arange(1_100_000, dtype=i32) % 7,
    }
    getattr(np, name)(tmp_path / "theirs", np.arange(3, dtype=">i4"), **hosts, **HOST_TYPES)
    with Counting() as used:
        archive = tp.load(tmp_path / "theirs.npz", device=device)
    assert used.bytes_live == 0
    with archive:
        assert archive.files == [*hosts, *HOST_TYPES, "arr_0"] and "flag" in archive
        assert archive.f.arr_0.tolist() == archive["arr_0.npy"].tolist() == [0, 1, 2]
        assert archive.get("absent") is None and archive["fortran"].flags.f_contiguous
        with Counting() as used:
            loaded = dict(archive)
        assert used.launches == 0
    with pytest.raises(ValueError, match="closed"):
        archive["flag"]

    getattr(tp, name)(tmp_path / "ours", loaded.pop("arr_0")[::-1] + 1, **loaded)
    with np.load(tmp_path / "ours.npz") as theirs:
        assert theirs["arr_0"].tolist() == [3, 2, 1]
        assert bool(theirs.zip.getinfo("flag.npy").compress_type) == (name != "savez")
        for key, host in hosts.items():
            assert loaded[key].device == tp.device(device)
            assert_same(loaded[key], host)
            assert_same(loaded[key], theirs[key])
        for key, host in HOST_TYPES.items():
            for got in (loaded[key], theirs[key]):
                assert (type(got), got.dtype, got.tolist()) == (
                    np.ndarray,
                    host.dtype,
                    host.tolist(),
                )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_anywhere_in_an_archive_is_named_or_harmless(tmp_path, save):
    save(path := tmp_path / "x.npz", x=np.arange(9, dtype=i32))
    good = path.read_bytes()
    path.write_bytes(good[:-30])
    with pytest.raises(zipfile.BadZipFile, match=r"x\.npz.*cut short"):
        tp.load(path)
    refused = 0
    for at in range(len(good)):
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x41]) + good[at + 1 :])
        try:
            with tp.load(path) as archive:
                assert [x.tolist() for x in archive.values()] == [list(range(9))]
        except ValueError as error:
            assert "x.npz" in str(error)
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("linked", [False, True])
def test_a_failed_save_of_an_archive_loses_nothing(tmp_path, linked):
    np.savez(path := tmp_path / "x.npz", old=np.arange(500))
    good, x = path.read_bytes(), tp.ones(9, f32)
    if linked:
        os.link(path, tmp_path / "other.npz")
    for arrays, error, words in [
        ({"b": [None], "allow_pickle": False}, ValueError, "allow_pickle"),
        ({"b": x.astype(bfloat16)}, TypeError, "bfloat16"),
        ({"b": np.ma.masked_equal([1, 2], 1)}, TypeError, "mask"),
        ({"arr_0": x}, ValueError, "arr_0"),
    ]:
        with pytest.raises(error, match=words):
            tp.savez(path, x, a=x, **arrays)
        assert (path.read_bytes(), len(os.listdir(tmp_path))) == (good, 1 + linked)
    with tp.load(path) as old:
        tp.savez(path, new=old["old"][:2])
    with np.load(tmp_path / "other.npz" if linked else path) as new:
        assert {name: x.tolist() for name, x in new.items()} == {"new": [0, 1]}


# ---- Open files ----


class Trickle(io.RawIOBase):
    """As a socket is: it cannot seek, and moves a few bytes at a time."""

    def __init__(self):
        self.data = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.data += data[:50]
        return len(data[:50])

    def read(self, size):
        taken = bytes(self.data[: min(size, 50)])
        del self.data[: len(taken)]
        return taken


def test_open_files_of_several_kinds(device, put, tmp_path):
    host = np.arange(600, dtype=f32).reshape(20, 30)
    tp.save(trickle := Trickle(), put(host).T)
    assert_same(tp.load(trickle, device=device), host.T)
    with gzip.open(tmp_path / "x.gz", "wb") as file:
        for item in (put(host), HOST_TYPES["text"], put(host).sum()):
            tp.save(file, item)
    with gzip.open(tmp_path / "x.gz") as file:
        items = [tp.load(file, device=device).tolist() for _ in range(3)]
    assert items == [host.tolist(), ["größe", "重"], host.sum()]
    tp.savez(file := io.BytesIO(), x=put(host))
    file.seek(0)
    with tp.load(file, device=device) as archive:
        assert_same(archive["x"], host)
    assert not file.closed


def test_mistakes_with_open_files():
    np.save(file := io.BytesIO(), np.ones(9, f32))
    with pytest.raises(ValueError, match="cut short"):
        tp.load(io.BytesIO(file.getvalue()[:-1]))
    with pytest.raises(ValueError, match="max_header_size"):
        tp.load(io.BytesIO(file.getvalue()), max_header_size=20)
    with pytest.raises(TypeError, match="'rb'"):
        tp.load(io.StringIO("text"))


# ---- Pickles ----


class Marker:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.pickle"])
def test_nothing_is_unpickled_unless_that_is_allowed(tmp_path, name):
    content = {"value": Marker(made := tmp_path / "made")}
    tp.save(tmp_path / "x.npy", content)
    tp.savez(tmp_path / "x.npz", value=content)
    (tmp_path / "x.pickle").write_bytes(pickle.dumps(content))

    def read(**options):
        loaded = tp.load(tmp_path / name, **options)
        return np.asarray(loaded["value"] if name == "x.npz" else loaded).item()

    with pytest.raises(ValueError, match=f"{name}.*allow_pickle"):
        read()
    assert not made.exists()
    assert read(allow_pickle=True) == {"value": None} and made.exists()


# ---- Mapped files ----


@pytest.mark.parametrize("where", [None, "cpu"])
def test_each_mmap_mode_is_obeyed(tmp_path, where):
    np.save(path := tmp_path / "x.npy", np.zeros((2, 3), f32, order="F"))
    with Counting() as used:
        reader, writer, private = (tp.load(path, mode, device=where) for mode in ("r", "r+", "c"))
    assert used.bytes_live == 0 and type(reader) is (tp.Array if where else np.memmap)
    with pytest.raises(ValueError, match="read-only"):
        reader[0] = 1
    writer[0] = tp.arange(3, device=where)
    writer += 1
    assert np.load(path).tolist() == reader.tolist() == [[1, 2, 3], [1, 1, 1]]
    private[...] = 9
    assert (float(tp.sum(private)), np.load(path).sum()) == (54, 9)


def test_a_mapping_that_would_lose_writes_or_data_is_refused(device, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(9, ">f4"))
    np.savez(tmp_path / "x.npz", [1])
    for file, options in [
        (path, {"mmap_mode": "w+"}),
        (path, {"mmap_mode": "r+", "device": device}),  # the CPU refuses its order of bytes
        (tmp_path / "x.npz", {"mmap_mode": "r+"}),
    ]:
        with pytest.raises(ValueError, match="mmap_mode"):
            tp.load(file, **options)
    path.write_bytes(cut := path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="cut short"):
        tp.load(path, "r+")
    assert path.read_bytes() == cut
