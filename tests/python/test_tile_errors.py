"""Mistakes in tile kernels and in their arguments."""

import pytest
import tinplate as tp
from support import example, f32, i32


def compile_body(body, before=""):
    header = "kernel k<const B = 8>(x: f32[n], m: i32[n, n], out y: f32[n]) grid(n) {"
    return tp.kernel(f"{before}{header}\n{body}\n}}", file="k.tile").emit("ir")


def test_an_error_shows_the_place():
    with pytest.raises(tp.CompileError) as caught:
        compile_body("\t/* größe */ store(y[0], nope);")
    assert str(caught.value).splitlines() == [
        "k.tile:2:26: unknown name `nope`",
        "\t/* größe */ store(y[0], nope);",
        "\t" + " " * 24 + "^",
    ]


@pytest.mark.parametrize(
    "body,words",
    [
        ("let a = 1", "expected `;`"),
        ("let a = 1 < 2 < 3;", "cannot be chained"),
        ("let a = 1.5f;", "no suffix"),
        ("for i in 0..3 {}", "a loop takes range"),
        ("let a = 1.5.2;", "cannot have a point"),
        ("let a = 99999999999999999999;", "too large"),
        ("let a = u8(1) + 256;", "does not fit in u8"),
        ("let a = f16(1) * 1e9;", "does not fit in f16"),
        ("let a = n + 0.5;", "expected i64, but this is a float"),
        ("let a = load(x[0]) + n;", "has f32 and i64"),
        ("let a = exp(n);", "takes floats"),
        ("let a = max(load(x[0 +: B]), 0);", "use `maximum`"),
        ("let a = arange(6);", "power of two"),
        ("let a = arange(n);", "constant integer"),
        ("let a = zeros(f32, B, 16384);", "with B = 8"),
        ("let a = arange(4) + arange(8);", r"\[4\] and \[8\] do not broadcast"),
        ("let a = load(m[arange(4) +: 4, 0]);", "start at a scalar"),
        ("let a = load(m[:, 0]);", r"start \+: SIZE"),
        ("let a = load(x[0 +: 4], mask=arange(8) > 1);", "does not fit a place"),
        ("let a = load(x[0], 1, fill=2);", "given twice"),
        ("store(y[0], 1, musk=true);", "no option `musk`"),
        ("let a = arange(4)[4];", "outside the tile's axis"),
        ("let a = arange(4)[0, 0];", "1 axes, but 2"),
        ("let a = concat(arange(4), arange(2));", "power of two"),
        ("let a = concat(zeros(f32, 2, 4), zeros(f32, 2, 2));", "cannot be joined"),
        ("let a = scan(maximum, arange(4));", "name of a fn"),
        ("let a = popcount(1.5);", "takes integers"),
        ("let a = exp2(n);", "takes floats"),
        ("let a = random_bits(-1, n);", "does not fit in u64"),
        ("let a = random_normal(1, n, f16);", "f32 or f64"),
        ("break;", "not in a loop"),
        ("while true { continue; }", "never ends"),
        ("let a, b = 1;", "expected 2 values"),
        ("let a = (1, 2) + 1;", "gives 2 values"),
        ('let a = "text";', "take strings"),
        ('print("open);', "not closed"),
        ('print("\\q");', "escapes"),
        ("assert(n);", "expected bool"),
        ("assert(n > 0" + ", n" * 17 + ");", "16 values"),
        ("let a = 1; #line 3", "a line of its own"),
        ("let a = load(m[0]);", "2 axes"),
        ("let a = load(x[0:4]);", r"start \+: SIZE"),
        ("let a = x[0];", "load"),
        ("let a = dot(zeros(f32, 2, 4), zeros(f32, 2, 4));", r"\[M, K\]"),
        ("let a = sum(arange(4), axis=1);", "no axis 1"),
        ("let a = program_id(1);", "axes are 0 to 0"),
        ("let a = 1; a = 2;", "only a `var`"),
        ("var a = 0.0; a = zeros(f32, 4);", "does not fit a place"),
        ("y[0] = 1;", "store"),
        ("store(x[0], 1);", "read-only"),
        ("store(y[0], n);", r"f32\(\.\.\.\)"),
        ("if arange(4) > 1 {}", "`where`"),
        ("if n {}", "must be a bool"),
        ("while true {}", "never ends"),
        ("for i in range(0, 4, 0) {}", "step"),
        ("return 1;", "returns nothing"),
        ("/* open", "never closed"),
        ("let é = 1;", "outside ASCII"),
        ("let a = " + "(" * 5000, "nests more than"),
        ("let a = 1" + " + 1" * 5000 + ";", "nests more than"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_in_a_body(body, words):
    with pytest.raises(tp.CompileError, match=rf"k\.tile:\d+:\d+: .*{words}"):
        compile_body(body)


def test_an_error_in_a_fn_names_each_call_where_it_came_from():
    fns = 'fn inner(a) { return exp(a); }\n#line 40 "model.py"\nfn outer(a) {\nreturn inner(a); }\n'
    with pytest.raises(tp.CompileError) as caught:
        compile_body("#line 7\nlet a = outer(n);", fns)
    first, _, _, *notes = str(caught.value).splitlines()
    assert first == "k.tile:1:22: `exp` takes floats, not i64"
    assert notes == ["model.py:41: in this call of `inner`", "model.py:7: in this call of `outer`"]


@pytest.mark.parametrize(
    "body,hint",
    [
        ("var total = 0; total += load(x[0]);", "f32(...)"),
        ("let a = load(m[0, 0]) + n;", "i64(...)"),
        ("let a = u32(1) + i32(1);", "i64(...)"),
        ("var total = 0; total = load(x[0]);", "should be f32"),
        ("let a: i32 = n;", "should be i64"),
    ],
)
def test_no_hint_advises_a_conversion_that_truncates(body, hint):
    with pytest.raises(tp.CompileError) as caught:
        compile_body(body)
    assert str(caught.value).splitlines()[0].endswith(hint)


@pytest.mark.parametrize(
    "fns,words",
    [
        ("fn f(a) { return f(a); }", "cannot call itself"),
        ("fn f(a) { if a > 0 { return 1; } }", "without returning"),
        ("fn f(a, b) { return a; }", "takes 2 arguments"),
        ("fn f(a) { if a > 0 { return 1, 2; } return 3; }", "an earlier return has 2"),
        ("fn g(a, b) { return a, b; } fn f(a) { return scan(g, arange(4)); }", "each of the 1"),
        ("fn g() { break; } fn f(a) { for i in range(a) { g(); } return a; }", "not in a loop"),
        ("fn f(a) { return a; } fn f(a) { return a; }", "defined twice"),
        (
            "fn g0(a) { return a * a; }"
            + "".join(f"fn g{i + 1}(a) {{ return g{i}(g{i}(a)); }}" for i in range(40))
            + "fn f(a) { return g40(a); }",
            "operations",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_in_fns(fns, words):
    with pytest.raises(tp.CompileError, match=words):
        compile_body("let a = f(n);", fns)


@pytest.mark.parametrize(
    "text,words",
    [
        ("", "no kernel"),
        ("kernel k(x: f32[n]) {}", "grid"),
        ("kernel k(x: float[n]) grid(n) {}", "unknown name `float`"),
        ("kernel k(x: f32[n]) grid(m) {}", "unknown name `m`"),
        ("kernel k(x: f32[n], x: f32) grid(n) {}", "declared twice"),
        ("kernel k(out x: f32) grid(1) {}", "only a tensor"),
        ("kernel k(x: f32[n]) grid(1, 1, 1, 1) {}", "three axes"),
        ("kernel k<const A = B, const B = 1>() grid(1) {}", "declared before"),
        ("kernel k<const A = 0.5>() grid(A) {}", "not an integer"),
        ("kernel k<T, const A: T>() grid(1) {}", "a fixed one"),
        ("kernel k(out x: f32[n] = none) grid(1) {}", "only an input"),
    ],
)
def test_mistakes_in_a_signature(text, words):
    with pytest.raises(tp.CompileError, match=words):
        tp.kernel(text)


def test_a_file_of_several_kernels_needs_a_name():
    text = "\ufeffkernel a() grid(1) {}\r\nkernel b() grid(1) {}"
    assert tp.kernel(text, "b").name == "b"
    with pytest.raises(ValueError, match="several"):
        tp.kernel(text)


def test_mistakes_in_a_call(put):
    axpy, x = example("axpy"), put([1, 2], f32)
    for error, words, args, named in [
        (ValueError, r"`y` has shape \(3,\).* n = 2", (1, x, put([1, 2, 3], f32)), {}),
        (ValueError, "rank 1", (1, x, put([[1]], f32)), {}),
        (TypeError, "`y` must hold f32, but holds i32", (1, x, put([1, 2], i32)), {}),
        (TypeError, "`y` is missing", (1, x), {}),
        (TypeError, "`alpha` must be a number", (x, x, x), {}),
        (TypeError, "`x` must be a tinplate array", (1, 2, x), {}),
        (TypeError, "arrays, numbers and types", (1, [1, 2], x), {}),
        (TypeError, "3 arguments by position", (1, x, x, 4), {}),
        (TypeError, "given twice", (1, x, x), {"x": x}),
        (TypeError, "no parameter called `C`", (1, x, x), {"C": 4}),
        (TypeError, "cannot be a float", (0.5, put([1], i32), put([1], i32)), {}),
        (OverflowError, "does not fit in i32", (2**40, put([1], i32), put([1], i32)), {}),
        (ValueError, "read-only", (1, x, tp.broadcast_to(x[:1], 2)), {}),
        (tp.CompileError, "B is 100", (1, x, x), {"B": 100}),
        (tp.CompileError, "B = 131072", (1, x, x), {"B": 2**17}),
    ]:
        with pytest.raises(error, match=words):
            axpy(*args, **named)
    assert x.tolist() == [1, 2]
