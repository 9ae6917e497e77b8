"""Repair beyond two small concepts: python benchmarks/repair_scale.py PART [PATH]

poses POINTING04 [ENCODER]   a number: pan, on people × pans that training lacks, beside a ridge probe; at three tilts
grids              20 binary concepts, and 500 × 100 levels
random PHOTOS      random splits of the whole sets, whose classes are skewed, at 500 and at 20,000 labels
million            the command's peak memory on a million rows of 768 features
time TABLE         the command beside `embed`, both at 224 px with an empty cache; TABLE has object and domain
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import concept_geom as cg


def poses(folder: str, encoder: str = "siglip") -> None:
    table = pd.read_csv(Path(folder) / "labels.csv")
    table = table[table.tilt.abs() <= 15]
    table["image"] = [str(Path(folder) / path) for path in table.image]
    person, pan = (pd.factorize(table[name], sort=True)[0] for name in ("person", "pan"))
    for per_person in (2, 4):
        seen = (pan - person) % (pan.max() + 1) < per_person
        rows = table[(table.split == "test") | seen]
        found = cg.repair(cg.read(rows, ["person", "pan:continuous"]), encoder).parts.record["repair"]["unseen"][
            "concepts"
        ]
        print(
            f"{per_person} pans a person:",
            {name: (round(own["probe"], 3), round(own["repaired"], 3)) for name, own in found.items()},
        )


def random_split(photos: str) -> None:
    """At 56 px, so that 21,000 photographs take minutes. Only the three sets together have 20,000."""
    sets = {}
    for name in ("fashion", "office", "pacs"):
        table = pd.read_csv(Path(photos, name, "labels.csv")).iloc[:, :3].set_axis(["image", "first", "second"], axis=1)
        sets[name] = table.assign(image=[str(Path(photos, name, path)) for path in table.image])
    draws = [(name, 500, seed) for name in sets for seed in range(3)] + [("all", 20_000, 0)]
    sets["all"] = pd.concat(sets.values())
    for name, count, seed in draws:
        table = sets[name].sample(frac=1, random_state=seed).head(count + 3000)
        data = cg.read(
            table.assign(split=np.where(np.arange(len(table)) < count, "train", "test")), ["first", "second"]
        )
        summary = cg.repair(data, "quick", size=56).parts.record["repair"]
        plain = [own["plain"] for own in summary["all"]["concepts"].values()]
        scores = "; ".join(f"probe {own['probe']:.3f}, repair {own['repaired']:.3f}" for own in plain)
        print(f"{name}, {summary['labeled']:,} fitted, {summary['not_fitted']:,} not: {scores}", flush=True)


def additive(cells: np.ndarray, width: int, noise: float) -> np.ndarray:
    random = np.random.default_rng(0)
    signal = sum(random.standard_normal((own.max() + 1, width), np.float32)[own] for own in cells.T)
    return signal + noise * random.standard_normal(signal.shape, np.float32)


def grids() -> None:
    random = np.random.default_rng(0)
    first = np.arange(12_000) % 500
    second = np.where(
        np.arange(12_000) < 10_000, (first + random.integers(3, size=12_000)) % 100, random.integers(100, size=12_000)
    )
    for name, cells in {"20 binary": random.integers(2, size=(12_000, 20)), "500 × 100": np.c_[first, second]}.items():
        labels = pd.DataFrame(cells).astype(str).add_prefix("c")
        split = np.where(np.arange(12_000) < 10_000, "train", "test")
        data = cg.read(
            labels.assign(split=split), [f"{own}:categorical" for own in labels], embeddings=additive(cells, 256, 4)
        )
        start, found = time.process_time(), cg.repair(data).parts.record["repair"]["unseen"]["concepts"].values()
        means = {key: round(float(np.mean([own[key] for own in found])), 3) for key in ("probe", "repaired")}
        print(f"{name}: {means} on unseen cells, in {time.process_time() - start:.0f} s of processor time")


def command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak GiB, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        start, words = time.perf_counter(), [sys.executable, "-m", "concept_geom", *map(str, arguments)]
        process = subprocess.Popen(words, env={**os.environ, "CONCEPT_GEOM_CACHE": cache}, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def million() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        cells, vectors = random.integers(10, size=(10**6, 2)), random.standard_normal((2, 10, 768), np.float32)
        with (folder / "x.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 768)})
            for part in np.split(cells, 100):
                file.write(
                    vectors[0, part[:, 0]]
                    + vectors[1, part[:, 1]]
                    + 6 * random.standard_normal((10**4, 768), np.float32)
                )
        pd.DataFrame(cells, columns=["a", "b"]).to_csv(folder / "labels.csv", index=False)
        concepts = ["-c", "a:categorical", "-c", "b:categorical"]
        seconds, peak = command(
            "repair", folder / "labels.csv", *concepts, "--embeddings", folder / "x.npy", "--out", folder / "run"
        )
    print(f"{seconds:.0f} s, {peak:.2f} GiB")


def timed(table: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        encoder = "hf:facebook/dinov2-small"
        embed = command("embed", encoder, table, "--size", 224, "--out", Path(folder) / "x.npy")[0]
        repair = command(
            "repair", table, "-c", "object", "-c", "domain", "--encoder", encoder, "--size", 224, "--out", folder
        )[0]
    print(f"embed {embed:.1f} s, repair {repair:.1f} s: {repair / embed:.2f} times")


if __name__ == "__main__":
    parts = {"poses": poses, "random": random_split, "grids": grids, "million": million, "time": timed}
    parts[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:2] and sys.argv[1] in parts else sys.exit(__doc__)
