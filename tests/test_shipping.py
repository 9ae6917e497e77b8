"""Accepting answers at a promised precision, and listing suspect labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

import concept_geom as cg
from concept_geom.experiment import trials

NAMES = ["type", "colour"]
TYPES, COLOURS = np.random.default_rng(0).normal(size=(2, 5, 16))


def rows_of(count, noise=0.4, seed=0, types=4):
    random = np.random.default_rng(seed)
    kinds, colours = random.integers(types, size=count), random.integers(3, size=count)
    labels = pd.DataFrame({"type": [f"t{own}" for own in kinds], "colour": [f"c{own}" for own in colours]})
    return labels, (TYPES[kinds] + COLOURS[colours] + noise * random.normal(size=(count, 16))).astype("float32")


def repair(labels, vectors, **reading):
    return cg.repair(cg.read(labels.assign(split="train"), NAMES, embeddings=vectors, **reading), device="cpu")


def spoiled(labels, rows):
    labels = labels.copy()
    labels.loc[rows, "type"] = labels.type[rows].map({"t0": "t1", "t1": "t2", "t2": "t3", "t3": "t0"})
    return labels


@pytest.fixture(scope="module")
def model():
    return repair(*rows_of(600, noise=1.3))


def test_accepted_answers_keep_the_promise_that_the_others_break(model, tmp_path):
    labels, vectors = rows_of(5000, noise=1.3, seed=1)
    model.save(tmp_path)
    said = cg.load(tmp_path, "cpu").predict(vectors, accept=0.95)
    right = said.type == labels.type
    assert right[said.type_accepted].mean() >= 0.95 > right.mean()
    printed = model.parts.record["repair"]["accepted"]["type"][1]
    assert printed["precision"] == 0.95 and 0.4 < said.type_accepted.mean() == pytest.approx(printed["share"], abs=0.08)


def test_a_confident_answer_on_something_else_is_not_accepted():
    model = repair(*rows_of(300))
    strange = 3 * null_space(np.r_[TYPES[:4], COLOURS[:3]])[:, 0]
    others = 0.5 * TYPES[3] + strange + COLOURS[0] + 0.4 * np.random.default_rng(1).normal(size=(200, 16))
    said = model.predict(others, confidence=True, accept=0.9)
    confident = said[said.type_confidence > 0.9]
    assert len(confident) > 40 and confident.type_accepted.mean() < 0.3
    assert model.predict(rows_of(200, seed=1)[1], accept=0.9).type_accepted.mean() > 0.9


def test_a_group_counts_once():
    labels, vectors = rows_of(300)
    model = repair(labels.assign(shoot=np.arange(300) // 10), vectors, group="shoot")
    with pytest.warns(cg.ConceptWarning, match=r"its 30 held-out labels are too few .* About \d+ would do"):
        assert not model.predict(vectors, accept=0.97).type_accepted.any()


@pytest.mark.parametrize("share", [97, 0, 1, True, "0.97", float("nan")])
def test_a_share_that_is_none_is_refused(model, share):
    with pytest.raises(cg.InputError, match="such as 0.97"):
        model.predict(rows_of(1)[1], accept=share)


def test_new_classes_end_the_promise(model):
    labels, vectors = rows_of(100, types=5, seed=2)
    grown = model.extend(cg.read(labels, NAMES, embeddings=vectors))
    with pytest.raises(cg.InputError, match="Repair or train it again"):
        grown.predict(vectors, accept=0.9)
    assert grown.suspects is None and model.predict(vectors, accept=0.9).type_accepted.any()


def test_a_model_saved_earlier_says_what_to_do():
    model = cg.load(Path(__file__).parent / "formats/2/vectors", "cpu")
    with pytest.raises(cg.InputError, match="earlier release.*Repair or train it again"):
        model.decode(model.mean, accept=0.9)


def test_a_trained_model_accepts_classes_by_its_validation_rows(cli, trained_run, photos):
    rows = pd.DataFrame(
        cli("predict", trained_run, photos / "labels.csv", "--accept", 0.5, "--json").json["predictions"]
    )
    assert rows.color_accepted.mean() > 0.5 and "scale_accepted" not in rows
    valid = (pd.read_csv(trained_run / "split.csv").split == "valid").sum()
    assert 0 < cg.load(trained_run, "cpu").parts.record["tallies"]["color"]["rows"] <= valid


def test_the_command_lists_wrong_labels_of_training_and_test_rows_outside_the_model(cli, tmp_path):
    labels, vectors = rows_of(200)
    wrong = [3, 60, 190]
    names = [f"item-{row}" for row in range(200)]
    spoiled(labels, wrong).assign(id=names, split=["train"] * 180 + ["test"] * 20).to_csv(
        tmp_path / "t.csv", index=False
    )
    np.savez(tmp_path / "x.npz", embeddings=vectors, ids=names)
    run = tmp_path / "run"
    reading = [tmp_path / "t.csv", "--embeddings", tmp_path / "x.npz", "--id-column", "id"]
    command = ["repair", *reading, "-c", "type", "-c", "colour", "--out", run]
    printed = cli(*command, "--details").out
    assert "99% right" in printed and "type 3 of 200, colour 0 of 200" in printed and "suspects.csv" in printed

    top = pd.read_csv(run / "suspects.csv").head(3).set_index("id").loc[[names[row] for row in wrong]]
    assert list(top.likelier) == list(labels.type[wrong]) and (top.chance_wrong > 0.9).all()
    assert list(top.row) == list(pd.read_csv(run / "split.csv").row[wrong])
    assert b"item-" not in (run / "model.json").read_bytes() + (run / "model.safetensors").read_bytes()
    assert cg.load(run, "cpu").suspects is None

    top.assign(checked=True).to_csv(run / "suspects.csv")
    refused = cli(*command, "--overwrite")
    assert refused.code == 2 and "suspects.csv" in refused.err


@pytest.mark.parametrize("fitted", [400, 200])
def test_every_row_of_a_large_table_is_checked(monkeypatch, fitted):
    monkeypatch.setattr(trials, "_ENOUGH_ROWS", 40)
    monkeypatch.setattr(trials, "_MOST_ASKED", 40)
    monkeypatch.setattr(trials, "most_rows", lambda samples: fitted)
    labels, vectors = rows_of(400)
    wrong = list(range(0, 400, 25))
    model = repair(spoiled(labels, wrong).assign(shoot=np.arange(400) // 2), vectors, group="shoot")
    assert model.parts.record["repair"]["suspects"]["type"]["checked"] == 400
    assert sorted(model.suspects.row.head(len(wrong))) == wrong


def test_neither_a_rare_combination_nor_a_rare_value_nor_a_blank_is_suspected():
    labels, vectors = rows_of(300)
    labels.loc[0], vectors[0] = ["t4", "c0"], TYPES[4] + COLOURS[0]
    labels.loc[1, "type"] = None
    rare = labels.index[(labels.type == "t0") & (labels.colour == "c1")]
    kept = labels.index.difference(rare[1:])
    model = repair(labels.loc[kept].reset_index(drop=True), vectors[kept])
    assert not {0, 1, kept.get_loc(rare[0])} & set(model.suspects.query("concept == 'type'").row)
    assert not (model.suspects.chance_wrong > 0.5).any()
    assert model.parts.record["repair"]["suspects"]["type"]["checked"] == len(kept) - 2
