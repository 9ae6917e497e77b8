"""For torchrun, which is slow to start: writes `short_fits` to a folder, then runs the command that follows."""

import os
import runpy
import sys

import numpy as np
import safetensors.torch
import torch
from fastai.callback.core import Callback
from torch import nn

import concept_geom as cg


class FirstGradients(Callback):
    gradients = None

    def before_step(self):
        if self.gradients is None:
            self.gradients = torch.cat([w.grad.flatten() for w in self.model.parameters() if w.grad is not None])
            self.labeled = ~self.yb[0].isnan()


def encoder():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Tanh(), nn.Flatten(), nn.Linear(32, 24))


def short_fits():
    """Each method's first gradients, and what it ends with."""
    data = cg.read("sprites", ["color", "scale"], rows=120)
    # Each process draws its own random transforms, so only fixed ones can give equal gradients.
    options = {"size": 8, "batch_size": 31, "precision": "float32", "device": "cpu", "lr": 1e-3, "augment": "none"}
    # Take the scale from every row of the first batch's second half, which is the second process's share.
    rows = cg.concept_learner(data, encoder=encoder(), **options).dls.train.order()[15:31]
    data.codes[rows, 1] = np.nan

    results = {}
    for method in ("expansion", "separate", "heads", "famo"):
        declared = {"invariant": {"color": torch.sqrt, "scale": torch.square}} if method == "separate" else {}
        learn = cg.concept_learner(data, cbs=FirstGradients(), method=method, encoder=encoder(), **options, **declared)
        learn.fit(2)
        assert learn.first_gradients.labeled[:15, 1].all() and not learn.first_gradients.labeled[15:, 1].any()
        results[f"{method} gradients"] = learn.first_gradients.gradients
        results[f"{method} basis"] = learn.model.branches[0].pool.basis.contiguous()
        results[f"{method} loss"] = torch.tensor([row["valid_loss"] for row in learn.history.rows])
    return results


if __name__ == "__main__":
    safetensors.torch.save_file(short_fits(), f"{sys.argv.pop(1)}/{os.environ['RANK']}.safetensors")
    runpy.run_module("concept_geom", run_name="__main__")
