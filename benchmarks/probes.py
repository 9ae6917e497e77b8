"""Shaped embeddings beside tuned linear probes on the same rows.

python benchmarks/probes.py pointing04 DATA_DIR FEATURES.npy
python benchmarks/probes.py long-tail OUT
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler


def timed_command(*arguments: object) -> dict:
    start = time.perf_counter()
    command = [sys.executable, "-m", "concept_geom", *map(str, arguments), "--json", "--overwrite"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"{arguments[0]}: {time.perf_counter() - start:.0f} s")
    return result


def logistic_probe(x: np.ndarray, y: np.ndarray, split: np.ndarray, strengths: list[float]) -> np.ndarray:
    """Test predictions of a class-weighted probe, with C chosen on the validation rows."""
    train, valid = split == "train", split == "valid"
    probes = [LogisticRegression(C=c, class_weight="balanced", max_iter=100).fit(x[train], y[train]) for c in strengths]
    best = max(probes, key=lambda probe: balanced_accuracy_score(y[valid], probe.predict(x[valid])))
    return best.predict(x[split == "test"])


def compare(table: Path, features: Path, classes: str, numbers: list[str], strengths: list[float], *flags: str) -> None:
    labels = pd.read_csv(table)
    with tempfile.TemporaryDirectory() as run:
        concepts = [f"-c{classes}", *(f"-c{name}:continuous" for name in numbers)]
        ours = timed_command("train", table, *concepts, *flags, "--embeddings", features, "--out", run)["concepts"]
        split = pd.read_csv(Path(run, "split.csv")).split.to_numpy()
    x, test = np.load(features), split == "test"
    x = StandardScaler().fit(x[~test]).transform(x)
    print(f"{classes}: balanced accuracy {ours[classes]['balanced_accuracy']:.3f}", flush=True)
    predicted = logistic_probe(x, labels[classes].to_numpy(), split, strengths)
    print(f"  logistic probe {balanced_accuracy_score(labels[classes][test], predicted):.3f}")
    for name in numbers:
        ridge = RidgeCV(np.logspace(-2, 5, 15)).fit(x[~test], labels[name][~test])
        error = np.abs(ridge.predict(x[test]) - labels[name][test]).mean()
        print(f"{name}: MAE {ours[name]['mae']:.3f}, ridge probe {error:.3f}")


def write_long_tail(out: Path, rows: int = 200_000, width: int = 128, seed: int = 0) -> None:
    """500 items whose sizes follow Zipf's law, 8 colors and a size, summed in noise."""
    random, shares = np.random.default_rng(seed), 1 / np.arange(1, 501)
    item, color, size = (
        random.choice(500, rows, p=shares / shares.sum()),
        random.integers(8, size=rows),
        random.random(rows),
    )
    items, colors, sizes = (random.normal(size=(count, width)) for count in (500, 8, 1))
    vectors = items[item] + colors[color] + 3 * size[:, None] * sizes + 2 * random.normal(size=(rows, width))
    out.mkdir(parents=True, exist_ok=True)
    np.save(out / "embeddings.npy", vectors.astype(np.float32))
    labels = {"item": [f"item{n}" for n in item], "color": [f"color{n}" for n in color], "size": size}
    pd.DataFrame(labels).to_csv(out / "labels.csv", index=False)


if __name__ == "__main__":
    case, folder = sys.argv[1], Path(sys.argv[2])
    if case == "pointing04":
        compare(folder / "pointing04/labels.csv", Path(sys.argv[3]), "person", ["pan", "tilt"], [1.0, 0.1, 0.01])
    else:
        write_long_tail(folder)
        table, features = folder / "labels.csv", folder / "embeddings.npy"
        compare(table, features, "item", ["size"], [0.01], "-ccolor", "--balance", "item")
        audit = timed_command(
            "audit", table, "-citem", "-ccolor", "-csize", "--embeddings", features, "--out", folder / "audit"
        )
        print(f"audit: balanced accuracy on unseen cells {audit['zero_shot']['default']['balanced']['item']:.3f}")
