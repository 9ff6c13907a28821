"""Our arrays as Dask's chunks, here and on worker processes."""

import os
import runpy
import signal

import dask
import dask.array as da
import numpy as np
import pytest
import tinplate as tp
from dask.base import tokenize
from dask.sizeof import sizeof
from distributed import Client, wait
from numpy.testing import assert_allclose
from support import ROOT, Counting, assert_same, f32, f64, sample

example = runpy.run_path(ROOT / "examples" / "dask_pca.py")

# A limit that is to hold the whole process takes too much data to exceed in a quick test.
MEMORY, RULES = 1e9, {}
if not os.environ.get("TINPLATE_TEST_ALL"):
    MEMORY = 80e6
    RULES = {f"distributed.worker.memory.{rule}": False for rule in ("spill", "pause", "terminate")}

# d is x in chunks.
EXPRESSIONS = """
d + x, x - d, d.T @ d, da.einsum("ij,kj", d, d), da.where(d > 0, d, x), d.astype(int)
d.mean(0), d.std(), d.max(1), d.argmax(), d.argmin(0), d.cumsum(0), da.percentile(d[0], [30])
d[[5, 1], ::-1], d[d > 0], d.rechunk((2, 8)), d.reshape(-1), da.pad(d, 1), da.topk(d, 2)
da.histogram(d, 4, (0, 4))[0], da.gradient(d, axis=1), da.select([d > 0], [d]), d[2, 3] + d
da.histogram(d, 3, (d.min(), d.max()), density=True)[0], da.histogram(d, [0, 1, 4], weights=d)[0]
da.gradient(d * d, np.arange(8.0) ** 2, axis=1, edge_order=2), da.gradient(d, 2.0, axis=0)
da.apply_along_axis(np.sum, 0, d), da.apply_along_axis(lambda v: v[::2] * 2, 1, d)
d.map_overlap(lambda v: v + np.roll(v, 1, 0), depth=1, boundary="reflect"), da.ones_like(d)
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:24])
def test_as_with_numpys_chunks(rng, expression):
    def results(x):
        names = {"da": da, "np": np, "x": x, "d": da.from_array(x, (4, 5))}
        return dask.compute(*eval(expression, names))

    host = sample(rng, (6, 8), f64)
    for got, want in zip(results(tp.asarray(host, device="cpu")), results(host), strict=True):
        assert_same(got, want, rtol=1e-12, atol=1e-14)


def test_the_backend_makes_our_chunks():
    with dask.config.set({"array.backend": "tinplate"}):
        made = da.ones(5, dtype=f32) + da.zeros(5, dtype=f32) + da.full(5, 2, dtype=f32)
        counted = da.arange(5, chunks=2)
        drawn = [da.random.default_rng(1).random((2, 999), f32, chunks=(1, 999)) for _ in range(2)]
        whole = da.random.randint(3, 5, 99).compute()
    assert_same(made.compute(), np.full(5, 3, f32))
    assert_same(counted.compute(), np.arange(5))
    assert set(tp.to_numpy(whole)) == {3, 4}
    first, again = (tp.to_numpy(x.compute()) for x in drawn)
    assert np.array_equal(first, again)
    assert abs(first.mean() - 0.5) < 0.03 and abs(np.corrcoef(first)[0, 1]) < 0.1
    host = counted.to_backend("numpy")
    assert type(host.compute()) is np.ndarray
    assert_same(host.to_backend("tinplate").compute(), np.arange(5))


CREATIONS = """
da.eye(5, chunks=2, k=1), da.linspace(0, 1, 7, chunks=3), da.linspace(0, 1, 3, retstep=True)[0]
da.tri(4, chunks=2), da.indices((3, 4), chunks=2), da.tril_indices(3)[0], da.fft.fftfreq(6)
da.fromfunction(np.add, shape=(3, 4), chunks=2, dtype=f32), da.meshgrid(da.arange(3))[0]
da.diag(da.arange(4, chunks=2), 1), da.full_like(da.empty(3), 2), da.nonzero(da.arange(5) % 2)[0]
""".strip().splitlines()


@pytest.mark.parametrize("expression", CREATIONS, ids=lambda text: text[:12])
def test_every_creation_function_follows_the_backend(expression):
    with tp.device("cpu"), dask.config.set(scheduler="sync"):
        with dask.config.set({"array.backend": "tinplate"}):
            ours = eval(expression)
        for got, want in zip(ours, dask.compute(*eval(expression)), strict=True):
            assert type(got._meta) is tp.Array and type(want) is np.ndarray
            assert_same(got.compute(), want, rtol=1e-12)


def test_a_token_goes_by_type_shape_and_values():
    x = tp.arange(4, dtype=tp.int32)
    assert tokenize(x) == tokenize(x[::-1][::-1].copy())
    assert len(set(map(tokenize, [x, x + 1, x.reshape(2, 2), x.astype(tp.uint32)]))) == 4


def test_a_chunk_holds_what_its_size_says_and_gives_it_back():
    with Counting() as used:
        x = tp.asarray(np.ones((64, 1024)), device="cpu")[:, :8] + 1
        assert sizeof(x) == 4096
    assert used.bytes_live == 4096
    with Counting() as used:
        del x
    assert used.bytes_cached <= 4096 - 64 * 8192
    assert sizeof(tp.broadcast_to(tp.ones(8, tp.float32), (9, 64, 8))) == 32
    assert sizeof(tp.broadcast_to(tp.ones(8, tp.float32), (0, 8))) == 0


def test_a_small_slice_does_not_keep_its_chunk(device):
    chunks = da.ones((500, 500), dtype=f32).map_blocks(tp.asarray, device=device)
    with Counting() as used:
        rows, element = dask.persist(chunks[:2], chunks[2, 3], scheduler="sync")
        tp.synchronize(device)
    assert used.bytes_live < 10_000
    assert (rows.compute().shape, float(element.compute())) == ((2, 500), 1)


def test_flags_are_numpys():
    def views(xp):
        x = xp.ones((3, 4))
        return x, x.T, x[:1], x[:, :1], x[:0, ::2], x[::-1], xp.broadcast_to(x, (2, 3, 4)), x.sum()

    for ours, theirs in zip(views(tp), views(np), strict=True):
        assert [ours.flags[key] for key in "CFOW"] == [theirs.flags[key] for key in "CFOW"]


def test_importing_dask_does_not_import_us(fresh):
    script = "import sys, dask.sizeof; print('tinplate' in sys.modules)"
    assert fresh(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {script!r}])") == (
        "False"
    )


@pytest.fixture
def client():
    with (
        dask.config.set(RULES),
        example["local_cluster"](MEMORY) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_workers_rechunk_and_spill_and_one_may_die(client, rng, tmp_path):
    """It is one test, since a cluster takes seconds to start."""
    host = sample(rng, (40, 30), f32)
    rows = da.from_array(host, (8, 30)).to_backend("tinplate")
    for method in ("p2p", "tasks"):
        assert_same(rows.rechunk((40, 7), method=method).compute(), host)

    x = example["make_data"](int(1.5 * MEMORY) // 256)[0].persist()
    wait(x)
    assert x.nbytes > MEMORY
    assert sum(client.nbytes(summary=False).values()) >= x.nbytes
    assert any(client.run(lambda dask_worker: len(dask_worker.data.disk)).values())

    def die_once(chunk, block_id):
        if block_id[0] == 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    before = set(client.run(os.getpid).values())
    variances, directions = example["pca"](x.map_blocks(die_once, meta=x._meta), 3)
    assert int((tmp_path / "died").read_text()) in before - set(client.run(os.getpid).values())

    plain = x.to_backend("numpy").astype(f64)
    products, mean = dask.compute(plain.T @ plain / len(x), plain.mean(0))
    values, vectors = np.linalg.eigh((products - np.outer(mean, mean)) * len(x) / (len(x) - 1))
    assert_allclose(values[:-4:-1], example["VARIANCES"], rtol=0.01)
    assert_same(variances, values[:-4:-1].astype(f32), rtol=1e-4)
    assert_allclose(abs(tp.to_numpy(directions) @ vectors[:, :-4:-1]), np.eye(3), atol=1e-4)


def test_xarray(rng, monkeypatch):
    xr = pytest.importorskip("xarray")
    monkeypatch.setenv("TINPLATE_DEVICE", "cpu")  # xarray puts its fill values on the default one

    def job(data):
        d = xr.DataArray(data, dims=("row", "column"))
        kept = (d - d.mean("row")).where(d > -3)
        return kept.rolling(row=3, min_periods=1).mean().chunk(4).std("row").compute().data

    host = sample(rng, (9, 4), f64)
    assert_same(job(tp.asarray(host, device="cpu")), job(host), rtol=1e-12)


def test_xarray_indexes_as_it_does_numpys_arrays():
    xr = pytest.importorskip("xarray")
    points = {"a": xr.DataArray([0, 2], dims="point"), "c": xr.DataArray([3, 1], dims="point")}

    def job(data):
        d = xr.DataArray(data, dims=("a", "b", "c"))
        d[[0, 2], [1, 0]] = -1
        d[1, :, [3, 0]] = np.array([[-2.0, -3], [-4, -5]])
        d[points] = d[points] * 10
        element = d[2, 1, 2]
        element[...] = -6
        return d.data

    host = np.arange(24.0).reshape(3, 2, 4)
    assert_same(job(tp.asarray(host, device="cpu")), job(host))


def test_xarray_takes_a_scalar_as_an_index():
    xr = pytest.importorskip("xarray")

    def job(data):
        d = xr.DataArray(data, dims=("a", "b"), coords={"a": [10, 20, 30]})
        d[d[:, 0].argmax("a")][1] = -1
        d[{"b": data[0].argmin()}] += 100
        return int(d[:, 1].idxmin()), d.isel(a=data[:, 0].argmin()).data.tolist(), data.tolist()

    host = np.array([[4.0, 3], [9, 5], [1, 2]])
    assert job(tp.asarray(host, device="cpu")) == job(host)


def test_a_write_to_xarrays_values_is_refused(fresh):
    pytest.importorskip("xarray")
    script = """import xarray as xr
print([xr.DataArray(x).values.flags.writeable for x in (tp.ones(2, device="cpu"), np.ones(2))])"""
    assert fresh(script) == "[False, True]"
