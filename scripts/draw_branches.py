"""Draw what each branch of `separate` is trained on: python scripts/draw_branches.py docs/images/branches.png"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

from concept_geom.data.augment import augment, parse_transforms
from concept_geom.data.sampling import seeded
from concept_geom.training.separate.recoloring import RECOLORINGS
from concept_geom.workflows.example import COLORS, SHAPES, labeled_in_two_colors


def seen_cells() -> torch.Tensor:
    """A training image of each shape in each of its two colors."""
    data = labeled_in_two_colors()
    labels = data.labels[data.split != "test"]
    cells = [(shape, COLORS[(place + step) % len(COLORS)]) for place, shape in enumerate(SHAPES) for step in (0, 1)]
    rows = [(labels == list(cell)).all(axis=1).idxmax() for cell in cells]
    return torch.from_numpy(np.stack([picture.reduce(2) for picture in data.pictures(rows)])).permute(0, 3, 1, 2) / 255


if __name__ == "__main__":
    images = seen_cells()
    views = {"Your images": "none", "The shape's\nbranch sees": RECOLORINGS, "The color's\nbranch sees": "shuffle:1000"}
    figure = Figure((8, 2.2), dpi=100, layout="constrained")
    for ax, (title, transforms) in zip(figure.subplots(len(views)), views.items()):
        with seeded(0):
            view = augment(images, parse_transforms(transforms, full=True))
        ax.imshow(torch.cat(list(torch.nn.functional.pad(view, (0, 4), value=1)), 2).permute(1, 2, 0))
        ax.set(xticks=[], yticks=[], frame_on=False)
        ax.set_ylabel(title, rotation=0, ha="right", va="center")
    figure.savefig(sys.argv[1], bbox_inches="tight")
