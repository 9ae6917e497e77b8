"""How long the person at the labeling page waits, with the default encoder. Linux only.

    python benchmarks/speed_labeling.py first   # the first batch, of 10,000 photographs that were never embedded
    python benchmarks/speed_labeling.py large   # an answer, a batch and a refit, with 100,000 cached images and names

Both drive the real command over its server. The photographs are drawn, and the cached features are random sums of a
vector for each value. Each figure comes with the processor time that the command used, which a busy machine spares.
"""

import argparse
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

VALUES = {
    "type": ["shirt", "shoe", "bag", "watch", "hat", "sock", "belt", "dress", "coat", "skirt", "scarf", "glove"],
    "colour": ["red", "blue", "green", "black", "white", "grey", "brown", "pink", "yellow"],
}


_PICTURES = 60


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> None:
    """A few pictures again and again, each file made distinct by a comment."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(_PICTURES):
        smooth = Image.fromarray(random.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize(size, Image.BICUBIC)
        grainy = (np.asarray(smooth) + random.integers(-12, 13, (*size[::-1], 1))).clip(0, 255)
        Image.fromarray(grainy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=85, comment="#" * 8)
        pictures.append(file.getvalue())
    folder.mkdir()
    for row in range(count):
        (folder / f"{row:06}.jpg").write_bytes(pictures[row % _PICTURES].replace(b"#" * 8, b"%08d" % row, 1))
    print(f"{count:,} photographs of {size[0]} × {size[1]}, {len(pictures[0]) / 1000:.0f} kB each")


def fill_cache(photos: Path, truth: np.ndarray) -> None:
    import torch

    from concept_geom.data.inputs.finding import images_in
    from concept_geom.experiment.names import read_names
    from concept_geom.models.encoders.features import cached_features
    from concept_geom.models.encoders.texts import text_half
    from concept_geom.workflows.repair.repairing import frozen_encoder

    images = images_in([photos])
    encoder = frozen_encoder(images, None, None, None)[0]
    read_names(text_half(encoder.recipe), list(map(sorted, VALUES.values())))
    vectors = torch.randn(sum(map(len, VALUES.values())), sum(encoder.blocks)) / 8

    def made_up(rows: np.ndarray):
        yield vectors[truth[rows] + [0, len(VALUES["type"])]].sum(1) + torch.randn(len(rows), vectors.shape[1])

    cached_features(encoder, encoder.preprocessing, images, made_up)


class Page:
    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process
        self.link = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, **request) -> dict:
        headers = {"Origin": self.link.rsplit("/", 2)[0]}
        reply = json.load(
            self.opener.open(urllib.request.Request(f"{self.link}call", json.dumps(request).encode(), headers))
        )
        assert "error" not in reply and not reply["status"]["trouble"], reply
        return reply

    def batch(self) -> list[dict]:
        """With its pictures, none of which was fetched ahead."""
        while not (cards := self.call(do="batch")["cards"]):
            time.sleep(0.5)
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(lambda card: self.opener.open(f"{self.link}image/{card['row']}/320").read(), cards))
        return cards

    def rest(self) -> None:
        while time.sleep(0.5) or self.call(do="status")["status"]["doing"]:
            pass

    def processor(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak(self) -> str:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return f"{int(found[1]) / 2**20:.2f} GiB"

    @contextmanager
    def timing(self, times: list):
        start = time.perf_counter(), self.processor()
        yield
        times.append([time.perf_counter() - start[0], self.processor() - start[1]])


@contextmanager
def labeling(folder: Path):
    concepts = [word for name, values in VALUES.items() for word in ("-c", f"{name}={','.join(values)}")]
    command = ["label", folder / "photos", *concepts, "--out", folder / "run", "--no-browser"]
    process = subprocess.Popen([sys.executable, "-m", "concept_geom", *command], stderr=subprocess.PIPE, text=True)
    try:
        yield Page(process)
    finally:
        process.send_signal(signal.SIGKILL)
        process.wait()


def first(folder: Path, count: int) -> None:
    write_photos(folder / "photos", count, (1024, 768))
    start = time.perf_counter()
    with labeling(folder) as page:
        print(f"the link: {time.perf_counter() - start:.1f} s ({page.processor():.1f} s of processor time)")
        assert all(card["guesses"][0] for card in page.batch())
        print(f"the first batch: {time.perf_counter() - start:.1f} s ({page.processor():.1f} s), in {page.peak()}")
        times = []
        for row in range(5):
            with page.timing(times):
                page.call(do="answer", changes=[[row, 0, [None, None], ["hat", None]]])
        print(f"an answer, while it works: {np.median(times, 0)[0]:.3f} s")
        while not (folder / "run/model.json").exists():
            time.sleep(0.5)
        print(f"the first model is written: {page.processor():.1f} s of processor time, in {page.peak()}")


def large(folder: Path, count: int) -> None:
    write_photos(folder / "photos", count, (64, 48))
    truth = np.random.default_rng(0).integers(list(map(len, VALUES.values())), size=(count, 2))
    fill_cache(folder / "photos", truth)
    times = {"an answer for 25 images": [], "the next batch": [], "a refit, until the model is written": []}
    answers, batches, refits = times.values()
    with labeling(folder) as page:
        cards = page.batch()
        page.rest()
        for number in range(4):
            for k, values in enumerate(VALUES.values()):
                changes = [[card["row"], k, [None, None], [values[truth[card["row"], k]], None]] for card in cards]
                with page.timing(answers):
                    page.call(do="answer", changes=changes)
            with page.timing(batches):
                cards = page.batch()
            if number == 3:  # the other batches were answered during a refit
                page.rest()
                page.call(
                    do="answer", changes=[[cards.pop()["row"], k, [None, None], [None, "skipped"]] for k in (0, 1)]
                )
                with page.timing(refits):
                    page.call(do="suspects")
                    page.rest()
        for name, own in times.items():
            (wall, processor), longest = np.median(own, 0), np.max(own, 0)[0]
            print(f"{name}: {wall:.3f} s, at most {longest:.3f} s ({processor:.2f} s of processor time)")
        print(f"memory: {page.peak()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=["first", "large"])
    parser.add_argument("--images", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["CONCEPT_GEOM_CACHE"] = f"{home}/cache"
        case, count = (first, 10_000) if options.case == "first" else (large, 100_000)
        case(Path(home), options.images or count)
