"""Draw the README's picture from a real run on sprites: python scripts/draw_problem.py docs/images/problem.png"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import concept_geom as cg
from concept_geom.models.encoders.encoder import make_encoder
from concept_geom.models.encoders.features import cached_features

SHAPES, COLORS = ["star", "cup", "fork", "cross", "comb"], ["red", "yellow", "green", "cyan", "magenta"]
ENCODER, SIZE = "timm:resnet18.a1_in1k", 128


def labeled_in_two_colors() -> cg.ConceptData:
    sprites = cg.read("sprites", ["shape", "color"], rows=16_000)
    shape = sprites.labels["shape"].map({name: place for place, name in enumerate(SHAPES)})
    color = sprites.labels.color.map({name: place for place, name in enumerate(COLORS)})
    test = np.arange(len(sprites)) % 2 == 0
    labeled = (color - shape) % len(COLORS) < 2
    rows = np.flatnonzero(np.where(test, shape.notna() & color.notna(), labeled))
    table = sprites.labels.assign(split=np.where(test, "test", "train")).iloc[rows]
    return cg.read(table, ["shape", "color"], images=sprites.pictures(rows))


def probe_answers(data: cg.ConceptData) -> pd.DataFrame:
    encoder, train = make_encoder(ENCODER, data.inputs, SIZE, frozen=True), data.split != "test"
    vectors = cached_features(encoder, encoder.preprocessing, data.inputs)
    features = cg.read(data.labels, ["shape"], embeddings=vectors).vectors
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return data.labels.apply(lambda column: probe.fit(features[train], column[train]).predict(features))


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
