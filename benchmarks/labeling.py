"""Labeling from nothing, with the truth standing in for the person. See photos.py for PHOTOS.

The pool is every image of a set's tasks but this task's test rows. The score is the accuracy on those test rows: the
mean over the two concepts, and then over all cells. The session is the page's own, and is as late as the page's: each
batch is chosen by a model that hasn't met the batch before it. To save time, it refits only after every other batch.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from photos import parser, print_means

import concept_geom as cg
from concept_geom.data.inputs.images import Images
from concept_geom.workflows.label.choosing import probabilities_of
from concept_geom.workflows.label.session import BATCH, Session
from concept_geom.workflows.label.sheet import Answer, Change
from concept_geom.workflows.repair.repairing import Request, features_of, frozen_encoder


def predicted(model: cg.ConceptModel, features: np.ndarray) -> np.ndarray:
    found = probabilities_of(model, features)
    return np.array([concept.decode(found[name].argmax(1)) for name, concept in model.concepts.items()]).T


def rounds(pool: pd.DataFrame, test: pd.DataFrame, encoder, options):
    concepts = list(pool.columns[1:3])
    data = cg.read(pool[["image"]], [f"{name}={','.join(pool[name].unique())}" for name in concepts])
    features = features_of(encoder, Images(list(test.image))).take(np.arange(len(test)))
    truth = pool[concepts].to_numpy()

    with tempfile.TemporaryDirectory() as folder:
        session = Session(data, Path(folder), Request(encoder), lambda model, rows: None)
        while len(missing := session.supply.missing(np.arange(len(data)))):
            session.supply.add(missing)

        for count in range(0, options.labels + 1, BATCH):
            if count:
                rows = session.batch().tolist()
                session.change([Change(row, k, Answer(), Answer(truth[row, k])) for row in rows for k in (0, 1)])
                session.batch()  # the page moves on before the refit
            if count % (2 * BATCH):
                continue
            session.refit()
            right = predicted(session.model, features) == test[concepts].to_numpy()
            found = {
                "labels": count,
                "accuracy": test.assign(right=right.mean(1)).groupby(concepts).right.mean().mean(),
            }
            if estimates := session.rounds[-1].accuracy:
                found["estimate less truth"] = np.mean([own.value - right[:, k].mean() for k, own in estimates.items()])
                found["interval holds"] = np.mean(
                    [own.low <= right[:, k].mean() <= own.high for k, own in estimates.items()]
                )
            if gain := session.gain():
                found |= {"guesses changed": gain.changed, "says to stop": float(gain.settled)}
            yield found


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--labels", type=int, default=200)
    options = flags.parse_args()
    encoder = None
    results = []
    for name in options.sets:
        home = options.photos.absolute() / name
        tasks = {path.stem: pd.read_csv(path) for path in sorted(home.glob("task-*.csv"))}
        tasks = {key: own.assign(image=[str(home / path) for path in own.image]) for key, own in tasks.items()}
        everything = pd.concat(tasks.values()).drop_duplicates("image")
        encoder = encoder or frozen_encoder(Images(list(everything.image)), options.encoder, None, options.size)[0]
        for number in options.tasks:
            test = tasks[f"task-{number}"].query("part == 'test'")
            for found in rounds(everything[~everything.image.isin(test.image)], test, encoder, options):
                results.append({"set": name, **found})
                print(name, number, {key: round(float(value), 3) for key, value in found.items()}, flush=True)
    print_means(results, "labels")


if __name__ == "__main__":
    main()
