"""Times small operations and loops over elements, whose time is the host's, beside NumPy.

    python bench/small.py [DEVICE] [WORD]

A ratio is NumPy's best time over ours. Our time ends when the device is idle.
"""

import sys
import time

import numpy as np
import tinplate as tp

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"
CALLS = 2000

STATEMENTS = {
    "scalar: add": "s + t",
    "scalar: times a number": "s * 0.5",
    "scalar: times NumPy's": "alpha * s",
    "scalar: branch": "if s > t: pass",
    "element: read": "m[3, 4]",
    "element: branch": "if v[7] > 0.5: pass",
    "element: update": "v[7] = v[6] * 0.5 + v[7]",
    "view: slice": "m[1:-1, 4]",
    "array: add": "start(v + w)",
    "array: formula": "start(v * 0.5 + w * w - 1)",
    "array: write": "m[1:-1, 4] = 0.5 * (m[:-2, 3] + m[2:, 3])",
    "array: update": "v[:50] += s * w[50:]",
    "array: sum": "start(v.sum())",
    "array: dot": "m[5, 5] = m[3, :50] @ m[:50, 4]",
    "array: gather": "v[3] = w[picks].sum()",
}


def seconds(xp, statement):
    rng = np.random.default_rng(0)
    dtype = np.float64 if xp is np else tp.zeros(1, device=DEVICE).dtype
    host = {name: rng.random(100).astype(dtype) for name in "vw"}
    host |= {"m": rng.random((100, 100)).astype(dtype), "picks": np.arange(0, 100, 9)}
    names = host if xp is np else {k: tp.asarray(a, device=DEVICE) for k, a in host.items()}
    names |= {"s": names["w"][1], "t": names["w"][2], "alpha": np.dtype(dtype).type(1.5)}
    names["start"] = id if xp is np else tp.eval
    exec(f"def loop():\n    for _ in range({CALLS}):\n        {statement}", names)
    times = []
    for _ in range(15):
        start = time.perf_counter()
        names["loop"]()
        if xp is tp:
            tp.synchronize(DEVICE)
        times.append(time.perf_counter() - start)
    return min(times) / CALLS


for name, statement in STATEMENTS.items():
    if "".join(sys.argv[2:]) in name:
        theirs, ours = seconds(np, statement), seconds(tp, statement)
        print(f"{name:24} x{theirs / ours:5.2f}  {ours * 1e9:7.0f} ns, NumPy {theirs * 1e9:.0f}")
