"""Auditing a model's saved predictions."""

import numpy as np
import pandas as pd
import pytest

import concept_geom as cg

OBJECTS, DOMAINS = np.array(["laptop", "mug", "pen"]), np.array(["shop", "studio", "webcam"])
CONCEPTS = ["-c", "object", "-c", "domain"]


@pytest.fixture(scope="module")
def table():
    """Each object has a domain of its own in training, 95:5. The model goes by the domain in a webcam's photos."""
    random = np.random.default_rng(0)
    objects, test = random.integers(3, size=1200), np.arange(1200) >= 600
    domains = np.where(test | (random.random(1200) < 0.075), random.integers(3, size=1200), 2 - objects)
    guesses = np.where((domains == 2) & (objects == 1), 0, objects)
    names = {"id": [f"n{row}" for row in range(1200)], "image": [f"photos/{row}.jpg" for row in range(1200)]}
    labels = {"object": OBJECTS[objects], "domain": DOMAINS[domains], "split": np.where(test, "test", "train")}
    return pd.DataFrame(names | labels | {"guess": OBJECTS[guesses]})


def one_hot(table, title):
    return {title.format(name): 0.1 + 0.7 * (table.guess == name) for name in OBJECTS}


LAYOUTS = {
    "labels.csv": lambda t: t[["image"]].assign(object=t.guess.str.upper()),
    "beside the truth.csv": lambda t: t[["id", "object", "domain"]].assign(object_pred=t.guess),
    "probabilities.parquet": lambda t: t[["image"]].assign(**one_hot(t, "object_{}")),
    "bare classes.tsv": lambda t: pd.DataFrame({"file": t.image.str.removeprefix("photos/")} | one_hot(t, "{}")),
    "lists.jsonl": lambda t: t[["id"]].assign(object_probs=pd.DataFrame(one_hot(t, "{}")).to_numpy().tolist()),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_in_any_order_gives_the_same_audit(cli, table, tmp_path, name):
    from concept_geom.data.tables.table import write_table

    table.drop(columns="guess").to_csv(tmp_path / "table.csv", index=False)
    test = table[table.split == "test"]
    write_table(LAYOUTS[name](test.sample(frac=1, random_state=0)), tmp_path / name)
    arguments = ["--predictions", tmp_path / name, "--out", tmp_path / "audit", "--json"]
    result = cli("audit", tmp_path / "table.csv", *CONCEPTS, *arguments).json

    (graded,), right = result["predictions"].values(), test.guess == test.object
    assert graded["accuracy"] == pytest.approx(right.mean())
    assert graded["balanced_accuracy"] == pytest.approx(right.groupby(test.object).mean().mean())
    (worst,) = graded["worst"]
    assert (worst["cell"], worst["accuracy"], worst["rows"]) == ({"object": "mug", "domain": "webcam"}, 0, sum(~right))
    mistakes = pd.read_csv(tmp_path / "audit/mistakes.csv")
    assert mistakes.image.tolist() == test.image[~right].tolist() and set(mistakes.object_predicted) == {"laptop"}
    verdict = "\n".join(result["verdict"])
    assert "'mug' is taken for 'laptop', the commonest object there" in verdict and "strongly" in verdict


def test_a_target_is_graded_alone_with_or_without_features(table):
    labels, both = table[["object", "domain", "split"]], {"object": table.guess, "domain": table.domain}
    assert list(cg.audit(labels, predictions=both)["predictions"]) == ["object", "domain"]
    features = pd.get_dummies(labels[["object", "domain"]]).to_numpy(float)
    report = cg.audit(features, labels, predictions=both, target="object", seen_per_value=2)
    assert list(report["predictions"]) == list(report["grades"]) == ["object"]
    assert report["command"].endswith("embeddings=features), target='object')")


def test_tiny_cells_do_not_top_the_list_by_luck():
    cells = np.indices([10, 10]).reshape(2, -1).T.repeat([150] + [2] * 99, 0)
    for seed in range(5):
        wrong = np.random.default_rng(seed).random(len(cells)) < np.where((cells == 0).all(1), 0.6, 0.3)
        report = cg.audit(pd.DataFrame(cells, columns=["a", "b"]), predictions={"a": (cells[:, 0] + wrong) % 10})
        assert (report.cells.cell_accuracy == 0).any()
        assert report["predictions"]["a"]["worst"][0]["cell"] == {"a": 0, "b": 0}


def test_mistakes_at_random_follow_no_shortcut(table):
    for seed in range(10):
        random = np.random.default_rng(seed)
        guesses = np.where(random.random(len(table)) < 0.3, random.choice(OBJECTS, len(table)), table.object)
        report = cg.audit(table[["object", "domain", "split"]], predictions=guesses)
        assert not report["predictions"]["object"]["shortcut"]["followed"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t[["image"]].assign(answer=t.guess), "No column .* predicts 'object'"),
        (lambda t: t[["image"]].assign(object=t.guess.factorize()[0]), "Write them as the table does"),
        (lambda t: pd.DataFrame({"image": "other " + t.id + ".png", "object": t.guess}), "same names"),
        (lambda t: t.guess[:100].to_numpy(), "100 predictions"),
        (lambda t: {"object": np.ones((1200, 5))}, "5 scores a row"),
        (lambda t: {"object_pred": t.guess, "predicted object": t.guess}, "several predictions"),
    ],
)
def test_predictions_that_could_be_misread_are_refused(table, spoil, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.audit(table.drop(columns="guess"), concepts=["object", "domain"], predictions=spoil(table))


def test_a_test_set_of_only_reversed_cells_does_not_clear_the_model():
    cells = [
        ["laptop", "webcam", "train"],
        ["mug", "shop", "train"],
        ["laptop", "shop", "test"],
        ["mug", "webcam", "test"],
    ]
    labels = pd.DataFrame(cells * 50, columns=["object", "source", "split"])
    by_source = {"object": labels.source.map({"webcam": "laptop", "shop": "mug"})}
    verdict = " ".join(cg.audit(labels, concepts=["object", "source"], predictions=by_source).to_dict()["verdict"])
    assert "can't show whether 'object' is read off 'source'" in verdict and "repair" in verdict
