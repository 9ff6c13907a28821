"""Saves scikit-learn's handwritten digits as .npy files for digits.c, holding out a quarter.

The images are from the UCI "Optical Recognition of Handwritten Digits" data set, by E. Alpaydin
and C. Kaynak.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)

parts = train_test_split(*load_digits(return_X_y=True), test_size=0.25, random_state=0)
names = ["train_images", "test_images", "train_labels", "test_labels"]
for name, part in zip(names, parts, strict=True):
    np.save(folder / f"{name}.npy", part.astype(np.float32) if "images" in name else part)
