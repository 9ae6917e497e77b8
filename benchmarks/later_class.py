"""Why the authors' recipe can fail to add a class later: Table 5's second stage, with one thing changed at a time.

python benchmarks/later_class.py
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from fastai.callback.core import Callback

import concept_geom as cg
from concept_geom.workflows.studies.arms import _for_concepts, _with_concepts
from concept_geom.workflows.studies.experiments import EXPERIMENTS
from concept_geom.workflows.studies.reproduce import _some_sprites

FIRST, LATER, SEEDS = ["x", "y", "color"], ["scale", "shape"], range(3)


class Spread(Callback):
    """The spread along the shape's axis after each epoch, as a share of that before it."""

    order = 4  # just before the axes are chosen anew

    def spread(self):
        batches = self.model.clean_features(self.basis_refresh.feed, self.basis_refresh.rows[:1024])
        return torch.cat([self.model.pooled(batch)["shape"] for batch in batches]).std().item()

    def before_fit(self):
        self.shares = []

    def before_train(self):
        self.before = self.spread()

    def after_train(self):
        self.shares.append(self.spread() / self.before)


class KeepAxes(Callback):
    """Undoes each epoch's new choice of axes."""

    order = 6

    def before_fit(self):
        self.first = self.model.branches[0].pool.basis.clone()

    def after_train(self):
        self.model.branches[0].pool.basis.copy_(self.first)


CHANGES = {
    "none": ({}, []),
    "Procrustes alignment": ({"align": "procrustes"}, []),
    "the first axes are kept": ({}, [KeepAxes]),
    "the scale-free term": ({"scale_free": 1.0}, []),
}


def main() -> None:
    setup = EXPERIMENTS["continual"].small[0]
    data, recipe, rows = _some_sprites(setup), cg.Settings(preset="paper-set1", **setup.settings), []
    first, later = _with_concepts(data, FIRST), _with_concepts(data, LATER)
    for seed in SEEDS:
        model = cg.fit(first, _for_concepts(recipe, FIRST), seed=seed)
        settings = replace(_for_concepts(recipe, LATER), seed=seed, encoder="auto", size=None)
        for change, (options, callbacks) in CHANGES.items():
            cbs = [spread := Spread(), *(callback() for callback in callbacks)]
            wider = model.extend(later, "finetune", cbs=cbs, settings=settings, **options)
            accuracy = wider.evaluate(later)["concepts"]["shape"]["accuracy"]
            rows.append((change, seed, accuracy, wider.history.shape_stability.mean(), np.median(spread.shares)))
            print(rows[-1], np.round(spread.shares, 2), flush=True)
    table = pd.DataFrame(rows, columns=["change", "seed", "accuracy", "stability", "spread kept"])
    print(table.pivot(index="change", columns="seed").round(2).to_string())


if __name__ == "__main__":
    main()
