"""Whole commands, each in a process of its own."""

from functools import partial

from speed_training import drawn_photos
from timing import command_peak, interleaved, ratio, run_command, run_python, seconds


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


def start(options, folder):
    """Each beside a process that only imports torch. A first round, which isn't counted, fills the caches."""
    table = drawn_photos(folder / "photos", 120)
    labels = table, "-c", "person"
    run_command("repair", *labels, "--out", folder / "repaired")
    run_command("train", *labels, "--epochs", 1, "--out", folder / "trained")
    image = table.with_name("0.jpg")
    embedded = table.parent, "--out", folder / "features.npy", "--overwrite"
    works = {
        "`import concept_geom`": (partial(run_python, "-c", "import concept_geom"), "< 0.33×"),
        "`concept-geom --help`": (partial(run_command, "--help"), "< 0.33×"),
        "`predict`, one image, a repair": (partial(run_command, "predict", folder / "repaired", image), "≤ 2×"),
        "`predict`, one image, a trained model": (partial(run_command, "predict", folder / "trained", image), "≤ 2×"),
        "`embed siglip`, 120 cached images": (partial(run_command, "embed", "siglip", *embedded), "≤ 1.5×"),
        "`embed` with the repair, the same": (partial(run_command, "embed", folder / "repaired", *embedded), "≤ 1.5×"),
    }
    bare = partial(run_python, "-c", "import torch")
    torch, *ours = interleaved(1 + options.repeats, bare, *(work for work, _ in works.values()))[:, 1:]
    for (name, (_, target)), times in zip(works.items(), ours):
        yield name, seconds(times), f"`import torch`, {seconds(torch)}", ratio(times / torch), target
