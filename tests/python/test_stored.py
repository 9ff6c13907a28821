"""What a release stored must open in every later one."""

import pickle
from pathlib import Path

import tinplate as tp


def test_the_pickles_of_the_first_release():
    stored = pickle.loads((Path(__file__).parent / "stored/0.1.0.pickle").read_bytes())
    assert stored["columns"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert stored["generator"].integers(0, 1000, 3).tolist() == [700, 137, 879]
    assert stored["counts"].counts.tolist() == stored["all"].counts.tolist() == [1, 2]
    assert stored["inverse"].inverse_indices.tolist() == [1, 0, 1]
    assert stored["qr"].R.tolist() == [[1, 0], [0, 1]]
    assert (stored["limits"].eps, stored["device"]) == (2**-23, tp.device("cpu"))
