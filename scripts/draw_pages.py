"""Picture an audit, a repair and an edit on sprites, for the manual: python scripts/draw_pages.py docs/images

It needs Chromium.
"""

import io
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

from concept_geom.cli.app import main
from concept_geom.workflows.example import ENCODER, SHAPES, SIZE, labeled_in_two_colors, write_example

REPAIR = f"-c shape -c color --encoder {ENCODER} --size {SIZE}"
WIDTH, HEIGHT = 1366, 720


def write_tables() -> None:
    """The sprites, their labels, a probe's answers, and a sample of all cells in which a few labels are wrong."""
    write_example(labeled_in_two_colors(), Path())

    labels = pd.read_csv("labels.csv")
    sample = labels[labels.split == "test"].drop(columns="split").head(400)
    slips = sample.index[::60]
    sample.loc[slips, "shape"] = sample["shape"][slips].map(pd.Series(SHAPES[1:] + SHAPES[:1], SHAPES))
    sample.to_csv("slips.csv", index=False)


def page_of(command: str) -> Path:
    with suppress(SystemExit):
        main([*command.split(), "--out", folder := tempfile.mkdtemp(dir=".")])
    return Path(folder, "report.html").resolve()


def edited(run: Path) -> Image.Image:
    query = pd.read_csv("labels.csv").query("shape == 'star' and color == 'red'").image.iloc[0]
    with suppress(SystemExit):
        main(["edit", str(run), query, "--set", "color=green", "--gallery", "labels.csv", "--out", "matches.png"])
    return Image.open("matches.png").convert("RGB")


def photograph(path: Path, *parts: str) -> Image.Image:
    """The first screen, or from the top of the first of these parts to the bottom of the last."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        boxes = [page.locator(part).bounding_box() for part in parts]
        top, bottom = (boxes[0]["y"] - 12, boxes[-1]["y"] + boxes[-1]["height"] + 12) if parts else (0, HEIGHT)
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": top, "width": WIDTH, "height": bottom - top})
        return Image.open(io.BytesIO(shot)).convert("RGB")


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_tables()
        repaired = page_of(f"repair labels.csv {REPAIR} --mix even")
        pictures = {
            "audit": photograph(page_of("audit labels.csv -c shape -c color --predictions predictions.csv")),
            "page": photograph(repaired),
            "edit": edited(repaired.parent),
            "ship": photograph(page_of(f"repair slips.csv {REPAIR}"), "#suspects", "#accept"),
        }
    for name, picture in pictures.items():
        picture.save(out / f"{name}.png", optimize=True)
