"""Profiles, and kernels' names in generated code."""

import inspect
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from support import KERNELS, Counting, assert_same, example, f32

N = 1 << 17
STEP = (
    "kernel {}(inout y: f32[n]) grid(n) {{ let i = program_id(0); store(y[i], load(y[i]) + 1); }}"
)
MSL = "kernel void bump(device float *y, uint i [[thread_position_in_grid]]) { y[i] += 1; }"
NATIVE = {
    "cuda": "__global__ void bump(float *y) { y[blockIdx.x * blockDim.x + threadIdx.x] += 1; }",
    "opencl": "kernel void bump(global float *y) { y[get_global_id(0)] += 1; }",
}


def this_line():
    return inspect.currentframe().f_back.f_lineno


def names(activities):
    return [activity.name for activity in activities]


def test_a_fused_kernel_with_its_bytes_and_its_line(device, put):
    x = put(np.ones(N), f32)
    with tp.profile() as p:
        _, line = tp.eval(tp.tanh(x) + 1), this_line()
    (launch,) = p.launches
    assert f"kernel {launch.name}(" in launch.source and "tanh" in launch.source
    assert (launch.bytes, launch.device) == (8 * N, str(tp.device(device)))
    assert (launch.file, launch.line) == (__file__, line)
    assert launch.seconds > 0
    table = str(p)
    assert launch.name in table and f"{__file__}:{line}" in table and "%" in table


def test_bytes_count_only_what_a_kernel_can_touch(fused):
    x, rows = tp.asarray(np.ones((512, 512), f32), device="cpu"), np.arange(4)
    rows = tp.asarray(rows, device="cpu")
    with tp.profile() as p:
        tp.eval(x + x[0])
        tp.eval(x[:-2] + x[1:-1] + x[2:])
        tp.eval(x[rows, rows])
    broadcast, stencil, *gather = (launch.bytes for launch in p.launches)
    assert broadcast == 2 * x.nbytes
    assert stencil == x.nbytes + x[2:].nbytes
    assert 0 < sum(gather) < x.nbytes / 20


def test_every_launch_is_listed(device, put, rng):
    a = put(rng.random((96, 96)), f32)
    with tp.profile() as p, Counting() as used:
        tp.eval(a @ a, tp.cumsum(a, axis=1))
    assert len(p.launches) == used.launches
    assert len(p.compiles) == used.compiles
    assert any("matmul" in name for name in names(p.launches))
    assert all(launch.name in str(p) and launch.bytes for launch in p.launches)


def test_a_solver_is_named_by_its_step():
    a = tp.eye(64, device="cpu")
    with tp.profile() as p:
        tp.eval(tp.linalg.qr(a)[0])
    assert {"lapack_qr", "lapack_form_q"} <= set(names(p.launches))


@pytest.mark.parametrize("language", ["msl", "own"])
def test_native_kernels(device, put, language):
    backend = tp.device(device).backend
    if backend not in (NATIVE if language == "own" else ("cpu", "cuda", "metal")):
        pytest.skip("the back end has no such language")
    language, source = (backend, NATIVE[backend]) if language == "own" else ("msl", MSL)
    y = put(np.zeros(256), f32)
    with tp.profile() as p:
        tp.compile(source, language=language, device=device).kernel("bump").launch(y, threads=256)
    assert [(a.name, a.source, a.bytes) for a in p.launches] == [("bump", source, 1024)]


def test_a_replayed_list_shows_each_launch(device, put):
    y, commands, queue = put(np.zeros(64), f32), tp.Commands(device), tp.Queue(device)
    for name in ("first", "second"):
        commands.call(tp.kernel(STEP.format(name)), y)
    for _ in range(3):
        queue.submit(commands)
    with tp.profile() as p, Counting() as used:
        for _ in range(150):  # more than can wait to be timed
            queue.submit(commands)
    queue.submit(commands)
    assert names(p.launches) == ["first", "second"] * 150 and used.launches == 300
    assert_same(y, np.full(64, 308, f32))


def test_transfers_are_whole_and_waits_have_causes(device, put):
    host, step = np.ones(5 << 20, f32), tp.kernel(STEP.format("first"))
    with tp.profile() as p:
        y = put(host, f32)
        step(y[:64])
        _, line = tp.to_numpy(y), this_line()
    assert [(t.name, t.bytes) for t in p.transfers] == [
        ("upload", 20 << 20),
        ("download", 20 << 20),
    ]
    if device != "cpu":
        wait = p.waits[-1]
        assert (wait.cause, wait.line) == ("the host needs a result", line)
        assert wait.cause in str(p)


def test_compiles_have_causes_and_the_cache_still_hits(fresh):
    script = f"""
axpy = tp.kernel({(KERNELS / "axpy.tile").read_text()!r})
arrays = [tp.asarray(np.ones({N}, t), device="cpu") for t in ("f4", "f4", "f8", "f8")]
with tp.profile() as p:
    axpy(2, *arrays[:2]), axpy(2, *arrays[:2]), axpy(2, *arrays[2:])
print([(c.name, c.cause) for c in p.compiles])"""
    assert fresh(script) == str([("axpy", "first use"), ("axpy", "new types, consts or strides")])
    assert fresh(script) == "[]"


def test_tuning_is_one_wait(fresh):
    source = """kernel tuned<const B in (64, 128)>(inout y: f32[n]) grid(ceil_div(n, B)) {
        store(y[program_id(0) * B +: B], 1); }"""
    script = f"""
y = tp.asarray(np.ones(256, "f4"), device="cpu")
with tp.profile() as p:
    tp.kernel({source!r})(y)
print(len(p.launches), len(p.transfers), [w.cause for w in p.waits])"""
    assert fresh(script) == "1 0 ['its candidates are being timed']"


def test_nested_profiles_and_threads(device, put):
    step, arrays = tp.kernel(STEP.format("first")), [put(np.zeros(64), f32) for _ in range(4)]
    with tp.profile() as outer:
        step(arrays[0])
        with tp.profile() as inner, ThreadPoolExecutor(4) as pool:
            _, line = list(pool.map(lambda y: [step(y) for _ in range(5)], arrays)), this_line()
        step(arrays[0])
    step(arrays[0])
    assert (len(outer.launches), len(inner.launches)) == (22, 20)
    assert {launch.line for launch in inner.launches} == {line}
    assert [a.seconds for a in outer.launches[1:-1]] == [a.seconds for a in inner.launches]


def test_the_trace(device, put, tmp_path):
    y, step = put(np.zeros(64), f32), tp.kernel(STEP.format("first"))
    file = 'a "folder"\\\n\u00e9.py'
    with tp.profile() as p:
        exec(compile("for _ in range(9): step(y)", file, "exec"), {"step": step, "y": y})
    p.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text("utf-8"))["traceEvents"]
    launches = [event for event in events if event.get("cat") == "launch"]
    assert [(e["name"], e["args"]["line"]) for e in launches] == [("first", file + ":1")] * 9
    for event, following, launch in zip(launches, launches[1:], p.launches, strict=False):
        assert event["dur"] == pytest.approx(1e6 * launch.seconds, abs=0.002)
        assert event["ts"] + event["dur"] <= following["ts"] + 1e-4
    with pytest.raises(FileNotFoundError):
        p.save(tmp_path / "absent" / "trace.json")


def test_a_long_run_keeps_its_totals_and_refuses_its_lists():
    y, commands, queue = tp.zeros(1, f32, device="cpu"), tp.Commands("cpu"), tp.Queue("cpu")
    step = tp.kernel(STEP.format("first"))
    for _ in range(1001):
        commands.call(step, y)
    with tp.profile() as p:
        for _ in range(1000):
            queue.submit(commands)
    assert " 1001000 " in str(p)
    with pytest.raises(OverflowError, match="1000 activities were not kept"):
        _ = p.launches


def test_misuse_and_failure(fused):
    x = tp.asarray(np.ones(8), device="cpu")
    with pytest.raises(ZeroDivisionError), tp.profile() as p:
        with pytest.raises(ValueError, match="only after"):
            _ = p.launches
        tp.eval(x + 1)
        raise ZeroDivisionError
    assert len(p.launches) == 1
    with pytest.raises(ValueError, match="one block"), p:
        pass
    with tp.profile() as idle:
        pending = x + 1
    assert idle.launches == [] and "Nothing ran" in str(idle) and pending[0] == 2


@pytest.mark.parametrize("setting", ["1", "0"])
def test_the_environment_profiles_a_whole_program(setting):
    script = f"""
import os, sys, tinplate as tp
tp.configure(threads=1)
tp.kernel({STEP.format("axpy")!r})(tp.zeros(9, "f4", device="cpu"))
os.wait() if os.fork() else sys.exit()"""
    command = ["tinplate", "run", KERNELS / "axpy.tile", "--device", "cpu"]
    for words in [sys.executable, "-c", script], [*command, "alpha=2", "x=f32[9]", "y=f32[9]"]:
        environment = os.environ | {"TINPLATE_PROFILE": setting}
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
        assert done.stderr.count("A profile of") == int(setting)
        assert (" axpy\n" in done.stderr) == (setting == "1")


@pytest.mark.parametrize("target", ["c", "cuda", "opencl", "msl", "wgsl"])
def test_generated_code_is_named_after_its_kernel(target):
    assert "tile_softmax(" in example("softmax").emit(target)


@pytest.mark.parametrize("name", ["main", "float", "__syncthreads", "k" * 255])
def test_any_name_will_do(device, put, name):
    y = put(np.zeros(N), f32)
    with tp.profile() as p:
        tp.kernel(STEP.format(name))(y)
    assert names(p.launches) == [name]
    assert_same(y, np.ones(N, f32))
