"""Devices: everything on two simulated ones, the choice of one, and what only a real GPU can show."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from fastai.callback.core import Callback
from test_losses import assert_same, plain_rnc, plain_supcon
from torch import nn

import concept_geom as cg
from concept_geom.cli.app import app
from concept_geom.data.augment import TRANSFORMS, augment, parse_transforms
from concept_geom.geometry import losses
from concept_geom.models import devices
from concept_geom.training.separate.recoloring import RECOLORINGS, recolored_alike

GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not present, reason=f"needs {name}"))
    for name, present in (("cuda", torch.cuda.is_available()), ("mps", torch.backends.mps.is_available()))
]
CONCEPTS = ["color", "scale", "orientation"]
TOUR = Path(__file__).parent / "simulated/tour.py"


def test_everything_runs_on_the_simulated_devices():
    if not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This torch can't register a device from Python")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", TOUR]
    tour = subprocess.run(command, capture_output=True, text=True)
    assert tour.returncode == 0, tour.stdout + tour.stderr


def test_the_tour_has_every_command_and_public_name():
    nodes = list(ast.walk(ast.parse(TOUR.read_text("utf-8"))))
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "command"]
    assert {call.args[0].value for call in calls} == set(typer.main.get_command(app).commands)

    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    assert {node.attr for node in attributes if getattr(node.value, "id", None) == "cg"} == set(cg.__all__)

    manual = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    objects = manual.partition("## Objects")[2].partition("\n## ")[0]
    members = {name for line in objects.splitlines() if line[:1] == "|" for name in re.findall(r"`(\w+)[(`]", line)}
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    assert len(members) > 30 and not members - {node.attr for node in attributes} - (keywords & {"accept"})


@pytest.fixture
def nvidia(monkeypatch):
    """Describes a machine whose driver lists a GPU, and what torch makes of it."""

    def describe(built, available, failure):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, b"GPU 0: V100"))
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        ones = torch.ones

        def kernel(*shape, device=None, **options):
            if str(device).startswith("cuda"):
                raise RuntimeError(failure)
            return ones(*shape, device=device, **options)

        monkeypatch.setattr(torch, "ones", kernel)

    devices._automatic_choice.cache_clear()
    yield describe
    devices._automatic_choice.cache_clear()


@pytest.mark.parametrize(
    ("built", "available", "failure", "advice"),
    [
        (True, True, "CUDA error: no kernel image is available for execution on the device", "CUDA 12.6 builds"),
        (False, False, "Torch not compiled with CUDA enabled", "built for CPUs only"),
        (True, False, "The NVIDIA driver on your system is too old", "Update NVIDIA's driver"),
        (True, True, "CUDA error: out of memory", "Stop what else is using it"),
    ],
)
def test_a_gpu_that_cannot_compute_is_named_with_its_remedy(nvidia, built, available, failure, advice):
    nvidia(built, available, failure)
    with pytest.warns(cg.ConceptWarning, match=f"Using the CPU.*{failure}.*{advice}"):
        assert devices.pick_device("auto") == torch.device("cpu")
    with pytest.raises(cg.InputError, match=f"{failure}.*{advice}"):
        devices.pick_device("cuda")


@pytest.mark.filterwarnings("error")
def test_a_gpu_that_was_hidden_on_purpose_is_not_mentioned(nvidia, monkeypatch):
    nvidia(True, False, "No CUDA GPUs are available")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.pick_device("auto") == torch.device("cpu")


@pytest.mark.parametrize("version", ["2.4.0", "2.9.1", "2.13.0"])
def test_an_old_torch_does_not_train_on_apples_gpu(version, monkeypatch):
    data = cg.read("sprites", "color", rows=40)
    monkeypatch.setattr("concept_geom.training.plan.pick_device", lambda *_: torch.device("mps"))
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    with pytest.raises(cg.InputError, match=f"needs torch 2.14 or later: {version}"):
        cg.fit(data)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.14.0"))
    devices.check_can_train(torch.device("mps"))


def test_a_default_type_of_float64_changes_no_model_on_the_cpu():
    data = cg.read("sprites", ["color", "scale"], rows=60)
    features = []
    for default in (torch.float64, torch.float32):
        torch.set_default_dtype(default)
        try:
            features.append(cg.fit(data, epochs=1, size=8, augment=list(TRANSFORMS), device="cpu").embed(data))
            assert features[-1].dtype == torch.float32 and torch.get_default_dtype() == default
        finally:
            torch.set_default_dtype(torch.float32)
    assert np.allclose(*features, atol=1e-3)


def test_a_module_in_sixteen_bits_is_trained_in_float32():
    own = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Flatten()).bfloat16()
    cg.fit(cg.read("sprites", "color", rows=40), encoder=own, epochs=1, size=8, device="cpu")
    assert own[0].weight.dtype == torch.float32 and not torch.equal(own[0].weight, own[0].weight.bfloat16().float())


@pytest.mark.parametrize("method", ["expansion", "separate", "heads", "sum"])
def test_a_step_asks_its_device_nothing(method, monkeypatch):
    """The meta device holds no values, so any question to it fails."""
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
    assert recolored_alike(x, parse_transforms(RECOLORINGS, full=True)).is_meta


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
