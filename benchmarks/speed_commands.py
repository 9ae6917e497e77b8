"""Whole commands, each in a process of its own."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from timing import command_peak, interleaved, python, ratio, seconds

from concept_geom.data.inputs.mapped import write_rows

ONE_PASS = """
import sys, numpy as np
x = np.load(sys.argv[1], mmap_mode="r")
print(sum(x[start : start + 8192].T @ x[start : start + 8192] for start in range(0, len(x), 8192)).trace())
"""


def write_embeddings(folder, rows=1_000_000, width=768):
    random = np.random.default_rng(0)
    first, second = random.integers(60, size=(2, rows))
    u, v = 0.15 * random.standard_normal((2, 60, width), np.float32)
    parts = np.array_split(np.arange(rows), rows // 10_000)
    with (folder / "x.npy").open("wb") as file:
        noisy = (u[first[p]] + v[second[p]] + random.standard_normal((len(p), width), np.float32) for p in parts)
        write_rows(file, rows, noisy)
    pd.DataFrame({"a": first, "b": second}).to_csv(folder / "labels.csv", index=False)
    os.sync()  # or the first repeat would share the machine with the writing


def audit(options, folder):
    write_embeddings(folder)
    arguments = ["audit", folder / "labels.csv", "-c", "a", "-c", "b", "--embeddings", folder / "x.npy"]
    peaks = []
    ours, once = interleaved(
        options.repeats,
        lambda: peaks.append(command_peak(*arguments, "--out", folder / "audit", "--overwrite")),
        lambda: python(ONE_PASS, folder / "x.npy"),
    )
    yield "An audit of 1,000,000 × 768", seconds(ours), f"one XᵀX pass, {seconds(once)}", ratio(ours / once), "≤ 6×"
    yield "Its peak memory", f"{max(peaks):,.0f} MiB", "", "", "< 2 GiB"


def streaming(options, folder):
    """Sprites at 32 px take 3 kB a row in the cache. A process each, from a cold cache, once."""
    commands = {
        "train": lambda out: ["train", "sprites", "--epochs", 1, "--out", out],
        "predict": lambda out: ["predict", out, "sprites", "--out", out / "predictions.csv"],
        "embed": lambda out: ["embed", out, "sprites", "--out", out / "features.npy"],
    }
    for name, arguments in commands.items():
        peaks, sizes = [], (6_000, 60_000)

        def run(rows, arguments=arguments, peaks=peaks):
            peaks.append(command_peak(*arguments(folder / str(rows)), "--rows", rows, "--device", options.device))

        few, many = interleaved(1, *(partial(run, rows) for rows in sizes))[:, 0] / sizes * 1000
        cells = (f"{time:.2f} ms a row, {peak:,.0f} MiB" for time, peak in zip((many, few), peaks[::-1]))
        ours, beside = cells
        yield (
            f"`{name}`, 60,000 rows",
            ours,
            f"6,000 rows, {beside}",
            f"{peaks[1] / peaks[0]:.2f}× the memory",
            "flat",
        )


def start(options, _):
    def run(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    works = run("-c", "import torch"), run("-m", "concept_geom", "--help"), run("-c", "import concept_geom")
    torch, *ours = interleaved(1 + options.repeats, *works)[:, 1:]
    for name, times in zip(("`concept-geom --help`", "`import concept_geom`"), ours):
        yield name, seconds(times), f"`import torch`, {seconds(torch)}", ratio(times / torch), "< 0.33×"
