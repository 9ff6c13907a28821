"""Tests that take `device` run on each one present, or on those in $TINPLATE_TEST_DEVICES."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tinplate as tp
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

NAMED = os.environ.get("TINPLATE_TEST_DEVICES")
DEVICES = NAMED.split(",") if NAMED else [str(d) for d in tp.devices()]


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def cuda():
    found = [d for d in DEVICES if d.startswith("cuda")]
    return found[0] if found else pytest.skip("there is no CUDA device")


@pytest.fixture
def put(device):
    """Copies host data to the device under test."""
    return lambda data, dtype=None: tp.asarray(np.asarray(data, dtype), device=device)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def fresh(tmp_path):
    """Runs a script in a new process with an empty cache, and returns what it prints."""

    def run(script, **environment):
        own = {"TINPLATE_CACHE_DIR": str(tmp_path / "cache"), "TINPLATE_INTERPRET": ""}
        done = subprocess.run(
            [sys.executable, "-c", "import numpy as np, tinplate as tp\n" + script],
            env=os.environ | own | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
