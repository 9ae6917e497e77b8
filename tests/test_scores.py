"""No score flatters, and no model is worse than it need be."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import concept_geom as cg

pytestmark = [
    pytest.mark.usefixtures("blank_plots"),
    pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning"),
]
CONCEPTS = ["-c", "type", "-c", "colour"]
EFFECTS = np.random.default_rng(9).normal(size=(2, 8, 24))


def table(cells):
    return pd.DataFrame({"type": np.array([*"ABCDEFGH"])[cells[:, 0]], "colour": np.array([*"stuvwxyz"])[cells[:, 1]]})


def vectors_of(cells, seed=0, noise=1.0):
    signal = EFFECTS[0, cells[:, 0]] + 0.5 * EFFECTS[1, cells[:, 1]]
    return (signal + noise * np.random.default_rng(seed).normal(size=signal.shape)).astype(np.float32)


def every_cell(per_cell, size=5):
    return np.tile(np.indices((size, size)).reshape(2, -1).T, (per_cell, 1))


def banded(per_cell):
    cells = every_cell(per_cell)
    return cells[(cells[:, 1] - cells[:, 0]) % 5 < 2]


def read(cells, vectors, **columns):
    return cg.read(table(cells).assign(**columns), ["type", "colour"], embeddings=vectors)


def saved(folder, name, labels, vectors):
    labels.to_csv(folder / f"{name}.csv", index=False)
    np.save(folder / f"{name}.npy", vectors)
    return folder / f"{name}.csv", "--embeddings", folder / f"{name}.npy"


def probe(x, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(x, y)


def accuracy(model, cells, vectors):
    return (model.predict(vectors)[["type", "colour"]] == table(cells)).mean().mean()


def test_copies_of_a_product_flatter_neither_a_repair_nor_an_audit():
    random = np.random.default_rng(0)
    cells = random.integers(3, size=(150, 2)).repeat(3, 0)
    vectors = random.normal(size=(150, 200)).repeat(3, 0) + 0.02 * random.normal(size=(450, 200))
    for split in ({}, {"split": "train"}):
        scores = cg.repair(read(cells, vectors, **split)).parts.record["repair"]["all"]["concepts"]
        assert all(own["plain"]["repaired"] < 0.6 for own in scores.values())
    report = cg.audit(vectors, table(cells))
    assert report["seen"]["default"]["mean"] < 0.55 and report["decodability"]["mean"] < 0.55


def test_features_that_a_model_embedded_are_not_scored_on_its_rows(cli, tmp_path):
    cells = every_cell(12, size=4)
    source = saved(tmp_path, "noise", table(cells), np.random.default_rng(0).normal(size=(192, 300)))
    assert cli("repair", *source, *CONCEPTS, "--mix", "even", "--out", tmp_path / "run").code == 0
    assert cli("embed", tmp_path / "run", *source, "--out", tmp_path / "f.npy").code == 0
    found = cli("audit", source[0], *CONCEPTS, "--embeddings", tmp_path / "f.npy", "--out", tmp_path / "a", "--json")
    test_rows = (pd.read_csv(tmp_path / "run/split.csv").split == "test").sum()
    assert found.json["rows"]["seen"] <= test_rows and found.json["seen"]["default"]["mean"] < 0.5


def test_five_perfect_groups_are_five_trials():
    labels = table(every_cell(40)).assign(site=np.arange(1000) // 200, split="test")
    report = cg.audit(labels, concepts=["type", "colour"], predictions={"type_pred": labels.type}, group="site")
    assert report["predictions"]["type"]["interval"] == pytest.approx([0.566, 1], abs=0.001)


def test_the_verdict_is_about_the_worst_pair_in_any_order():
    random = np.random.default_rng(0)
    a, b, c = random.integers(3, size=(3, 300))
    vectors = np.c_[np.eye(3)[a], np.eye(9)[3 * b + c]] + 0.05 * random.normal(size=(300, 12))
    labels = pd.DataFrame({"a": a, "b": b, "c": c}).map("v{}".format)
    first, second = (cg.audit(vectors, labels, list(order)) for order in ("abc", "cba"))
    assert first["verdict"][0] == second["verdict"][0] and first["grades"] == second["grades"]
    assert "fails" in first["verdict"][0] and "'b' × 'c'" in first["verdict"][0]


@pytest.mark.parametrize("split", [{}, {"split": "test"}])
def test_nothing_is_claimed_of_training_rows_that_are_unknown(split):
    labels = table(every_cell(10))
    report = cg.audit(labels.assign(**split), predictions={"type_pred": labels.type.where(labels.colour != "s", "A")})
    graded, said = report["predictions"]["type"], " ".join(report["verdict"])
    assert graded["shortcut"] is graded["seen"] is graded["unseen"] is report["coverage"] is None
    assert "training rows are unknown" in said and "In training" not in said and "no clear shortcut" not in said
    assert report.cells.cell_seen.isna().all() and "Training rows" not in report.cells


@pytest.mark.parametrize("absent", ["blank", "not listed"])
def test_no_answer_is_no_right_answer(absent):
    labels = table(every_cell(40)).assign(id=[f"n{row}" for row in range(1000)])
    answers = labels[["id"]].assign(type_pred=labels.type.where(labels.index >= 160))
    report = cg.audit(
        labels, concepts=["type", "colour"], predictions=answers if absent == "blank" else answers.dropna()
    )
    assert report["predictions"]["type"]["accuracy"] == 0.84 and len(report.mistakes) == 160
    assert "84% of 1,000 rows" in report["verdict"][0] and "no answer for 160" in report["verdict"][0]


def test_one_concept_is_graded_and_said_to_test_no_combination(cli, tmp_path):
    cells, new = banded(20), every_cell(20)
    source = saved(tmp_path, "labels", table(cells).assign(split="train"), vectors_of(cells, noise=2))
    repaired = cli("repair", *source, "-c", "type", "--out", tmp_path / "run")
    assert "No unseen combination could be tested" in repaired.out and "every combination." not in repaired.out
    shifted = vectors_of(new, seed=1, noise=2)
    plain = probe(np.load(source[2]), table(cells).type).score(shifted, table(new).type)
    assert (cg.load(tmp_path / "run").predict(shifted).type == table(new).type).mean() >= plain - 0.005

    table(cells).type.rename("type_pred").to_csv(tmp_path / "p.csv", index=False)
    for given in (["--predictions", tmp_path / "p.csv"], source[1:]):
        found = cli("audit", source[0], "-c", "type", *given, "--out", tmp_path / "audit", "--overwrite", "--json").json
        assert "no combination was tested" in " ".join(found["verdict"])
    assert found["seen"]["default"]["mean"] > 0.8


def test_audit_and_repair_cut_a_number_alike():
    cells = np.indices((3, 30, 3)).reshape(3, -1).T[:, :2]
    labels = pd.DataFrame({"type": np.array([*"ABC"])[cells[:, 0]], "size": cells[:, 1] / 2})
    unseen = (cells[:, 0] + cells[:, 1]) % 3 == 0
    vectors = np.c_[np.eye(3)[cells[:, 0]], cells[:, 1] / 9] + 0.05 * np.random.default_rng(0).normal(size=(270, 4))
    data = cg.read(labels.assign(split=np.where(unseen, "test", "train")), list(labels), embeddings=vectors)
    assert cg.repair(data).parts.record["repair"]["unseen"]["cells"] == len(cg.audit(data)["holdout"]["cells"]) == 30


def test_skewed_classes_lose_nothing_to_a_probe_and_plain_accuracy_comes_first(cli, tmp_path):
    random = np.random.default_rng(0)
    cells = np.c_[random.choice(5, 8600, p=[0.58, 0.2, 0.1, 0.07, 0.05]), random.integers(3, size=8600)]
    vectors, labels = vectors_of(cells, noise=4), table(cells)
    source = saved(tmp_path, "labels", labels.assign(split=np.where(labels.index < 600, "train", "test")), vectors)
    printed = cli("repair", *source, *CONCEPTS, "--out", tmp_path / "run", "--details").out
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    plain = metrics["repair"]["all"]["concepts"]["type"]["plain"]
    theirs = probe(vectors[:600], labels.type[:600]).score(vectors[600:], labels.type[600:])
    assert plain["probe"] == pytest.approx(theirs, abs=0.002) and plain["repaired"] > theirs - 0.005
    assert plain["repaired"] == pytest.approx(metrics["concepts"]["type"]["accuracy"])
    assert printed.index("repaired") < printed.index("by cell")
    even = cg.ConceptClassifier(calibrate=False, mix="even").fit(vectors[:600], labels[:600])
    assert (even.predict(vectors[600:]).type.to_numpy() == labels.type[600:]).mean() < theirs - 0.03


def test_twenty_thousand_labels_of_the_default_encoder_are_all_fitted():
    from concept_geom.data.grid import Grid
    from concept_geom.data.inputs.vectors import Vectors
    from concept_geom.experiment.samples import GridSamples
    from concept_geom.experiment.trials import most_rows

    labels = pd.DataFrame({"a": np.arange(200) % 100, "b": np.arange(200) % 50}).map("v{}".format)
    grid = Grid.of(cg.read(labels, list(labels), embeddings=np.ones((200, 1))))
    assert most_rows(GridSamples(grid, Vectors(np.ones((200, 3840))))) > 20_000


def test_one_half_labeled_row_with_a_new_value_costs_little():
    cells, pool, new = banded(15), every_cell(10), every_cell(40)
    vectors, labels = vectors_of(cells, noise=1.3), table(cells).assign(split="train")
    odd = pd.concat([labels, pd.DataFrame({"colour": ["z"], "split": ["train"]})])
    more = np.r_[vectors, vectors_of(np.array([[0, 7]]), seed=3)]
    models = [
        cg.repair(cg.read(own, ["type", "colour"], embeddings=x), unlabeled=vectors_of(pool, 1, 1.3))
        for own, x in [(labels, vectors), (odd, more)]
    ]
    without, with_it = (accuracy(model, new, vectors_of(new, 2, 1.3)) for model in models)
    assert with_it > without - 0.01


@pytest.fixture(scope="module")
def two_runs(cli, tmp_path_factory):
    """A good model, one from mostly wrong colours, and a table of new rows with the good one's predictions."""
    folder, cells, new = tmp_path_factory.mktemp("two"), banded(15), every_cell(12)
    spoiled = np.c_[cells[:, 0], np.where(cells[:, 1] == 0, 1, np.where(cells[:, 1] == 1, 0, cells[:, 1]))]
    for name, own in {"good": cells, "bad": spoiled}.items():
        cg.repair(read(own, vectors_of(cells), split="train"), mix="even").save(folder / name)
    source = saved(folder, "new", table(new), vectors_of(new, seed=1))
    cg.load(folder / "good").predict(np.load(source[2])).add_suffix("_pred").to_csv(folder / "good.csv", index=False)
    return folder, source


def test_an_audit_of_a_repaired_run_gives_its_own_answers(cli, two_runs, tmp_path):
    folder, source = two_runs
    audited = cli("audit", *source, *CONCEPTS, "--model", folder / "good", "--out", tmp_path, "--json").json
    evaluated = cli("evaluate", folder / "good", *source, "--json").json
    for name, own in audited["predictions"].items():
        assert own["accuracy"] == pytest.approx(evaluated["concepts"][name]["accuracy"])
        unseen = evaluated["unseen"]["concepts"][name]["accuracy"]
        assert own["unseen"]["accuracy"] == audited["zero_shot"]["default"]["concepts"][name] == pytest.approx(unseen)


def test_models_and_predictions_are_compared_in_the_order_given(cli, two_runs, tmp_path):
    folder, source = two_runs
    good, bad = ["--predictions", folder / "good.csv"], ["--model", folder / "bad"]
    command = "audit", *source, *CONCEPTS, "--fail-if-worse", "--overwrite", "--out", tmp_path
    worse = cli(*command, *good, *bad)
    assert worse.code == 1 and "bad is worse than" in worse.out
    (changed,) = json.loads((tmp_path / "audit.json").read_bytes())["changes"].values()
    assert changed["colour"]["rows"] == 300 and changed["colour"]["interval"][1] < 0
    assert {own["cell"]["colour"] for own in changed["colour"]["worse"][:8]} == {"s", "t"}
    assert cli(*command, *bad, *good).code == 0 and cli(*command, "--model", folder / "good", *good).code == 0
    assert cli(*command, *good).code == 2


def test_models_are_compared_on_rows_that_neither_has_met():
    cells = every_cell(16)
    vectors = vectors_of(cells, noise=3)
    old, new = (cg.repair(read(cells[:count], vectors[:count]), mix="even") for count in (300, 400))
    data = read(cells, vectors)
    report = cg.audit(data, encoder={"old": old, "new": new})
    assert report["changes"]["new"]["type"]["rows"] == len(data.rows("test"))
    assert set(data.split[report.mistakes.row]) == {"test"}


def test_a_repair_takes_the_users_model_as_its_before(cli, tmp_path):
    cells = np.r_[banded(15), every_cell(8)]
    labels = table(cells).assign(split=np.where(np.arange(len(cells)) < 150, "train", "test"))
    pd.DataFrame({"colour_pred": np.array([*"stuvw"])[cells[:, 0]]}).to_csv(tmp_path / "p.csv", index=False)
    source = saved(tmp_path, "labels", labels, vectors_of(cells))
    outcome = cli("repair", *source, *CONCEPTS, "--predictions", tmp_path / "p.csv", "--out", tmp_path / "run")
    summary = json.loads((tmp_path / "run/metrics.json").read_bytes())["repair"]
    since = summary["before"]["concepts"]["colour"]
    assert (since["rows"], since["before"]) == (200, 0.2) and since["interval"][0] > 0.2
    assert since["after"] == pytest.approx(summary["all"]["concepts"]["colour"]["plain"]["repaired"])
    assert outcome.out.index("From your model") < outcome.out.index("plain probe")


def test_the_mix_is_kept_and_checked(two_runs):
    assert cg.load(two_runs[0] / "good").parts.settings["mix"] == "even"
    cells = banded(6)
    assert cg.repair(read(cells, vectors_of(cells)), target="type").parts.settings["mix"] == "even"
    with pytest.raises(cg.InputError, match="Did you mean 'labels'"):
        cg.repair(read(cells, vectors_of(cells)), mix="label")


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_a_target_works_with_scikit_learns_scorers(scoring):
    cells = every_cell(6, size=3)
    classifier, labels = cg.ConceptClassifier(target="type", calibrate=False), table(cells)
    options = {"cv": 2, "scoring": scoring, "error_score": "raise", "params": {"nuisances": labels[["colour"]]}}
    scores = cross_val_score(classifier, vectors_of(cells), labels.type, **options)
    assert (scores > (-0.5 if scoring == "neg_log_loss" else 0.9)).all()
