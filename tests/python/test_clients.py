"""matplotlib, pandas, Pillow and einops give the same results for our arrays as for NumPy's."""

import io

import einops
import einops.array_api
import numpy as np
import pandas as pd
import pytest
import tinplate as tp
from matplotlib.figure import Figure
from PIL import Image
from support import assert_same, f32, i32, u8

pytestmark = pytest.mark.filterwarnings("error")

TABLE = np.arange(25, dtype=f32).reshape(5, 5) ** 2 % 11
HOSTS = {
    "v": f32([0, 1, 2, 3, 4]),
    "i": i32([3, 1, 0, 1, 2]),
    "m": TABLE,
    "rgb": np.arange(60, dtype=u8).reshape(4, 5, 3),
}


def each(lines):
    return pytest.mark.parametrize("code", lines.strip().splitlines(), ids=lambda text: text[:28])


def both(job, put):
    return job({name: put(host) for name, host in HOSTS.items()}), job(dict(HOSTS))


@each("""
ax.plot(v, v * 2); ax.plot(m); ax.scatter(v, v, c=v, s=v + 1); ax.errorbar(v, v, v)
ax.bar(v, v); ax.barh(v, v, xerr=v); ax.hist(m, bins=v); ax.fill_between(v, v, 1, where=v > 1)
ax.imshow(m, vmin=m.min(), vmax=m.max()); ax.contour(m); ax.quiver(m, m)
ax.imshow(rgb); ax.text(v[1], v[2], f"{v[1]:.1f}"); ax.axhline(v.mean()); ax.set_xticks(v)
ax.boxplot(m); ax.set_ylim(m.min(), m.max())
ax.hist2d(v, i)
ax.figure.add_subplot(projection="3d").plot_surface(m * 0 + v, m * 0 + v[:, None], m)
""")
def test_matplotlib_draws_the_same_picture(put, code):
    def job(names):
        figure = Figure((1.5, 1.5), 40)
        exec(code, names | {"ax": figure.add_subplot()})
        figure.savefig(pixels := io.BytesIO(), format="raw")
        return pixels.getvalue()

    ours, theirs = both(job, put)
    assert ours == theirs and len(set(ours)) > 2


@each("""
pd.Series(v, index=i), pd.DataFrame(m), pd.DataFrame({"v": v, "i": i}), pd.Series(pd.Categorical(i))
df[v > 1], df.a[v > 1], df.loc[v > 1, "b"], df.iloc[i], df.iloc[i[1]], df.loc[i[0]]
df.assign(y=v, z=v.sum()), df.where(m > 3), df.groupby(i).sum(), df.a.groupby(i).max()
df + m, m * df, df.a + v, v - df.a, df.a * v[2], df @ m, df.a > v
""")
def test_pandas_builds_selects_and_computes(put, code):
    def job(names):
        return eval(code, names | {"pd": pd, "df": pd.DataFrame(TABLE, columns=list("abcde"))})

    for ours, theirs in zip(*both(job, put), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs))


def test_pandas_sets_by_our_mask_and_gives_its_values(device, put):
    df = pd.DataFrame(TABLE)
    df.loc[put(TABLE[:, 0] > 2), 1] = -1
    assert_same(tp.asarray(df[1], device=device), np.where(TABLE[:, 0] > 2, -1, TABLE[:, 1]))


def test_pillow_both_ways(device, put):
    for host in (HOSTS["rgb"], HOSTS["rgb"][..., 0], TABLE, TABLE > 3):
        picture = Image.fromarray(put(host)[::-1])
        assert picture == Image.fromarray(host[::-1])
        assert_same(tp.asarray(picture, device=device), host[::-1])


@pytest.mark.parametrize("module", [einops, einops.array_api], ids=["plain", "array_api"])
def test_einops_stays_on_the_device(device, put, module):
    def job(names):
        m, v = names["m"], names["v"]
        return [
            module.rearrange([m, m + 1], "c a b -> (b c) a"),
            module.reduce(m, "a b -> b", "max"),
            module.repeat(m, "a b -> a (2 b) 3"),
            module.pack([m, v], "a *")[0],
            einops.einsum(m, v, "a b, b -> a"),
        ]

    for ours, theirs in zip(*both(job, put), strict=True):
        assert ours.device == tp.device(device)
        assert_same(ours, theirs)
    assert type(einops.asnumpy(put(TABLE))) is np.ndarray


def test_the_order_of_imports_does_not_matter(fresh):
    """In the other tests, tinplate came first."""
    script = """import sys, einops, PIL.Image
import tinplate as tp
x = tp.ones((2, 3), tp.uint8)
print(PIL.Image.fromarray(einops.rearrange(x, "a b -> b a")).size, "pandas" in sys.modules)"""
    other = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {script!r}])"
    assert fresh(other) == "(2, 3) False"
