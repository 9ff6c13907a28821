"""Which of Accelerate's two LAPACKs is called, on a mock of it."""

import sys

import pytest
from support import output

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mock needs Linux's loader")
NAME = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
SVD = """
try: tp.eval(tp.linalg.svdvals(tp.asarray(np.eye(3), device="cpu")))
except np.linalg.LinAlgError as error: print(error)"""


def run_on_mock(fresh, folder, suffixes):
    """The first routine to be called prints its name, and ends the process."""
    source = "#include <stdio.h>\n#include <stdlib.h>\nvoid vDSP_vadd(void) {}\n"
    for name in (f"{letter}gesdd{suffix}" for letter in "sdcz" for suffix in suffixes):
        source += f'void {name}(void) {{ puts("{name}"); fflush(stdout); _Exit(0); }}\n'
    mock = folder / "mock.so"
    output("cc", "-shared", "-fPIC", f"-Wl,-soname,{NAME}", "-xc", "-", "-o", mock, input=source)
    return fresh(f"import ctypes; ctypes.CDLL({str(mock)!r})" + SVD)


def test_the_new_lapack_is_called(fresh, tmp_path):
    assert run_on_mock(fresh, tmp_path, ["_", "$NEWLAPACK"]) == "dgesdd$NEWLAPACK"


def test_the_old_svd_is_never_called(fresh, tmp_path):
    assert "too old for this; install OpenBLAS" in run_on_mock(fresh, tmp_path, ["_"])
