"""The audit on photographs: whether seeds agree, and whether its advice on what to collect beats chance.

python benchmarks/audit_photos.py {seeds,collect} PHOTOS_DIR/SET FEATURES.npz [PHOTOS_DIR/SET FEATURES.npz ...]

A set's folder has labels.csv and task-0.csv to task-2.csv. FEATURES.npz is what `concept-geom embed` writes.
"""

import logging
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import concept_geom as cg
from concept_geom.geometry.repair.rule import fit_rule

SEEDS, TASKS, DRAWS = range(8), range(3), range(4)


def seeds(folder: Path, features: pd.DataFrame) -> None:
    names = list(pd.read_csv(folder / "task-0.csv").columns[1:3])
    labels = pd.read_csv(folder / "labels.csv").set_index("image").loc[features.index, names].reset_index(drop=True)
    reports = [cg.audit(features.to_numpy(), labels, seed=seed) for seed in SEEDS]
    means = [report["zero_shot"]["default"]["mean"] for report in reports]
    low, high = np.mean([report["intervals"]["zero_shot.default.mean"] for report in reports], axis=0)
    headlines = len({report["verdict"][0] for report in reports})
    print(
        f"{folder.name}: {np.mean(means):.3f} ({low:.3f} to {high:.3f}), from {min(means):.3f} to {max(means):.3f}, "
        f"standard deviation {np.std(means, ddof=1):.3f}, {headlines} headline(s)"
    )
    by_rule = pd.DataFrame([{rule: own["mean"] for rule, own in report["zero_shot"].items()} for report in reports])
    print("  " + ", ".join(f"{rule} {mean:.3f}" for rule, mean in by_rule.mean().items()), flush=True)


def collections(task: pd.DataFrame, features: pd.DataFrame) -> dict[str, float]:
    """Test accuracy, as a mean over cells, after labeling equally many of the task's unlabeled rows in three ways."""
    names = list(task.columns[1:3])
    train, pool, test = (task[task.part == part] for part in ("train", "unlabeled", "test"))
    levels = task[names].apply(lambda column: pd.factorize(column)[0])
    cells = set(map(tuple, task[names].to_numpy()))
    absent = [cell for cell in product(*(train[name].unique() for name in names)) if cell not in cells]
    exclude = pd.DataFrame(absent, columns=names) if absent else None
    coverage = cg.audit(features.loc[train.image].to_numpy(), train[names], exclude=exclude)["coverage"]
    plan = {tuple(cell.values()): rows for cell, rows in zip(coverage["collect_next"], coverage["collect_next_rows"])}

    def accuracy(added: pd.DataFrame) -> float:
        rows = pd.concat([train, added])
        rule = fit_rule(features.loc[rows.image].to_numpy(), levels.loc[rows.index].to_numpy(), levels.nunique())
        right = rule.predict(features.loc[test.image].to_numpy()) == levels.loc[test.index]
        return right.groupby([test[name] for name in names]).mean().mean(axis=None)

    scores = []
    for draw in DRAWS:
        shuffled = pool.sample(frac=1, random_state=draw)
        wanted = [plan.get(cell, 0) for cell in map(tuple, shuffled[names].to_numpy())]
        followed = shuffled[shuffled.groupby(names).cumcount() < wanted]
        ways = {"at random": shuffled, "at random from lacking cells": shuffled[~shuffled.seen], "the plan": followed}
        scores.append({way: accuracy(rows.head(len(followed))) for way, rows in ways.items()})
    return {"rows": len(followed), "nothing": accuracy(pool[:0]), **pd.DataFrame(scores).mean()}


def main(job: str, *paths: str) -> None:
    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    found = {}
    for folder, saved in zip(map(Path, paths[::2]), map(np.load, paths[1::2]), strict=True):
        features = pd.DataFrame(saved["embeddings"], saved["ids"])
        if job == "seeds":
            seeds(folder, features)
        for task in TASKS if job == "collect" else ():
            found[folder.name, task] = collections(pd.read_csv(folder / f"task-{task}.csv"), features)
    if found:
        table = pd.DataFrame(found).T
        print(table.round(3), table.groupby(level=0).mean().round(3), table.mean().round(3), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
