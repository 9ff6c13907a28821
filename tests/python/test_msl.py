"""Metal's language: kernels, their arguments, grids, lanes and mistakes."""

import os
import platform
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from conftest import DEVICES
from ml_dtypes import bfloat16
from support import KERNELS, assert_same, f16, f32, i32, u32

HEADER = "#include <metal_stdlib>\nusing namespace metal;\n"


@pytest.fixture(params=[d for d in DEVICES if d.startswith(("cpu", "cuda", "metal"))])
def device(request):
    return request.param


@pytest.fixture
def translated(device):
    """For a test of what the translator does, where Apple's compiler does otherwise."""
    if device.startswith("metal"):
        pytest.skip("Metal compiles MSL itself")


@pytest.fixture
def build(device):
    return lambda text, name="k", **constants: tp.compile(HEADER + text, "msl", device).kernel(
        name, constants
    )


@pytest.fixture
def lanes(build, put):
    """Runs statements on each thread of one group, and gives the ints that each one `show`s."""

    def run(body, threads, before=""):
        y = put(np.full((threads, body.count("show(")), -1), i32)
        body = (
            "".join(
                f"{part}y[i * {y.shape[1]} + {n}] = ("
                for n, part in enumerate(body.split("show(")[:-1])
            )
            + body.split("show(")[-1]
        )
        head = "kernel void k(device int *y, uint i [[thread_index_in_threadgroup]])"
        build(f"{before} {head} {{ {body} }}").launch(y, groups=1, group=threads)
        return tp.to_numpy(y).T.tolist()

    return run


# ---- The language. Each check is a line that must be true. ----

DECLARATIONS = """
typedef struct { union { struct { half d; half m; }; half2 both; }; } block;
struct Named { int xy, rgb[2]; float2 v; };
struct Pair {
    int n;
    Pair() thread = default;
    Pair() threadgroup = default;
    Pair(int x) thread : n(x) {}
    Pair(int x) device : n(x) {}
    int get() const constant { return n; }
    int get() const thread { return n; }
    template <class T> int kind(T) { return 1; }
    template <> int kind(half) { return 2; }
};
struct Boxed { template <class T> Boxed(T) {} };
struct Flag { operator bool() const { return true; } };
int pick(float) { return 1; }
int pick(Boxed) { return 2; }
int first(device int *p) { return *p; }
int first(thread int *p) { return *p; }
float dot(float a, float b) { return a * b + 1; }
namespace metal { namespace fast { bfloat exp(bfloat) { return 7.0bf; } } }
template <> struct numeric_limits<Pair> { static constexpr int max() { return 9; } };
template <class T> struct element {};
template <class T> struct element<device T *> { typedef T type; };
template <class T> struct element<thread T *> { typedef T type; };
constant float TABLE[] = {0.5, 1.5, 2.5}, TWICE = 2 * TABLE[1];
constant int3 STEPS = {1, 2, 3}, LONE = {7};
#pragma pack(push, 1)
struct Tight { char c; int n; };
#pragma pack(pop)
struct Loose { char c; int n; };
constant float2x2 TURN = float2x2(0, 1, -1, 0);
constant half SMALL = 0.1h;
constant os_log LOG("tests", "language");
namespace outer::inner { constant int DEEP = 5; }
texture2d<float> never_used(texture2d<float> t) { return t; }
"""
CHECKS = {
    "literals": """
        sizeof(1.5) == 4 && sizeof(1.5h) == 2 && sizeof(1e3bf) == 2 && 0x1p-2 == 0.25f && 0x1f == 31
        HALF_MAX == 65504 && half(70000) == INFINITY && float(SMALL) == 0.0999755859375
        TABLE[two] == 2.5 && TWICE == 3 && STEPS[two] == 3 && ::outer::inner::DEEP == 5
        numeric_limits<short>::min() == -32768 && numeric_limits<Pair>::max() == 9
        numeric_limits<half>::epsilon() == 0x1p-10 && numeric_limits<bfloat>::max() == 0x1.fep127
        as_type<ushort>(half(two)) == 0x4000 && as_type<uchar4>(0x04030201).z == 3""",
    "halves": """
        half(2048) + half(two / 2) == 2048 && half(2048) + 1.0 == 2049 && bfloat(257) == 256
        sizeof(h * 2) == 2 && sizeof(h * 2.0) == 4 && sizeof(max(h, h)) == 2 && sizeof(-h) == 2
        (two ? h : 0) == 1.5 && sizeof(two ? 0 : h) == 2 && (two ? 0.1 : h) == 0.1f
        (two < 1 ? &h : 0) == nullptr && (two == 1 ? 5 : two == 2 ? h : 7.5) == 1.5
        (b.d = 3, b.m = h, b.both.y == 1.5 && b.d * b.m == 4.5 && (&b.d)[1] == h)
        pick(h) == 1 && Pair(0).kind(h) == 2 && Pair(0).kind(1) == 1 && (h = Flag()) == 1
        fast::exp(0.0h) == 1 && fast::exp(0.0bf) == 7 && precise::exp(0.0) == 1""",
    "vectors": """
        sizeof(float3) == 16 && sizeof(packed_float3) == 12 && alignof(packed_half4) == 2
        all(float4(v.zw, 7, h) == float4(3, 4, 7, 1.5)) && all(v.bgr == float3(3, 2, 1))
        (v.xy = v.yx, v.zw += 1, v.wz.x = 9, v.zyx.xy *= 2, all(v == float4(2, 2, 8, 9)))
        (n.xy = 4, n.rgb[1] = 5, n.v.yx = v.zw, n.xy + n.rgb[1] == 9 && n.v.x == 9)
        all(float4{h} == float4(1.5, 0, 0, 0)) && all(LONE == int3(7, 0, 0)) && int3(two).z == 2
        all(uint4{1, 2, 3} == uint4(1, 2, 3, 0)) && ((int2){5, 6}).y == 6
        all((int2(7, -8) >> 1) % 3 == int2(0, -1)) && !any(half2(v.xy) > 2) && (2 - v).w == -7
        all(select(int2(1), int2(5), bool2(false, true)) == int2(1, 5))
        packed_int2(STEPS.zy)[0] == 3
        all(cross(float3(1, 0, 0), float3(0, 1, 0)) == float3(0, 0, 1)) && length(float2(3, 4)) == 5
        dot(v.xy, v.xy) == 8 && dot(2.0, 3.0) == 7 && distance(half2(0), half2(6, 8)) == 10""",
    "matrices": """
        all(TURN * float2(1, 2) == float2(-2, 1)) && all(float2(1, 2) * TURN == float2(2, -1))
        (TURN * TURN)[1][1] == -1 && transpose(TURN)[0].y == -1 && half2x2(TURN)[0][1] == 1
        determinant(float3x3(float3(2, 1, 0), float3(0, 3, 1), float3(1, 0, 4))) == 25
        sizeof(float3x3) == 48 && (float4x4(2) * 3)[two][two] == 6""",
    "functions": """
        clamp(v, 2, 3).w == 3 && mix(2.0, 4.0, 0.25) == 2.5 && smoothstep(0.0, 4.0, 2.0) == 0.5
        fmax(NAN, 1.0) == 1 && max(NAN, 1.0) == 1 && sign(-3.0) == -1 && fract(-0.25) == 0.75
        sinpi(1e6 + 0.5) == 1 && cospi(3.0) == -1 && round(2.5) == 3 && rint(2.5) == 2
        frexp(24.0, two) == 0.75 && two == 5 && ldexp(v, 2).x == 4 && (two = 2)
        clz(ushort(two)) == 14 && ctz(8u) == 3 && popcount(char(-1)) == 8
        reverse_bits(uchar(1)) == 128
        extract_bits(0xf0, 4, 4) == -1 && insert_bits(0u, 7u, 4, 2) == 48
        rotate(0x80000001u, 1u) == 3
        mulhi(1ul << 63, 4ul) == 2 && addsat(uchar(200), uchar(99)) == 255 && absdiff(-3, 4) == 7
        pack_float_to_unorm4x8(float4(0, 1, 0.5, 2)) == 0xff80ff00
        unpack_snorm2x16_to_float(0x8000).x == -1
        nextafter(1.0h, 2.0h) == 1 + HALF_EPSILON && median3(5, 1, 3) == 3
        abs(int2(-2)).y == 2""",
    "spaces": """
        (LOG.log_error("%d", two), os_log_default.log("none"), true)
        first(&two) == 2 && Pair(3).get() == 3 && sizeof(element<device short *>::type) == 2
        range[0] == 3 && range[2] == 3 && shared_value == 6 && (shared_pair.n = 4) == 4
        is_same_v<make_unsigned_t<int2>, uint2> && !is_convertible_v<float, bfloat>
        is_signed_v<half> && sizeof(Tight) == 5 && sizeof(Loose) == 8""",
}


@pytest.mark.parametrize("topic", CHECKS)
def test_the_language(translated, build, put, topic):
    lines = [line.strip() for line in CHECKS[topic].strip().splitlines()]
    checks = "\n".join(f"y[{i}] = {line};" for i, line in enumerate(lines))
    y = put(np.full(len(lines), 2), i32)
    build(f"""{DECLARATIONS} kernel void k(device int *y) {{
        int two = *y; half h = 1.5; float4 v = {{1, 2, 3, 4}}; block b; Named n;
        float range[3] = {{[0 ... 2] = 3.0}};
        threadgroup int shared_value = 6;
        threadgroup Pair shared_pair, more[2];
        {checks}
    }}""").launch(y, threads=1)
    assert [line for line, held in zip(lines, y.tolist(), strict=True) if held != 1] == []


@pytest.mark.parametrize("name,dtype", [("half", f16), ("bfloat", bfloat16)])
def test_small_floats_round_as_numpys(build, put, rng, name, dtype):
    host = (rng.standard_normal((2, 5000)) * np.exp2(rng.integers(-20, 8, (2, 5000)))).astype(f32)
    y = put(np.zeros(5000), dtype)
    build(f"""kernel void k(device const float *x, device {name} *y,
                            uint i [[thread_position_in_grid]]) {{
        y[i] = {name}(x[i]); y[i] *= {name}(x[i + 5000]); }}""").launch(put(host), y, threads=5000)
    assert_same(y, host[0].astype(dtype) * host[1].astype(dtype))


# ---- Arithmetic that C++ leaves undefined ----

INTEGERS = {"char": np.int8, "ushort": np.uint16, "int": i32, "uint": u32, "long": np.int64}


def each_form(build, put, source, forms, inputs, dtype):
    """Gives `out` by each form, for each element of the inputs."""
    count = len(inputs[0])
    y = put(np.zeros((len(forms), count)), dtype)
    body = "".join(f"{{ device T &out = y[{n * count} + i]; {f}; }}\n" for n, f in enumerate(forms))
    build(source.replace("BODY", body)).launch(y, *map(put, inputs), threads=count)
    return zip(forms, y.tolist(), strict=True)


@pytest.mark.parametrize("name", INTEGERS)
def test_divisions_and_shifts_are_defined(translated, build, put, name):
    info = np.iinfo(INTEGERS[name])
    edges = [0, 1, -1, 7, -7, 31, 32, 33, 64, 100, info.min, info.max]
    edges = np.array([x for x in edges if x >= info.min], info.dtype)
    a, b = (side.ravel() for side in np.meshgrid(edges, edges))
    forms = [
        "out = a OP b",
        "out = a; out OP= b",
        "struct { T bits : sizeof(T) * 8; } s = {a}; s.bits OP= b; out = s.bits",
        "out = (vec<T, 2>(a) OP vec<T, 2>(b)).y",
        "vec<T, 3> v = a; v.zx OP= b; out = v.x",
        "out = (a OP vec<T, 4>(b)).w",
    ]
    source = f"""typedef {name} T; kernel void k(device T *y, device T *as, device T *bs,
        uint i [[thread_position_in_grid]]) {{ T a = as[i], b = bs[i]; BODY }}"""

    def want(form, x, y):
        count = y % (info.bits if "vec" in form else max(info.bits, 32))
        quotient = abs(x) // abs(y or 1) * (-1 if (x < 0) != (y < 0) else 1)
        results = {"/": quotient, "%": x - quotient * (y or 1), "<<": x << count, ">>": x >> count}
        (result,) = [value for op, value in results.items() if f" {op}" in form]
        return (result - info.min) % 2**info.bits + info.min

    forms = [form.replace("OP", op) for form in forms for op in ("/", "%", "<<", ">>")]
    for form, got in each_form(build, put, source, forms, [a, b], info.dtype):
        assert got == [want(form, int(x), int(y)) for x, y in zip(a, b, strict=True)], form


@pytest.mark.parametrize("name", INTEGERS)
def test_floats_saturate_as_they_become_integers(translated, build, put, name):
    info = np.iinfo(INTEGERS[name])
    sizes = np.array([0.9, 1.5, 200, 7e4, 2**31, 2**32, 2**63, 1e30, np.inf, np.nan], f32)
    x = np.r_[sizes, -sizes]
    forms = [
        *(
            f"out = {cast}"
            for cast in (f"{name}(x)", f"({name})x", "(T)-(-x)", "static_cast<T>(x)")
        ),
        "out = x",
        "*(&out + 0) = i < 99 ? x : 0",
        "T first = 0, second = x; out = first + second",
        f"{name} direct(x); out = direct",
        "out += x",
        "out = 1; out *= x",
        "out = given(x)",
        "out = taken(0.5, x)",
        "out = generic<T>(x)",
        "out = Box(x).n",
        "atomic_store_explicit((device atomic<T> *)&out, x, memory_order_relaxed)",
        "out = vec<T, 2>(float2(x)).y",
        "vec<T, 3> v(0, x, 1); out = v.y",
        "vec<T, 3> v = 0; v.yz = x; out = v.z",
    ]
    source = f"""typedef {name} T;
        struct Box {{ T n; Box(float x) : n(x) {{}} }};
        T given(float x) {{ return x; }}
        T taken(float, {name} n) {{ return n; }}
        template <class U> auto generic(float x) {{ return U(x); }}
        kernel void k(device T *y, device float *xs, uint i [[thread_position_in_grid]]) {{
            float x = xs[i]; BODY }}"""
    want = [min(max(int(v), info.min), info.max) for v in np.nan_to_num(x)]
    for form, got in each_form(build, put, source, forms, [x], info.dtype):
        assert got == want, form


def test_guards_leave_other_arithmetic_alone(translated, lanes):
    before = """struct Money { int n; template <class T> void operator/=(T by) { n = 77; } };
        Money operator/(Money a, int b) { return {a.n - b}; }
        Money operator/(int a, Money b) { return {a + b.n}; }
        enum Side { LEFT = 2 };
        int forgets(thread int &n) { n = 2; }
        int max(int a, int b) { return a > b ? a : b; }
        template <int... N> int halve(int x) { return (x / ... / N); }
        int twice(float x) { auto scale = [](float v) { return v * 2; }; return scale(x) * 2; }"""
    got = lanes(
        """int six = 6 + i, two = 2; float f = 0.75; Money m = {9}; const int n = 8 / LEFT;
        int room[n << LEFT], *p = 0, (*rows)[4] = nullptr; auto kept = f, also = f * 2;
        show(100 / six * two % 5); show(1 << two + 1 >> 1); show(six / -two); show(six / f);
        show((m / two).n * 100 + (two / m).n); m /= two; show(m.n); show(sizeof(room));
        show(max(f, 0.5f) * 4); show(halve<2, 3>(six)); show(twice(f)); show((kept + also) * 4);
        forgets(two); six -= f; show(six); for (p = &two; *p < 9; *p *= 2.5) {} show(two);""",
        1,
        before,
    )
    assert [value for (value,) in got] == [2, 4, -3, 8, 711, 77, 64, 3, 1, 3, 9, 5, 12]


# ---- Kernels and their arguments ----

TEMPLATES = r"""
#define INSTANCE(T, N) template [[host_name("times_" #T "_" #N)]] \
    [[kernel]] decltype(times<T, N>) times<T, N>;
constant float offset [[function_constant(1 + 2)]];
constant bool has_extra = is_function_constant_defined(offset);
namespace maths {
template <class T, int N> [[kernel, max_total_threads_per_threadgroup(N * 32)]] void times(
    device T *y [[buffer(2)]], constant T &by,
    const device T *extra [[buffer(4), function_constant(has_extra)]],
    ushort i [[thread_position_in_grid]]) {
    y[i] = y[i] * by * N + (has_extra ? *extra + offset : 0);
}
INSTANCE(int, 2) INSTANCE(half, 3)
template [[host_name("deduced")]] kernel void times<float, 1>(
    device float *, constant float &, const device float *, ushort);
}
kernel void transpose() {}
"""


def test_templates_indices_and_function_constants(device, put):
    module = tp.compile(HEADER + TEMPLATES, device=device)
    assert module.kernel_names == ["times_int_2", "times_half_3", "deduced", "transpose"]
    y, z = put([1, 2], i32), put([1, 2], f16)
    module.kernel("times_int_2").launch(i32(5), None, y, threads=2)
    module.kernel("times_half_3", {3: 0.5}).launch(y=z, by=z[:1] * 2, extra=f16(10), threads=2)
    module.kernel("transpose").launch(threads=1)
    assert (y.tolist(), z.tolist()) == ([10, 20], [16.5, 22.5])


def test_includes_defines_and_a_changed_header(device, put, tmp_path):
    text = '#include "a b/n.h"\n#include <a b/n.h>\nkernel void k(device int *y) { *y = n + M; }'
    (tmp_path / "a b").mkdir()
    for n in (1, 2):
        (tmp_path / "a b" / "n.h").write_bytes(
            b"\xef\xbb\xbf#pragma once\r\nconstant int n = %d;" % n
        )
        y = put([0], i32)
        tp.compile(text, "msl", device, {"M": 10}, [tmp_path]).kernel("k").launch(y, threads=1)
        assert int(y) == 10 + n


def test_a_module_keeps_its_headers_and_serves_threads(device, put, tmp_path):
    (tmp_path / "n.h").write_text("constant int n [[function_constant(0)]];")
    text = '#include "n.h"\nkernel void k(device int *y) { *y = int2(n, 7).yx.y; }'
    module = tp.compile(text, "msl", device, include_dirs=[tmp_path])
    (tmp_path / "n.h").unlink()
    with ThreadPoolExecutor(3) as pool:
        kernels = list(pool.map(module.kernel, "kkk", [{"n": n} for n in (1, 2, 1)]))
    with pytest.raises((ValueError, tp.CompileError), match="`n`"):
        module.kernel("k")
    del module
    results = [put([0], i32) for _ in kernels]
    for kernel, y in zip(kernels, results, strict=True):
        kernel.launch(y, threads=1)
    assert list(map(int, results)) == [1, 2, 1]


def test_inline_bytes_local_memory_and_a_changed_batch(build, device, put):
    kernel = build("""struct P { float4 v; int n[9]; };
        kernel void k(device float *y, constant P &p, constant short *more,
                      threadgroup float *b [[threadgroup(3)]],
                      threadgroup int *a [[threadgroup(1)]], uint i [[thread_position_in_grid]]) {
        a[i] = p.n[i]; b[i] = p.v.w + more[900 + i];
        threadgroup_barrier(mem_flags::mem_threadgroup);
        y[i] += a[8 - i] + b[8 - i] + ((threadgroup char *)b - (threadgroup char *)a); }""")
    y, commands = put(np.zeros(9), f32), tp.Commands(device)
    first, second = (struct.pack("4f9i12x", 0, 0, 0, w, *range(9)) for w in (0.5, 100))
    commands.launch(
        kernel,
        y,
        first,
        np.arange(1000, dtype=np.int16).tobytes(),
        tp.Local(36),
        tp.Local(36),
        threads=9,
    )
    tp.Queue(device).submit(commands)
    commands.update(0, p=second)
    tp.Queue(device).submit(commands)
    assert y.tolist() == [2 * (2 * (8 - i) + 948) + 100.5 for i in range(9)]


@pytest.mark.parametrize(
    "waits", ["", "threadgroup_barrier(mem_flags::mem_none);"], ids=["plain", "barrier"]
)
def test_exact_grids_and_thread_attributes(build, put, waits):
    kernel = build(f"""kernel void k(device uint4 *y, uint3 at [[thread_position_in_grid]],
        uint3 all [[threads_per_grid]],
        ushort3 size [[threads_per_threadgroup]], uint3 own [[thread_position_in_threadgroup]],
        uint index [[thread_index_in_threadgroup]], uint3 group [[threadgroup_position_in_grid]],
        uint3 asked [[dispatch_threads_per_threadgroup]], uint2 groups [[threadgroups_per_grid]],
        uint lane [[thread_index_in_simdgroup]], uint simd [[simdgroup_index_in_threadgroup]]) {{
        {waits}
        bool agree = metal::all(group * asked + own == at) &&
            index == (own.z * size.y + own.y) * size.x + own.x;
        y[(at.z * all.y + at.y) * all.x + at.x] +=
            uint4(agree && index == simd * 32 + lane, size.x * size.y * size.z, groups); }}""")
    for threads, group in [
        ((13, 7, 5), (4, 4, 4)),
        ((1, 70_001, 2), (1, 1, 1)),
        ((2, 1, 100), (1, 1, 70)),
    ]:
        y = put(np.zeros((*threads[::-1], 4)), u32)
        kernel.launch(y, threads=threads, group=group)
        sides = [
            np.minimum(g, n - np.arange(n) // g * g) for n, g in zip(threads, group, strict=True)
        ]
        counts = [-(-n // g) for n, g in zip(threads, group, strict=True)]
        want = np.broadcast_arrays(1, np.einsum("x,y,z->zyx", *sides), *counts[:2])
        assert_same(y, np.stack(want, -1).astype(u32))


@pytest.mark.parametrize("waits", ["", "simdgroup_barrier(mem_flags::mem_none);"])
def test_built_in_variables_at_program_scope(translated, build, put, waits):
    y = put(np.zeros((3, 50, 4)), u32)
    build(f"""uint2 at [[thread_position_in_grid]];
        namespace ids {{ const ushort lane [[thread_index_in_simdgroup]]; }}
        using namespace ids;
        struct Own {{ uint at; uint get() {{ return at + lane; }} }};
        uint flat(uint2 size) {{ {waits} return at.y * size.x + at.x; }}
        uint hidden(uint at) {{ uint lane = 5; return at + lane; }}
        kernel void k(device uint4 *y, uint2 size [[grid_size]], uint2 origin [[grid_origin]]) {{
            y[flat(size)] = uint4(at + origin, Own{{100}}.get(), hidden(size.y)); }}""").launch(
        y, threads=(50, 3), group=40
    )
    assert y.tolist() == [[[x, row, 100 + x % 40 % 32, 8] for x in range(50)] for row in range(3)]


def test_threadgroup_memory_at_program_scope(translated, build, put):
    y = put(np.zeros(40_000), i32)
    build("""threadgroup int room[2];
        kernel void k(device int *y, uint i [[thread_position_in_grid]]) {
            room[i % 2] = i;
            threadgroup_barrier(mem_flags::mem_threadgroup);
            y[i] = room[1 - i % 2]; }""").launch(y, threads=y.size, group=2)
    assert_same(y, np.arange(y.size, dtype=i32) ^ 1)


def test_a_kernels_limit_on_its_groups_is_kept(build, put):
    kernel = build("""[[max_total_threads_per_threadgroup(64)]]
        kernel void k(device int *y, uint size [[threads_per_threadgroup]]) { *y = size; }""")
    y = put([0], i32)
    with pytest.raises(ValueError, match="64 threads"):
        kernel.launch(y, groups=1, group=65)
    kernel.launch(y, threads=64)
    assert int(y) == 64


def test_large_variables_on_the_cpu():
    def build(count, waits):
        source = f"""int last(uint i, int at) {{
                int own[{count}];
                for (int n = 0; n < {count}; n++) own[n] = i + n;
                {"metal::threadgroup_barrier(metal::mem_flags::mem_none);" * waits}
                return own[at];
            }}
            kernel void k(device int *y, uint i [[thread_position_in_grid]]) {{
                y[i] = last(i, y[i]); }}"""
        return tp.compile(source, "msl", "cpu").kernel("k")

    kernel, y = build(50_000, True), tp.arange(600, dtype=i32, device="cpu") * 80
    kernel.launch(y, threads=600)
    assert y.tolist() == [81 * i for i in range(600)]
    with pytest.raises(ValueError, match="large stack"):
        kernel.launch(y, groups=1, group=600)
    for waits in (False, True):
        with pytest.raises(tp.CompileError, match="KiB of stack"):
            build(500_000, waits)


@pytest.mark.skipif(
    platform.machine() == "x86_64" and (sys.platform == "darwin" or "TINPLATE_CC" in os.environ),
    reason="Clang keeps x86's aligned moves",
)
def test_the_cpu_loads_a_vector_from_any_element():
    source = """kernel void k(device float *y, constant int &at) {
        *(device float4 *)(y + at) = *(device float4 *)(y + at + 4) * 2; }"""
    y = tp.arange(9, dtype=f32, device="cpu")
    tp.compile(source, "msl", "cpu").kernel("k").launch(y, i32(1), threads=1)
    assert y.tolist() == [0, 10, 12, 14, 16, 5, 6, 7, 8]


def test_arguments_are_checked(translated, build, put):
    kernel = build(
        "kernel void k(device int *y, constant float4 &v, constant int &n, threadgroup int *t) {}"
    )
    y, v, n, t = put(np.zeros(4), i32), bytes(16), i32(1), tp.Local(4)
    for args, words in [
        ((y, v), "none for `n`"),
        ((y, v, n, y, t), "takes 3 arguments"),
        ((n, v, n, t), "`y` can be written"),
        ((y, v[:8], n, t), "`v` has 16 bytes"),
        ((y, y[1:].view(f32), n, t), "`v` has 16 bytes"),
        ((y, v, bytes(8), t), "`n` has 4 bytes"),
        ((y, v, n), "`t` is threadgroup memory"),
        ((y, v, n, t, t), "1 pieces"),
    ]:
        with pytest.raises(TypeError, match=words):
            kernel.launch(*args, threads=1)
    with pytest.raises(ValueError, match="1024 threads"):
        kernel.launch(y, v, n, t, groups=1, group=(64, 32))


def test_element_types_are_checked(build, put):
    kernel = build("""struct Pair { int a; float b; };
        template <class T> using real = T;
        kernel void k(device real<float4> *v, device atomic_uint *n, constant half (&h)[2],
                      device uchar *bytes, device void *any, device Pair *pair) {}""")
    wide = put(np.zeros(4), np.int64)
    right = {"v": put(np.zeros(8), f32), "n": put([0], u32), "h": put([0, 0], f16)}
    right |= {"bytes": wide, "any": wide, "pair": wide}
    for change in [{}, {"v": put([0, 0], np.complex64)}, {"n": put([0], i32)}, {"h": bytes(4)}]:
        kernel.launch(**right | change, threads=1)
    for name, dtype in [("v", i32), ("v", np.uint8), ("n", f32), ("n", np.uint64), ("h", bfloat16)]:
        with pytest.raises(TypeError, match=f"`{name}` takes .* elements"):
            kernel.launch(**right | {name: put(np.zeros(16), dtype)}, threads=1)


def test_scalar_types_are_checked(build, device, put):
    kernel = build("""kernel void k(device float *y, constant float &a, constant uint &n,
        constant bfloat &b) { *y = a + n + float(b); }""")
    y, right = put([0], f32), {"a": f32(0.5), "n": i32(2), "b": bfloat16(8)}
    commands = tp.Commands(device)
    commands.launch(kernel, y, **right, threads=1)
    for name, value in [("a", i32(1)), ("a", np.float64(1)), ("n", f32(1)), ("n", i32(-1))]:
        with pytest.raises(TypeError, match=f"`{name}` takes"):
            kernel.launch(y, **right | {name: value}, threads=1)
        with pytest.raises(TypeError, match=f"`{name}` takes"):
            commands.update(0, **{name: value})
    tp.Queue(device).submit(commands)
    assert float(y[0]) == 10.5


def test_a_view_must_be_aligned_for_its_type(translated, build, put):
    kernel, y = build("kernel void k(device float4 *y) { *y += 1; }"), put(np.zeros(8), f32)
    with pytest.raises(ValueError, match="a multiple of 16"):
        kernel.launch(y[1:], threads=1)
    kernel.launch(y[4:], threads=1)
    assert y.tolist() == [0] * 4 + [1] * 4


# ---- Lanes ----


def test_simd_functions_in_a_partial_simdgroup(lanes):
    got = lanes(
        """show(simd_sum(int2(i, 1)).x); show(simd_prefix_exclusive_sum(2));
        show(simd_max(half(i)));
        show(simd_shuffle_xor(i, 1)); show(simd_shuffle_up(long(i), 3)); show(quad_sum(i));
        show(simd_shuffle_and_fill_up(i, i + 100, 1, 4)); show(popcount((ulong)simd_ballot(i % 2)));
        show(simd_all(i < 35) + 2 * simd_is_first()); show(quad_broadcast(i, 2));""",
        40,
    )
    for i, row in enumerate(zip(*got, strict=True)):
        lane, team = i % 32, range(32) if i < 32 else range(32, 40)
        assert row == (
            *(sum(team), 2 * lane, team[-1], i ^ 1, i - 3 * (lane >= 3), i // 4 * 16 + 6),
            *(
                i - 1 if i % 4 else i + 103,
                len(team) // 2,
                (i < 32) + 2 * (lane == 0),
                i // 4 * 4 + 2,
            ),
        )


def test_lanes_part_and_meet_again(lanes):
    got = lanes(
        """int a = 0, b = 0, c = 0;
        if (i < 5) a = simd_sum(1); else if (i % 2) { a = count(); } else a = -simd_sum(1);
        show(a); show(simd_sum(1));
        for (uint trip = 0; trip < 4; trip++) { if (i % 4 != trip) continue; b += simd_sum(1); }
        show(b);
        uint left = i % 3;
        while (left--) c = c * 100 + count();
        show(c); show(some(i < 10)); show(simd_sum(1));
        switch (i / 16) { case 0: a = simd_min(i); break; default: a = simd_max(i); }
        show(a);
        if (i >= 20) return;
        show(count());""",
        32,
        "int count() { return simd_sum(1); }"
        "int some(bool in) { if (!in) return 0; return count(); }",
    )
    for i, row in enumerate(zip(*got, strict=True)):
        branch, loop = 5 if i < 5 else 14 if i % 2 else -13, [0, 21, 2110][i % 3]
        assert row == (branch, 32, 8, loop, 10 * (i < 10), 32, 31 * (i >= 16), 20 if i < 20 else -1)


def test_lanes_keep_in_step_round_a_lone_writer(lanes):
    body = """threadgroup int kept[2];
        for (int trip = 0; trip < 3; trip++) {
            if (i % 32 == 7) kept[i / 32] = trip;
            if (trip == 1) {
                int seen = kept[i / 32];
                if (i % 32 == 0) { kept[i / 32] += 10; } else seen += 100;
                show(seen); show(kept[i / 32]);
            }
            threadgroup_barrier(mem_flags::mem_threadgroup);
        }
        coherent(device) device int *same = y;
        show(same[i * 3 + 1]);"""
    seen, kept, again = lanes(body, 64)
    assert list(seen) == [101 - 100 * (i % 32 == 0) for i in range(64)]
    assert list(kept) == list(again) == [11] * 64


def test_a_shuffle_reads_lanes_that_skipped_its_branch(lanes):
    steps = [
        "if (lane >= gap) sum += simd_shuffle_up(sum, gap);",
        "if (lane >= gap) { int t = metal::simd_shuffle(sum, lane - gap); sum = sum + t; }",
        "sum += lane >= gap ? simd_shuffle_up(sum, ushort(gap)) : 0;",
        "{ if (lane < gap) continue; sum += simd_shuffle_up(sum, gap); }",
        "if (lane < gap) {} else if (i < 99) { v.x += simd_shuffle_up(v.x, gap);"
        " sum += simd_shuffle_up(sum, gap); }",
        "{ for (int n = 0; n < 2; n++) if (lane >= gap) a[n] += simd_shuffle_up(a[n], gap);"
        " sum = a[1]; }",
        "{ if (lane < gap) break; sum += up(sum, gap); }",
        "if (lane >= gap) { uint from = lane - gap; sum += simd_shuffle(sum, from); }",
    ]
    loops = [f"for (uint gap = 1; gap < 32; gap *= 2) {step}" for step in steps] + [
        "for (uint gap = 1; gap <= lane; gap *= 2) sum += simd_shuffle_up(sum, gap);",
        "uint gap = 1; while (gap <= lane) { sum += simd_shuffle_up(sum, gap); gap *= 2; }",
    ]
    start = "uint lane = i % 32; int sum = i, a[2] = {0, sum}; int2 v = 0;"
    body = "".join(f"{{ {start} {loop} show(sum); }}" for loop in loops)
    body += "int own = i; if (i % 32) return; show(simd_shuffle_down(own, 5));"
    *sums, last = lanes(body, 64, "int up(int x, ushort by) { return simd_shuffle_up(x, by); }")
    assert sums == [np.arange(64).reshape(2, 32).cumsum(1).ravel().tolist()] * len(loops)
    assert last[::32] == [5, 37]


def test_a_shuffle_stays_after_what_changes_its_value(lanes):
    changes = [
        "x += 5;",
        "++x; x += 4;",
        "update(x);",
        "int x = i + 5;",
        "thread int &r = x; r += 5;",
    ]
    body = "".join(
        f"{{ int {name} = i, got = -1; if (i < 4) {{ {change.replace('x', name)}"
        f" got = simd_shuffle_xor({name}, 1); }} show(got); }}"
        for name, change in zip("abcde", changes, strict=True)
    )
    got = lanes(body, 6, "void update(thread int &n) { n += 5; }")
    assert got == [[6, 5, 8, 7, -1, -1]] * len(changes)


@pytest.mark.parametrize("memory", ["volatile threadgroup float", "threadgroup volatile half"])
def test_lanes_run_in_step_on_volatile_memory(lanes, memory):
    got = lanes(
        f"""{memory} s[64];
        s[i] = i % 4;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (i < 32) fold(s, i);
        if (i < 32) show(s[0]);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        s[i] = 1;
        for (uint gap = 1; gap < 32; gap *= 2) if (i % 32 >= gap) s[i] = s[i] + s[i - gap];
        show(s[i ^ 31]);""",
        64,
        "template <class P> void fold(P p, uint i) {"
        " for (int n = 32; n; n /= 2) *(p + i) += p[i + n]; }",
    )
    assert got == [[96] * 32 + [-1] * 32, list(range(32, 0, -1)) * 2]


def test_lanes_run_in_step_with_no_barrier_at_all(lanes):
    got = lanes(
        """threadgroup int s[32], counts[32];
        s[i] = i;
        show(s[31 - i]);
        for (uint n = 16; n; n /= 2) { if (i < n) s[i] += s[i + n]; }
        show(s[0]);
        auto p = counts + i;
        *p = i;
        for (uint trip = 0; trip < 2; trip++) { int next = counts[(i + 1) % 32]; *p = next; }
        show(*p);
        volatile device int *v = y;
        v[i * 5 + 3] = i; v[i * 5 + 3] = v[(31 - i) * 5 + 3];
        show(v[i * 5 + 3]);
        s[1] = 0; s[1] += 5; ++s[1];
        show(s[1]);""",
        32,
    )
    backwards = list(range(31, -1, -1))
    assert got == [backwards, [496] * 32, [(i + 2) % 32 for i in range(32)], backwards, [6] * 32]


@pytest.mark.parametrize(
    "kind,wait,signal",
    [
        ("atomic_int", "while (!peek(flag));", "atomic_store_explicit(flag, 7, relaxed);"),
        ("volatile int", "for (;;) if (*flag) break;", "*flag = 7;"),
    ],
)
def test_a_thread_waits_for_a_later_simdgroup(translated, build, put, kind, wait, signal):
    y = put([0, 0], i32)
    build(f"""constant auto relaxed = memory_order_relaxed;
        int peek(device atomic_int *flag) {{ return atomic_load_explicit(flag, relaxed); }}
        kernel void k(device {kind} *flag, device int *y, uint i [[thread_position_in_grid]]) {{
            if (i == 0) {{ {wait} *y = 1; }}
            if (i == 32) {{ {signal} }} }}""").launch(y[:1], y[1:], threads=64)
    assert y.tolist() == [7, 1]


def test_lanes_part_round_calls_that_have_no_name(translated, lanes):
    loop = "n = 0; for (uint t = 0; t < 4; t++) {{ if (i % 4 == t) n += {}; }} show(n);"
    calls = ["Count()()", "call<count>()", "[] { return simd_sum(1); }()"]
    before = """struct Count { int operator()() { return simd_sum(1); } };
        int count() { return simd_sum(1); }
        template <int (*f)()> int call() { return f(); }"""
    for call in calls:
        assert lanes("int " + loop.format(call), 32, before if "[" not in call else "") == [
            [8] * 32
        ]


def test_lanes_part_within_an_expression(lanes):
    got = lanes(
        """show(i < 5 ? simd_sum(1) : i % 2 ? count() : -simd_sum(1));
        show(simd_sum(i < 3 ? simd_sum(10) : 1));
        show(i < 7 && simd_sum(1) == 7); show((i < 7 || count() == 25) + count());""",
        32,
        "int count() { return simd_sum(1); }",
    )
    for i, row in enumerate(zip(*got, strict=True)):
        assert row == (5 if i < 5 else 14 if i % 2 else -13, 119, i < 7, 33)


@pytest.mark.parametrize("name,dtype", [("float", f32), ("half", f16)])
def test_simdgroup_matrices(build, put, rng, name, dtype):
    x, y = rng.integers(-4, 5, (16, 24)).astype(dtype), put(np.zeros((3, 8, 8)), f32)
    build(f"""kernel void k(device const {name} *x, device float *y,
                            uint i [[thread_index_in_simdgroup]]) {{
        simdgroup_matrix<{name}, 8, 8> a, b;
        simdgroup_float8x8 c(2);
        simdgroup_load(a, x, 24, ulong2(16, 8));
        simdgroup_load(b, x, 24, 0, true);
        simdgroup_multiply_accumulate(c, a, b, c);
        simdgroup_store(c, y);
        simdgroup_store(c * make_filled_simdgroup_matrix<float, 8>(1), y + 64, 8, 0, true);
        c.thread_elements() = float2(i, i);
        simdgroup_store(c, y + 128); }}""").launch(put(x), y, threads=32)
    want = x[8:, 16:].astype(f32) @ x[:8, :8].T + 2 * np.eye(8, dtype=f32)
    assert_same(y[:2], np.stack([want, np.tile(want.sum(1), (8, 1))]))
    assert y[2, ::7].tolist() == [[0, 0, 1, 1, 8, 8, 9, 9], [22, 22, 23, 23, 30, 30, 31, 31]]


def test_a_gather_under_a_condition_that_its_loop_leaves_alone(build, put, rng):
    """GCC 12 and 13, left to themselves, get this wrong for AVX2."""
    source = """kernel void k(device const float *x, device float *y,
                              uint i [[thread_position_in_grid]]) {
        float own[16], total[16];
        for (int r = 0; r < 16; r++) own[r] = total[r] = x[i * 16 + r];
        threadgroup_barrier(mem_flags::mem_none);
        for (int r = 0; r < 16; r++) if (i & 1) total[r] += own[r & ~3];
        for (int r = 0; r < 16; r++) y[i * 16 + r] = total[r];
    }"""
    x = rng.random((8, 16), f32)
    y = put(np.zeros_like(x))
    build(source).launch(put(x), y, groups=1, group=8)
    x[1::2] += x[1::2, np.arange(16) & ~3]
    assert_same(y, x)


def test_kernels_of_one_name_have_their_own_threadgroup_memory(lanes):
    for size in (1, 4000):
        body = f"""threadgroup int room[{size}];
            for (int at = i; at < {size}; at += 8) room[at] = at + 1;
            threadgroup_barrier(mem_flags::mem_threadgroup);
            show(room[{size - 1}]);"""
        assert lanes(body, 8) == [[size] * 8]


def test_atomics(build, put):
    y, total = put([0, 0, 999, 0, 0], i32), put([0], f32)
    build("""kernel void k(device atomic_int *y, device atomic_float *total,
                           int i [[thread_position_in_grid]]) {
        threadgroup atomic_uint arrived;
        if (i % 100 == 0) atomic_store_explicit(&arrived, 0, memory_order_relaxed);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint turn = atomic_fetch_add_explicit(&arrived, 1, memory_order_relaxed);
        atomic_fetch_add_explicit(y, turn, memory_order_relaxed);
        atomic_fetch_max_explicit(y + 1, i, memory_order_relaxed);
        atomic_fetch_min_explicit(y + 2, -i, memory_order_relaxed);
        atomic_fetch_or_explicit(y + 3, 1 << i % 9, memory_order_relaxed);
        int seen = atomic_load_explicit(y + 4, memory_order_relaxed);
        while (!atomic_compare_exchange_weak_explicit(y + 4, &seen, seen + 2, memory_order_relaxed,
                                                      memory_order_relaxed));
        atomic_fetch_sub_explicit(total, 0.5, memory_order_relaxed); }""").launch(
        y, total, threads=3000, group=100
    )
    assert (y.tolist(), float(total)) == ([30 * 4950, 2999, -2999, 511, 6000], -1500)


def test_the_example(device, put, rng):
    x, sums = rng.integers(0, 9, (50, 3001)).astype(f32), put(np.zeros(50), f32)
    module = tp.compile((KERNELS / "row_sums.metal").read_text(), device=device)
    module.kernel("row_sums", {"squares": True}).launch(
        put(x), sums, u32(3001), groups=50, group=1000
    )
    assert_same(sums, (x * x).sum(1))


# ---- Mistakes. The header takes two lines. ----


@pytest.mark.parametrize(
    "text,words",
    [
        (
            "kernel void k(device int *y) {\n  *y = nope;\n}",
            r"(?s)source:4: .*nope.*\n  \*y = nope;",
        ),
        ("kernel void k(device float2 *y) {\n\n *y = y->xz; }", "source:5: .*the vector lacks"),
        ("kernel void k(device float4 *y) { y->xy[0] = 1; }", "source:3: "),
        ("kernel void k(constant int *y) { *y = 1; }", "source:3: "),
        ("kernel void k(device int *y) { (; }", "source:3:.*closes nothing"),
        ("kernel void k(int n) {}", "source:3:15: a kernel's parameter must"),
        ("kernel void k(device int *y [[buffer(31)]]) {}", "the last is 30"),
        ("kernel void k(texture2d<float> t) {}", "`texture2d` .* textures work only on Metal"),
        (
            "struct A { device int *p [[id(0)]]; }; kernel void k(constant A &a) {}",
            "argument buffers",
        ),
        ("#include <metal_tensor>\nkernel void k() { mpp::f(); }", "tensor headers"),
        ("kernel void k(coherent(system) device int *y) {}", "system fences"),
        ("vertex float4 k() { return 0; }", "graphics stages"),
        (
            "int f(device int *) { return 1; } int f(thread int *) { return 2; }"
            "kernel void k(device int *y) { f(y); }",
            "source:3:.*`f` .* address space",
        ),
        (
            "template <class T> int f(const device T *) { return 1; }"
            "template <class T> int f(threadgroup T *) { return 2; }"
            "kernel void k(device int *y) { f(y); }",
            "`f` .* address space",
        ),
        ("kernel void k(device int *y [[buffer(0), shiny]]) {}", "attribute `shiny`"),
        ("device int *y [[buffer(0)]]; kernel void k() { *y = 1; }", "attribute `buffer`"),
        (
            "struct In { uint i [[thread_position_in_grid]]; }; kernel void k(constant In &in) {}",
            "`thread_position_in_grid` .* in a struct",
        ),
        ("kernel void k() { uint i [[thread_position_in_grid]]; }", "`thread_position_in_grid`"),
        (
            "typedef float four __attribute__((ext_vector_type(4)));"
            "kernel void k(device four *y) {}",
            "attribute `ext_vector_type`",
        ),
    ],
)
def test_mistakes_are_placed(translated, build, text, words):
    with pytest.raises(tp.CompileError, match=words) as raised:
        build(text)
    assert "tp_" not in str(raised.value)


def test_mistakes_with_function_constants(build):
    text = "constant int n [[function_constant(0)]]; kernel void k(device int *y) { *y = n; }"
    for constants, error, words in [
        ({}, ValueError, "needs a value for the function constant `n`"),
        ({"m": 1}, ValueError, "no function constant `m`"),
        ({"n": 0.5}, TypeError, "takes an integer"),
    ]:
        with pytest.raises(error, match=words):
            build(text, **constants)
