"""What was saved opens in every later release; what is damaged is refused; what is exported agrees."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import concept_geom as cg

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("name", ["images", "vectors"])
def test_format_1_gives_its_recorded_predictions(name):
    model, inputs = cg.load(FORMATS / "1" / name, device="cpu"), np.load(FORMATS / "1" / name / "inputs.npy")
    expected = pd.read_json(FORMATS / "1" / name / "predictions.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(model.predict(inputs, confidence=True), expected, atol=1e-3, check_dtype=False)
    assert len(model.history) and len(model.branches) == 2


@pytest.mark.parametrize("name", ["images", "vectors"])
def test_format_2_gives_its_recorded_predictions(name):
    """A repaired transformer, and a repair on top of another model."""
    model, inputs = cg.load(FORMATS / "2" / name, device="cpu"), np.load(FORMATS / "2" / name / "inputs.npy")
    expected = pd.read_json(FORMATS / "2" / name / "predictions.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(model.predict(inputs, True, unknown=0.2), expected, atol=1e-3, check_dtype=False)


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
        (edited(lambda model: model.update(format_version=3)), "Upgrade concept_geom"),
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
def test_onnxruntime_agrees_with_pytorch(cli, trained_run, photos, tmp_path, branches):
    model, data = cg.load(trained_run, device="cpu"), cg.read(photos / "labels.csv", "x")
    model = model.extend(data, epochs=2, device="cpu") if branches == 2 else model
    model.save(tmp_path)
    description = cli("export", tmp_path, "--out", tmp_path / "model.onnx", "--json").json
    assert description == json.loads((tmp_path / "model.onnx.json").read_bytes())
    assert description["concepts"]["color"]["classes"] == ["blue", "green", "red", "white"]

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in (1, 7):
        pictures = data.pictures(range(rows))
        x = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32) / 255
        outputs = dict(zip(description["outputs"], session.run(None, {"input": x})))
        np.testing.assert_allclose(outputs["features"], model(torch.tensor(x)).detach(), atol=1e-4, rtol=0)
        np.testing.assert_allclose(outputs["color"], model.predict_proba(pictures)["color"], atol=1e-4, rtol=0)
        np.testing.assert_allclose(outputs["scale"], model.predict(pictures).scale, atol=1e-4, rtol=0)
