"""Kernels that print, assert, or have their accesses checked."""

import subprocess

import numpy as np
import pytest
import tinplate as tp
from support import f32, i32
from test_tile import copies  # noqa: F401

# ruff: noqa: F811

CHECKED = """kernel k(x: i32[n], inout y: i32[n]) grid(n) {
    let i, v = program_id(0), load(x[program_id(0)]);
    assert(v != 13, "unlucky at", i, "of", n);
#line 70 "model.py"
    assert_index(v >= 0, "index ", v, " is negative", sep="");
    if v == 7 { print("seven at", i); }
    store(y[i], load(y[i]) + v);
}"""


def test_print_writes_values_as_python_does(put, capsys, copies):
    source = r"""kernel k(x: f32[4]) grid(copies) { if program_id(0) == copies - 1 {
        let v = load(x[0 +: 4]);
        print("größe \"100%\"", v, v[0] > 0, i8(-3), -(1 << 40), u64(1 << 63), f16(0.1), 1e20);
        print(reshape(arange(4), 2, 2), -inf, nan, sep="|", end=".");
        print();
    } }""".replace("x: f32[4]", "x: f32[4], copies: i64")
    x = put([0.1, 2, -1e-7, 1234567], f32)
    tp.kernel(source)(x, copies)
    tp.synchronize(x.device)
    assert capsys.readouterr().out.splitlines() == [
        f'größe "100%" [0.1, 2.0, -1e-07, 1234567.0] True -3 {-(1 << 40)} {1 << 63} 0.1 1e+20',
        "[[0, 1], [2, 3]]|-inf|nan.",
    ]


def test_a_full_log_says_so_and_keeps_a_failure(put, capsys):
    source = """kernel k(x: i32[n]) grid(n) {
        print(arange(1024));
        assert(program_id(0) < n - 1);
    }"""
    x = put(np.zeros(200), i32)
    with pytest.raises(AssertionError, match="<kernel>:3: assert failed"):
        tp.kernel(source)(x)
        tp.synchronize(x.device)
    *lines, last = capsys.readouterr().out.splitlines()
    assert "is full" in last and set(lines) == {str(list(range(1024)))} and len(lines) > 100
    tp.synchronize(x.device)
    assert not capsys.readouterr().out


def test_a_failure_comes_once_by_the_next_read(put, capsys, copies):
    kernel, last = tp.kernel(CHECKED, file="k.tile"), copies - 1
    y = put(np.zeros(copies), i32)
    for value, error, words in [
        (13, AssertionError, f"^k.tile:3: unlucky at {last} of {copies}$"),
        (-5, IndexError, "^model.py:70: index -5 is negative$"),
    ]:
        with pytest.raises(error, match=words):
            kernel(put([1] * last + [value], i32), y)
            int((y * 2).sum())
    kernel(put([1] * last + [7], i32), y)
    assert y.tolist() == [3] * last + [15]
    assert capsys.readouterr().out == f"seven at {last}\n"


def test_an_assert_of_a_tile_shows_the_element_that_fails(put, copies):
    source = """kernel k(x: f32[n, 64]) grid(n) {
        let v = load(x[program_id(0), 0 +: 64]);
        assert(v < 1, "x", program_id(0), arange(64), "is", v);
    }"""
    x = np.zeros((copies, 64), f32)
    x[-1, 37] = 1.5
    with pytest.raises(AssertionError, match=f"x {copies - 1} 37 is 1.5$"):
        tp.kernel(source)(x := put(x))
        tp.synchronize(x.device)


def test_an_assert_that_holds_adds_no_launch_or_wait(put):
    kernel, x, y = tp.kernel(CHECKED), put([1, 2], i32), put([0, 0], i32)
    kernel(x, y)
    with tp.profile() as p:
        for _ in range(3):
            kernel(x, y)
    assert [launch.name for launch in p.launches] == ["k"] * 3
    assert not p.waits and not p.transfers


def test_reports_under_jit(put, capsys):
    kernel = tp.kernel(CHECKED)

    @tp.jit
    def step(x):
        for _ in range(4):
            kernel(x, tp.zeros_like(x))
        return x + 1

    for _ in range(5):
        assert step(put([0, 7], i32)).tolist() == [1, 8]
    assert step.replays >= 2, step.explain()
    assert capsys.readouterr().out == "seven at 1\n" * 20
    with pytest.raises(AssertionError, match="unlucky at 0"):
        step(put([13, 0], i32)).tolist()


def test_reports_from_a_command_list(put, device, capsys):
    x, y = put([7, 1], i32), put([0, 0], i32)
    commands = tp.Commands(device)
    for _ in range(2):
        commands.call(tp.kernel(CHECKED), x, y)
    for _ in range(3):
        tp.Queue(device).submit(commands)
    assert y.tolist() == [42, 6]
    assert capsys.readouterr().out == "seven at 0\n" * 6
    x[0] = 13
    with pytest.raises(AssertionError, match="unlucky"):
        tp.Queue(device).submit(commands)
        y.tolist()


def test_tuning_reports_nothing(put, capsys):
    source = """kernel k<const B in (1, 2)>(inout y: i32[1]) grid(1) {
        print("once");
        assert(load(y[0]) == 0);
        store(y[0], B);
    }"""
    y = put([0], i32)
    tp.kernel(f"// {np.random.default_rng().random()}\n{source}")(y)
    assert y.tolist() in ([1], [2])
    assert capsys.readouterr().out == "once\n"


def test_a_script_that_ends_with_a_launch_shows_its_prints(fresh, device):
    launch = "tp.kernel('kernel k(x: i32[n]) grid(1) { print(n); }')"
    launch += f"(tp.ones(3, 'i4', device='{device}'))"
    assert fresh(f"print('first')\n{launch}") == "first\n3"


def test_the_command_prints_and_fails(tmp_path, device):
    (tmp_path / "k.tile").write_text(
        'kernel k(out y: f32[n]) grid(1) { print("n is", n); assert(n > 4); }'
    )
    words = ["tinplate", "run", "k.tile", "--device", device, "n=3"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (1, "n is 3\n")
    assert "k.tile:1: assert failed" in done.stderr


@pytest.mark.parametrize(
    "setting,body,words",
    [
        ("1", "store(y[n], 1);", "`store` reaches index 5 on axis 0 of `y`, whose size is 5"),
        ("1", "store(y[0], sum(load(y[arange(4) - 1])));", "`load` reaches index -1"),
        ("1", "atomic_add(y[8 +: 4], 1);", "`atomic_add` reaches index 8"),
        ("1", "store(y[4 +: 2], load(y[9], 0) + load(y[9], mask=n < 0));", None),
        ("all", "store(y[4 +: 2], 1);", "index 5"),
        ("0", "store(y[n], 1);", None),
    ],
)
def test_checking_bounds(put, monkeypatch, setting, body, words):
    monkeypatch.setenv("TINPLATE_CHECK_BOUNDS", setting)
    kernel = tp.kernel(f"kernel k(inout y: i32[n]) grid(1) {{\n{body} }}", file="k.tile")
    y = put(np.zeros(5), i32)
    if words:
        with pytest.raises(IndexError, match=f"k.tile:2: .*{words}"):
            kernel(y)
            y.tolist()
    else:
        kernel(y)
        assert (y + 1).tolist() == [1] * 5
