"""Edit pan and search Pointing'04's test series.

python benchmarks/editing.py DATA_DIR RUN
"""

import sys
from pathlib import Path

import numpy as np

import concept_geom as cg


def main(data_dir: Path, run: Path) -> None:
    data, model = cg.read(data_dir / "pointing04/labels.csv", ["person", "pan:continuous"]), cg.load(run)
    test = data.subset(data.rows("test"))
    person, pan, gallery = test.column("person"), test.column("pan"), model.embed(test)
    # Every image, with every other pan.
    query, goal = np.nonzero(pan[:, None] != np.unique(pan))
    goal = np.unique(pan)[goal]
    for name, features in {"edited": model.edit(gallery[query], {"pan": goal}), "no edit": gallery[query]}.items():
        match = model.search(features, gallery, k=1, concepts=list(model.concepts))["match"].to_numpy()
        same, near = person[match] == person[query], np.abs(pan[match] - goal) <= 15
        parts = f"same person {same.mean():.1%}, pan {near.mean():.1%}"
        print(f"{name}: {np.mean(same & near):.1%} of {len(query):,} ({parts})")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
