"""MSL's os_log and assert, in translated kernels."""

import subprocess

import numpy as np
import pytest
import tinplate as tp
from msl_fixtures import HEADER
from msl_fixtures import build as build
from msl_fixtures import device as device
from msl_fixtures import translated as translated
from support import f32, i32


def test_formats(translated, build, put, device, capfd):
    kernel = build("""
    constant os_log LOG("tests", "formats");
    template <class T> void show(T x) { LOG.log_error("%{public}d and %5.2f" "%%", x, x); }
    kernel void k(device float4 *y, uint i [[thread_position_in_grid]]) {
        os_log_default.log("plain \\"text\\"");
        show(-3), show(2.5h);
        LOG.log_debug("%.1v4hlf|%v2hd|%#v2hhx", y[0], short2(-1, 2), char2(-1, 16));
        LOG.log_info("%lu %ld %c %03u %g", ~0ul, -1l << 40, 'A', i + 7, y[0].yz.y);
        LOG.log_fault("%.0v2hf %p", half4(y[0]).wx, (device float *)nullptr + 4);
    }""")
    kernel.launch(put([1, 2, 3.5, 4], f32), threads=1)
    tp.synchronize(device)
    assert capfd.readouterr().out.splitlines() == [
        'plain "text"',
        "-3 and -3.00%",
        "2 and  2.50%",
        "1.0,2.0,3.5,4.0|-1,2|0xff,0x10",
        f"{2**64 - 1} {-(2**40)} A 007 3.5",
        "4,1 0x10",
    ]


CHECKED = """
constexpr int twice(int x) { assert(x < 100); return 2 * x; }
kernel void k(device int *y, uint2 at [[thread_position_in_grid]]) {
    threadgroup int room[twice(16)];
    room[at.x] = y[32 * at.y + at.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (room[31 - at.x] == 1) os_log_default.log("%u", at.y);
    y[32 * at.y + at.x] = twice(room[31 - at.x]);
}"""


def test_an_assert_names_its_line_and_thread(translated, build, put, device, capfd):
    kernel, y = build(CHECKED), put(np.zeros((3, 32)), i32)
    y[2, 1] = 100
    with pytest.raises(
        AssertionError, match=r":4: assert\(x < 100\) failed in thread \(30, 2, 0\)"
    ):
        kernel.launch(y, groups=(1, 3), group=32)
        tp.synchronize(device)

    y = put(np.ones((5000, 32)), i32)
    kernel.launch(y, groups=(1, 5000), group=32)
    assert int(y.sum()) == 2 * y.size
    *lines, last = capfd.readouterr().out.splitlines()
    assert "is full" in last and len(lines) > 100_000 and set(map(int, lines)) <= set(range(5000))


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_command_checks_them(backend, tmp_path):
    (tmp_path / "k.metal").write_text(HEADER + CHECKED)
    words = ["tinplate", "check", tmp_path / "k.metal", "--backend", backend]
    done = subprocess.run(words, capture_output=True, text=True)
    if "NVRTC" in done.stderr and "not found" in done.stderr:
        pytest.skip("NVRTC is not installed")
    assert "is fine" in done.stdout, done.stderr


@pytest.mark.parametrize("definition", ["NDEBUG", "NDEBUG 1"])
def test_ndebug_removes_asserts(translated, device, definition):
    source = f"#define {definition}\n{HEADER} kernel void k() {{ assert(undeclared<1, 2>()); }}"
    tp.compile(source, "msl", device).kernel("k").launch(threads=1)
    tp.synchronize(device)


@pytest.mark.parametrize(
    "call, message",
    [
        ('log("%s", 1)', "no format `%s`"),
        ('log("100%")', "no format `%`"),
        ('log("%*d", 1, 2)', r"no format `%\*`"),
        ('log("%d %d", 1)', "one argument for each"),
        ('log("%f", float2(1))', "a vector needs"),
    ],
)
def test_mistakes(translated, build, call, message):
    with pytest.raises(tp.CompileError, match=message):
        build(f"kernel void k() {{ os_log_default.{call}; }}")
