"""Devices, queues, the kernel cache, and how the library lives in a process."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from support import KERNELS, example, f32

# Large enough to be compiled. It prints the result and the number of compilations.
WORK = """
x = tp.asarray(np.arange(300_000, dtype=np.float32) % 7)
print(int(tp.argmax(tp.tanh(x - 5) * 2)), tp.stats()["compiles"] > 0)
"""


def test_devices(device):
    found = tp.device(device)
    assert found in tp.devices() and tp.device("cpu") in tp.devices()
    assert found.name and found.memory > 0 and np.dtype(f32) in found.dtypes
    with pytest.raises(tp.DeviceError, match="cuda:99"):
        tp.ones(1, device="cuda:99")
    with pytest.raises(ValueError, match="abacus"):
        tp.ones(1, device="abacus")


def test_a_recorded_list_replays_and_earlier_reads_keep_their_values(device, put):
    x, y = put(np.ones(5000), f32), put(np.zeros(5000), f32)
    commands, queue = tp.Commands(device), tp.Queue(device)
    commands.call(example("axpy"), 2.0, x, y)
    total = commands.call(example("vector_add"), x, y)
    seen = []
    for _ in range(3):
        seen.append(y + 0)
        event = queue.submit(commands)
        x += 1
    assert [float(v[0]) for v in (*seen, total)] == [0, 2, 6, 15]
    commands.call(example("axpy"), 100.0, x, y)
    for _ in range(3):
        queue.submit(commands)
    assert float(y[-1]) == 12 + 3 * 408
    assert 0 < event.seconds() <= event.seconds(queue.mark())


def test_a_timer_runs_what_its_block_left_pending(device, put):
    x = put(np.ones(1 << 20), f32)
    with tp.Timer(device) as timer:
        y = x + 1
    launches = tp.stats()["launches"]
    assert timer.seconds > 0 and tp.to_numpy(y)[0] == 2 and tp.stats()["launches"] == launches


def test_threads(put):
    x = put(np.ones(200_000), f32) * 2
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda i: float((x * i).sum()), range(40)))
    assert sums == [400_000 * i for i in range(40)]


def test_the_disk_cache_serves_a_new_process_and_damage_is_a_miss(device, fresh, tmp_path):
    assert [fresh(WORK, TINPLATE_DEVICE=device) for _ in range(2)] == ["6 True", "6 False"]
    entries = list((tmp_path / "cache" / "kernels").iterdir())
    for damage in (lambda data: data[:-9] + b"123456789", lambda data: data[:100]):
        for entry in entries:
            entry.write_bytes(damage(entry.read_bytes()))
        assert fresh(WORK, TINPLATE_DEVICE=device) == "6 True"
    for entry in entries:
        entry.chmod(0o666)
    assert fresh(WORK, TINPLATE_DEVICE=device) == "6 True"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_cached_cpu_kernel_is_loaded_from_the_same_file_each_time(fresh, tmp_path):
    script = f"""{WORK}
for line in open("/proc/self/maps"):
    if "r-x" in line and {str(tmp_path)!r} in line:
        print(*line.split()[4:])"""
    own = {"TINPLATE_DEVICE": "cpu", "TMPDIR": str(tmp_path)}
    first, second = (sorted(fresh(script, **own).splitlines()[1:]) for _ in range(2))
    assert first == second and first and all(line.count("/cache/kernels/") for line in first)
    (tmp_path / "cache").chmod(0o777)  # now anyone could swap the folder
    assert "/cache/kernels/" not in fresh(script, **own)


def test_no_cache_is_needed(fresh, tmp_path):
    assert fresh(WORK, TINPLATE_DEVICE="cpu", TINPLATE_CACHE_DIR="/dev/null/nowhere") == "6 True"
    assert fresh("tp.configure(disk_cache=False)" + WORK, TINPLATE_DEVICE="cpu") == "6 True"
    assert not os.listdir(tmp_path)


def test_the_cpu_needs_no_compiler(fresh):
    script = f"""{WORK}
a = np.arange(90_000, dtype=np.float32).reshape(300, 300) % 5
product = tp.kernel(open({str(KERNELS / "matmul.tile")!r}).read())(tp.asarray(a), tp.asarray(a))
assert (tp.to_numpy(product) == a @ a).all()
"""
    assert fresh(script, TINPLATE_DEVICE="cpu", PATH="") == "6 False"
    assert fresh("tp.configure(subprocesses=False)" + script, TINPLATE_DEVICE="cpu") == "6 False"
    assert fresh(script, TINPLATE_DEVICE="cpu", TINPLATE_CC="false") == "6 True"


def test_running_out_of_memory_is_recoverable(device, fresh):
    script = """
tp.configure(memory_limit=64 << 20)
held = []
try:
    while True:
        held.append(tp.ones(1 << 20, np.int64))
        tp.eval(held[-1])
except MemoryError as error:
    print(len(held), "limit of 67108864" in str(error))
del held[:4]
print(float(held[-1].sum()))
for size in range(1, 20):
    tp.eval(tp.ones(size * 100_000, np.int64))
print(sum(tp.stats()[name] for name in ("bytes_live", "bytes_cached")) <= 65 << 20)
"""
    assert fresh(script, TINPLATE_DEVICE=device).split() == ["9", "True", "1048576.0", "True"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_has_the_cpu_and_is_told_about_the_gpu(device, fresh):
    script = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
x = tp.ones(1 << 22)
float(x.sum())
if not os.fork():
    try:
        print(float((x + 1).sum()), flush=True)
    except tp.DeviceError as error:
        print(error, flush=True)
    del x
    os._exit(0)
assert os.wait()[1] == 0
"""
    assert ("8388608" if device == "cpu" else "after a fork") in fresh(
        script, TINPLATE_DEVICE=device
    )


def test_exit_with_work_queued_is_silent(device, fresh):
    assert fresh("x = tp.ones(1 << 24) + 1; tp.eval(x); y = x * 2", TINPLATE_DEVICE=device) == ""


def test_exit_finds_no_driver_compiling(device, fresh):
    """Exit destroys a driver's compiler. A slow exit handler gives its thread time to notice."""
    script = """import ctypes
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(500_000), None)
tp.eval(tp.sin(tp.arange(1 << 20)))"""
    assert fresh(script, TINPLATE_DEVICE=device, MESA_SHADER_CACHE_DISABLE="true") == ""
