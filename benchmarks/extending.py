"""Train some concepts, add another by each strategy, and compare with training all at once.

python benchmarks/extending.py DATA_DIR OUT pointing04|rotated-mnist [FIRST_EPOCHS EXTENSION_EPOCHS]

Each run is kept in OUT, so an interrupted benchmark goes on where it stopped.
"""

import sys
from pathlib import Path

import pandas as pd

import concept_geom as cg

CASES = {
    "pointing04": (["person", "pan:continuous"], ["tilt:continuous"]),
    "rotated-mnist": (["digit"], ["angle"]),
}


def changes(before: cg.ConceptModel, after: cg.ConceptModel, rows: cg.ConceptData) -> dict[str, str]:
    """How far each old concept's predictions moved. Equal scores can hide this."""
    old, new, found = before.predict(rows), after.predict(rows), {}
    for name, concept in before.concepts.items():
        if concept.categorical:
            found[name] = f"{(old[name] != new[name]).mean():.1%} of the rows"
        else:
            found[name] = f"{(old[name] - new[name]).abs().mean():.2f} on average"
    return found


def main(data_dir: Path, out: Path, case: str, first_epochs: int | None = None, epochs: int | None = None) -> None:
    def read(concepts: list[str]) -> cg.ConceptData:
        if case == "pointing04":
            return cg.read(data_dir / "pointing04/labels.csv", concepts)
        return cg.read(case, concepts, root=data_dir / "mnist")

    first, second = CASES[case]
    everything = read(first + second)
    models = {"before": cg.train(read(first), out / "before", resume=True, epochs=first_epochs)}
    for strategy in ("branch", "finetune"):
        if not (out / strategy / "model.json").exists():
            models["before"].extend(read(second), strategy, epochs=epochs).save(out / strategy)
        models[strategy] = cg.load(out / strategy)
    if not (out / "together/model.json").exists():
        cg.train(everything, out / "together", resume=True)
    models["together"] = cg.load(out / "together")

    table = {}
    for name, model in models.items():
        scores = model.evaluate(everything)
        table[name] = {concept: own.get("accuracy", own.get("mae")) for concept, own in scores["concepts"].items()}
        table[name]["sim"] = scores["composition"]["sim"]
    print(pd.DataFrame(table).T.round(4))

    test = everything.subset(everything.rows("test"))
    for strategy in ("branch", "finetune"):
        print(f"Changed by {strategy}:", changes(models["before"], models[strategy], test))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], *map(int, sys.argv[4:]))
