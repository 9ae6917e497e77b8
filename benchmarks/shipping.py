"""From a model to a tagger: python benchmarks/shipping.py PHOTOS --part PART [--draws N]

Each draw gives 600 random rows of a set their labels, and scores the others.

accept     does the promised precision hold, and how much is accepted?
strangers  each value of the first concept left out in turn: are its images accepted, or flagged?
suspects   8% of one concept's labels spoiled: are they found, and what do they cost? Compares cleanlab, if installed
rare       the tasks' training rows, and one row of each unseen cell: are those suspected more often?
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby

import numpy as np
import pandas as pd
from photos import Task, parser, print_means, tasks
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from concept_geom.geometry.repair.acceptance import Tally, proved_bar

LABELS, PRECISION, RATE, SPOILED = 600, 0.97, 0.05, 0.08


def whole_sets(options: argparse.Namespace) -> Iterator[Task]:
    """Every image that one of a set's tasks has."""
    for _, own in groupby(tasks(options), lambda task: task.name):
        parts = list(own)
        rows = pd.concat([task.rows for task in parts])
        first = ~rows.image.duplicated().to_numpy()
        features = np.concatenate([task.features for task in parts])[first]
        yield replace(parts[0], rows=rows[first].reset_index(drop=True), features=features)


def drawn(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    labeled = rows.sample(LABELS, random_state=seed)
    return labeled, rows.drop(labeled.index)


def answers(task: Task, model, rows: pd.DataFrame, accept: float = PRECISION) -> pd.DataFrame:
    return model.decode(task.embed(model, rows), True, RATE, accept=accept).set_index(rows.index)


def best_share(confidence: pd.Series, wrong: pd.Series, precision: float) -> float:
    """What a threshold accepts that is picked with the truth in hand."""
    mistakes = wrong[confidence.sort_values(ascending=False).index].to_numpy().cumsum()
    counts = np.arange(1, len(wrong) + 1)
    return counts[mistakes <= (1 - precision) * counts].max(initial=0) / len(wrong)


def accept(task: Task, seed: int) -> Iterator[dict]:
    labeled, others = drawn(task.rows, seed)
    model = task.repair(labeled)
    for precision in (0.9, 0.95, PRECISION, 0.99):
        said = answers(task, model, others, precision)
        for place, name in enumerate(task.concepts):
            wrong = said[name] != others[name]
            accepted = said[f"{name}_accepted"]
            best = best_share(said[f"{name}_confidence"], wrong, precision)
            yield {
                "case": f"{precision:.0%}, concept {place + 1}",
                "precision held": wrong[accepted].sum() <= (1 - precision) * accepted.sum(),
                "accepted": accepted.mean(),
                "accepted with the truth in hand": best,
                "their ratio, where that is half or more": accepted.mean() / best if best >= 0.5 else np.nan,
            }


def strangers(task: Task, seed: int) -> Iterator[dict]:
    name = task.concepts[0]
    for value, new in task.rows.groupby(name):
        labeled, known = drawn(task.rows.drop(new.index), seed)
        model = task.repair(labeled)
        tally = Tally(**model.parts.record["tallies"][name])
        alone = proved_bar(Tally(tally.rows, tally.floors[:1], tally.reached[:1], tally.wrong[:1]), PRECISION)
        scores = {}
        for kind, rows in {"new": new, "known": known}.items():
            said = answers(task, model, rows)
            scores[f"{kind} rows accepted"] = said[f"{name}_accepted"].mean()
            scores[f"{kind} rows accepted by confidence alone"] = (
                (said[f"{name}_confidence"] >= alone.confidence).mean() if alone else 0
            )
            scores[f"{kind} rows flagged"] = said[f"{name}_unknown"].mean()
        yield from ({"case": case, **scores} for case in (value, "all"))


def spoil(rows: pd.DataFrame, name: str, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    values = np.unique(rows[name])
    chosen = random.choice(rows.index, round(SPOILED * len(rows)), replace=False)
    steps = random.integers(1, len(values), len(chosen))
    rows = rows.copy()
    rows.loc[chosen, name] = values[(values.searchsorted(rows.loc[chosen, name]) + steps) % len(values)]
    return rows


def by_cleanlab(task: Task, rows: pd.DataFrame, name: str) -> dict[str, pd.Series]:
    """Its two lists of images, from a cross-validated probe."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    labels = pd.factorize(rows[name])[0]
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    chances = cross_val_predict(probe, task.output(rows), labels, cv=KFold(5), method="predict_proba")
    issues = find_label_issues(labels, chances, return_indices_ranked_by="self_confidence", n_jobs=1)
    ranking = get_label_quality_scores(labels, chances).argsort()
    return {"cleanlab's issues": rows.image.iloc[issues], "cleanlab's scores": rows.image.iloc[ranking]}


def suspects(task: Task, seed: int) -> Iterator[dict]:
    labeled, others = drawn(task.rows, seed)
    clean = task.repair(labeled)
    for place, name in enumerate(task.concepts):
        rows = spoil(labeled, name, seed)
        spoiled = rows.image[rows[name] != labeled[name]]
        model = task.repair(rows)
        lists = {"repair": model.suspects.query("concept == @name").image}
        lists |= by_cleanlab(task, rows, name) if find_spec("cleanlab") else {}
        unspoiled, estimate = (own.parts.record["repair"]["suspects"][name]["wrong"] for own in (clean, model))
        before, after = ((answers(task, own, others)[name] == others[name]).mean() for own in (clean, model))
        yield {
            "case": f"concept {place + 1}",
            **{f"found by {method}": spoiled.isin(own.head(len(spoiled))).mean() for method, own in lists.items()},
            "found by repair, cut at its estimate": spoiled.isin(lists["repair"].head(estimate)).mean(),
            f"estimate, of {len(spoiled)}": estimate,
            "estimate, with none spoiled": unspoiled,
            "points lost": 100 * (before - after),
        }


def rare(task: Task, seed: int) -> Iterator[dict]:
    alone = task.part("unlabeled").query("not seen").groupby(task.concepts).sample(1, random_state=seed)
    common = rows = task.part("train")
    for place, name in enumerate(task.concepts):
        rows = spoil(rows, name, len(task.concepts) * seed + place)
    model = task.repair(pd.concat([rows, alone]))
    for place, name in enumerate(task.concepts):
        estimate = model.parts.record["repair"]["suspects"][name]["wrong"]
        top = model.suspects.query("concept == @name").image.head(estimate)
        yield {
            "case": f"concept {place + 1}",
            "right labels suspected, alone in their cell": alone.image.isin(top).mean(),
            "right labels suspected, others": common.image[common[name] == rows[name]].isin(top).mean(),
        }


if __name__ == "__main__":
    parts = {"accept": (accept, 20), "strangers": (strangers, 1), "suspects": (suspects, 3), "rare": (rare, 1)}
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=parts, default="accept")
    arguments.add_argument("--draws", type=int)
    arguments.add_argument("--first-seed", type=int, default=0)
    options = arguments.parse_args()
    measure, draws = parts[options.part]
    results = [
        {"set": task.name, **row}
        for task in (tasks if measure is rare else whole_sets)(options)
        for seed in range(options.first_seed, options.first_seed + (options.draws or draws))
        for row in measure(task, seed)
    ]
    print_means(results, "case")
