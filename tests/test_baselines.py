"""Every baseline trains, is scored both ways, and resumes exactly."""

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from torch import nn

import concept_geom as cg

pytestmark = pytest.mark.usefixtures("blank_plots")
BASELINES = ["sum", "famo", "nash", "imtl"]


@pytest.fixture(scope="module")
def data(three_kinds):
    labels, vectors = three_kinds
    sparse = labels.assign(animal=labels.animal.where(labels.index % 8 == 0))  # some batches have no such label
    return cg.read(sparse, ["animal", "size"], embeddings=vectors)


def encoder():
    torch.manual_seed(0)
    return nn.Linear(24, 12)


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_learns_and_is_scored_both_ways(data, method, tmp_path):
    model = cg.train(data, tmp_path, method=method, encoder=encoder(), epochs=12, lr=0.02, batch_size=16)
    animal, size = cg.load(tmp_path, encoder=encoder()).evaluate(data)["concepts"].values()
    assert animal["accuracy"] > 0.9 and size["mae"] < 0.2 and 0 <= animal["v_score_whole"] <= 1
    assert size["spearman"] > max(0.95, size["spearman_whole"])
    with pytest.warns(cg.ConceptWarning, match="aren't orthogonal"):
        assert model.decode(model.edit(model.embed(data)[:1], {"size": 5}))["size"][0] == pytest.approx(5, abs=1e-3)


def test_all_methods_see_the_same_batches(data):
    class Rows(Callback):
        def __init__(self):
            self.seen = []

        def before_step(self):
            self.seen += self.yb[1].tolist()

    records = {method: Rows() for method in ["expansion", *BASELINES]}
    for method, rows in records.items():
        cg.fit(data, cbs=rows, method=method, epochs=2)
    assert len({tuple(rows.seen) for rows in records.values()}) == 1 and len(records["nash"].seen) > 800


def test_nash_steps_convolutions_by_the_bargaining_solution():
    class Check(Callback):
        order, checked = 1, 0

        def before_backward(self):
            self.weights = list(self.model.parameters())
            terms = self.loss_func.last_terms
            self.each = [torch.autograd.grad(term, self.weights, retain_graph=True) for term in terms]

        def before_step(self):
            first, second = (torch.cat([g.flatten() for g in own]) for own in self.each)
            first, second = first / first.norm(), second / second.norm()
            step = torch.cat([weight.grad.flatten() for weight in self.weights])
            torch.testing.assert_close(step, (first + second) / (1 + first @ second).sqrt(), atol=1e-4, rtol=1e-3)
            assert all(weight.grad.stride() == weight.stride() for weight in self.weights)
            self.checked += 1

    data = cg.read("sprites", ["color", "scale"], rows=100)
    learn = cg.concept_learner(data, cbs=Check(), method="nash", size=8, precision="float32", device="cpu")
    learn.fit(1)
    assert learn.check.checked == 2


@pytest.mark.parametrize("method", ["famo", "imtl"])
def test_a_resumed_baseline_ends_alike(data, method, tmp_path):
    class Stop(Callback):
        def before_batch(self):
            if self.epoch == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cg.train(data, tmp_path, cbs=Stop(), method=method, epochs=4)
    resumed, whole = (
        cg.train(data, tmp_path, resume=True, method=method, epochs=4),
        cg.fit(data, method=method, epochs=4),
    )
    np.testing.assert_array_equal(resumed.embed(data), whole.embed(data))
