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
    assert report["command"].endswith("embeddings=features), target='object', seen_per_value=2)")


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
        (lambda t: t[["image"]].assign(object="a " + t.guess), "Write them as the table does"),
        (lambda t: t[["image"]].assign(object=t.guess.map({"pen": 0, "laptop": 1, "mug": 2})), "several orders"),
        (lambda t: t[["image", "guess", "guess"]], "several columns called 'guess'"),
        (lambda t: pd.concat([t, t.assign(guess="pen")[:9]])[["image", "guess"]], "for the same image"),
        (lambda t: pd.DataFrame({"y_true": t.object, "y_pred": t.guess})[::-1].reset_index(drop=True), "Row for row"),
        (lambda t: t[["id"]].assign(p_mug=["failed", *t.index[1:] / 1200], p_pen=0.1), "row 0: 'failed'"),
        (lambda t: t.drop(columns="guess"), "only repeats the true labels"),
        (lambda t: pd.DataFrame({"image": "other " + t.id + ".png", "object": t.guess}), "same names"),
        (lambda t: t.guess[:100].to_numpy(), "100 predictions"),
        (lambda t: {"object": np.ones((1200, 5))}, "5 scores a row"),
        (lambda t: {"object_pred": t.guess, "predicted object": t.object}, "several predictions"),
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


ROWS = np.arange(120)
IMAGES = [f"{row}.png" for row in ROWS]
NAMED, BINARY, NUMBERED = ["cat", "dog"], [0, 1], list(range(1, 13))
SURE = 0.55 + ROWS % 40 / 100


def audited(classes, columns, /, **said):
    """The accuracies of a file whose `columns` are made from each row's true class number and label."""
    numbers = ROWS % len(classes)
    labels = pd.DataFrame({"image": IMAGES, "type": np.array(classes)[numbers], "place": np.repeat(list("abcde"), 24)})
    given = pd.DataFrame({"image": IMAGES} | columns(numbers, labels.type))[::-1]
    graded = cg.audit(labels, concepts=["type", "place"], predictions=given, **said)["predictions"]
    return {name: own["accuracy"] for name, own in graded.items()}


def poor(values):
    """Right in a quarter of the rows."""
    return np.where(ROWS < 30, values, np.roll(values, 1))


def logits(numbers):
    return (2 * numbers - 1) * (0.1 + ROWS % 7 / 3)


def scores(numbers, title="logit_{}"):
    return {title.format(number): 3.5 * (numbers == number) - SURE for number in range(numbers.max() + 1)}


def as_folders(labels):
    return np.unique(labels.to_numpy(str), return_inverse=True)[1]


@pytest.mark.parametrize(
    ("classes", "columns"),
    [
        (NAMED, lambda n, t: {"index": n, "prob": SURE}),
        (BINARY, lambda n, t: {"index": n, "prob": SURE}),
        (NAMED, lambda n, t: {"label": t, "score": SURE}),
        (NAMED, lambda n, t: {"label": n, "score": SURE}),
        (NAMED, lambda n, t: {"label": [f"LABEL_{own}" for own in n], "score": SURE}),
        (NAMED, lambda n, t: {"type": t}),
        (NAMED, lambda n, t: {"type": t, "type_confidence": SURE, "type_unknown": False}),
        (NAMED, lambda n, t: {"type_true": t, "type_pred": t, "correct": 1, "type_loss": SURE}),
        (NAMED, lambda n, t: {"y_true": t, "prob": np.where(n, SURE, 1 - SURE)}),
        (NAMED, lambda n, t: {"logit_cat": -logits(n)}),
        (NAMED, lambda n, t: {"type_score": logits(n)}),
        (BINARY, lambda n, t: {"type_logit": logits(n)}),
        (BINARY, lambda n, t: {"logit": logits(n)}),
        ([1, 2], lambda n, t: {"type_prob": np.where(n, SURE, 1 - SURE)}),
        ([-1, 1], lambda n, t: {"type_pred": np.where(n, SURE, 1 - SURE)}),
        (NAMED, lambda n, t: scores(n)),
        (NUMBERED, lambda n, t: scores(n)),
        (NUMBERED, lambda n, t: {"index": n}),
        (NUMBERED, lambda n, t: {f"p_{own}": 0.9 * (t == own) + 0.1 / 12 for own in sorted(NUMBERED, key=str)}),
    ],
)
def test_a_model_that_is_always_right_gets_full_marks(classes, columns):
    assert audited(classes, columns) == {"type": 1}


@pytest.mark.parametrize(
    ("classes", "columns", "column", "accuracy"),
    [
        (NAMED, lambda n, t: {"type": t, "type_resnet": poor(t)}, "type_resnet", 0.25),
        (NAMED, lambda n, t: {"label": t, "answer": poor(t)}, "answer", 0.25),
        (NAMED, lambda n, t: {"type": t, "est": poor(n)}, "est", 0.25),
        (BINARY, lambda n, t: {"type": t, "margin": logits(poor(n))}, "margin:logit", 0.25),
        (NAMED, lambda n, t: {"type": t, "type_pred": t, "type_vit": poor(t)}, "type_vit", 0.25),
        (NAMED, lambda n, t: {"type": t, "type_confidence": SURE, "out": logits(poor(n))}, "out", 0.25),
        (NAMED, lambda n, t: {"pred_a": t, "pred_b": poor(t)}, "pred_b", 0.25),
        (NAMED, lambda n, t: {"type_cat": 1 - n, "type_dog": n, "mine": poor(t)}, "mine", 0.25),
        (NAMED, lambda n, t: {"type": t, "vit_cat": poor(1.5 - n), "vit_dog": poor(n + 0.5)}, "vit_*", 0.25),
        (BINARY, lambda n, t: {"label": t, "prob": poor(np.where(n, 0.9, 0.2))}, "prob", 0.25),
        (BINARY, lambda n, t: {"type_pred": logits(n)}, "type_pred:logit", 1),
        (BINARY, lambda n, t: {"index_0": n, "index_1": 1 - n, "prob_0": SURE, "prob_1": 1 - SURE}, "index_0", 1),
        (NAMED, lambda n, t: {"prob": SURE}, "prob", 0.5),
    ],
)
def test_of_several_readings_the_user_picks_one(classes, columns, column, accuracy):
    with pytest.raises(cg.InputError, match="predicted"):
        audited(classes, columns)
    said = {"classes": classes} if column in ("est", "out") else {}
    assert audited(classes, columns, predicted={"type": column}, **said) == {"type": accuracy}


@pytest.mark.parametrize(
    "columns",
    [
        lambda n, t: scores(as_folders(t)),
        lambda n, t: {"type_probs": list(np.eye(12)[as_folders(t)])},
        lambda n, t: {"index": as_folders(t), "prob": SURE},
        lambda n, t: {"type_pred": as_folders(t)},
    ],
)
def test_classes_in_the_order_of_folders_are_refused_until_they_are_listed(columns, tmp_path):
    with pytest.raises(cg.InputError, match="type=1,10,11,12,2,3"):
        audited(NUMBERED, columns)
    (tmp_path / "classes.txt").write_text("\n".join(sorted(map(str, NUMBERED))))
    assert audited(NUMBERED, columns, classes=tmp_path / "classes.txt") == {"type": 1}


def test_true_labels_that_were_carried_along_are_not_graded():
    def columns(numbers, labels):
        return {"type": poor(labels), "place": np.repeat(list("abcde"), 24)}

    assert audited(NAMED, columns) == {"type": 0.25}
    assert audited(NAMED, columns, predicted={"place": "place"}) == {"type": 0.25, "place": 1}


def test_the_printed_flags_settle_it(cli, table, tmp_path):
    table.drop(columns="guess").to_csv(tmp_path / "table.csv", index=False)
    numbers = table.object.map({"pen": 0, "laptop": 1, "mug": 2})
    table[["image", "object"]].assign(object_vit=numbers).to_csv(tmp_path / "vit.csv", index=False)
    command = ["audit", tmp_path / "table.csv", *CONCEPTS, "--predictions", tmp_path / "vit.csv", "--json"]
    command += ["--out", tmp_path / "audit"]
    for flag, value in [("--predicted", "object=object_vit"), ("--classes", "object=pen,laptop,mug")]:
        refused = cli(*command)
        assert refused.code == 2 and f"{flag} {value}" in refused.err.replace('"', "")
        command += [flag, value]
    assert cli(*command).json["predictions"]["object"]["accuracy"] == 1
