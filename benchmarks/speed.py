"""Every speed target, each measured beside its comparison in interleaved repeats.

python benchmarks/speed.py [--data DATA_DIR] [--photos TABLE] [--device D] [--repeats N] [--processor-time] [PART ...]
"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import speed_audit
import speed_commands
import speed_default
import speed_embedding
import speed_explorer
import speed_feeding
import speed_losses
import speed_training
import timing
import torch

from concept_geom.cli.app import keep_freed_memory
from concept_geom.models.devices import half_precision, pick_device

PARTS = {
    "losses": speed_losses.losses,
    "epoch": speed_training.epoch,
    "fastai": speed_training.beside_fastai,
    "embedding": speed_embedding.embedding,
    "bytes": speed_default.without_bfloat16,
    "serving": speed_default.serving,
    "feeding": speed_feeding.feeding,
    "audit": speed_audit.many_rows,
    "wide": speed_audit.many_features,
    "concepts": speed_audit.many_concepts,
    "report": speed_audit.report,
    "streaming": speed_commands.streaming,
    "start": speed_commands.start,
    "explorer": speed_explorer.explorer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, help="holds pointing04/; without it, drawn JPEG files stand in")
    parser.add_argument("--photos", type=Path, help="a table with an image column, to embed; or drawn files stand in")
    parser.add_argument("--device", default="auto", type=pick_device)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--processor-time", action="store_true", help="in place of the clock's, on a busy machine")
    options = parser.parse_args()
    timing.CLOCK = timing.processor_time if options.processor_time else timing.CLOCK
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    keep_freed_memory()  # as the command line does; both sides of each comparison get it
    precision = half_precision(options.device) or torch.float32
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads, {options.device}, {precision}, {torch.__version__}"
    )
    print("\n| Work | Ours | Beside | Ratio: median (range) | Target |\n|---|---|---|---|---|")
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CONCEPT_GEOM_CACHE"] = f"{folder}/cache"
            for row in PARTS[name](options, Path(folder)):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
