"""Where an encoder multiplies in bytes, its features stay close; and it does so only where it may."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers as hf
from formats import write

import concept_geom as cg
from concept_geom.models.devices import half_precision
from concept_geom.models.encoders import encoder, shortcuts
from concept_geom.models.encoders.quick.integers import has_byte_kernels

CPU = torch.device("cpu")
PIXELS = write.rows()[1]
pytestmark = pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A repair of a SigLIP that is just wide enough to be rounded."""
    folder = tmp_path_factory.mktemp("integers")
    config = hf.SiglipVisionConfig(**write.SMALL | {"hidden_size": 256, "num_hidden_layers": 1}, intermediate_size=256)
    name = write.save_encoder(config, folder / "siglip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "_SOUND_IN_BYTES", [name])
        cg.repair(write.pictures(), encoder=name, device="cpu").save(folder / "run")
    return folder / "run"


def gap(features, exact):
    return float(np.linalg.norm(np.asarray(features) - exact) / np.linalg.norm(exact))


@pytest.mark.skipif(not has_byte_kernels(CPU), reason="needs an x86 processor")
def test_only_a_model_that_allows_bytes_gets_them(saved, monkeypatch):
    monkeypatch.setattr(shortcuts, "half_precision", lambda _: None)
    model = cg.load(saved, "cpu")
    with torch.no_grad():
        exact = model(torch.tensor(PIXELS).permute(0, 3, 1, 2)).numpy()
    data = write.pictures()  # whose features are cached
    rounded = model.embed(data).numpy()
    assert 1e-3 < gap(rounded, exact) < 0.1
    assert gap(model.embed(PIXELS[3:4]), rounded[3:4]) < gap(rounded[3:4], exact[3:4]) / 3
    assert gap(model.embed(data, "float32"), exact) < 1e-4

    del model.branches[0].encoder.recipe["int8"]  # as earlier releases saved it
    assert gap(model.embed(data), exact) < 1e-4


def test_an_onnx_export_is_in_bytes_unless_it_must_be_exact(saved, cli, tmp_path):
    exact = cg.load(saved, "cpu").embed(PIXELS, "float32").numpy()
    for precision, int8, (least, most) in [("auto", True, (1e-3, 0.1)), ("float32", False, (0, 1e-4))]:
        path = tmp_path / f"{precision}.onnx"
        description = cli("export", saved, "--out", path, "--precision", precision, "--json").json
        nodes = onnx.load(path).graph.node
        assert description["int8"] == int8 == any(node.op_type == "MatMulInteger" for node in nodes)
        assert {node.domain for node in nodes} == {""}  # the standard operators
        batch = PIXELS.transpose(0, 3, 1, 2).astype(np.float32) / 255
        assert least <= gap(onnxruntime.InferenceSession(path).run(["features"], {"input": batch})[0], exact) < most


def test_bfloat16_is_left_unused_where_onednn_would_emulate_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    for most, expected in [("avx512_core_bf16", torch.bfloat16), ("avx2", None)]:
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", most)
        assert half_precision(CPU) == expected
