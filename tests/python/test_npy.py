"""Loading and saving .npy files."""

import contextlib
import fcntl
import io
import os
import pickle
import signal
import subprocess
import sys
import threading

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
HUGE = GOOD.replace(b"(3, 4), }" + b" " * 20, b"(9999999999999, 9999999999) }")
DAMAGED = [
    (b"", ValueError, "cut short"),
    (b"1,2,3\n4,5,6\n", ValueError, "not a .npy"),
    (GOOD[:-1], ValueError, "needs 48 bytes"),
    (GOOD[:40], ValueError, "cut short"),
    (GOOD[:6] + b"\x09" + GOOD[7:], ValueError, "version 9"),
    (GOOD.replace(b"shape", b"shope"), ValueError, "damaged"),
    (GOOD.replace(b"(3, 4)", b"(3, -4"), ValueError, "damaged"),
]


def bad_files(*rows):
    return pytest.mark.parametrize(
        "content,error,words", [*DAMAGED, *rows], ids=lambda x: x if isinstance(x, str) else ""
    )


@bad_files(
    (b"PK\x03\x04 and so on", ValueError, "zip archive is damaged"),
    (GOOD.replace(b"(3, 4)", b"(3,-4)"), ValueError, "negative"),
    (HUGE, ValueError, "cut short"),
    (saved(np.array(["abc"]))[:-1], ValueError, "needs 12 bytes"),
    (saved(np.array([None])), ValueError, "allow_pickle"),
    (pickle.dumps([1]), ValueError, "allow_pickle"),
)
def test_bad_files_are_named(device, path, content, error, words):
    path.write_bytes(content)
    with pytest.raises(error, match=f"größe.*{words}"):
        tp.load(path, device)


@bad_files(
    (b"PK\x03\x04 and so on", ValueError, "npz"),
    (HUGE, ValueError, "too big"),
    (saved(np.ones(2, np.clongdouble)), TypeError, "complex"),
    (saved(np.array(["a"])), TypeError, "text"),
    (saved(np.array([None])), TypeError, "objects"),
    (saved(np.zeros(1, "i4,f4")), TypeError, "structured"),
)
def test_the_c_library_names_what_it_refuses(path, content, error, words):
    path.write_bytes(content)
    with pytest.raises(error, match=f"größe.*{words}"):
        tp._core.load(tp.device("cpu")._handle, os.fsencode(path))


def test_a_pipe_is_read_in_order(device):
    host = np.arange(1_500_000, dtype=f32)
    for cut in (0, 1):
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
            content = saved(host)[: -cut or None]
            feeder = threading.Thread(
                target=lambda c=content: (cat.stdin.write(c), cat.stdin.close())
            )
            feeder.start()
            with pytest.raises(ValueError, match="cut short") if cut else contextlib.nullcontext():
                assert_same(tp.load(f"/dev/fd/{cat.stdout.fileno()}", device=device), host)
            feeder.join()


def test_system_errors_are_pythons(put, tmp_path):
    with pytest.raises(FileNotFoundError, match="nope"):
        tp.load(tmp_path / "nope.npy")
    (tmp_path / "folder.npy").mkdir()
    with pytest.raises(IsADirectoryError):
        tp.save(tmp_path / "folder.npy", put(1))


def test_a_save_keeps_links_and_permissions_and_a_failed_one_loses_nothing(put, tmp_path, path):
    path.write_bytes(GOOD)
    path.chmod(0o640)
    (link := tmp_path / "link.npy").symlink_to(path)
    with pytest.raises(TypeError, match="bfloat16"):
        tp.save(link, put([1], bfloat16))
    assert path.read_bytes() == GOOD
    tp.save(link, put([7]))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, np.load(path).tolist()) == (
        True,
        0o640,
        [7],
    )
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize("name", ["w", "w.npy", "w.dat", "w.NPY", "w.npy.npy"])
def test_the_suffix_is_added_as_by_numpy(tmp_path, name):
    np.save(tmp_path / name, [0])
    (made,) = tmp_path.iterdir()
    tp.save(tmp_path / name, [1, 2], allow_pickle=False)
    assert (list(tmp_path.iterdir()), np.load(made).tolist()) == ([made], [1, 2])


def test_open_files_and_keywords(put):
    tp.save(file := io.BytesIO(), put([1, 2], f32))
    np.save(file, put([[3]]))
    file.seek(0)
    assert [tp.load(file, allow_pickle=True).tolist() for _ in range(2)] == [[1, 2], [[3]]]
    with pytest.raises(TypeError, match="bfloat16"):
        tp.save(file, put([1], bfloat16))
    with pytest.raises(ValueError, match="mmap_mode"):
        tp.load(file, mmap_mode="r+")
    with pytest.raises(EOFError):
        tp.load(file)


def test_a_save_reaches_every_name_of_a_file(tmp_path, path):
    (tmp_path / "second.npy").symlink_to(path.name)
    (first := tmp_path / "first.npy").symlink_to("second.npy")
    tp.save(first, [1])
    assert first.is_symlink() and np.load(path).tolist() == [1]
    os.link(path, other := tmp_path / "other.npy")
    for host in (np.arange(50_000), np.arange(2)):
        tp.save(path, host)
        assert other.read_bytes() == saved(host)


@pytest.mark.skipif(sys.platform != "linux", reason="Python has attributes on Linux alone")
def test_a_save_keeps_the_owner_and_the_attributes(path):
    path.write_bytes(GOOD)
    owner = (12, 34) if os.getuid() == 0 else (os.getuid(), path.stat().st_gid)
    os.chown(path, *owner)
    try:
        os.setxattr(path, "user.origin", b"survey")
    except OSError:
        pytest.skip("the file system has no attributes")
    tp.save(path, [7])
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    assert (os.getxattr(path, "user.origin"), np.load(path).tolist()) == (b"survey", [7])


def save_past_a_limit(path, *, killed, environment=None):
    script = f"""import resource, signal, sys, numpy as np, tinplate as tp
x = tp.asarray(np.ones(5000), device="cpu")
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
tp.save(sys.argv[1], x)"""
    done = subprocess.run(
        [sys.executable, "-c", script, path], env=environment, capture_output=True
    )
    assert done.returncode == (-signal.SIGXFSZ if killed else 1), done.stderr


def test_a_file_that_is_written_in_place_survives_a_full_disk(tmp_path, path):
    path.write_bytes(GOOD)
    os.link(path, tmp_path / "other.npy")
    save_past_a_limit(path, killed=False)
    assert path.read_bytes() == GOOD


NO_NAMELESS_FILES = """
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fcntl.h>
int openat(int, const char *, int, ...);
int open(const char *path, int flags, int mode) {
    if ((flags & O_TMPFILE) != O_TMPFILE) return openat(AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}
int open64(const char *path, int flags, int mode) { return open(path, flags, mode); }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs O_TMPFILE and LD_PRELOAD")
def test_a_killed_save_leaves_nothing_or_what_the_next_one_removes(tmp_path):
    (folder := tmp_path / "saves").mkdir()
    (path := folder / "x.npy").write_bytes(GOOD)
    save_past_a_limit(path, killed=True)
    assert list(folder.iterdir()) == [path]

    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim := str(tmp_path / "shim.so")]
    subprocess.run(build, input=NO_NAMELESS_FILES, text=True, check=True)
    for _ in range(2):
        save_past_a_limit(path, killed=True, environment=os.environ | {"LD_PRELOAD": shim})
    (hidden,) = set(folder.iterdir()) - {path}
    assert path.read_bytes() == GOOD
    with open(hidden) as still_written:
        fcntl.flock(still_written, fcntl.LOCK_EX)
        tp.save(path, [1])
        assert hidden.exists()
    tp.save(path, [2])
    assert (list(folder.iterdir()), np.load(path).tolist()) == ([path], [2])
