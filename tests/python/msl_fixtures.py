"""The fixtures that the tests of Metal's language share."""

import numpy as np
import pytest
import tinplate as tp
from conftest import DEVICES
from support import i32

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
