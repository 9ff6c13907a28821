"""Full disks, kills and crowds. tests/c/test_faults.c fails the library's own calls."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from support import f32

# Files cannot grow past 4 KiB.
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
"""

WORK = "print(float(tp.sum(tp.tanh(tp.zeros(300_000, tp.float32).copy()) + 2)))"


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_save_that_is_cut_short_leaves_the_old_file_whole(tmp_path, is_killed):
    np.save(path := tmp_path / "x.npy", [1, 2, 3])
    script = f"""import numpy as np, sys, tinplate as tp
x = tp.asarray(np.ones(5000), device="cpu")
{FULL_DISK.format("SIG_DFL" if is_killed else "SIG_IGN")}
tp.save(sys.argv[1], x)"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert np.load(path).tolist() == [1, 2, 3]
    if is_killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in done.stderr and "x.npy" in done.stderr
        assert os.listdir(tmp_path) == ["x.npy"]


def test_kernels_run_when_the_disk_is_full(fresh):
    assert fresh(FULL_DISK.format("SIG_IGN") + WORK, TINPLATE_DEVICE="cpu") == "600000.0"


def test_a_killed_compiles_folder_is_removed_and_a_live_ones_is_not(fresh, tmp_path):
    (compiler := tmp_path / "cc").write_text(f"#!/bin/sh\nread line < {tmp_path}/pipe\n")
    compiler.chmod(0o700)
    os.mkfifo(tmp_path / "pipe")
    (temporary := tmp_path / "tmp").mkdir()
    (users := temporary / "tinplate-source").mkdir()
    own = {"TINPLATE_DEVICE": "cpu", "TINPLATE_INTERPRET": "never", "TMPDIR": str(temporary)}
    command = [sys.executable, "-c", "import tinplate as tp\n" + WORK]
    stuck = subprocess.Popen(command, env=os.environ | own | {"TINPLATE_CC": str(compiler)})
    with open(tmp_path / "pipe", "w"):  # it opens once the compiler has started
        try:
            assert fresh(WORK, **own) == "600000.0"
            assert len(os.listdir(temporary)) == 2
        finally:
            stuck.kill()
            stuck.wait()
    assert fresh(WORK, TINPLATE_CACHE_DIR=str(tmp_path / "empty"), **own) == "600000.0"
    assert list(temporary.iterdir()) == [users]


def test_processes_share_a_cache_that_one_of_them_deletes(fresh):
    deleting = f"""import os, shutil
{WORK}
shutil.rmtree(os.environ["TINPLATE_CACHE_DIR"], ignore_errors=True)
assert float(tp.max(tp.ones(300_000).copy() * 3)) == 3"""
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda s: fresh(s, TINPLATE_DEVICE="cpu"), [WORK, deleting, WORK, WORK])
    assert list(sums) == ["600000.0"] * 4


def test_a_gpus_own_memory_runs_out_and_comes_back(cuda, fresh):
    if os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.skip("it would starve the tests that run beside it")
    script = """
held = []
try:
    while True:
        held.append(tp.zeros(tp.device().memory // 64, tp.float32))
        tp.eval(held[-1])
except MemoryError as error:
    print(len(held) <= 17, "out of memory" in str(error))
del held
print(float(tp.ones(tp.device().memory // 8, tp.float32).copy().max()))"""
    assert fresh(script, TINPLATE_DEVICE=cuda).split() == ["True", "True", "1.0"]


def test_more_memory_than_there_is(device):
    with pytest.raises(MemoryError, match="out of memory"):
        tp.eval(tp.empty(1 << 50, f32, device=device))
    assert tp.ones(3, f32, device=device).tolist() == [1, 1, 1]
