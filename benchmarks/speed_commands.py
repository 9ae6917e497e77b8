"""Whole commands, each in a process of its own."""

import subprocess
import sys
from functools import partial

from timing import command_peak, interleaved, ratio, seconds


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
