"""Training on photographs, which starts from a repair's rule."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from discs import COLOURS, GROUNDS, draw_disc
from fastai.callback.core import Callback
from two_halves import save_two_halves

import concept_geom as cg
from concept_geom.models.encoders import encoder as encoders
from concept_geom.training.checkpoint import read_state
from concept_geom.training.plan import make_plan

BOTH = ["colour", "light"]
pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Discs that are large enough to pass for photographs. The default encoders are a tiny random one."""
    home = tmp_path_factory.mktemp("discs")
    random = np.random.default_rng(0)
    table = pd.DataFrame({"colour": list(COLOURS) * 60, "light": np.repeat(list(GROUNDS), 4).tolist() * 30})
    table = table.assign(image=[str(home / f"{row}.png") for row in table.index], side=random.uniform(30, 60, 240))
    for row in table.itertuples():
        draw_disc(random, row.colour, row.light, size=72, across=row.side, margin=12).save(row.image)
    save_two_halves(home / "encoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(encoders.SHORT_NAMES, "siglip", (str(home / "encoder"), 32))
        patch.setattr(encoders, "DEFAULT_PRETRAINED", str(home / "encoder"))
        yield table.assign(split=["train"] * 160 + ["valid"] * 32 + ["test"] * 48, number=table.index % 4)


@pytest.fixture(scope="module")
def model(rows):
    return cg.fit(cg.read(rows[rows.colour != "yellow"], BOTH), device="cpu")


def accuracy(model, rows, name):
    test = rows[rows.split == "test"]
    return (model.predict(list(test.image))[name].to_numpy() == test[name]).mean()


@pytest.mark.parametrize(
    "concepts, options, frozen, from_rule",
    [
        (BOTH, {}, True, True),
        (["colour", "side"], {"encoder": "siglip"}, True, True),
        (["colour", "side"], {"freeze": True}, True, True),
        (BOTH, {"freeze": True, "method": "heads"}, True, False),
        (BOTH, {"freeze": True, "warm_start": False}, True, False),
        (["colour", "side"], {}, False, False),
        (["colour", "number:categorical"], {}, False, False),
        (BOTH, {"freeze": False}, False, False),
        (BOTH, {"augment": "flip"}, False, False),
        (BOTH, {"warm_start": False}, False, False),
        (BOTH, {"preset": "short-set2"}, False, False),
        (BOTH, {"size": 32}, False, False),
    ],
)
def test_the_encoder_is_frozen_only_where_nothing_asks_to_train_it(rows, concepts, options, frozen, from_rule):
    plan = make_plan(cg.read(rows[::5], concepts), cg.Settings(device="cpu", **options))
    assert (plan.settings.freeze, plan.starts_from_rule) == (frozen, from_rule)


def test_the_axes_are_orthogonal_and_refreshed_each_epoch(model, rows):
    axes = torch.cat(list(model.axes.values()), 1)
    torch.testing.assert_close(axes.T @ axes, torch.eye(2 + 1), atol=1e-5, rtol=0)
    assert model.branches[0].pool.refreshes > model.parts.record["selection"]["epoch"] > 0
    assert min(accuracy(model, rows[rows.colour != "yellow"], name) for name in BOTH) > 0.95


def test_an_edit_finds_the_same_disc_in_another_colour(model, rows):
    rows = rows[rows.colour != "yellow"].reset_index()
    features = model.embed(list(rows.image))
    red = rows[rows.colour == "red"]
    found = rows.iloc[model.search(model.edit(features[red.index], {"colour": "blue"}), features, k=1).match]
    assert (found.colour == "blue").all() and (found.light.to_numpy() == red.light).all()
    assert np.corrcoef(found.side, red.side)[0, 1] > 0.25  # which no label told it


def test_a_number_starts_from_the_rule_s_regression(rows):
    learn = cg.concept_learner(data := cg.read(rows, ["colour", "side"]), freeze=True, device="cpu")
    assert (
        learn.to_model().evaluate(data)["concepts"]["side"]["mae"] < 0.6 * (rows.side - rows.side.median()).abs().mean()
    )


def test_a_new_class_and_a_new_concept_can_be_added_and_saved(model, rows, tmp_path):
    grown = model.extend(cg.read(rows[rows.colour == "yellow"].head(10), BOTH))
    assert accuracy(grown, rows, "colour") > 0.9 and accuracy(grown, rows, "light") > 0.95
    answers = grown.predict(list(rows.image)).colour
    assert ((answers == model.predict(list(rows.image)).colour) | (answers == "yellow")).all()
    sized = cg.read(rows, ["side"])
    tuned = grown.extend(sized, strategy="finetune", epochs=30, device="cpu")
    assert len(tuned.branches) == 1 and accuracy(tuned, rows, "colour") > 0.85
    assert tuned.evaluate(sized)["concepts"]["side"]["mae"] < 0.6 * (rows.side - rows.side.median()).abs().mean()
    tuned.save(tmp_path)
    images = list(rows.image[:8])
    assert torch.equal(cg.load(tmp_path, "cpu").embed(images), tuned.embed(images))


def test_the_export_answers_as_the_model_does(model, rows, tmp_path):
    pytest.importorskip("onnxruntime")
    from concept_geom.models.serve import Tagger

    model.export(tmp_path / "model.onnx")
    images = list(rows.image[:8])
    assert [
        own["colour"] for own in Tagger(tmp_path / "model.onnx").predict([Path(own).read_bytes() for own in images])
    ] == model.predict(images).colour.tolist()


class Stop(Callback):
    def before_epoch(self):
        if self.epoch == 1:
            raise KeyboardInterrupt


@pytest.mark.parametrize("began_with", [{}, {"freeze": False}, {"freeze": True, "warm_start": False}])
def test_a_run_resumes_as_it_began(rows, tmp_path, began_with):
    data = cg.read(rows[::3], BOTH)
    with pytest.raises(KeyboardInterrupt):
        cg.train(data, tmp_path, epochs=2, device="cpu", cbs=[Stop()], **began_with)
    saved = read_state(tmp_path / "checkpoint" / "state.safetensors")["network"]
    assert any(".encoder." in name for name in saved) == (began_with.get("freeze") is False)
    resumed = cg.train(data, tmp_path, epochs=2, device="cpu", resume=True)
    straight = cg.fit(data, epochs=2, device="cpu", **began_with)
    assert torch.equal(resumed.embed(data), straight.embed(data))
