"""The audit command, as a user runs it."""

import json

import pytest

CONCEPTS = ["-c", "color", "-c", "scale"]


@pytest.mark.usefixtures("blank_plots")
def test_embed_feeds_audit_like_the_model_itself(cli, trained_run, photos, tmp_path):
    table, features = photos / "labels.csv", tmp_path / "f.npz"
    assert cli("embed", trained_run, table, "--out", features, "--json").json["rows"] == 240
    saved = cli("audit", table, *CONCEPTS, "--embeddings", features, "--out", tmp_path / "a", "--json").json
    direct = cli("audit", table, *CONCEPTS, "--model", trained_run, "--out", tmp_path / "b", "--json").json
    assert saved["zero_shot"] == direct["zero_shot"] and json.loads((tmp_path / "a/audit.json").read_bytes()) == saved


def test_audit_compares_encoders(cli, trained_run, photos, tmp_path):
    import timm

    timm.models.save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    arguments = ["audit", photos / "labels.csv", *CONCEPTS, "--encoder", tmp_path / "net", trained_run]
    outcome = cli(*arguments, "--seen-per-value", 2, "--out", tmp_path / "a")
    assert outcome.code == 0 and "Comparison" in outcome.out
    assert len(json.loads((tmp_path / "a/audit.json").read_bytes())["encoders"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["-c", "color"], "two concepts"), ([*CONCEPTS, "--seen-per-value", "9"], "from 1 to 4")]
)
def test_bad_input_exits_2_and_names_the_cause(cli, photos, tmp_path, arguments, cause):
    given = [photos / "labels.csv", "--embeddings", photos / "embeddings.npy"]
    outcome = cli("audit", *given, *arguments, "--out", tmp_path / "audit")
    assert outcome.code == 2 and cause in outcome.err and not list(tmp_path.iterdir())
