"""Embedding a folder, beside the loop that a user would write."""

import os
import tempfile
from functools import partial

import numpy as np
import plain_embedding
import torch
from plain_embedding import paths_in
from speed_training import drawn_photos
from timing import interleaved, ratio, run_python, seconds

from concept_geom.data.inputs.base import chunks
from concept_geom.data.sources import as_inputs
from concept_geom.models.encoders.encoder import make_encoder
from concept_geom.models.encoders.features import batch_rows, computed_features

ENCODERS = {"ResNet-50": "timm:resnet50.a1_in1k", "DINOv2-S": "hf:facebook/dinov2-small"}
SAMPLE = 240  # images, for the comparison with the bare forward pass on a processor


def table_of(options, folder):
    return options.photos or drawn_photos(folder)


def beside_plain_loop(name, encoder, table, options, folder):
    """Two whole commands, each from its start, and ours with an empty cache."""
    ours_file, plain_file = folder / "ours.npy", folder / "plain.npy"
    command = "-m", "concept_geom", "embed", encoder, table, "--out", ours_file, "--device", options.device
    embed = partial(run_python, *command, "--overwrite")

    def cold():
        os.environ["CONCEPT_GEOM_CACHE"] = tempfile.mkdtemp(dir=folder)
        embed()

    plain = partial(run_python, plain_embedding.__file__, encoder, table, plain_file, options.device)
    ours, again, theirs = interleaved(options.repeats, cold, embed, plain)
    cosines = torch.cosine_similarity(*(torch.from_numpy(np.load(file)) for file in (ours_file, plain_file)))
    beside = f"the plain loop, {seconds(theirs)}"
    yield f"`embed`, {name}, {len(cosines):,} files", seconds(ours), beside, ratio(theirs / ours), "≥ 2.5× or 1.3×"
    yield "The same again, from the cache", seconds(again), "", "", ""
    yield "The cosine with the plain loop that 99% reach", f"{cosines.quantile(0.01):.4f}", "", "", "> 0.99"


def beside_forward_pass(name, choice, paths, options):
    """Files to features, beside the same network on batches that are already on the device."""
    inputs, rows = as_inputs(paths), np.arange(len(paths))
    encoder = make_encoder(choice, inputs, frozen=True, precision="auto").to(options.device)
    reader, forward = inputs.reader(encoder.preprocessing), encoder.quickened()
    ready = [
        reader(part).to(options.device) for part in chunks(rows, batch_rows(encoder.preprocessing, options.device))
    ]
    forward(ready[0])
    ours, bare = interleaved(
        options.repeats,
        lambda: list(computed_features(encoder, encoder.preprocessing, inputs, rows)),
        lambda: list(map(forward, ready)),
    )
    beside = f"its forward pass, {seconds(bare)}"
    yield f"Files to features, {name}, {len(rows)} files", seconds(ours), beside, ratio(bare / ours, "{:.0%}"), "≥ 90%"


def embedding(options, folder):
    table = table_of(options, folder)
    paths = paths_in(table)
    sample = paths[:: -(-len(paths) // SAMPLE)] if options.device.type == "cpu" else paths
    for name, encoder in ENCODERS.items():
        yield from beside_forward_pass(name, encoder, sample, options)
        yield from beside_plain_loop(name, encoder, table, options, folder)
