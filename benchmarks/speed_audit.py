"""The audit at scale: many rows, many features, many concepts, and the report of a large table."""

import logging
import os
import shutil

import numpy as np
import pandas as pd
from PIL import Image
from timing import command_peak, interleaved, python, ratio, seconds

import concept_geom as cg
from concept_geom.data.inputs.mapped import write_rows

ONE_PASS = """
import sys, numpy as np
x = np.load(sys.argv[1], mmap_mode="r")
print(sum(x[start : start + 8192].T @ x[start : start + 8192] for start in range(0, len(x), 8192)).trace())
"""


def write_embeddings(folder, rows, width, sizes, signal):
    """A sum of concept vectors in noise. Gives the command that audits it."""
    random = np.random.default_rng(0)
    levels = pd.DataFrame(random.integers(sizes, size=(rows, len(sizes)))).add_prefix("c")
    vectors = [signal * random.standard_normal((size, width), np.float32) for size in sizes]
    parts = np.array_split(levels.to_numpy(), 1 + rows * width // 2**23)
    sums = (sum(u[own] for u, own in zip(vectors, part.T)) for part in parts)
    with (folder / "x.npy").open("wb") as file:
        write_rows(file, rows, (part + random.standard_normal(part.shape, np.float32) for part in sums))
    levels.to_csv(folder / "labels.csv", index=False)
    os.sync()  # or the first repeat would share the machine with the writing
    concepts = [f"-c{name}" for name in levels]
    return ["audit", folder / "labels.csv", *concepts, "--embeddings", folder / "x.npy", "--out", folder, "--overwrite"]


def many_rows(options, folder):
    arguments, peaks = write_embeddings(folder, 1_000_000, 768, [60, 60], 0.15), []
    ours, once = interleaved(
        options.repeats, lambda: peaks.append(command_peak(*arguments)), lambda: python(ONE_PASS, folder / "x.npy")
    )
    yield "An audit of 1,000,000 × 768", seconds(ours), f"one XᵀX pass, {seconds(once)}", ratio(ours / once), "≤ 6×"
    yield "Its peak memory", f"{max(peaks):,.0f} MiB", "", "", "< 2 GiB"


def many_features(_, folder):
    for width in (8_192, 16_384):
        arguments, peaks = write_embeddings(folder, 2_000, width, [10, 10], 0.15), []
        (times,) = interleaved(1, lambda arguments=arguments, peaks=peaks: peaks.append(command_peak(*arguments)))
        yield f"An audit of 2,000 × {width:,}", f"{seconds(times)}, {peaks[0]:,.0f} MiB", "", "", "≤ 1.5 GiB"


def many_concepts(options, folder):
    """In this process, so that the imports, which both would pay, don't flatter the ratio."""
    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    for levels in (2, 5):
        write_embeddings(folder, 5_000, 256, [levels] * 20, 0.15)
        labels = pd.read_csv(folder / "labels.csv")
        two, twenty = (lambda own=own: cg.audit(folder / "x.npy", own) for own in (labels.iloc[:, :2], labels))
        two()  # loads the libraries
        few, many = interleaved(options.repeats, two, twenty)
        work = f"An audit of 20 concepts of {levels} levels, 5,000 × 256"
        yield work, seconds(many), f"2 of them, {seconds(few)}", ratio(many / few), "≤ 12×"


def report(options, folder, rows=100_000, files=200):
    """Each row has a long name of its own, and an image of noise, which compresses worse than a photograph."""
    from playwright.sync_api import sync_playwright

    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    random = np.random.default_rng(0)
    write_embeddings(folder, rows, 64, [20, 10], 0.4)
    labels = pd.read_csv(folder / "labels.csv").assign(image=[f"{random.bytes(16).hex()}.jpg" for _ in range(rows)])
    for row, name in enumerate(labels.image):
        if row < files:
            Image.fromarray(random.integers(256, size=(128, 128, 3), dtype=np.uint8)).save(folder / name)
        else:
            os.link(folder / labels.image[row % files], folder / name)
    labels.to_csv(folder / "labels.csv", index=False)
    guesses = np.where(random.random(rows) < 0.2, random.integers(20, size=rows), labels.c0)
    cg.audit(folder / "x.npy", folder / "labels.csv", predictions={"c0": guesses}).save(folder / "audit")

    path, times = folder / "audit/report.html", []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(options.repeats):
            tools = (page := browser.new_page()).context.new_cdp_session(page)
            tools.send("Performance.enable")
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-ready] #cards img")
            used = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
            times.append(used["ProcessTime"] if options.processor_time else page.evaluate("performance.now()") / 1000)
            page.close()
    ours = f"{path.stat().st_size / 1e6:.1f} MB, drawn {seconds(np.array(times))} after opening"
    yield f"The report of {rows:,} rows, in Chromium", ours, "", "", "< 15 MB, 2 s"
