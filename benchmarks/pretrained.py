"""Audit pretrained encoders: Beyond Decodability's Figure 4, and the classifiers side by side.

python benchmarks/pretrained.py DATA_DIR FIGURE.png
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import concept_geom as cg
from concept_geom.views.style import COLORS

ENCODERS = {
    "ResNet-18": "timm:timm/resnet18.a1_in1k",
    "ResNet-50": "timm:timm/resnet50.a1_in1k",
    "DINOv2": "hf:facebook/dinov2-small",
}


def draw(audits: dict[str, dict], path: Path) -> None:
    figure = Figure((9, 3.4), dpi=120, layout="constrained")
    for ax, (title, by_encoder) in zip(figure.subplots(1, len(audits), sharey=True), audits.items()):
        for place, (encoder, result) in enumerate(by_encoder.items()):
            x = np.arange(2) + (place - 1) * 0.27
            seen, unseen = (list(result[part]["additive"]["concepts"].values()) for part in ("seen", "zero_shot"))
            ax.bar(x, seen, 0.25, color=COLORS[place], alpha=0.3)
            ax.bar(x, unseen, 0.25, color=COLORS[place], label=encoder)
            papers = list(result["zero_shot"]["projection"]["concepts"].values())
            ax.plot(x, papers, "k_", ms=18, label="the paper's classifier" if place == 2 else None)
        ax.hlines(list(result["chance"].values()), [-0.45, 0.55], [0.45, 1.45], "k", "dashed", lw=1, label="chance")
        ax.set(title=title, xticks=[0, 1], xticklabels=list(result["chance"]), ylim=(0, 1))
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("accuracy (pale: seen cells)")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)


def main(data_dir: Path, figure: Path) -> None:
    sets = {
        "Colored MNIST": cg.read("colored-mnist", root=data_dir / "mnist", rows=3000),
        "Pointing'04": cg.read(data_dir / "pointing04/labels.csv", ["person", "pan:continuous"]),
    }
    audits = {
        m: {name: cg.audit(data, encoder=ENCODERS, seen_per_value=m)["encoders"] for name, data in sets.items()}
        for m in (2, 4)
    }
    rows = {
        (name, encoder, m): {rule: scores["mean"] for rule, scores in result["zero_shot"].items()}
        for m, by_set in audits.items()
        for name, by_encoder in by_set.items()
        for encoder, result in by_encoder.items()
    }
    table = pd.DataFrame(rows).T.sort_index()
    print(table.round(3), "\nMean without ResNet-50:", table.drop("ResNet-50", level=1).mean().round(3), sep="\n")
    draw(audits[2], figure)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
