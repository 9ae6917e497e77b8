"""Set the audit's classifiers side by side, on unseen cells of two data sets and two pretrained encoders.

python benchmarks/pretrained.py DATA_DIR
"""

import sys
from pathlib import Path

import pandas as pd

import concept_geom as cg

ENCODERS = {"ResNet-18": "timm:timm/resnet18.a1_in1k", "DINOv2": "hf:facebook/dinov2-small"}


def main(data_dir: Path) -> None:
    sets = {
        "Colored MNIST": cg.read("colored-mnist", root=data_dir / "mnist", rows=3000),
        "Pointing'04": cg.read(data_dir / "pointing04/labels.csv", ["person", "pan:continuous"]),
    }
    rows = {
        (name, encoder, m): {rule: scores["mean"] for rule, scores in result["zero_shot"].items()}
        for m in (2, 4)
        for name, data in sets.items()
        for encoder, result in cg.audit(data, encoder=ENCODERS, seen_per_value=m)["encoders"].items()
    }
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3), "\nMean:", table.mean().round(3), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
