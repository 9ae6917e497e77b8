"""The unseen-combination tasks on photographs, which the benchmarks of repair share.

PHOTOS holds the folders fashion, office and pacs. Each has a task-N.csv for each task, with the columns image, the two
concepts, seen, and part: train, unlabeled or test.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import concept_geom as cg
from concept_geom.data.inputs.images import Images
from concept_geom.models.encoders.features import cached_features
from concept_geom.workflows.repair.repairing import frozen_encoder

SETS = ("fashion", "office", "pacs")


def parser(description: str) -> argparse.ArgumentParser:
    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", cg.ConceptWarning)
    found = argparse.ArgumentParser(description=description)
    found.add_argument("photos", type=Path)
    found.add_argument("--encoder", default="siglip")
    found.add_argument("--size", type=int)
    found.add_argument("--sets", nargs="+", default=SETS)
    found.add_argument("--tasks", nargs="+", type=int, default=[0, 1, 2])
    return found


@dataclass(frozen=True)
class Task:
    name: str
    rows: pd.DataFrame
    features: np.ndarray  # of every row, at all depths
    blocks: list[int]
    encoder: dict  # the keywords of cg.repair
    settings: cg.Settings  # with which cg.fit takes the same encoder, as it does by default

    @property
    def concepts(self) -> list[str]:
        return list(self.rows.columns[1:3])

    def part(self, name: str) -> pd.DataFrame:
        return self.rows[self.rows.part == name]

    def output(self, rows: pd.DataFrame) -> np.ndarray:
        """The encoder's plain pooled output, which the peers read."""
        return self.features[rows.index, : self.blocks[0]]

    def read(self, rows: pd.DataFrame, **options) -> cg.ConceptData:
        return cg.read(rows[["image", *self.concepts]].assign(split="train"), self.concepts, **options)

    def repair(self, rows: pd.DataFrame, **options) -> cg.ConceptModel:
        return cg.repair(self.read(rows), **self.encoder, **options)

    def embed(self, model: cg.ConceptModel, rows: pd.DataFrame):
        """`model.embed`, without running its frozen encoder again."""
        features = torch.from_numpy(self.features[rows.index]).to(model.branches[0].pool.mean)
        return model.branches[0].head(features).detach().cpu()

    def over_cells(self, predicted, rows: pd.DataFrame) -> float:
        return self.by_cell(predicted, rows.assign(seen=True))["seen"]

    def by_cell(self, predicted, rows: pd.DataFrame) -> pd.Series:
        """Accuracy on unseen and on seen cells: the mean over the two concepts, and then over cells."""
        right = (np.asarray(predicted) == rows[self.concepts].to_numpy()).mean(1)
        cells = rows.assign(right=right).groupby(["seen", *self.concepts]).right.mean()
        return cells.groupby("seen").mean().rename({False: "unseen", True: "seen"})


def tasks(options: argparse.Namespace, pool: bool = True) -> Iterator[Task]:
    encoder = None
    for name in options.sets:
        for number in options.tasks:
            rows = pd.read_csv(options.photos / name / f"task-{number}.csv")
            rows = rows if pool else rows[rows.part != "unlabeled"].reset_index(drop=True)
            rows["image"] = [str(options.photos.absolute() / name / path) for path in rows.image]
            images = Images(list(rows.image), list(rows.image))
            encoder = encoder or frozen_encoder(images, options.encoder, None, options.size)[0]
            features = cached_features(encoder, encoder.preprocessing, images).take(np.arange(len(rows)))
            settings = cg.Settings(encoder=options.encoder, size=options.size, freeze=True)
            yield Task(name, rows, features, encoder.blocks, {"encoder": encoder}, settings)


def print_means(results: list[dict], index: str | list[str]) -> None:
    """Each set's mean of each score, and the mean over sets."""
    table = pd.DataFrame(results).groupby([*np.atleast_1d(index), "set"], sort=False).mean().unstack("set", sort=False)
    for score in table.columns.levels[0]:
        print(
            f"\n{score}\n{table[score].assign(mean=table[score].mean(axis=1)).dropna(how='all').round(3).to_string()}"
        )
