"""Draw the README's picture from a real run on sprites: python scripts/draw_problem.py docs/images/problem.png"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import concept_geom as cg
from concept_geom.workflows.example import COLORS, ENCODER, SHAPES, SIZE, labeled_in_two_colors, probe_answers


def draw(data: cg.ConceptData, answers: dict[str, pd.DataFrame]) -> Figure:
    labels, test = data.labels, data.split == "test"
    figure = Figure((10.5, 3.9), dpi=100, layout="constrained")
    figure.get_layout_engine().set(h_pad=0.1)
    examples, *maps = axes = figure.subplots(1, 1 + len(answers), sharex=True, sharey=True)
    for (row, column), _ in np.ndenumerate(np.zeros((len(SHAPES), len(COLORS)))):
        in_cell = ((labels["shape"] == SHAPES[row]) & (labels.color == COLORS[column])).to_numpy()
        labeled = (in_cell & ~test).any()
        box = (column - 0.45, column + 0.45, row + 0.45, row - 0.45)
        examples.imshow(data.pictures([in_cell.argmax()])[0], extent=box, alpha=1 if labeled else 0.2)
        for ax, answer in zip(maps, answers.values()):
            right = (answer[labels.columns] == labels).all(axis=1)[in_cell & test].mean()
            ax.imshow([[right]], "RdBu", extent=box, vmin=-0.25, vmax=1.25, alpha=0.8)
            ax.text(column, row, f"{right:.0%}", ha="center", va="center", weight="bold" if labeled else None)
            if labeled:
                ax.add_patch(Rectangle((box[0], box[3]), 0.9, 0.9, fill=False, linewidth=2))
    for ax, title in zip(axes, ["Each shape is labeled in two colors", *answers]):
        ax.set_title(title, fontsize=11)
        ax.set(xlim=(-0.5, len(COLORS) - 0.5), ylim=(len(SHAPES) - 0.5, -0.5))
        ax.set_xticks(range(len(COLORS)), COLORS, fontsize=9)
        ax.set_yticks(range(len(SHAPES)), SHAPES)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
    return figure


if __name__ == "__main__":
    data = labeled_in_two_colors()
    repaired = cg.repair(data, ENCODER, size=SIZE, mix="even").predict(data)
    answers = {"A linear probe fails on the rest": probe_answers(data), "The same encoder, repaired": repaired}
    draw(data, answers).savefig(sys.argv[1])
