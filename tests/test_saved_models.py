"""What was saved opens in every later release; what is damaged is refused; what is exported agrees."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from formats import write
from torch import nn

import concept_geom as cg
from concept_geom.models import export
from concept_geom.models.storage import FORMAT_VERSION

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("name", ["images", "vectors"])
def test_format_1_gives_its_recorded_predictions(name):
    model, inputs = cg.load(FORMATS / "1" / name, device="cpu"), np.load(FORMATS / "1" / name / "inputs.npy")
    expected = pd.read_json(FORMATS / "1" / name / "predictions.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(model.predict(inputs, confidence=True), expected, atol=1e-3, check_dtype=False)
    assert len(model.history) and len(model.branches) == 2


LATER_MODELS = sorted(path.parent.relative_to(FORMATS).as_posix() for path in FORMATS.glob("[2-9]/**/model.json"))


@pytest.mark.parametrize("name", LATER_MODELS)
def test_later_formats_give_their_recorded_predictions_and_are_saved_again_whole(name, tmp_path):
    inputs = np.load(FORMATS / name / "inputs.npy")
    expected = pd.read_json(FORMATS / name / "predictions.jsonl", lines=True, dtype=False)
    model = cg.load(FORMATS / name, device="cpu")
    pd.testing.assert_frame_equal(model.predict(inputs, True, unknown=0.2), expected, atol=1e-3, check_dtype=False)
    model.save(tmp_path)
    assert torch.equal(cg.load(tmp_path, device="cpu").embed(inputs), model.embed(inputs))


@pytest.mark.parametrize("name", ["images", "vit"])
def test_weights_are_saved_under_the_names_that_every_transformers_reads(name, tmp_path):
    def network_names(folder):
        return {key for key in safetensors.torch.load_file(folder / "model.safetensors") if ".network." in key}

    cg.load(FORMATS / "2/transformers-5.27" / name, device="cpu").save(tmp_path)
    assert network_names(tmp_path) == network_names(FORMATS / "2/transformers-4.49" / name)


@pytest.mark.parametrize("version", ["4.49", "5.27"])
def test_a_checkpoint_resumes_under_any_transformers(version, tmp_path, monkeypatch, blank_plots):
    monkeypatch.chdir(tmp_path)
    saved = FORMATS / f"2/transformers-{version}/unfinished"
    shutil.copytree(saved / "checkpoint", "run/checkpoint")
    expected = json.loads((saved / "moments.json").read_bytes())
    np.testing.assert_allclose(write.train_one_epoch("run", resume=True), expected, rtol=1e-5)


@pytest.fixture
def hub_model(tmp_path, monkeypatch):
    """A timm repository in the hub's cache, whose `model_args` change its activation."""
    repository = tmp_path / "hub/models--someone--net"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("0" * 40)
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", act_layer="silu", zero_init_last=False)
    network.pretrained_cfg["input_size"] = (3, 16, 16)
    snapshot = repository / "snapshots" / ("0" * 40)
    timm.models.save_for_hf(network, snapshot, model_args={"act_layer": "silu"}, safe_serialization=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda repo_id, filename, **_: str(snapshot / filename))
    return "timm:someone/net"


def test_a_timm_repository_keeps_its_model_args(hub_model, tmp_path):
    pixels = write.rows()[1]
    model = cg.fit(write.pictures(), encoder=hub_model, freeze=True, epochs=1, device="cpu", precision="float32")
    model.save(run := tmp_path / "run")
    assert torch.equal(cg.load(run, device="cpu").embed(pixels[:4]), model.embed(pixels[:4]))

    edited(lambda saved: saved["branches"][0]["encoder"].update(arguments={}))(run)
    with pytest.raises(cg.InputError, match="computes something else.*version of timm"):
        cg.load(run)
    edited(lambda saved: saved.update(format_version=2))(run)  # which never kept them
    assert torch.equal(cg.load(run, device="cpu").embed(pixels[:4]), model.embed(pixels[:4]))


class Own(nn.Module):
    def __init__(self, prepare=lambda x: x):
        super().__init__()
        self.prepare = prepare
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Flatten())

    def forward(self, x):
        return self.layers(self.prepare(x))


def test_a_module_that_computes_something_else_is_refused(tmp_path):
    torch.manual_seed(0)
    cg.fit(write.pictures(), encoder=Own(), epochs=1, device="cpu").save(tmp_path)
    cg.load(tmp_path, encoder=Own(lambda x: x.bfloat16().float()))  # other rounding is no change
    for change in (lambda x: 2 * x - 1, lambda x: x.flip(1), lambda x: x.flip(3)):
        with pytest.raises(cg.InputError, match="computes something else.*Pass a Own built as in training"):
            cg.load(tmp_path, encoder=Own(change))


def spread(power, noise=0.0):
    return lambda z, y: ((z[:, 0] + noise * torch.randn(len(z)) - y).abs() ** power).mean()


def small(power):
    return lambda z, y: 1e-3 * z["light"].abs().pow(power).mean()


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (lambda: dict(encoder=Own()), lambda: dict(encoder=Own(lambda x: 1 - x)), "the encoder Own computes"),
        (lambda: dict(encoder=Own(), freeze=True), lambda: dict(encoder=Own(torch.sqrt), freeze=True), "Own computes"),
        (lambda: dict(loss={"light": spread(2)}), lambda: dict(loss={"light": spread(1)}), "loss of 'light' computes"),
        (lambda: dict(extra_loss=small(2)), lambda: dict(extra_loss=small(1)), "extra_loss computes"),
        (lambda: dict(loss={"light": spread(2, noise=1)}), None, None),
    ],
)
def test_resuming_with_code_that_computes_something_else_is_refused(first, second, cause, tmp_path, blank_plots):
    def train(options, **more):
        torch.manual_seed(0)
        settings = dict(encoder=Own(), epochs=2, device="cpu") | options()
        cg.train(write.pictures(), tmp_path, cbs=[write.Stop()], **settings, **more)

    with pytest.raises(write.Stopped):
        train(first)
    if second:
        with pytest.raises(cg.InputError, match=cause):
            train(second, resume=True)
    with pytest.raises(write.Stopped):
        train(first, resume=True)


def test_a_model_of_format_1_is_saved_again_whole(tmp_path):
    model, inputs = cg.load(FORMATS / "1/vectors", device="cpu"), np.load(FORMATS / "1/vectors/inputs.npy")
    model.save(tmp_path)
    assert torch.equal(cg.load(tmp_path, device="cpu").embed(inputs), model.embed(inputs))
    with pytest.raises(cg.InputError, match="no held-out scores"):
        model.predict(inputs, unknown=0.05)


def edited(change):
    def damage(run):
        description = json.loads((run / "model.json").read_bytes())
        change(description)
        (run / "model.json").write_text(json.dumps(description))

    return damage


def flip_a_bit(run):
    content = (run / "model.safetensors").read_bytes()
    (run / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


HUB = {"type": "timm", "architecture": "hf-hub:someone/model", "arguments": {}}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "model.safetensors is missing, damaged"),
        (lambda run: (run / "model.safetensors").unlink(), "model.safetensors is missing"),
        (lambda run: (run / "model.json").write_text('{"format_ver'), "model.json is damaged"),
        (lambda run: (run / "model.json").write_text("[]"), "model.json is damaged"),
        (edited(lambda model: model.update(format_version=FORMAT_VERSION + 1)), "Upgrade concept_geom"),
        (edited(lambda model: model["concepts"][0]["classes"].pop()), "doesn't fit its decoder"),
        (edited(lambda model: model["branches"].clear()), "model.json is damaged"),
        (edited(lambda model: model["branches"][0].update(encoder={"type": "os.system"})), "model.json is damaged"),
        (edited(lambda model: model["branches"][0].update(encoder=HUB)), "can't build"),
    ],
)
def test_a_damaged_run_gets_a_clear_error(trained_run, tmp_path, damage, cause):
    damage(run := shutil.copytree(trained_run, tmp_path / "run"))
    with pytest.raises(cg.InputError, match=cause):
        cg.load(run)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_embeddings_are_refused_and_not_run(tmp_path):
    payload = Payload(tmp_path / "ran")
    torch.save(payload, tmp_path / "e.pt")
    np.savez(tmp_path / "e.npz", np.array([[payload]]))
    for name in ("e.pt", "e.npz"):
        with pytest.raises(cg.InputError, match="pickled"):
            cg.read(pd.DataFrame({"a": ["x"]}), "a", embeddings=tmp_path / name)
    assert not payload.path.exists()


@pytest.mark.parametrize("branches", [1, 2])
def test_onnxruntime_agrees_with_pytorch(cli, trained_run, photos, tmp_path, monkeypatch, branches):
    if large := branches == 2:
        monkeypatch.setattr(export, "LARGEST_FILE", 1000)
    model, data = cg.load(trained_run, device="cpu"), cg.read(photos / "labels.csv", "x")
    model = model.extend(data, epochs=2, device="cpu") if branches == 2 else model
    model.save(tmp_path)
    description = cli("export", tmp_path, "--out", tmp_path / "model.onnx", "--json").json
    assert description == json.loads((tmp_path / "model.onnx.json").read_bytes())
    assert description["weights"] == ("model.onnx.data" if large else None)
    assert (tmp_path / "model.onnx.data").exists() == large and not list(tmp_path.glob(".export*"))
    assert description["concepts"]["color"]["classes"] == ["blue", "green", "red", "white"]

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in (1, 7):
        pictures = data.pictures(range(rows))
        x = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32) / 255
        outputs = dict(zip(description["outputs"], session.run(None, {"input": x})))
        np.testing.assert_allclose(outputs["features"], model(torch.tensor(x)).detach(), atol=1e-4, rtol=0)
        np.testing.assert_allclose(outputs["color"], model.predict_proba(pictures)["color"], atol=1e-4, rtol=0)
        np.testing.assert_allclose(outputs["scale"], model.predict(pictures).scale, atol=1e-4, rtol=0)
