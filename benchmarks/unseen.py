"""Accuracy on unseen combinations, with two cells seen per value and nothing declared.

python benchmarks/unseen.py DATA_DIR CASE METHOD [SEED]
"""

import colorsys
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import concept_geom as cg


def turned_digits(mnist: Path, seed: int, angles: np.ndarray) -> cg.ConceptData:
    digits = cg.read("colored-mnist", "digit", root=mnist)
    turns = np.random.default_rng(seed).choice(angles, len(digits))
    pictures = digits.pictures(range(len(digits)))
    upright = (np.asarray(picture).max(2) for picture in pictures)  # every ink has one full channel
    images = [np.asarray(Image.fromarray(x).rotate(turn, Image.Resampling.BILINEAR)) for x, turn in zip(upright, turns)]
    labels = digits.labels.assign(angle=turns, split=digits.split)
    return cg.read(labels, ["digit:categorical", "angle:categorical"], images=np.stack(images), seed=seed)


def sprites(other: str, rows: int = 40_000):
    return lambda _, seed: cg.read("sprites", ["shape", f"{other}:categorical"], rows=rows, seed=seed)


def before_backdrops(objects: cg.ConceptData, seed: int) -> cg.ConceptData:
    """Ten kinds of object, in gray, each before one of ten colors."""
    random, kinds = np.random.default_rng(seed), objects.column(next(iter(objects.concepts)))
    rows = np.flatnonzero(kinds < 10)
    figures = np.stack([np.asarray(picture.resize((32, 32))).max(2) for picture in objects.pictures(rows)])
    cover = (figures / figures.max((1, 2), keepdims=True))[..., None]
    hues = random.integers(10, size=len(rows))
    palette = np.array([colorsys.hsv_to_rgb(hue / 10, 0.6, 0.8) for hue in range(10)])
    backdrops = palette[hues] * random.uniform(0.85, 1.15, (len(rows), 1))
    grays = random.uniform(0.1, 0.9, (len(rows), 1, 1, 1))
    images = (255 * (cover * grays + (1 - cover) * backdrops[:, None, None])).astype(np.uint8)
    labels = pd.DataFrame({"object": kinds[rows].astype(int), "backdrop": hues, "split": objects.split[rows]})
    return cg.read(labels, ["object:categorical", "backdrop:categorical"], images=images, seed=seed)


# How to read the data, the epochs, and the cells seen per value.
CASES = {
    "digit-color": (lambda mnist, seed: cg.read("colored-mnist", root=mnist, seed=seed), 4, 2),
    "shape-color": (sprites("color"), 10, 2),
    "shape-backdrop": (
        lambda _, seed: before_backdrops(cg.read("sprites", "shape", rows=30_000, seed=seed), seed),
        16,
        2,
    ),
    "digit-backdrop": (
        lambda mnist, seed: before_backdrops(cg.read("colored-mnist", "digit", root=mnist, rows=30_000), seed),
        10,
        2,
    ),
    "shape-x": (sprites("x"), 16, 2),
    "shape-scale": (sprites("scale"), 16, 2),
    "digit-angle": (lambda mnist, seed: turned_digits(mnist, seed, np.arange(-90, 91, 20)), 6, 2),
    "all-cells": (lambda mnist, seed: cg.read("colored-mnist", root=mnist, rows=14_000, seed=seed), 5, None),
}


def main(folder: str, case: str, method: str, seed: str = "0") -> None:
    read, epochs, per_value = CASES[case]
    data, start = read(Path(folder) / "mnist", int(seed)), time.process_time()
    model = cg.fit(data, method=method, epochs=epochs, seen_per_value=per_value, seed=int(seed))
    seconds = time.process_time() - start
    scores = model.evaluate(data.subset(data.rows("test")))
    result = {name: round(own["accuracy"], 3) for name, own in scores.get("unseen", scores)["concepts"].items()}
    weights = sum(weight.numel() for weight in model.parameters())
    found = scores.get("invariances")
    print(
        json.dumps(
            {"case": case, "method": method, **result, "seconds": round(seconds), "weights": weights, "found": found}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
