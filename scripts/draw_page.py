"""Photograph a repair's page on sprites, for the README: python scripts/draw_page.py docs/images/page.png

It needs Chromium.
"""

import io
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from draw_problem import ENCODER, SIZE, labeled_in_two_colors
from PIL import Image
from playwright.sync_api import sync_playwright

from concept_geom.cli.app import main


def repaired_page(folder: Path) -> Path:
    data = labeled_in_two_colors()
    names = [f"{row:04}.png" for row in range(len(data))]
    for row, name in enumerate(names):
        data.inputs.picture(row).save(folder / name)
    data.labels.assign(image=names, split=data.given_split).to_csv(folder / "labels.csv", index=False)
    with chdir(folder), suppress(SystemExit):
        main(f"repair labels.csv -c shape -c color --encoder {ENCODER} --size {SIZE} --mix even --out run".split())
    return folder / "run/report.html"


def first_screen(path: Path) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 720})
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        picture = first_screen(repaired_page(Path(folder)))
    picture.save(sys.argv[1], optimize=True)
