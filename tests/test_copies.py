"""A row's side depends on the row alone, copies stay together, and no row is scored by a model that it made."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fastai.callback.core import Callback
from PIL import Image

import concept_geom as cg
from concept_geom.data.copies import with_copies_together
from concept_geom.data.reading import read_for
from concept_geom.data.sources import ReadOptions
from concept_geom.settings import Settings
from concept_geom.training.plan import make_plan
from concept_geom.workflows.fit import with_earlier_split

pytestmark = pytest.mark.usefixtures("blank_plots")


def table(count, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"color": random.choice(["red", "blue"], count), "size": random.choice(["S", "L"], count)})


def vectors(count, width=32, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)


def pictures(count):
    small = np.random.default_rng(0).integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
    return [Image.fromarray(pixels).resize((32, 32), Image.Resampling.BILINEAR) for pixels in small]


def joined(labels, features):
    data = cg.read(labels, list(labels), embeddings=features)
    return with_copies_together(data, data.inputs)


@pytest.mark.parametrize("kind", ["vectors", "named vectors", "images", "groups"])
def test_a_rows_side_survives_other_rows_another_order_and_other_labels(kind):
    def split_of(rows, seed):
        labels, features = table(len(rows), seed), vectors(300)[rows]
        if kind == "images":
            return cg.read(labels, "color", images=arrays[rows]).split
        if kind == "named vectors":  # computed again, with other last digits
            names = [f"{row}.jpg" for row in rows]
            saved = {"ids": names, "embeddings": features + 1e-6 * seed}
            return cg.read(labels.assign(id=names), "color", embeddings=saved).split
        labels["person"] = [f"person {row // 3}" for row in rows]
        return cg.read(labels, "color", embeddings=features, group="person" if kind == "groups" else None).split

    arrays = np.stack(pictures(300))
    some = np.random.default_rng(0).permutation(np.arange(30, 300))[:200]
    whole = split_of(np.arange(300), seed=0)
    assert (split_of(some, seed=1) == whole[some]).all()
    assert 0.05 < np.mean(whole == "test") < 0.25


def test_the_split_survives_a_move_of_the_folder(photos, tmp_path):
    moved = shutil.copytree(photos, tmp_path / "elsewhere")
    assert (cg.read(moved / "labels.csv", "color").split == cg.read(photos / "labels.csv", "color").split).all()


def test_a_small_table_has_test_rows_and_keeps_every_class():
    labels = pd.DataFrame({"animal": list("aaabbbc")})
    for seed in range(20):
        data = cg.read(labels, "animal", embeddings=vectors(7), seed=seed)
        assert len(data.rows("test")) and set(labels.animal[data.split == "train"]) == set("abc")


def test_rows_with_only_labels_have_tickets_by_their_names():
    labels = table(2000).assign(id=[f"item {row}" for row in range(2000)])
    data, backwards = (read_for("labels", rows, "color", ReadOptions()) for rows in (labels, labels[::-1]))
    assert (data.tickets(3) == backwards.tickets(3)[::-1]).all()
    assert 0.44 < data.tickets(0)[data.split == "test"].mean() < 0.56


@pytest.mark.parametrize("noise", [0, 1e-6, 0.1])
def test_three_copies_of_every_row_are_one_unit(noise):
    original = np.arange(450) // 3
    data = joined(table(150).iloc[original], vectors(150)[original] + noise * vectors(450, seed=1))
    assert len(set(data.units)) == len(set(zip(original, data.units, data.split))) == 150


@pytest.mark.parametrize("per_cell", [3, 40])
@pytest.mark.parametrize("noise", [0, 1e-5, 0.01])
def test_tight_cells_are_no_copies(noise, per_cell):
    cell = np.arange(16 * per_cell) % 16
    labels = pd.DataFrame({"color": np.array(list("abcd"))[cell % 4], "size": np.array(list("abcd"))[cell // 4]})
    assert len(set(joined(labels, vectors(16)[cell] + noise * vectors(len(cell), seed=1)).units)) == len(cell)


@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_vectors_of_few_numbers_are_no_copies(width):
    assert len(set(joined(table(500), vectors(500, width)).units)) >= 498


def test_a_placeholder_does_not_tie_all_groups_together():
    features = vectors(200)
    features[::20] = 0
    data = cg.read(table(200).assign(site=np.arange(200) // 20), "color", embeddings=features, group="site")
    with pytest.warns(cg.ConceptWarning, match="as copies of test rows"):
        data = with_copies_together(data, data.inputs)
    assert len(set(data.units)) == 10 and set(data.split[::20]) == {"test", "unused"}


def test_training_keeps_resized_copies_on_one_side():
    images = [copy for image in pictures(60) for copy in (image, image.resize((48, 48)))]
    data = cg.read(table(60).iloc[np.arange(120) // 2], "color", images=images)
    split = make_plan(data, Settings(size=16)).data.split
    assert (split[::2] == split[1::2]).all() and (data.split[::2] != data.split[1::2]).any()


def test_training_copies_of_the_users_test_rows_are_left_out_and_those_rows_are_scored():
    features = vectors(100)
    features[:10] = features[90:] + np.repeat([0, 0.01], 5)[:, None]
    data = cg.read(table(100).assign(split=["train"] * 90 + ["test"] * 10), "color", embeddings=features)
    with pytest.warns(cg.ConceptWarning, match="Left 10 rows out of training"):
        model = cg.fit(data, epochs=1)
    assert model.evaluate(data)["rows"] == 10


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run on 100 named vectors, and its data."""
    folder = tmp_path_factory.mktemp("made")
    labels = table(100).assign(id=[f"item {row}" for row in range(100)])
    labels.to_csv(folder / "labels.csv", index=False)
    np.savez(folder / "vectors.npz", embeddings=vectors(100), ids=labels.id.to_numpy(str))
    data = cg.read(labels, "color", embeddings=folder / "vectors.npz")
    cg.fit(data, epochs=1).save(folder / "run")
    return folder, labels, data


def test_evaluate_leaves_out_the_rows_that_made_the_model_and_their_copies(made):
    folder, _, data = made
    model, twice = cg.load(folder / "run"), np.tile(np.arange(100), 2)
    doubled = cg.read(table(100).iloc[twice], "color", embeddings=vectors(100)[twice])
    assert model.evaluate(doubled)["rows"] == 2 * len(data.rows("test"))
    with pytest.warns(cg.ConceptWarning, match="test rows out of the scores"):
        scores = model.evaluate(cg.read(table(100).assign(split="test"), "color", embeddings=vectors(100)))
    assert scores["rows"] == len(data.rows("test"))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_a_file_of_features_says_which_rows_its_model_met(made, cli, tmp_path, suffix):
    folder, labels, data = made
    first, second = tmp_path / f"part-1{suffix}", tmp_path / f"part-2{suffix}"
    np.savez(tmp_path / "new.npz", embeddings=vectors(5, seed=1), ids=list("abcde"))
    for source, out in [(folder / "vectors.npz", first), (tmp_path / "new.npz", second)]:
        assert cli("embed", folder / "run", "--embeddings", source, "--out", out).code == 0
    labels = pd.concat([labels, table(5).assign(id=list("abcde"))], ignore_index=True)
    met = np.r_[data.split != "test", [False] * 5]
    order = np.arange(105)[:: -1 if suffix == ".npz" else 1]
    again = cg.read(labels.iloc[order], "size", embeddings=[first, second])
    assert (again.met == met[order]).all() and ((again.split == "test") == ~again.met).all()
    assert (again.subset(np.arange(9, 50)).met == again.met[9:50]).all()
    assert len(np.load(first) if suffix == ".npy" else np.load(first)["embeddings"]) == 100

    given = labels[:100].assign(split=["train", "test"] * 50)
    again = cg.read(given, "size", embeddings=first)
    with pytest.warns(cg.ConceptWarning, match="the one that gave these vectors"):
        assert cg.fit(again, epochs=1).evaluate(again)["rows"] == (~met[1:100:2]).sum()


EARLIER = [8, 9, 25, 32, 37, 41, 46, 55, 57]  # the test rows that format 2 drew for the table below


class Stop(Callback):
    def before_epoch(self):
        if self.epoch == 1:
            raise KeyboardInterrupt


def test_a_run_resumes_on_the_split_that_an_earlier_release_drew(tmp_path):
    data = cg.read(table(60), ["color", "size"], embeddings=vectors(60))
    earlier = with_earlier_split(data, 0)
    assert earlier.rows("test").tolist() == EARLIER
    with pytest.raises(KeyboardInterrupt):
        cg.train(earlier, tmp_path, epochs=2, cbs=[Stop()])
    model = cg.train(data, tmp_path, epochs=2, resume=True)
    assert (pd.read_csv(tmp_path / "split.csv").split == earlier.split).all()
    assert model.scored(data).rows.tolist() == EARLIER
    with pytest.raises(cg.InputError, match="split differ"):
        cg.train(replace(data, seed=1).drawn(), tmp_path, epochs=2, resume=True)
