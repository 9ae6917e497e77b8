"""The audit command, as a user runs it."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import concept_geom as cg

CONCEPTS = ["-c", "color", "-c", "scale"]


@pytest.mark.usefixtures("blank_plots")
def test_embed_feeds_audit_like_the_model_itself(cli, trained_run, own_photos, tmp_path):
    table, features = own_photos / "labels.csv", tmp_path / "f.npz"
    split = pd.read_csv(trained_run / "split.csv").split
    pd.read_csv(table).assign(split=split).to_csv(table, index=False)
    assert cli("embed", trained_run, table, "--out", features, "--json").json["rows"] == 240
    arguments = ["audit", table, *CONCEPTS, "--seen-per-value", 2, "--json"]
    saved = cli(*arguments, "--embeddings", features, "--out", tmp_path / "a").json
    direct = cli(*arguments, "--model", trained_run, "--out", tmp_path / "b").json
    assert saved["zero_shot"] == direct["zero_shot"] and json.loads((tmp_path / "a/audit.json").read_bytes()) == saved


def test_rows_that_made_a_model_are_not_scored():
    random = np.random.default_rng(0)
    labels = pd.DataFrame(random.choice(list("wxyz"), (800, 2)), columns=["a", "b"])
    data = cg.read(labels, ["a", "b"], embeddings=random.normal(size=(800, 256)))
    model = cg.fit(data, epochs=8, select="last")
    assert (model.predict(data) == labels)[data.split == "train"].mean(axis=None) > 0.5  # it has memorized them

    report = cg.audit(data, encoder=model)
    assert abs(report["decodability"]["mean"] - 0.25) < 0.08 and report["linearity"]["r2"] < 0.15
    assert set(data.split[report.mistakes.row]) == {"test"} and report["rows"]["decodability"] == len(data.rows("test"))
    with pytest.raises(cg.InputError, match="every row"):
        cg.audit(data.subset(data.split == "train"), encoder=model)


@pytest.mark.usefixtures("blank_plots")
def test_a_failing_verdict_ends_with_the_command_for_this_input(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, cells = np.random.default_rng(0), np.indices([4, 4, 20]).reshape(3, -1)[:2]
    pd.DataFrame({"it's": np.array(list("wxyz"))[cells[0]], "n": cells[1]}).to_csv("my $labels.csv", index=False)
    np.save("e;.npy", random.normal(size=(4, 4, 32))[tuple(cells)] + 0.1 * random.normal(size=(320, 32)))
    printed = cli("audit", "my $labels.csv", "-c", "it's", "-c", "n", "--embeddings", "e;.npy", "--out", "a").out
    given = ["my $labels.csv", "-c", "it's", "-c", "n:categorical", "--embeddings", "e;.npy"]
    assert shlex.split(printed.splitlines()[-1]) == ["concept-geom", "repair", *given, "--out", "a-repaired"]
    assert cli(*shlex.split(printed.splitlines()[-1])[1:]).code == 0
    assert list(cg.load("a-repaired").concepts) == ["it's", "n"]


@pytest.mark.usefixtures("blank_plots")
def test_audit_compares_encoders(cli, trained_run, photos, tmp_path):
    import timm

    timm.models.save_for_hf(timm.create_model("test_resnet"), tmp_path / "net", safe_serialization=True)
    arguments = ["audit", photos / "labels.csv", *CONCEPTS, "--encoder", tmp_path / "net", trained_run]
    outcome = cli(*arguments, "--seen-per-value", 2, "--out", tmp_path / "a", "--details")
    assert outcome.code == 0 and "Comparison" in outcome.out
    result = json.loads((tmp_path / "a/audit.json").read_bytes())
    means = {name: own["zero_shot"]["default"]["mean"] for name, own in result["encoders"].items()}
    winner, (lead,) = result["comparison"]["winner"], result["comparison"]["leads"].values()
    assert len(means) == 2 and means[winner] == max(means.values()) and f"{winner} does best" in outcome.out
    assert lead["interval"][0] <= lead["difference"] == pytest.approx(np.ptp([*means.values()]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-c", "color", "--seen-per-value", "1"], "two concepts"),
        ([*CONCEPTS, "--target", "colour"], "mean 'color'"),
        ([*CONCEPTS, "--seen-per-value", "9"], "from 1 to 4"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, photos, tmp_path, arguments, cause):
    given = [photos / "labels.csv", "--embeddings", photos / "embeddings.npy"]
    outcome = cli("audit", *given, *arguments, "--out", tmp_path / "audit")
    assert outcome.code == 2 and cause in outcome.err and not list(tmp_path.iterdir())
