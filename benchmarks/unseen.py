"""Accuracy on unseen combinations, with two cells seen per value and nothing declared.

python benchmarks/unseen.py DATA_DIR CASE METHOD [SEED]

DATA_DIR holds the folder mnist, or for the photographed cases fashion, whose labels.csv has the columns image and type.
"""

import colorsys
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from scipy.ndimage import binary_fill_holes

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


def backdrops(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row's hue, one of ten, and its color, which is a little brighter or darker each time."""
    hues = random.integers(10, size=count)
    palette = np.array([colorsys.hsv_to_rgb(hue / 10, 0.6, 0.8) for hue in range(10)])
    return hues, palette[hues] * random.uniform(0.85, 1.15, (count, 1))


def scenes(
    labels: pd.DataFrame, grays: np.ndarray, covers: np.ndarray, colors: np.ndarray, seed: int
) -> cg.ConceptData:
    """Gray objects before colors. `covers` says how much of each pixel the object takes."""
    images = 255 * ((covers * grays)[..., None] + (1 - covers)[..., None] * colors[:, None, None])
    return cg.read(labels, ["object:categorical", "backdrop:categorical"], images=images.astype(np.uint8), seed=seed)


def figures(objects: cg.ConceptData, seed: int) -> cg.ConceptData:
    """Ten kinds of drawn figure, each time in a random gray."""
    random, kinds = np.random.default_rng(seed), objects.column(next(iter(objects.concepts)))
    rows = np.flatnonzero(kinds < 10)
    inks = np.stack([np.asarray(picture.resize((32, 32))).max(2) for picture in objects.pictures(rows)])
    hues, colors = backdrops(len(rows), random)
    grays = random.uniform(0.1, 0.9, (len(rows), 1, 1))
    labels = pd.DataFrame({"object": kinds[rows].astype(int), "backdrop": hues, "split": objects.split[rows]})
    return scenes(labels, grays, inks / inks.max((1, 2), keepdims=True), colors, seed)


PRODUCTS = ["Backpacks", "Belts", "Casual Shoes", "Flip Flops", "Handbags", "Heels", "Socks", "Sunglasses"]
PRODUCTS += ["Wallets", "Watches"]


def cut_out(path: Path) -> Image.Image:
    """A catalogue's photograph in gray, without the white around it."""
    gray = Image.open(path).convert("L").resize((96, 96))
    cover = Image.fromarray(binary_fill_holes(np.asarray(gray) < 235)).convert("L")
    return Image.merge("LA", [gray, cover]).crop(cover.getbbox())


def placed(product: Image.Image, size: float, random: np.random.Generator) -> np.ndarray:
    """At about this share of the side, a little turned and off the center. Gives the grays and the cover."""
    side = round(64 * size * random.uniform(0.9, 1.1))
    product = ImageOps.contain(product, (side, side)).rotate(random.uniform(-20, 20), Image.Resampling.BILINEAR, True)
    canvas = Image.new("LA", (64, 64))
    canvas.paste(product, tuple((64 - np.array(product.size)) // 2 + random.integers(-4, 5, 2)))
    return np.asarray(canvas.reduce(2), np.float32).transpose(2, 0, 1) / 255


def products(fashion: Path, seed: int, per_type: int, rows: int = 22_000) -> cg.ConceptData:
    """Ten types of product, each with a size and a brightness of its own, from `per_type` photographs of each."""
    random, table = np.random.default_rng(seed), pd.read_csv(fashion / "labels.csv")
    chosen = table[table.type.isin(PRODUCTS)].groupby("type").sample(per_type, random_state=seed)
    cutouts = [cut_out(fashion / name) for name in chosen.image]
    sizes, gammas = random.permutation(np.linspace(0.5, 1.1, 10)), random.permutation(np.geomspace(0.25, 2, 10))
    kinds, which = random.integers(10, size=rows), random.integers(per_type, size=rows)
    views = np.stack([placed(cutouts[kind * per_type + own], sizes[kind], random) for kind, own in zip(kinds, which)])
    hues, colors = backdrops(rows, random)
    tested = which >= 0.8 * per_type if per_type > 1 else np.arange(rows) % 5 == 0  # other photographs, if possible
    labels = pd.DataFrame({"object": kinds, "backdrop": hues, "split": np.where(tested, "test", "train")})
    return scenes(labels, views[:, 0] ** gammas[kinds, None, None], views[:, 1], colors, seed)


# How to read the data, the epochs, and the cells seen per value.
CASES = {
    "digit-color": (lambda root, seed: cg.read("colored-mnist", root=root / "mnist", seed=seed), 4, 2),
    "shape-color": (sprites("color"), 10, 2),
    "shape-backdrop": (lambda _, seed: figures(cg.read("sprites", "shape", rows=30_000, seed=seed), seed), 16, 2),
    "digit-backdrop": (
        lambda root, seed: figures(cg.read("colored-mnist", "digit", root=root / "mnist", rows=30_000), seed),
        10,
        2,
    ),
    "object-backdrop": (lambda root, seed: products(root / "fashion", seed, per_type=1), 6, 2),
    "product-backdrop": (lambda root, seed: products(root / "fashion", seed, per_type=100), 6, 2),
    "shape-x": (sprites("x"), 16, 2),
    "shape-scale": (sprites("scale"), 16, 2),
    "digit-angle": (lambda root, seed: turned_digits(root / "mnist", seed, np.arange(-90, 91, 20)), 6, 2),
    "all-cells": (lambda root, seed: cg.read("colored-mnist", root=root / "mnist", rows=14_000, seed=seed), 5, None),
}


def main(folder: str, case: str, method: str, seed: str = "0") -> None:
    read, epochs, per_value = CASES[case]
    data, start = read(Path(folder), int(seed)), time.process_time()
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
