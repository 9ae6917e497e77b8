"""The default encoder on a processor without bfloat16, and its export beside `predict`.

A processor that has bfloat16 leaves it unused: the libraries are told to act as on an older one, on both sides.
"""

import json
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import plain_embedding
import timing
import torch
from speed_training import drawn_photos
from timing import interleaved, ratio, run_command, run_python, seconds

from concept_geom.cli.app import keep_freed_memory
from concept_geom.data.inputs.images import Images
from concept_geom.models.encoders.depths import at_depths
from concept_geom.models.encoders.encoder import SHORT_NAMES, make_encoder
from concept_geom.models.encoders.features import computed_features

SIGLIP, OUR_SIZE = SHORT_NAMES["siglip"]
SIZES = OUR_SIZE, 224  # the second is the model's own
NO_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"}
ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
SAMPLE = 48  # files, for the loops without their start


def print_loop_times(table, repeats, clock):
    """Ours, then the plain loop at each size. Libraries read their variables once, so this gets a process."""
    keep_freed_memory()
    timing.CLOCK = timing.processor_time if clock == "processor_time" else timing.CLOCK
    paths = plain_embedding.paths_in(table)
    paths = paths[:: max(1, len(paths) // SAMPLE)][:SAMPLE]
    encoder = at_depths(make_encoder("siglip", Images(paths), frozen=True, precision="auto"))
    encoder.quickened()(encoder.example(1))
    works = [lambda: list(computed_features(encoder, encoder.preprocessing, Images(paths), np.arange(len(paths))))]
    for size in SIZES:
        works.append(partial(plain_embedding.loop, *plain_embedding.load(SIGLIP, "cpu", size), paths, "cpu"))
    print(json.dumps((interleaved(int(repeats), *works) / len(paths)).tolist()))


def from_empty_cache(folder, *arguments, **variables):
    run_command(
        *arguments, "--device", "cpu", "--overwrite", CONCEPT_GEOM_CACHE=tempfile.mkdtemp(dir=folder), **variables
    )


def without_bfloat16(options, folder):
    table = options.photos or drawn_photos(folder, 1000)
    for name, variables in {"no bfloat16": NO_BFLOAT16, "only AVX2": ONLY_AVX2}.items():
        arguments = __file__, table, options.repeats, timing.CLOCK.__name__
        ours, *plain = np.array(json.loads(run_python(*arguments, **variables)))
        for size, theirs in zip(SIZES, plain):
            beside = f"the plain loop at {size} px, {seconds(theirs)}"
            yield f"SigLIP, file to features, {name}", seconds(ours), beside, ratio(theirs / ours), "≥ 2×"

    files = folder / "ours.npy", folder / "plain.npy"
    ours, theirs = interleaved(
        options.repeats,
        partial(from_empty_cache, folder, "embed", "siglip", table, "--out", files[0], **NO_BFLOAT16),
        partial(run_python, plain_embedding.__file__, SIGLIP, table, files[1], "cpu", OUR_SIZE, **NO_BFLOAT16),
    )
    cosines = torch.cosine_similarity(*(torch.from_numpy(np.load(file)) for file in files))
    beside = f"the plain loop at {OUR_SIZE} px, {seconds(theirs)}"
    yield f"`embed siglip`, {len(cosines):,} files, no bfloat16", seconds(ours), beside, ratio(theirs / ours), "≥ 2×"
    yield "The cosine with the plain loop that 99% reach", f"{cosines.quantile(0.01):.4f}", "", "", "> 0.99"


def serving(options, folder):
    """Whole commands, on images that `predict` doesn't have in its cache."""
    table = drawn_photos(folder / "photos", 1000)
    pd.read_csv(table).head(120).to_csv(few := table.with_name("few.csv"), index=False)
    run_command("repair", few, "-c", "person", "--out", folder / "run")
    run_command("export", folder / "run", "--out", folder / "model.onnx")
    for name, images in {"1 image": table.with_name("0.jpg"), "1,000 images": table.parent}.items():
        given = images, "--out", folder / "tags.csv"
        predict = partial(from_empty_cache, folder, "predict", folder / "run", *given)
        served, *predicted = interleaved(
            options.repeats,
            partial(run_python, folder / "serve_model.py", folder / "model.onnx", *given, "--overwrite"),
            predict,
            partial(predict, **NO_BFLOAT16),
        )
        for title, times in zip(("`predict`", "`predict` without bfloat16"), predicted):
            beside = f"{title}, {seconds(times)}"
            yield f"The export's script, {name}", seconds(served), beside, ratio(served / times), "≤ 1×"


if __name__ == "__main__":
    print_loop_times(*sys.argv[1:])
