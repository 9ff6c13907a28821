"""Input as it comes: files as editors save them, awkward paths, locales, and limits."""

import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tinplate as tp
from support import f32

# ---- Files as editors save them ----

COMMENTS = "// naïve, Ελληνικά, 日本語, עברית, 🙂\n/* déjà\n   vu */\n"
SOURCES = {
    "tile": "kernel k(out y: f32[1]) grid(1) {\n    store(y[0], 2.5);\n}",
    "metal": '#include "half é.h"\nkernel void k(device float *y) {\n    *y = HALF(5);\n}',
    "cl": "#define N \\\n    2.5f\n__kernel void k(__global float *y) {\n    *y = N;\n}",
    "cu": "#define N \\\n    2.5f\n__global__ void k(float *y) {\n    *y = N;\n}",
}
HEADER = "#pragma once\n#define HALF(x) \\\n    (x * 0.5)"
AWKWARD = 'it\'s "là" $HOME; 100%s'


def as_windows_saves(text):
    """It has a byte-order mark, CRLF and tabs, and ends in a comment with no line's end."""
    text = f"\ufeff{COMMENTS}{text} // fin"
    return text.replace("\n", "\r\n").replace("    ", "\t").encode()


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / AWKWARD
    path.mkdir()
    (path / "half é.h").write_bytes(as_windows_saves(HEADER))
    return path


def command(*words, **options):
    done = subprocess.run(
        ["tinplate", *map(str, words)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        **options,
    )
    if "NVRTC" in done.stderr and "not found" in done.stderr:
        pytest.skip("NVRTC is not installed")
    return done


def device_for(kind, request):
    return request.getfixturevalue("opencl") if kind == "cl" else "cpu"


@pytest.mark.parametrize("kind", ["tile", "metal", "cl"])
def test_the_command_runs_a_saved_file_among_awkward_paths(request, folder, kind):
    path, x, y = (folder / f"{AWKWARD}.{ending}" for ending in (kind, "x.npy", "y.npy"))
    path.write_bytes(as_windows_saves(SOURCES[kind]))
    np.save(x, np.zeros(1, f32))
    (folder / "tmp").mkdir()
    environment = {
        "TMPDIR": str(folder / "tmp"),
        "TINPLATE_CACHE_DIR": str(folder / "cache"),
        "TINPLATE_INTERPRET": "never",
    }
    words = ["run", path, "--device", device_for(kind, request), f"y={x}", "--out", f"y={y}"]
    grid = [] if kind == "tile" else ["--threads", 1]
    done = command(*words, *grid, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert np.load(y).tolist() == [2.5]
    assert list((folder / "cache" / "kernels").iterdir())
    assert not list((folder / "tmp").glob("tinplate-*"))


def test_the_command_checks_a_saved_cuda_file(folder):
    path = folder / f"{AWKWARD}.cu"
    path.write_bytes(as_windows_saves(SOURCES["cu"]))
    assert command("check", path).stdout == f"{path} is fine\n"


@pytest.mark.parametrize("kind", ["tile", "cl"])
def test_python_takes_a_saved_files_text(request, kind):
    text, device = as_windows_saves(SOURCES[kind]).decode(), device_for(kind, request)
    y = tp.zeros(1, f32, device=device)
    if kind == "tile":
        tp.kernel(text)(y)
    else:
        tp.compile(text, "opencl", device).kernel("k").launch(y, threads=1)
    assert y.tolist() == [2.5]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("kind,target", [("tile", "ir"), ("metal", "c")])
def test_how_a_file_is_saved_changes_no_code(folder, kind, target, ending, encoding):
    def emit(**options):
        (folder / "half é.h").write_text(f"// déjà\n{HEADER}", **options)
        text = SOURCES[kind].replace("half é.h", "inner.h")
        (folder / "inner.h").write_text('#include "half é.h"', "utf-8")
        (folder / f"k.{kind}").write_text(f"// déjà\n{text}", **options)
        return command("emit", folder / f"k.{kind}", "--target", target, check=True).stdout

    assert emit(encoding=encoding, newline=ending) == emit(encoding="utf-8")


@pytest.mark.parametrize(
    "kind,mistake,line", [("tile", "2.5", 5), ("metal", "HALF(5)", 6), ("cu", "= N", 7)]
)
def test_a_mistake_is_shown_at_its_own_line(folder, kind, mistake, line):
    path = folder / f"{AWKWARD}.{kind}"
    wrong = {"tile": "nope", "metal": "HALF(5, 6)", "cu": "= nope"}[kind]
    path.write_bytes(as_windows_saves(SOURCES[kind].replace(mistake, wrong)))
    error = command("check", path).stderr
    assert f"{path}:{line}:" in error or f"{path}({line})" in error
    assert wrong in error


def test_pasted_msl_with_an_ending_in_capitals_changes_no_code(tmp_path):
    text = "#define N 2\nkernel void k(device float *y) {\n  *y = N + 1 ;\n}"
    (tmp_path / "k.metal").write_text(text)
    (tmp_path / "PASTED.METAL").write_text(text.replace(" ", "\N{NO-BREAK SPACE}"), "utf-8")
    plain, pasted = (
        command("emit", tmp_path / name, "--target", "c", check=True).stdout
        for name in ("k.metal", "PASTED.METAL")
    )
    assert pasted == plain


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named(folder, encoding):
    for kind, text in SOURCES.items():
        (folder / f"k.{kind}").write_text(text, encoding)
        assert f"k.{kind} is UTF-16" in command("check", folder / f"k.{kind}").stderr
    (folder / "half é.h").write_text(HEADER, encoding)
    with pytest.raises(tp.CompileError, match=r"half é\.h is UTF-16"):
        tp.compile(SOURCES["metal"], "msl", "cpu", include_dirs=[folder])


def test_arrays_are_saved_and_loaded_at_awkward_paths(folder):
    names = [f"{AWKWARD}.npy"] + [os.fsdecode(b"d\xe9j\xe0.npy")] * (sys.platform == "linux")
    for name in names:
        tp.save(folder / name, tp.arange(3, device="cpu"))
        assert tp.load(folder / name, device="cpu").tolist() == np.load(folder / name).tolist()
        assert np.load(folder / name).tolist() == [0, 1, 2]


# ---- Locales ----

IN_A_LOCALE = """
import ctypes, hashlib, locale, os
locale.setlocale(locale.LC_NUMERIC, os.environ["NUMBERS"])
printed = ctypes.create_string_buffer(8)
ctypes.pythonapi.PyOS_snprintf(printed, 8, b"%.1f", ctypes.c_double(0.5))
k = tp.kernel("kernel k(x: f32[n], s: f32, out y: f32[n]) grid(1) {"
              "store(y[0 +: 2], exp(load(x[0 +: 2]) * 0.0) * 2.5e-1 + s); }")
x = tp.asarray([1.5, 2.5], dtype=np.float32, device="cpu")
code = "".join(k.emit(target) for target in ("ir", "c", "cuda", "opencl", "msl", "wgsl"))
print(printed.value.decode(), k(x, 0.5).tolist(), (x * 0.5).tolist())
print(hashlib.sha256(code.encode()).hexdigest())
"""


@pytest.mark.skipif(not shutil.which("localedef"), reason="there is no localedef")
def test_decimal_commas_change_nothing(fresh, tmp_path):
    rules = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    subprocess.run(
        ["localedef", "-c", tmp_path / "commas"], input=rules.encode(), capture_output=True
    )
    plain = fresh(IN_A_LOCALE, NUMBERS="C")
    assert plain.startswith("0.5 [0.75, 0.75] [0.75, 1.25]\n")
    commas = fresh(IN_A_LOCALE, NUMBERS="commas", LOCPATH=str(tmp_path))
    assert commas == "0,5" + plain.removeprefix("0.5")


# ---- Limits ----


def each(count, line):
    return "".join(line.replace("$i", str(i + 1)).replace("$p", str(i)) for i in range(count))


def tile(body, before="", parameters=""):
    return f"{before} kernel k({parameters}out y: f32[n]) grid(1) {{ {body} }}"


def msl(body, before=""):
    return f"{before}\nkernel void k(device float *y) {{ {body}; }}"


def doubled(first, step):
    """Forty macros, each of which does twice what the one before does."""
    return msl("M40", f"#define M0 {first}\n" + each(40, f"#define M$i {step}\n"))


MANY = 100_000
PAST_A_LIMIT = {
    "size.tile": (lambda: tile(" " * 2**22), "may have 4194304 bytes"),
    "size.metal": (lambda: msl(" " * 2**22), "may have 4194304 bytes"),
    "size.cu": (lambda: " " * (2**22 + 1), "may have 4194304 bytes"),
    "brackets.tile": (lambda: tile("let a = " + "(" * MANY), "more than 400 deep"),
    "blocks.tile": (lambda: tile("{" * MANY), "more than 400 deep"),
    "else.tile": (lambda: tile("if n > 0 {} else " * MANY), "more than 400 deep"),
    "returns.tile": (lambda: tile("if n > 0 { return; }" * MANY), "more than 800 deep"),
    "calls.tile": (
        lambda: tile("g9999();", "fn g0() {}" + each(9999, "fn g$i() { g$p(); }")),
        "more than 100 deep",
    ),
    "inlining.tile": (
        lambda: tile("g60();", "fn g0() {}" + each(60, "fn g$i() { g$p(); g$p(); }")),
        "more than 131072 operations",
    ),
    "jumps.tile": (
        lambda: tile("while true {" + "if n > 0 { continue; }" * MANY + "}"),
        "more than 800 deep",
    ),
    "sorts.tile": (lambda: tile("sort(arange(65536));" * MANY), "more than 131072 operations"),
    "string.tile": (lambda: tile(f'print("{"a" * MANY}");'), "1024 bytes"),
    "prints.tile": (
        lambda: tile("g();" * 999, "fn g() { print(" + f'"{"a" * 999}", ' * 999 + "); }"),
        "more than 8388608 bytes",
    ),
    "empty prints.tile": (
        lambda: tile("g();" * MANY, "fn g() { print(" + '"", ' * MANY + 'sep=""); }'),
        "more than 131072 operations",
    ),
    "name.tile": (lambda: tile(f"let {'a' * 256} = 1;"), "255 characters"),
    "parameters.tile": (lambda: tile("", "", each(MANY, "s$i: f32, ")), "too many parameters"),
    "candidates.tile": (lambda: "kernel k<const B in (" + "1, " * MANY, "400 candidates"),
    "rank.tile": (lambda: tile("", "", f"x: f32[{'n, ' * 33}], "), "32 axes"),
    "tile rank.tile": (lambda: tile(f"let a = zeros(f32{', 1' * 9});"), "8 axes"),
    "brackets.metal": (lambda: msl("(" * MANY + ")" * MANY), "more than 256 deep"),
    "statements.metal": (lambda: msl("if (*y) " * MANY), "more than 1000 deep"),
    "condition.metal": (lambda: "#if " + "(" * MANY, "more than 200 deep"),
    "arguments.metal": (
        lambda: msl("F(" * 300 + ")" * 300, "#define F(a) a"),
        "more than 200 deep",
    ),
    "parameters.metal": (lambda: "#define F(" + each(MANY, "a$i, "), "256 parameters"),
    "tokens.metal": (lambda: doubled("x", "M$p M$p"), "more than 4194304 tokens"),
    "long tokens.metal": (lambda: doubled("x" * MANY, "M$p M$p"), "more than 67108864 bytes"),
    "pasting.metal": (
        lambda: "#define P(a) a##a\n#define D(a) P(a)\n" + doubled("x", "D(M$p)"),
        "more than 67108864 bytes",
    ),
    "quoting.metal": (
        lambda: "#define Q(a) #a\n#define D(a) Q(a)\n" + doubled("x", "D(M$p)"),
        "more than 67108864 bytes",
    ),
    "nothing.metal": (
        lambda: f"#define E({'a' * 999}) {'a' * 999}\n" + doubled("E()", "M$p M$p"),
        "more than 67108864 bytes",
    ),
    "itself.metal": (lambda: '#include "itself.metal"', "more than 64 deep"),
    "includes.metal": (lambda: "#include <metal_stdlib>\n" * MANY, "more than 65536 times"),
    "comments.metal": (lambda: '#include "comment.h"\n' * 999, "more than 67108864 bytes"),
    "header.metal": (lambda: '#include "huge.h"', "may have 4194304 bytes"),
    "tangle.metal": (lambda: msl("? " * 20_000), "too tangled"),
}


def limit_memory_and_time():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_comes_a_quick_refusal(tmp_path, name):
    make, words = PAST_A_LIMIT[name]
    (tmp_path / name).write_text(make())
    (tmp_path / "comment.h").write_text("//" + "-" * MANY)
    with open(tmp_path / "huge.h", "wb") as huge:
        huge.truncate(2**32 if name == "header.metal" else 0)
    action = ["check", name] if name.endswith(".cu") else ["emit", name, "--target", "c"]
    done = command(*action, cwd=tmp_path, preexec_fn=limit_memory_and_time)
    assert done.returncode == 1
    assert words in done.stderr.splitlines()[0]


@pytest.mark.parametrize(
    "shape,words", [("1," * 33, "more than 32 axes"), ("999999999999,", "cut short")]
)
def test_an_arrays_header_is_not_believed(tmp_path, shape, words):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}".encode()
    (tmp_path / "y.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header)
    (tmp_path / "k.tile").write_text(tile(""))
    words_given = ["run", "k.tile", "--device", "cpu", "y=y.npy"]
    assert words in command(*words_given, cwd=tmp_path, preexec_fn=limit_memory_and_time).stderr


def test_the_deepest_sources_fit_a_small_threads_stack(fresh):
    store = "store(y[0 +: 4], 1);"
    kernels = [
        tile("let a = " + "-(" * 195 + "n" + ")" * 195 + ";"),
        tile("if n > 0 {" * 390 + store + "}" * 390),
        tile("if n > 0 { return; }" * 790 + store),
        tile("g99();", "fn g0() {}" + each(99, "fn g$i() { if 1 > 0 { g$p(); } }")),
    ]
    for_webgpu = tile("if n > 0 { return; }" * 120 + store)
    module = msl("if (*y) " * 990 + "F(" * 190 + "(" * 250 + ")" * 440, "#define F(a) a")
    script = f"""import threading
def work():
    print([len(tp.kernel(k).emit(t)) > 0 for k in {kernels!r} for t in ("c", "cuda")].count(True))
    print("fn program" in tp.kernel({for_webgpu!r}).emit("wgsl"))
    print(tp.compile({module!r}, "msl", "cpu").kernel_names)
threading.stack_size(512 * 1024)
threading.Thread(target=work).start()"""
    assert fresh(script) == "8\nTrue\n['k']"
    with pytest.raises(tp.CompileError, match="more than 127 deep"):
        tp.kernel(kernels[2]).emit("wgsl")


def test_a_long_chain_of_variables_is_not_taken_as_aligned(device):
    body = (
        each(40, "var w$p = 0;")
        + "var w40 = 0; for j in range(n) {"
        + each(40, "w$p = w$i;")
        + "w40 = 1; } store(y[w0 +: 64], f32(arange(64)));"
    )
    y = tp.zeros(128, f32, device=device)
    tp.kernel(tile(body))(y)
    assert y[:66].tolist() == [0, *range(64), 0]


def test_past_a_thousand_accesses_each_has_a_barrier():
    def barriers(count):
        code = tp.kernel(tile(each(count, "store(y[$i * 64 +: 64], 1);"))).emit("cuda")
        return code.count("__syncthreads();")

    assert barriers(1) == barriers(1025) == barriers(1100) - 75
