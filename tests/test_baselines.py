"""Every baseline trains, is scored both ways, and resumes exactly."""

import ast
import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from torch import nn

import concept_geom as cg
from concept_geom.settings import METHODS, PRESETS
from concept_geom.training.methods.gradients import combined
from concept_geom.training.methods.imtl import imtl_step
from concept_geom.training.methods.nash import nash_step

pytestmark = pytest.mark.usefixtures("blank_plots")
ROOT = Path(__file__).parents[1]
BASELINES = ["sum", "famo", "nash", "imtl"]


@pytest.fixture(scope="module")
def data(three_kinds):
    labels, vectors = three_kinds
    sparse = labels.assign(animal=labels.animal.where(labels.index % 4 == 0))  # some batches have no such label
    return cg.read(sparse, ["animal", "size"], embeddings=vectors)


def encoder():
    torch.manual_seed(0)
    return nn.Linear(24, 12)


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_learns_and_is_scored_both_ways(data, method, tmp_path):
    # Trained for long, a shared space collapses onto the size, and the animal is readable or not by luck.
    model = cg.train(data, tmp_path, method=method, encoder=encoder(), epochs=2, select="last", lr=0.02, batch_size=16)
    animal, size = cg.load(tmp_path, encoder=encoder()).evaluate(data)["concepts"].values()
    assert animal["accuracy"] > 0.9 and size["mae"] < 0.2
    assert size["spearman"] > 0.95 and size["spearman_whole"] > 0.8  # 0.13 before training
    assert animal["v_score"] > animal["v_score_whole"]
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


@pytest.mark.parametrize("rule", [nash_step, imtl_step])
def test_a_rule_survives_gradients_that_vanish_oppose_or_overflow(rule):
    assert not combined(rule, torch.zeros(2, 3)).any()
    assert combined(rule, torch.tensor([[0.0, 0], [0, 1]])).tolist() == pytest.approx([0, 1], abs=1e-4)
    assert combined(rule, torch.tensor([[1.0, 2], [-1, -2]])).abs().max() < 1e-3  # no step helps both
    assert combined(rule, torch.tensor([[1.0, 2], [-3, -6], [5, 1]])).isfinite().all()
    step = combined(rule, torch.tensor([[1e30, 0], [0, 1e-20]]))
    assert step.isfinite().all() and step[0] > 0 and (step[0] / step[1]).item() == pytest.approx(1, rel=1e-3)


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


@pytest.mark.parametrize("options", [{"method": "famo"}, {"method": "imtl"}, {"method": "sum", "preset": "paper-set2"}])
def test_a_resumed_baseline_ends_alike(data, options, tmp_path):
    class Stop(Callback):
        def before_batch(self):
            if self.epoch == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cg.train(data, tmp_path, cbs=Stop(), epochs=4, **options)
    resumed, whole = (
        cg.train(data, tmp_path, resume=True, epochs=4, **options),
        cg.fit(data, epochs=4, **options),
    )
    np.testing.assert_array_equal(resumed.embed(data), whole.embed(data))


def test_the_method_in_the_contributors_guide_works(data, cli, photos, tmp_path, monkeypatch):
    guide = (ROOT / "CONTRIBUTING.md").read_text("utf-8").partition("## Adding a method")[2]
    notebook, line = re.findall(r"(?s)```\w+\n(.*?)```", guide)[:2]
    ((name, home),) = ast.literal_eval(f"{{{line}}}").items()
    monkeypatch.setitem(sys.modules, home, ModuleType(home))
    exec(notebook, vars(sys.modules[home]))
    monkeypatch.setitem(METHODS, name, home)

    added, summed = (cg.fit(data, method=method, epochs=4) for method in (name, "sum"))
    size = added.evaluate(data)["concepts"]["size"]
    assert size["mae"] < 0.5 and "spearman_whole" in size and not torch.equal(added.embed(data), summed.embed(data))
    table = [photos / "labels.csv", "-c", "color", "-c", "x", "--embeddings", photos / "embeddings.npy"]
    swept = cli("sweep", *table, "--method", name, "--seen-per-value", 3, "--epochs", 1, "--out", tmp_path, "--json")
    assert [run["method"] for run in swept.json["runs"]] == [name]


def test_no_code_compares_the_name_of_a_method_or_a_preset():
    compared = [
        f"{path.name}: {ast.unparse(node)}"
        for path in (ROOT / "concept_geom").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in [*METHODS, *PRESETS] for part in ast.walk(node))
    ]
    assert not compared
