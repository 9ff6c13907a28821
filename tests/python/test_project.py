"""The examples, the manual's code, and the installed C library."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tinplate as tp
from support import ROOT


def output(*words, **options):
    return subprocess.run(
        list(map(str, words)), check=True, capture_output=True, text=True, **options
    ).stdout


@pytest.fixture
def build():
    return Path(os.environ.get("TINPLATE_BUILD") or pytest.skip("$TINPLATE_BUILD names no build"))


@pytest.mark.heavy
def test_digits_learns(build, device, tmp_path):
    output(sys.executable, ROOT / "examples" / "save_digits.py", tmp_path)
    progress = output(build / "digits", tmp_path, env=os.environ | {"TINPLATE_DEVICE": device})
    assert float(re.search(r"Held-out accuracy: (.*)%", progress)[1]) >= 95


def test_the_installed_library_builds_a_program_that_needs_no_compiler(build, tmp_path):
    output("cmake", "--install", build, "--prefix", tmp_path)
    library = next(tmp_path.glob("lib*/**/libtinplate.a"))
    for words in (
        ["-ltinplate", f"-L{library.parent}", f"-Wl,-rpath,{library.parent}"],
        [library, "-lm"],
    ):
        output(
            "cc",
            ROOT / "examples" / "vecadd.c",
            f"-I{tmp_path}/include",
            *words,
            "-o",
            tmp_path / "vecadd",
        )
        assert "PASS" in output(tmp_path / "vecadd", env={"PATH": "", "TINPLATE_DEVICE": "cpu"})
    names = output("nm", "--extern-only", "--defined-only", "-j", library).split()
    assert [name for name in names if not name.startswith(("tp_", "tinplate"))] == []


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    for block in blocks(page, "tile"):
        assert "store" in tp.kernel(block).emit("ir")
    for block in blocks(page, "c"):
        output("cc", "-fsyntax-only", "-Werror", f"-I{ROOT}/include", "-xc", "-", input=block)
