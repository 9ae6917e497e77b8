"""A saved model gives no row back, and still learns new classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import concept_geom as cg

FORMAT_2 = Path(__file__).parent / "formats/2"
WIDTH = 400
TYPES, COLOURS = np.random.default_rng(0).normal(size=(2, 8, WIDTH))
SEEN = [(0, 0), (0, 1), (1, 1), (1, 2), (2, 2), (2, 0)]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows_of(cells, each, seed=0):
    """Most of a row is its own noise, which nothing but that row can give."""
    types, colours = np.repeat(cells, each, axis=0).T
    noise = np.random.default_rng([seed, *np.ravel(cells)]).normal(size=(len(types), WIDTH))
    labels = pd.DataFrame({"type": [f"t{own}" for own in types], "colour": [f"c{own}" for own in colours]})
    return labels, (0.4 * (TYPES[types] + COLOURS[colours]) + noise).astype("float32")


def data_of(*parts):
    """All of these rows train."""
    held_labels, held = rows_of(SEEN, 2, seed=9)
    tables = [*(part[0].assign(split="train") for part in parts), held_labels.assign(split=["valid", "test"] * 6)]
    vectors = np.concatenate([*(part[1] for part in parts), held])
    return cg.read(pd.concat(tables, ignore_index=True), ["type", "colour"], embeddings=vectors)


def saved(model, folder):
    model.save(folder)
    return load_file(folder / "model.safetensors")


def recovered(tensors, vectors, leave_out=()):
    """The share of each row's square that the best mix of all saved vectors gives."""
    head = {key.removeprefix("branches.0.head."): own.double() for key, own in tensors.items() if ".head." in key}
    mean, scale = head.pop("rule.mean"), head.pop("rule.scale")
    kept = [own for key, own in head.items() if WIDTH in own.shape and key not in leave_out]
    kept = torch.cat([own.movedim(own.shape.index(WIDTH), -1).reshape(-1, WIDTH) for own in kept])
    span = torch.cat([kept, (mean / scale)[None]]).T
    x = ((torch.tensor(vectors) - mean) / scale).T
    best = span @ torch.linalg.pinv(span, rtol=1e-5) @ x
    return best.square().sum(0) / x.square().sum(0)


def recall(model, cells):
    labels, vectors = rows_of(cells, 20, seed=1)
    return (model.predict(vectors) == labels).all(axis=1).mean()


@pytest.fixture(scope="module")
def model():
    return cg.repair(data_of(rows_of(SEEN, 30)), device="cpu")


ODD_ROWS = {
    "a class of one row": [rows_of([(3, 0)], 1)],
    "one row that joins two groups of cells": [rows_of([(3, 3)], 20), rows_of([(3, 0)], 1)],
    "a class of copies": [rows_of([(3, 0)], 1)] * 8,
}


def test_no_training_or_pool_row_can_be_mixed_from_the_saved_vectors(tmp_path):
    """One of them is alone in its cell."""
    parts = [rows_of(SEEN, 30), rows_of([(0, 2)], 1)]
    pool = rows_of([(1, 0), (2, 1)], 20)[1]
    tensors = saved(cg.repair(data_of(*parts), unlabeled=pool, device="cpu"), tmp_path)
    assert recovered(tensors, np.concatenate([*(part[1] for part in parts), pool])).max() < 0.8


@pytest.mark.parametrize("case", ODD_ROWS)
def test_a_row_that_alone_teaches_something_shows_only_in_the_classifiers_weights(case, tmp_path):
    parts = [rows_of(SEEN, 30), *ODD_ROWS[case]]
    tensors = saved(cg.repair(data_of(*parts), device="cpu"), tmp_path)
    assert recovered(tensors, np.concatenate([part[1] for part in parts]), ["rule.vectors"]).max() < 0.8


@pytest.mark.parametrize(("count", "leave_out"), [(1, ["rule.vectors"]), (3, []), (10, [])])
def test_nor_can_the_rows_of_a_new_class(model, count, leave_out, tmp_path):
    shots = rows_of([(0, 3)], count)
    assert recovered(saved(model.extend(data_of(shots)), tmp_path), shots[1], leave_out).max() < 0.8


def test_only_the_hashes_grow_with_the_rows(model, tmp_path):
    few = saved(cg.repair(data_of(rows_of(SEEN, 6)), device="cpu"), tmp_path / "few")
    many = saved(model, tmp_path / "many")
    assert [key for key in many if many[key].shape != few[key].shape] == ["met"]


@pytest.mark.parametrize("count", [2, 10])
def test_classes_are_learned_one_after_another_from_the_files(model, count, tmp_path):
    model.extend(data_of(rows_of([(0, 3)], count))).save(tmp_path)
    grown = cg.load(tmp_path, device="cpu").extend(data_of(rows_of([(0, 4), (3, 1)], 10)))
    assert recall(grown, [(1, 3), (2, 3)]) > 0.8
    assert recall(grown, [(1, 4), (2, 4), (3, 0), (3, 2)]) > 0.8
    assert recall(grown, SEEN) > recall(model, SEEN) - 0.05


def test_the_old_classes_keep_their_odds_even_where_seen_cells_are_favored(model, tmp_path):
    model.save(tmp_path)
    model = cg.load(tmp_path, device="cpu")
    head = model.parts.branches[0].head
    head.rule.log_tables[0].add_(3.0 * (head.sums.counts[0] > 0))
    grown = model.extend(data_of(rows_of([(0, 3)], 10)))
    rule = grown.parts.branches[0].head.rule
    assert torch.equal(rule.vectors[:, :-1], head.rule.vectors)
    assert torch.equal(rule.log_tables[0][:3, :3], head.rule.log_tables[0])
    assert recall(grown, [(0, 3), (1, 3), (2, 3)]) > 0.8


def test_rows_that_lack_the_label_are_not_taken_for_old_classes(model):
    shots = rows_of([(0, 3)], 10)
    labels, vectors = rows_of([(0, 3)], 40, seed=2)
    grown = model.extend(data_of(shots, (labels.assign(colour=None), vectors)))
    assert recall(grown, [(0, 3), (1, 3), (2, 3)]) > 0.8


@pytest.mark.parametrize("name", ["images", "vectors"])
def test_format_2_is_saved_again_without_its_rows(name, tmp_path):
    """The model of vectors is a repair on top of another repair."""
    before = load_file(FORMAT_2 / name / "model.safetensors")
    after = saved(cg.load(FORMAT_2 / name, device="cpu"), tmp_path)
    rows = {len(own) for key, own in before.items() if key.endswith("memory.x")}
    assert rows and not [key for key, own in after.items() if key != "met" and rows & set(own.shape)]
    assert "remembered" not in (tmp_path / "model.json").read_text()

    answers = cg.load(tmp_path, device="cpu").predict(np.load(FORMAT_2 / name / "inputs.npy"), True, unknown=0.2)
    expected = pd.read_json(FORMAT_2 / name / "predictions.jsonl", lines=True, dtype=False)
    pd.testing.assert_frame_equal(answers, expected, atol=1e-3, check_dtype=False)


def test_format_2_still_learns_a_class():
    model = cg.load(FORMAT_2 / "vectors", device="cpu")
    inputs = np.load(FORMAT_2 / "vectors/inputs.npy")
    new = (np.array([1, 1, 0]) * inputs.max() + 0.03 * np.random.default_rng(0).normal(size=(20, 3))).astype("float32")
    grown = model.extend(cg.read(pd.DataFrame({"color": ["yellow"] * 10}), "color", embeddings=new[:10]))
    assert (grown.predict(new[10:]).color == "yellow").all()
    assert (grown.predict(inputs).color == model.predict(inputs).color).mean() >= 0.8
