"""`with tp.device(...)`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tinplate as tp
from tinplate.ops import is_available


@pytest.fixture
def no_usual_device(monkeypatch):
    """Whatever reaches for the process's default device fails, even where there is only one."""
    monkeypatch.setenv("TINPLATE_DEVICE", "cuda:99")


def has_default():
    return is_available()


def test_everything_is_made_on_it(device, no_usual_device, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1]))
    fill = tp.kernel("kernel k(out y: i32[n]) grid(n) { store(y[program_id(0)], 7); }")
    with tp.device(device) as chosen:
        made = [tp.ones(2), tp.arange(2), tp.asarray([1]), tp.sin(1.0), tp.mgrid[:2], fill(n=2)]
        made += [tp.random.default_rng(1).random(2), tp.random.rand(2), tp.load(tmp_path / "x.npy")]
        assert {x.device for x in made} == {chosen} == {tp.device(device)}
        given = tp.ones(2, tp.int32, device="cpu")
        assert (given + [1, 2]).device == fill(given).device == tp.device("cpu")  # noqa: RUF005


def test_blocks_nest_and_an_error_ends_them(device, no_usual_device):
    with tp.device(device):
        with pytest.raises(KeyError), tp.device("cpu"), tp.device("cpu"):
            assert tp.device().id == "cpu"
            raise KeyError
        assert tp.device() == tp.device(device)
    assert not has_default()


def test_other_threads_and_tasks_keep_their_own(no_usual_device):
    with tp.device("cpu"), ThreadPoolExecutor(1) as pool:
        assert (has_default(), pool.submit(has_default).result()) == (True, False)

    async def inside():
        with tp.device("cpu"):
            await asyncio.sleep(0)
            return has_default()

    async def outside():
        return has_default()

    async def both():
        return await asyncio.gather(inside(), outside())

    assert asyncio.run(both()) == [True, False]
