"""Learn a concept twice, or beside its parent class, with our defaults, and compare with learning it alone.

python benchmarks/twice.py DATA_DIR
"""

import sys
from pathlib import Path

import pandas as pd

import concept_geom as cg

ROWS, SIZE, EPOCHS, SEEDS = 7000, 20, 7, range(3)
RUNS = {
    "alone": [["digit"], ["angle"], ["parity"]],
    "twice": [["digit", "digit again"], ["angle", "angle again"]],
    "with parent": [["digit", "parity"]],
}


def main(data_dir: Path) -> None:
    digits = cg.read("rotated-mnist", root=data_dir / "mnist", rows=ROWS)
    labels = digits.labels.assign(split=digits.split)
    labels["parity"] = labels.digit.astype(int).mod(2).map({0: "even", 1: "odd"})
    labels["digit again"], labels["angle again"] = labels.digit, labels.angle
    images, scores = digits.pictures(range(len(digits))), []
    for kind, runs in RUNS.items():
        for names in runs:
            concepts = [name + (":continuous" if "angle" in name else ":categorical") for name in names]
            data = cg.read(labels, concepts, images=images)
            for seed in SEEDS:
                found = cg.fit(data, size=SIZE, epochs=EPOCHS, seed=seed).evaluate(data)["concepts"]
                scores += [(name, kind, own.get("accuracy", own.get("mae"))) for name, own in found.items()]
    table = pd.DataFrame(scores, columns=["concept", "trained", "score"])
    print(table.groupby(["concept", "trained"]).score.agg(["mean", "std"]).round(4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
