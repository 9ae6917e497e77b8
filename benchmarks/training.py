"""Default training on photographs, and on a mirror-symmetric subject.

python benchmarks/training.py photos PHOTOS/fashion/labels.csv 1500 type colour
python benchmarks/training.py mirror DATA_DIR

To compare with another commit, put its checkout on PYTHONPATH.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from timing import processor_time

import concept_geom as cg

COMMON_CLASSES = 20
MIRROR_SIDE, MIRROR_STEP = 96, 5


def fitted(
    frame: pd.DataFrame, concepts: list[str], folder: Path, fit: Callable = cg.fit
) -> tuple[cg.ConceptModel, cg.ConceptData]:
    """Fits with every default, and prints the processor time."""
    frame.to_csv(folder / "labels.csv", index=False)
    start, clock = processor_time(), time.perf_counter()
    data = cg.read(folder / "labels.csv", concepts)
    model = fit(data)
    seconds = f"{time.perf_counter() - clock:.0f} s, and {processor_time() - start:.0f} s of processor time"
    print(f"{len(data.rows('train'))} training rows: {seconds}")
    return model, data


def photos(folder: Path, table: str, rows: str, *concepts: str) -> None:
    """Trains and repairs on `rows` photographs of the commonest classes, and tests on up to as many others."""
    frame = pd.read_csv(table)[["image", *concepts]].dropna()
    for name in concepts:
        frame = frame[frame[name].isin(frame[name].value_counts().index[:COMMON_CLASSES])]
    frame = frame.sample(frac=1, random_state=0)[: 2 * int(rows)]
    frame["image"] = [Path(table).absolute().parent / image for image in frame.image]
    frame["split"] = np.where(np.arange(len(frame)) < int(rows), "train", "test")
    for fit in (cg.fit, cg.repair):
        print(f"cg.{fit.__name__}")
        os.environ["CONCEPT_GEOM_CACHE"] = tempfile.mkdtemp(dir=folder)  # so that each pays for its features
        model, data = fitted(frame, list(concepts), folder, fit)
        for name, scores in model.evaluate(data)["concepts"].items():
            print(f"{name}: accuracy {scores['accuracy']:.3f}, balanced {scores['balanced_accuracy']:.3f}")


def symmetric(path: Path) -> Image.Image:
    """The central square's left half, and its mirror image."""
    face = ImageOps.fit(Image.open(path), (MIRROR_SIDE, MIRROR_SIDE))
    face.paste(ImageOps.mirror(face.crop((0, 0, MIRROR_SIDE // 2, MIRROR_SIDE))), (MIRROR_SIDE // 2, 0))
    return face


def mirror_table(folder: Path, data_dir: str) -> pd.DataFrame:
    """Pointing'04's frontal faces, made symmetric and turned in the plane. Every fourth angle is for testing."""
    heads = Path(data_dir) / "pointing04"
    frontal = pd.read_csv(heads / "labels.csv").query("split == 'train' and pan == 0 and tilt == 0")
    rows = []
    for person, image in zip(frontal.person, frontal.image):
        face = symmetric(heads / image)
        for step, angle in enumerate(range(0, 360, MIRROR_STEP)):
            face.rotate(angle, Image.Resampling.BILINEAR).save(path := folder / f"{person}_{angle}.png")
            rows.append({"image": path, "person": person, "angle": angle, "split": "train" if step % 4 else "test"})
    return pd.DataFrame(rows)


def mirror(folder: Path, data_dir: str, *others: str) -> None:
    frame = mirror_table(folder, data_dir)
    model, _ = fitted(frame, ["angle:circular=360", *others], folder)
    test = frame[frame.split == "test"]
    predicted = model.predict(list(test.image))["angle"].to_numpy()
    error = abs((predicted - test.angle.to_numpy() + 180) % 360 - 180)
    print(f"Held-out angles: median error {np.median(error):.1f}°, mean {error.mean():.1f}°")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"photos": photos, "mirror": mirror}[sys.argv[1]](Path(scratch), *sys.argv[2:])
