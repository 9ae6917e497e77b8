"""Which encoder should repair take by default? python benchmarks/encoders.py PHOTOS POINTING04

The rule alone, with an even mix and no pool, on DINOv2-S, on SigLIP, and on both side by side. Then plain zero-shot
at two sizes. On Pointing'04 the pan is a class, each person is labeled at four of them, and there are no names.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from photos import parser, print_means, tasks
from repair import zero_shot

from concept_geom.data.inputs.images import Images
from concept_geom.experiment.names import read_names
from concept_geom.geometry.repair.rule import fit_rule
from concept_geom.models.encoders.texts import text_half
from concept_geom.workflows.repair.repairing import features_of, frozen_encoder


def embedded(paths, name: str, size: int | None = None) -> tuple[np.ndarray, list[int]]:
    images = Images(list(paths), list(paths))
    encoder = frozen_encoder(images, name, None, size)[0]
    return features_of(encoder, images).take(np.arange(len(images))), encoder.blocks


def unseen(rows: pd.DataFrame, concepts: list[str], parts: dict, names: torch.Tensor | None) -> dict[str, float]:
    levels = np.stack([pd.factorize(rows[name], sort=True)[0] for name in concepts], 1)
    train = (rows.part == "train").to_numpy()
    test = ((rows.part == "test") & ~rows.seen).to_numpy()
    found = {}
    for choice in (["quick"], ["siglip"], ["siglip", "quick"]):
        features = np.hstack([parts[name][0] for name in choice])
        blocks = [width for name in choice for width in parts[name][1]]
        rule = fit_rule(
            features[train], levels[train], levels.max(0) + 1, blocks, names if "siglip" in choice else None
        )
        right = pd.Series((rule.predict(features[test]) == levels[test]).mean(1))
        found[" and ".join(choice)] = right.groupby(list(levels[test].T)).mean().mean()
    return found


def on_photos(options: argparse.Namespace) -> tuple[list[dict], list[dict]]:
    results, sizes = [], []
    for task, quick in zip(tasks(options), tasks(argparse.Namespace(**vars(options) | {"encoder": "quick"}))):
        words = [[value.replace("_", " ") for value in sorted(task.rows[name].unique())] for name in task.concepts]
        names = read_names(text_half(task.encoder["encoder"].recipe), words)
        parts = {"siglip": (task.features, task.blocks), "quick": (quick.features, quick.blocks)}
        scores = unseen(task.rows, task.concepts, parts, names)
        results += [{"encoder": name, "set": task.name, "unseen": score} for name, score in scores.items()]
        if all(own["set"] != task.name for own in sizes):
            some = task.part("test").sample(200, random_state=0)
            for size in (160, 224):
                task.features[some.index] = embedded(some.image, "siglip", size)[0]
                sizes.append(
                    {"size": size, "set": task.name, "zero-shot": task.over_cells(zero_shot(task, some), some)}
                )
    return results, sizes


def on_poses(folder: Path) -> list[dict]:
    rows = pd.read_csv(folder / "labels.csv").query("abs(tilt) <= 15").rename(columns={"split": "part"})
    person, pan = (pd.factorize(rows[name], sort=True)[0] for name in ("person", "pan"))
    rows = rows.assign(seen=(pan - person) % (pan.max() + 1) < 4).query("part == 'test' or seen")
    parts = {name: embedded([str(folder / path) for path in rows.image], name) for name in ("quick", "siglip")}
    scores = unseen(rows, ["person", "pan"], parts, None)
    return [{"encoder": name, "set": "Pointing'04", "unseen": score} for name, score in scores.items()]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("poses", type=Path)
    options = arguments.parse_args()
    results, sizes = on_photos(options)
    print_means(results, "encoder")
    print_means(sizes, "size")
    print_means(on_poses(options.poses), "encoder")
