"""After a model ships: python benchmarks/new_values.py PHOTOS [--part PART]

values  each value left out in turn: is it flagged as unknown, and can ten images teach it?
search  "this item, with another value of the second concept", in a gallery without labels
"""

import numpy as np
import pandas as pd
from photos import Task, parser, print_means, tasks
from repair import probe
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

import concept_geom as cg
from concept_geom.experiment.names import words_of
from concept_geom.models.encoders.texts import text_half
from concept_geom.models.familiarity import familiarity

RATE, SHOTS, MATCHES = 0.05, 10, 5


def flagging(task: Task, model, name: str, value: str, train: pd.DataFrame) -> list[dict]:
    test = task.part("test")
    test = test[test[other := next(own for own in task.concepts if own != name)].isin(train[other])]
    features, new, x, asked = task.embed(model, test), test[name] == value, task.output(train), task.output(test)
    strangeness = {
        "repair": -familiarity(model.parts.decoders[name], model.coefficients(features)[name]).numpy(),
        "probe's confidence": -probe(x, train[name]).predict_proba(asked).max(1),
        "nearest neighbor": -(normalize(asked) @ normalize(x).T).max(1),
    }
    found = [{"method": method, "AUROC": roc_auc_score(new, own)} for method, own in strangeness.items()]
    flags = model.decode(features, unknown=RATE).set_index(test.index)
    found[0]["new rows flagged"] = flags[f"{name}_unknown"][new].mean()
    found[0]["new rows flagged in the other concept"] = flags[f"{other}_unknown"][new].mean()
    found[0]["unseen cells flagged"] = flags[f"{name}_unknown"][~new & ~test.seen].mean()
    return found


def teaching(task: Task, model, name: str, value: str, train: pd.DataFrame) -> list[dict]:
    other, test = next(own for own in task.concepts if own != name), task.part("test")
    shots = task.part("train").query(f"`{name}` == @value")
    shots = shots[shots[other].isin(train[other])]
    if shots.empty:
        return []
    shots = shots[shots[other] == shots[other].mode()[0]].head(SHOTS)
    means = [NearestCentroid().fit(task.output(own), own[name]) for own in (train, pd.concat([train, shots]))]
    answers = {
        "repair": [
            own.decode(task.embed(own, test))[name].to_numpy() for own in (model, model.extend(task.read(shots)))
        ],
        "nearest class mean": [own.predict(task.output(test)) for own in means],
    }
    found = []
    for method, pair in answers.items():
        before, after = ((test[name] == answer).groupby([test[name], test[other]]).mean() for answer in pair)
        recall = after[value].drop(shots[other].iloc[0], errors="ignore").mean()
        found.append(
            {"method": method, "new class's recall": recall, "old classes' loss": (before - after).drop(value).mean()}
        )
    return found


def values(task: Task) -> list[dict]:
    found = []
    for name in task.concepts:
        for value in task.part("train")[name].unique():
            train = task.part("train").query(f"`{name}` != @value")
            model = task.repair(train)
            found += flagging(task, model, name, value, train) + teaching(task, model, name, value, train)
    return found


def by_arithmetic(task: Task, queries: pd.DataFrame, gallery: pd.DataFrame) -> np.ndarray:
    """The image, minus the text of its true value, plus the text of the wanted one."""
    read = text_half(task.encoder["encoder"].recipe)
    old, new = (read([words_of("", value, {}) for value in queries[name]]) for name in (task.concepts[1], "goal"))
    edited = normalize(task.output(queries)) - old + new
    return np.argsort(-edited @ normalize(task.output(gallery)).T)[:, :MATCHES]


def search(task: Task) -> list[dict]:
    """The test rows are the queries. The gallery is the unlabeled rows."""
    (first, second), test, gallery = task.concepts, task.part("test"), task.part("unlabeled")
    sizes = gallery.groupby(task.concepts).size()
    goals = sizes[sizes >= MATCHES].index.to_frame(index=False).rename(columns={second: "goal"})
    queries = test.reset_index().merge(goals, on=first).query(f"goal != `{second}`").set_index("index")
    right = (queries[[first, "goal"]].to_numpy()[:, None] == gallery[task.concepts].to_numpy()).all(2)
    by_labels = np.where(right, normalize(task.output(queries)) @ normalize(task.output(gallery)).T, -2).argmax(1)
    train = task.part("train")[["image", first, second]]
    split = np.where(np.arange(len(train)) % 10, "train", "valid")  # or training would set test rows aside too
    models = {
        "train": cg.fit(cg.read(train.assign(split=split), task.concepts), task.settings),
        "repair": task.repair(task.part("train")),
        "repair, the gallery as its pool": task.repair(task.part("train"), unlabeled=list(gallery.image)),
    }
    matches = {}
    for method, model in models.items():
        edited = model.edit(task.embed(model, queries), {second: list(queries.goal)})
        matches[method] = (
            model.search(edited, task.embed(model, gallery), MATCHES).match.to_numpy().reshape(-1, MATCHES)
        )
    if text_half(task.encoder["encoder"].recipe):
        matches["the encoder's arithmetic"] = by_arithmetic(task, queries, gallery)
    return [
        {
            "method": method,
            "right matches": np.take_along_axis(right, found, 1).mean(),
            "variety": len(set(found[:, 0])) / len(set(by_labels)),
        }
        for method, found in matches.items()
    ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=["values", "search"], default="values")
    options = arguments.parse_args()
    measure = {"values": values, "search": search}[options.part]
    print_means([{"set": task.name, **row} for task in tasks(options) for row in measure(task)], "method")
