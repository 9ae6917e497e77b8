"""Starting from names: declared values, concepts that nobody labeled, and words for a saved model."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from discs import COLOURS, GROUNDS, draw_disc
from two_halves import save_two_halves

import concept_geom as cg
from concept_geom.data.inputs.images import Images
from concept_geom.models.encoders import encoder as encoders
from concept_geom.models.encoders.texts import TextHalf
from concept_geom.workflows.repair.repairing import features_of, frozen_encoder

DECLARED = ["colour=red,green,blue,yellow", "light=day,night"]
pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """160 discs on two backgrounds, and a tiny random encoder."""
    home = tmp_path_factory.mktemp("names")
    (home / "photos").mkdir()
    random = np.random.default_rng(0)
    rows = [(f"photos/{row:03}.png", list(COLOURS)[row % 4], list(GROUNDS)[row // 4 % 2]) for row in range(160)]
    for path, colour, light in rows:
        draw_disc(random, colour, light, size=32, across=22, margin=8).save(home / path)
    pd.DataFrame(rows, columns=["image", "colour", "light"]).to_csv(home / "labels.csv", index=False)
    save_two_halves(home / "encoder")
    return home


@pytest.fixture(scope="module")
def truth(home):
    labels = pd.read_csv(home / "labels.csv")
    return labels.assign(image=[str(home / path) for path in labels.image])


@pytest.fixture(scope="module")
def meanings(home, truth):
    """A random text half understands nothing. So a word stands for the mean output of its images."""
    images = Images(list(truth.image), list(truth.image))
    output = features_of(frozen_encoder(images, str(home / "encoder"), None, None)[0], images).take(truth.index)[:, :32]
    output /= np.linalg.norm(output, axis=1, keepdims=True)
    found = {word: output[rows.index].mean(0) for name in ("colour", "light") for word, rows in truth.groupby(name)}
    middle = output.mean(0)
    away = np.linalg.qr(middle[:, None])[0]
    return {word: (own - middle) - away @ (away.T @ (own - middle)) for word, own in found.items()}


@pytest.fixture
def understanding(monkeypatch, home, meanings):
    """The default encoder is the tiny one, and understands its images' words. Gives the texts that it is asked."""
    asked = []

    def read(_, texts):
        asked.extend(texts)
        sums = np.array([sum((meanings.get(word, 0) for word in text.split()), np.full(32, 1e-4)) for text in texts])
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype("float32")

    monkeypatch.setattr(TextHalf, "__call__", read)
    monkeypatch.setitem(encoders.SHORT_NAMES, "siglip", (str(home / "encoder"), 32))
    return asked


def accuracy(model, truth):
    said = model.predict(list(truth.image))
    return (said == truth[list(said)].reset_index(drop=True)).mean()


def repair(rows, concepts, **options):
    return cg.repair(cg.read(rows.assign(split="train"), concepts), device="cpu", **options)


def test_a_folder_and_names_make_a_model_that_claims_no_accuracy(understanding, cli, home, truth, tmp_path):
    done = cli("repair", home / "photos", "-c", DECLARED[0], "-c", DECLARED[1], "--out", tmp_path)
    assert done.code == 0, done.err
    summary = json.loads((tmp_path / "metrics.json").read_text())["repair"]
    assert summary["all"] is summary["seen"] is summary["unseen"] is None and summary["guessed"] == ["colour", "light"]
    model = cg.load(tmp_path, "cpu")
    understanding.clear()
    assert accuracy(model, truth).min() > 0.9 and not understanding
    with pytest.warns(cg.ConceptWarning, match="0 held-out labels are too few"):
        assert not model.predict(truth.image[0], accept=0.9).colour_accepted.any()


def test_without_labels_the_page_counts_guesses_and_says_how_to_get_a_score(
    understanding, cli, home, browser, tmp_path
):
    printed = cli("repair", home / "photos", "-c", DECLARED[0], "-c", DECLARED[1], "--out", tmp_path).out
    assert "accuracy is unknown" in printed and f"concept-geom label {home / 'photos'} -c {DECLARED[0]}" in printed
    assert "Wrote 160 rows" in cli(*shlex.split(printed.splitlines()[-1])[1:]).out
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("body[data-ready] #cards img")
    assert sum(int(text or 0) for text in page.locator(".grid button").all_inner_texts()) == 160
    assert "%" not in page.inner_text("main") and "light (guessed)" in page.inner_text("#board")
    page.close()


def test_test_labels_alone_score_the_names(understanding, truth):
    rows = truth.assign(split=np.where(truth.index < 40, "test", "train"))
    rows.loc[40:, ["colour", "light"]] = None
    summary = cg.repair(cg.read(rows, DECLARED), device="cpu").parts.record["repair"]
    assert summary["all"]["rows"] == 40 and summary["all"]["concepts"]["colour"]["plain"]["repaired"] > 0.85


@pytest.mark.parametrize("labeled", [1, 3, 9])
def test_a_few_labels_do_no_harm(understanding, truth, labeled):
    rows = truth.copy()
    rows.loc[labeled:, ["colour", "light"]] = None
    assert accuracy(repair(rows, DECLARED), truth).min() > 0.9


@pytest.mark.parametrize("concepts", [DECLARED, DECLARED[:1]])
def test_a_declared_value_wins_without_a_row(understanding, truth, concepts):
    model = repair(truth[truth.colour != "blue"], concepts)
    assert accuracy(model, truth[truth.colour == "blue"]).colour > 0.7 and accuracy(model, truth).colour > 0.9


def test_each_concept_weighs_its_own_names_and_codes_can_be_described(understanding, truth):
    codes = truth.assign(colour=truth.colour.map({"red": "green", "green": "blue", "blue": "yellow", "yellow": "red"}))
    model = repair(codes, ["colour", "light"])
    assert model.parts.record["repair"]["names"] == {"colour": 0, "light": 1} and accuracy(model, codes).min() > 0.95

    words = pd.DataFrame({"concept": "colour", "value": codes.colour, "words": truth.colour})
    described = cg.repair(cg.read(codes, ["colour", "light"], describe=words), device="cpu")
    assert described.parts.record["repair"]["names"]["colour"] == 1
    assert accuracy(described, codes).min() > 0.95


def test_a_concept_that_nobody_labeled_is_guessed_and_never_graded(understanding, cli, home, truth, tmp_path):
    truth[["image", "colour"]].to_csv(table := tmp_path / "t.csv", index=False)
    wrong_by_night = truth.colour.where((truth.light == "day") | (truth.colour != "red"), "blue")
    truth[["image"]].assign(colour=wrong_by_night).to_csv(predictions := tmp_path / "p.csv", index=False)
    reading = [table, "-c", "colour", "-c", DECLARED[1], "--json"]

    audit = cli("audit", *reading, "--predictions", predictions, "--out", tmp_path / "audit").json
    assert audit["guessed"] == ["light"] and list(audit["predictions"]) == ["colour"]
    assert audit["predictions"]["colour"]["worst"][0]["cell"] == {"colour": "red", "light": "night"}
    assert "light_guessed" in pd.read_csv(tmp_path / "audit/mistakes.csv")

    features = cli("audit", *reading, "--encoder", "siglip", "--out", tmp_path / "features").json
    assert (
        features["decodability"]["concepts"]["light"] is None and features["decodability"]["concepts"]["colour"] > 0.9
    )

    metrics = cli("repair", *reading, "--out", tmp_path / "run").json
    assert metrics["repair"]["guessed"] == ["light"] and list(metrics["repair"]["all"]["concepts"]) == ["colour"]
    assert list(metrics["repair"]["suspects"]) == ["colour"] and not metrics["concepts"].get("light", {}).get(
        "accuracy"
    )
    assert accuracy(cg.load(tmp_path / "run", "cpu"), truth).min() > 0.9

    refused = cli("audit", *reading, "--encoder", "siglip", "--target", "light", "--out", tmp_path / "other")
    assert refused.code == 2 and "nothing to grade" in refused.err


def test_a_saved_model_takes_a_new_name_and_searches_by_words(understanding, cli, truth, tmp_path):
    repair(truth[truth.colour != "blue"], ["colour", "light"], mix="even").save(tmp_path / "old")
    added = cli("extend", tmp_path / "old", "-c", "colour=Red,blue", "--out", tmp_path / "new", "--json").json["added"]
    model = cg.load(tmp_path / "new", "cpu")
    assert added == {"colour": ["blue"]}
    assert accuracy(model, truth[truth.colour == "blue"]).colour > 0.7 and accuracy(model, truth).min() > 0.9
    with pytest.raises(cg.InputError, match="already has the colour 'blue'"):
        model.extend("colour=blue")

    found = model.search(["blue night", "green day"], model.embed(list(truth.image)), k=3)
    assert (
        truth.loc[found.match, ["colour", "light"]].values.tolist() == [["blue", "night"]] * 3 + [["green", "day"]] * 3
    )

    model.parts.record["naming"]["mark"][0] += 0.1
    with pytest.raises(cg.InputError, match="isn't the encoder that this model was made with"):
        model.search("red", model.mean)


def test_the_real_path_runs_on_a_random_clip(home, truth, tmp_path):
    save_two_halves(tmp_path, "clip")
    model = repair(truth, ["colour", "light"], encoder=str(tmp_path))
    assert accuracy(model, truth).min() > 0.9 and set(model.parts.record["repair"]["names"]) == {"colour", "light"}
    assert not any("text" in key for key in model.state_dict())


def test_without_a_text_half_names_are_refused_or_warned_of(truth):
    vectors = pd.get_dummies(truth[["colour", "light"]]).to_numpy("float32")
    with pytest.raises(cg.InputError, match="(?s)'light' has no label.*an encoder that reads text"):
        cg.repair(cg.read(truth[["colour"]], ["colour", DECLARED[1]], embeddings=vectors))
    with pytest.warns(cg.ConceptWarning, match="colour 'teal'.*never be the answer"):
        model = cg.repair(cg.read(truth[["colour"]], DECLARED[0] + ",teal", embeddings=vectors))
    with pytest.raises(cg.InputError, match="Words need a model"):
        model.extend("colour=teal")


def test_a_title_with_an_equals_sign_is_still_a_column():
    data = cg.read(pd.DataFrame({"f=2": list("abab")}), "f=2", embeddings=np.eye(4))
    assert data.concepts["f=2"].classes == ("a", "b") and not data.declared


def test_training_starts_from_the_rule_that_a_repair_fits_with_the_names(understanding, truth, monkeypatch):
    monkeypatch.setattr("concept_geom.data.copies._without_leaks", lambda data, _: (data, []))  # discs look alike
    rows = truth[:48].assign(split=["train"] * 32 + ["valid"] * 16)
    learn = cg.concept_learner(cg.read(rows, ["colour", "light"]), encoder="siglip", device="cpu")
    assert "red day" in understanding
    repaired = repair(truth[:32], ["colour", "light"])
    assert min(repaired.parts.record["naming"]["weights"].values()) > 0
    torch.testing.assert_close(learn.model.branches[0].head.start.rule.vectors, repaired.branches[0].head.rule.vectors)
