"""Default training of a pretrained encoder. A small timm network in a folder stands in for one."""

import numpy as np
import pytest
import timm
import torch
from fastai.callback.core import Callback

import concept_geom as cg
from concept_geom.results import CHECKPOINT
from concept_geom.training.checkpoint import read_state, write_state
from concept_geom.training.pace import schedule

pytestmark = pytest.mark.filterwarnings("ignore:.*(hardly been learned|reads worse)")


class StopAfter(Callback):
    order = 99

    def __init__(self, epochs):
        self.epochs = epochs

    def after_epoch(self):
        if self.learn.batch_views.done == self.epochs:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return {"encoder": str(folder), "size": 16, "device": "cpu", "precision": "float32"}


@pytest.fixture(scope="module")
def data(photos):
    return cg.read(photos / "labels.csv", ["color", "scale"])


@pytest.fixture(scope="module")
def model(data, options):
    return cg.fit(data, epochs=2, **options)


@pytest.fixture(scope="module")
def images(photos):
    return sorted((photos / "my images").iterdir())[:20]


def test_it_knows_more_before_the_first_step(data, options):
    def loss(warm_start):
        untrained = cg.fit(data, epochs=1, lr=1e-9, scale_free=0, augment="none", warm_start=warm_start, **options)
        return untrained.history.train_loss.iloc[0]

    assert loss(None) < loss(False) - 0.1


def test_only_the_later_layers_train(model, options):
    before = timm.create_model(f"local-dir:{options['encoder']}", pretrained=True, num_classes=0).parameters()
    after = list(model.parts.branches[0].encoder.network.parameters())
    same = [torch.equal(old, new) for old, new in zip(before, after, strict=True)]
    assert all(same[: len(same) // 4]) and not any(same[-3:]) and all(weight.requires_grad for weight in after)


def test_the_saved_and_the_exported_model_keep_the_remix(model, images, tmp_path):
    model.export(tmp_path / "model.onnx")  # which compares ONNX Runtime's outputs with ours
    model.save(tmp_path / "model")
    np.testing.assert_allclose(cg.load(tmp_path / "model").embed(images), model.embed(images), atol=1e-4)


@pytest.mark.parametrize("strategy", ["branch", "finetune"])
def test_it_can_be_extended(model, photos, images, strategy):
    grown = model.extend(cg.read(photos / "labels.csv", ["x"]), strategy, epochs=1, lr=1e-6, device="cpu")
    assert grown.parts.settings["warm_start"] == (strategy == "branch")
    assert (grown.predict(images).color == model.predict(images).color).mean() > 0.8


@pytest.mark.parametrize(("size", "expected"), [(16, None), (32, torch.bfloat16)])
def test_a_map_of_one_column_trains_in_float32(data, options, monkeypatch, size, expected):
    monkeypatch.setattr("concept_geom.training.plan.half_precision", lambda device: torch.bfloat16)
    settings = options | {"size": size, "precision": "auto", "warm_start": False}
    assert cg.concept_learner(data, **settings).model.compute_type == expected


def test_a_stalled_run_skips_ahead_and_resumes_there(data, options, images, tmp_path, monkeypatch, blank_plots):
    monkeypatch.setattr(schedule, "stalled", lambda history, epochs: len(history) >= 2)
    options = options | {"epoch_rows": 32}
    straight = cg.fit(data, **options)
    assert len(straight.history) == 2 + 8  # and the last fifth of 40
    assert len(cg.fit(data, epochs=5, **options).history) == 5
    with pytest.raises(KeyboardInterrupt):
        cg.train(data, tmp_path, cbs=[StopAfter(3)], **options)
    resumed = cg.train(data, tmp_path, resume=True, **options)
    np.testing.assert_allclose(resumed.embed(images), straight.embed(images), atol=1e-4)


def test_a_run_from_before_warm_starts_resumes_cold(data, options, tmp_path, blank_plots):
    with pytest.raises(KeyboardInterrupt):
        cg.train(data, tmp_path, cbs=[StopAfter(1)], epochs=2, warm_start=False, **options)
    state = read_state(tmp_path / CHECKPOINT)
    del state["job"]["settings"]["warm_start"]
    write_state(tmp_path / CHECKPOINT, state)
    resumed = cg.train(data, tmp_path, resume=True, **options)
    assert len(resumed.history) == 2 and resumed.parts.settings["lr"] == 1.5e-3


def test_the_head_of_another_method_refuses_it(data, options):
    with pytest.raises(cg.InputError, match="a head starts from a probe"):
        cg.fit(data, freeze=True, warm_start=True, method="heads", **options)
