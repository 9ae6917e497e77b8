"""A step must never wait for its device. The meta device holds no values, so any question to it fails."""

import pytest
import torch
from fastai.callback.core import Callback
from test_losses import assert_same, plain_rnc, plain_supcon

import concept_geom as cg
from concept_geom.data.augment import TRANSFORMS, augment, parse_transforms
from concept_geom.geometry import losses
from concept_geom.training.separate.moves import Move

GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not present, reason=f"needs {name}"))
    for name, present in (("cuda", torch.cuda.is_available()), ("mps", torch.backends.mps.is_available()))
]
CONCEPTS = ["color", "scale", "orientation"]


@pytest.mark.parametrize("method", ["expansion", "separate", "heads", "sum"])
def test_a_step_asks_its_device_nothing(method, monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, *more, **named: autocast("cpu", *more, **named))  # meta has none
    learn = cg.concept_learner(cg.read("sprites", CONCEPTS, rows=100), method=method, size=8, device="cpu")
    learn.model.to("meta"), learn.loss_func.to("meta"), learn.dls.to(torch.device("meta"))
    learn.opt_func.keywords["opt"] = torch.optim.AdamW  # nor a fused optimizer
    learn.create_opt()
    learn.training, learn.epoch, learn.n_epoch, learn.n_iter, learn.dl = True, 0, 1, 2, learn.dls.train
    for callback in (learn.train_eval, learn.recorder, learn.expected_time):
        callback.before_fit()
    learn("before_train")
    learn.all_batches()
    assert learn.loss.is_meta and len(learn.recorder.losses) == 2


def test_no_transform_asks_its_device():
    x = torch.zeros(4, 3, 8, 8, dtype=torch.uint8, device="meta")
    assert augment(x, parse_transforms(list(TRANSFORMS))).is_meta


def test_only_cuda_gets_queued_copies(monkeypatch):
    """On MPS, a queued copy from a temporary tensor can read memory that was already freed."""
    move, queued = torch.Tensor.to, []

    def watched(tensor, *arguments, **options):
        queued.append(options.get("non_blocking", False))
        return move(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    cg.fit(cg.read("sprites", "color", rows=100), epochs=1, size=8, augment=list(TRANSFORMS), device="cpu")
    Move("scale", "scale", torch.zeros(2), torch.zeros(2), torch.arange(2)).draw(torch.arange(2))
    assert len(queued) > 20 and not any(queued)


@pytest.mark.parametrize("block", [2**20, 40])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("fast", "plain", "options"),
    [(cg.rnc_loss, plain_rnc, {}), (cg.rnc_loss, plain_rnc, {"period": 4.0}), (cg.supcon_loss, plain_supcon, {})],
)
def test_blocks_and_masks_change_nothing(fast, plain, options, masked, block, monkeypatch):
    monkeypatch.setattr(losses, "_BLOCK", block)
    monkeypatch.setattr(losses, "_may_ask", lambda _: not masked)
    z = torch.randn(13, 2, generator=torch.Generator().manual_seed(0)).double()
    y = (torch.arange(13.0) % 5).index_fill(0, torch.tensor([0, 4, 7]), torch.nan)
    assert_same(fast, lambda z, y, **named: plain(z[~y.isnan()], y[~y.isnan()], **named), z, y, **options)


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("loss", [cg.rnc_loss, cg.supcon_loss])
def test_losses_on_a_gpu_equal_the_cpu(device, loss):
    z, y = torch.randn(200, 3), (torch.arange(200.0) % 7).index_fill(0, torch.arange(9), torch.nan)
    assert_same(lambda z, y: loss(z.to(device), y.to(device)).cpu(), loss, z, y, tolerance=1e-4)


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize("method", ["expansion", "separate", "heads", "famo", "nash"])
def test_a_model_trained_on_a_gpu_predicts_alike_on_a_cpu(tmp_path, device, method):
    data = cg.read("sprites", CONCEPTS, rows=2000)
    model = cg.train(data, tmp_path, epochs=6, method=method, device=device)
    assert model.evaluate(data)["concepts"]["color"]["accuracy"] > 0.9
    assert (cg.load(tmp_path, device="cpu").predict(data).color == model.predict(data).color).mean() > 0.99


@pytest.mark.skipif(not (torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)), reason="needs bfloat16")
def test_cuda_is_not_synchronized_within_a_step():
    class Forbid(Callback):
        order = 99

        def after_batch(self):  # from the second step on, once everything is set up
            torch.cuda.set_sync_debug_mode("error" if self.training and self.iter < self.n_iter - 1 else "default")

    try:
        assert len(cg.fit(cg.read("sprites", CONCEPTS, rows=500), cbs=Forbid(), epochs=1, device="cuda").history) == 1
    finally:
        torch.cuda.set_sync_debug_mode("default")
