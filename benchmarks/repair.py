"""Repair on photographs, beside its peers: python benchmarks/repair.py PHOTOS [--part PART]

peers   unseen and seen cells, by a logistic probe, the projection, CRM, and repair without and with a pool
pools   what a poor pool costs
skewed  every cell seen, but 95% of each object's rows from one source
"""

import numpy as np
import pandas as pd
import torch
from photos import Task, parser, print_means, tasks
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import concept_geom as cg


def probe(x: np.ndarray, labels: pd.Series, weights=None):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return pipeline.fit(x, labels, logisticregression__sample_weight=weights)


def crm(x: np.ndarray, labels: pd.DataFrame, new: np.ndarray, penalty: float = 0.03) -> np.ndarray:
    """Compositional Risk Minimization as published, for two concepts, on standardized features."""
    scaler = StandardScaler().fit(x)
    x, new = (torch.tensor(scaler.transform(rows)) for rows in (x, new))
    codes, classes = zip(*(pd.factorize(column) for _, column in labels.items()))
    seen, cell, counts = torch.tensor(np.stack(codes, 1)).unique(dim=0, return_inverse=True, return_counts=True)
    first, second = (torch.zeros(x.shape[1], len(own), requires_grad=True) for own in classes)
    bias = torch.zeros(len(seen), requires_grad=True)

    def energy(rows):
        return (rows @ first)[:, :, None] + (rows @ second)[:, None]

    def logits():
        return energy(x)[:, seen[:, 0], seen[:, 1]] - bias + (counts / len(x)).log()

    def loss():
        optimizer.zero_grad()
        total = torch.nn.functional.cross_entropy(logits(), cell)
        (total := total + penalty * (first.square().sum() + second.square().sum())).backward()
        return total

    (optimizer := torch.optim.LBFGS([first, second, bias], max_iter=200, line_search_fn="strong_wolfe")).step(loss)
    joint = energy(new) - (energy(x) - logits().logsumexp(1)[:, None, None]).logsumexp(0)
    return np.stack([own[joint.logsumexp(other).argmax(1).numpy()] for own, other in zip(classes, (2, 1))], 1)


def repaired(task: Task, pool: pd.DataFrame | list[str] | None) -> dict:
    paths = None if pool is None else list(pool if isinstance(pool, list) else pool.image)
    model, test = task.repair(task.part("train"), unlabeled=paths), task.part("test")
    answers = model.decode(task.embed(model, test), confidence=True)
    right = answers[task.concepts].to_numpy() == test[task.concepts].to_numpy()
    sure = (answers.filter(like="_confidence").to_numpy() > 0.9) & ~test.seen.to_numpy()[:, None]
    calibration = {"right above .9": right[sure].mean(), "share above .9": sure[~test.seen].mean()}
    return {**task.by_cell(answers[task.concepts], test), **calibration}


def peers(task: Task, _) -> dict[str, dict]:
    train, test = task.part("train"), task.part("test")
    x, labels, new = task.output(train), train[task.concepts], task.output(test)
    answers = {
        "logistic probe": np.stack([probe(x, labels[name]).predict(new) for name in labels], 1),
        "projection": cg.factorize(x, labels).predict(new, "projection"),
        "CRM": crm(x, labels, new),
    }
    scores = {name: dict(task.by_cell(answer, test)) for name, answer in answers.items()}
    return scores | {"repair": repaired(task, None), "repair with the pool": repaired(task, task.part("unlabeled"))}


def pools(task: Task, foreign: list[str]) -> dict[str, dict]:
    pool, (first, second) = task.part("unlabeled"), task.concepts
    kinds = {
        "no pool": None,
        "20 rows": pool.head(20),
        "seen cells only": pool[pool.seen],
        "two values of the first concept": pool[pool[first].isin(pool[first].unique()[:2])],
        "one value of the second": pool[pool[second] == pool[second].iloc[0]],
        "a third foreign": [*pool.image, *foreign[: len(pool) // 2]],
    }
    return {name: repaired(task, rows) for name, rows in kinds.items()}


def skewed(task: Task, _) -> dict[str, dict]:
    (target, nuisance), rows, test = task.concepts, task.rows[task.rows.part != "test"], task.part("test")
    major = rows.groupby(task.concepts).size().unstack().idxmax(axis=1)
    common = rows[nuisance] == rows[target].map(major)
    rare = rows[~common].groupby(task.concepts).head(1)
    train = pd.concat([rows[common], rare])
    weights = 1 / train.groupby(task.concepts).image.transform("size")
    model = task.repair(train, target=target)
    answers = {
        "plain probe": probe(task.output(train), train[target]).predict(task.output(test)),
        "cell-balanced probe": probe(task.output(train), train[target], weights / weights.mean()).predict(
            task.output(test)
        ),
        "repair": model.decode(task.embed(model, test))[target].to_numpy(),
    }
    scores, is_common = {}, test[nuisance] == test[target].map(major)
    for name, answer in answers.items():
        cells = (test[target] == answer).groupby([is_common, test[target], test[nuisance]]).mean()
        scores[name] = {
            "rare cells": cells[False].mean(),
            "common cells": cells[True].mean(),
            "share of rare rows": len(rare) / len(train),
        }
    return scores


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=["peers", "pools", "skewed"], default="peers")
    options, results = arguments.parse_args(), []
    everything = list(tasks(options))
    for task in everything:
        others = [own.rows.image for own in everything if own.name != task.name]
        foreign = list(pd.concat(others).drop_duplicates().sample(frac=1, random_state=0)) if others else []
        found = {"peers": peers, "pools": pools, "skewed": skewed}[options.part](task, foreign)
        results += [{"method": name, "set": task.name, **scores} for name, scores in found.items()]
    print_means(results, "method")
