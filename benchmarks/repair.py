"""Repair on photographs, beside its peers: python benchmarks/repair.py PHOTOS [--part PART]

peers   unseen and seen cells, by a logistic probe, the projection, CRM, and repair; whether its estimates hold
names   no labels at all, beside zero-shot; and names that are shuffled or meaningless, beside none
mixes   a pool and test rows of which 0%, 10% or 50% are in unseen cells
pools   what a poor pool costs
skewed  every cell seen, but 95% of each object's rows from one source
shift   only the first concept is labeled, and the second shifts
"""

import time
from itertools import product

import numpy as np
import pandas as pd
import torch
from photos import Task, parser, print_means, tasks
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import concept_geom as cg
from concept_geom.models.encoders.texts import text_half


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


def estimates(task: Task, model: cg.ConceptModel, right: np.ndarray) -> dict:
    """Whether each concept's interval for unseen cells covers its test score, and how wide it is."""
    test, found = task.part("test"), {}
    truth = pd.DataFrame(right, test.index)[~test.seen].groupby([test[name] for name in task.concepts]).mean().mean()
    for k, own in enumerate(model.parts.record["repair"]["unseen"]["concepts"].values()):
        low, high = own["intervals"]["repaired"]
        found |= {f"covered {k}": float(low <= truth[k] <= high), f"width {k}": high - low}
    return found


def repaired(task: Task, pool: pd.DataFrame | list[str] | None, mix: str = "auto") -> dict:
    paths = None if pool is None else list(pool if isinstance(pool, list) else pool.image)
    start = time.process_time()
    model, test = task.repair(task.part("train"), unlabeled=paths, mix=mix), task.part("test")
    seconds = time.process_time() - start
    answers = model.decode(task.embed(model, test), confidence=True)
    right = answers[task.concepts].to_numpy() == test[task.concepts].to_numpy()
    sure = (answers.filter(like="_confidence").to_numpy() > 0.9) & ~test.seen.to_numpy()[:, None]
    calibration = {"right above .9": right[sure].mean(), "share above .9": sure[~test.seen].mean()}
    return {
        **task.by_cell(answers[task.concepts], test),
        **calibration,
        **estimates(task, model, right),
        "seconds": seconds,
    }


def zero_shot(task: Task, rows: pd.DataFrame) -> np.ndarray:
    """The cell of the nearest text, such as "red shirts"."""
    cells = np.array(list(product(*(sorted(task.rows[name].unique()) for name in task.concepts))))
    texts = text_half(task.encoder["encoder"].recipe)(
        [f"{second} {first}".replace("_", " ") for first, second in cells]
    )
    return cells[(task.output(rows) @ texts.T).argmax(1)]


def names(task: Task, _) -> dict[str, dict]:
    train, pool, test = (task.part(name) for name in ("train", "unlabeled", "test"))
    declared = [f"{name}={','.join(task.rows[name].unique())}" for name in task.concepts]
    random = np.random.default_rng(0)
    values = [(name, train[name].unique()) for name in task.concepts]
    spelled = {
        "shuffled names": [
            (name, own, other) for name, all_ in values for own, other in zip(all_, random.permutation(all_))
        ],
        "meaningless names": [(name, own, f"x{random.integers(1000)}") for name, all_ in values for own in all_],
    }
    models = {"no labels, the pool": cg.repair(cg.read(pool[["image"]], declared), **task.encoder)}
    for title, words in spelled.items():
        describe = pd.DataFrame(words, columns=["concept", "value", "words"])
        models[title] = cg.repair(task.read(train, describe=describe), **task.encoder, mix="even")
    answers = {title: model.decode(task.embed(model, test)) for title, model in models.items()}
    vectors = task.features[train.index]
    plain = cg.ConceptClassifier(blocks=task.blocks, mix="even", calibrate=False).fit(vectors, train[task.concepts])
    answers |= {"no names": plain.predict(task.features[test.index]), "zero-shot": zero_shot(task, test)}
    return {title: {**task.by_cell(own, test), "all": task.over_cells(own, test)} for title, own in answers.items()}


def peers(task: Task, _) -> dict[str, dict]:
    train, test = task.part("train"), task.part("test")
    x, labels, new = task.output(train), train[task.concepts], task.output(test)
    answers = {
        "logistic probe": np.stack([probe(x, labels[name]).predict(new) for name in labels], 1),
        "projection": cg.factorize(x, labels).predict(new, "projection"),
        "CRM": crm(x, labels, new),
    }
    if text_half(task.encoder["encoder"].recipe):
        answers["zero-shot"] = zero_shot(task, test)
    scores = {name: dict(task.by_cell(answer, test)) for name, answer in answers.items()}
    scores |= {"repair": repaired(task, None), "repair --mix even": repaired(task, None, "even")}
    return scores | {"repair with the pool": repaired(task, task.part("unlabeled"))}


def mixes(task: Task, _) -> dict[str, dict]:
    """The test rows are weighed to have the pool's mix, so that all of them count."""
    train, pool, test = (task.part(name) for name in ("train", "unlabeled", "test"))
    probed = np.stack([probe(task.output(train), train[name]).predict(task.output(test)) for name in task.concepts], 1)
    scores: dict[str, dict] = {"logistic probe": {}, "repair": {}}
    for share in (0, 0.1, 0.5):
        unseen = pool[~pool.seen].head(round(pool.seen.sum() * share / (1 - share)))
        seen = pool[pool.seen].head(round(len(unseen) * (1 - share) / share) if share else len(pool))
        model = task.repair(train, unlabeled=[*seen.image, *unseen.image])
        for name, answers in zip(scores, (probed, model.decode(task.embed(model, test)).to_numpy())):
            right = (answers == test[task.concepts].to_numpy()).mean(1)
            scores[name][f"{share:.0%} unseen"] = (1 - share) * right[test.seen].mean() + share * right[
                ~test.seen
            ].mean()
    return scores


def shift(task: Task, _) -> dict[str, dict]:
    name, train, test = task.concepts[0], task.part("train"), task.part("test")
    model = cg.repair(cg.read(train[["image", name]].assign(split="train"), name), **task.encoder)
    answers = {
        "logistic probe": probe(task.output(train), train[name]).predict(task.output(test)),
        "repair": model.decode(task.embed(model, test))[name].to_numpy(),
    }
    return {key: {"unseen": (own == test[name])[~test.seen].mean()} for key, own in answers.items()}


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
    models = {"repair": task.repair(train, target=target)}
    if text_half(task.encoder["encoder"].recipe):
        concepts = [target, f"{nuisance}={','.join(rows[nuisance].unique())}"]
        data = cg.read(train[["image", target]].assign(split="train"), concepts)
        models["repair, with the second concept only named"] = cg.repair(data, target=target, **task.encoder)
    answers = {
        "plain probe": probe(task.output(train), train[target]).predict(task.output(test)),
        "cell-balanced probe": probe(task.output(train), train[target], weights / weights.mean()).predict(
            task.output(test)
        ),
        **{name: model.decode(task.embed(model, test))[target].to_numpy() for name, model in models.items()},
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
    parts = {part.__name__: part for part in (peers, names, mixes, pools, skewed, shift)}
    arguments.add_argument("--part", choices=parts, default="peers")
    options, results = arguments.parse_args(), []
    everything = list(tasks(options))
    for task in everything:
        others = [own.rows.image for own in everything if own.name != task.name]
        foreign = list(pd.concat(others).drop_duplicates().sample(frac=1, random_state=0)) if others else []
        found = parts[options.part](task, foreign)
        results += [{"method": name, "set": task.name, **scores} for name, scores in found.items()]
    table = pd.DataFrame(results)
    print_means(table.drop(columns=table.filter(regex="covered|width")).to_dict("records"), "method")
    for name, own in table.groupby("method", sort=False):
        covered, widths = (own.filter(like=key).stack().dropna() for key in ("covered", "width"))
        if len(covered):
            print(f"{name}: {covered.sum():.0f} of {len(covered)} intervals cover; median width {widths.median():.3f}")
