"""What the CPU's emitter does in place, in one loop or with no checks keeps a kernel's meaning."""

import numpy as np
import pytest
import tinplate as tp
from support import assert_same, i32

IN_PLACE = """
kernel in_place(inout x: i32[n, m], inout y: i32[n, m], inout z: i32[n, m]) grid(n) {
    let row = program_id(0);
    let first = load(x[row, 0 +: 512]);
    let other = load(y[row, 0 +: 512]);
    store(x[row, 0 +: 512], other);
    store(y[row, 0 +: 512], first + 1);
    let swapped = load(x[row, 0 +: 512]);
    store(x[row, 1 +: 512], swapped * 2);
    let kept = load(y[row, 0 +: 512]);
    for trip in range(3) {
        store(y[row, 0 +: 512], load(y[row, 0 +: 512]) + kept);
    }
    store(z[row, 0 +: 512], swapped - kept);
}
"""


@pytest.mark.parametrize("width", [300, 512])
def test_a_load_keeps_its_values_through_later_stores(rng, width):
    x, y, z = rng.integers(0, 99, (3, 400, width), i32)
    own = [tp.asarray(a.copy(), device="cpu") for a in (x, y, z)]
    tp.kernel(IN_PLACE)(*own)
    assert_same(own[0], np.hstack([y[:, :1], 2 * y[:, :-1]]))
    assert_same(own[1], 4 * (x + 1))
    assert_same(own[2], y - x - 1)
