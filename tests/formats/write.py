"""Saves tiny models, each with its inputs and answers, for later releases to open.

    python tests/formats/write.py tests/formats/3 images vectors

It uses public names only, so it also runs on an earlier release, or under another version of transformers.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers as hf
from fastai.callback.core import Callback

import concept_geom as cg

SMALL = dict(hidden_size=8, num_hidden_layers=4, num_attention_heads=2, image_size=8, patch_size=4)
# Each was renamed in its own way: split weights and registers; moved layers; a lost wrapper and no class token.
TRANSFORMERS = {
    "images": lambda: hf.Dinov2WithRegistersConfig(**SMALL, mlp_ratio=1, use_swiglu_ffn=True, initializer_range=0.3),
    "vit": lambda: hf.ViTConfig(**SMALL, intermediate_size=8, initializer_range=0.3),
    "siglip": lambda: hf.SiglipVisionConfig(**SMALL, intermediate_size=8),
}


def rows():
    """Labels, and pictures of 8 × 8 that show them."""
    random = np.random.RandomState(0)
    color = random.randint(3, size=60)
    light = random.rand(60).round(2)
    pixels = 100 * np.eye(3)[color, None, None] + 100 * light[:, None, None, None] + 50 * random.rand(60, 8, 8, 3)
    labels = {"color": np.array(["red", "green", "blue"])[color], "light": light}
    return pd.DataFrame(labels).assign(split=["train"] * 40 + ["valid", "test"] * 10), pixels.astype(np.uint8)


def pictures():
    labels, pixels = rows()
    return cg.read(labels, ["color", "light"], images=pixels)


def save_encoder(config, folder):
    torch.manual_seed(0)
    hf.AutoModel.from_config(config).save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(folder)
    return f"hf:{folder}"


def write_model(name, folder):
    """A repaired transformer, or for `vectors` a repair on top of a trained model."""
    labels, inputs = rows()
    if name == "vectors":
        inputs = inputs.reshape(60, 4, 16, 3).mean(2).reshape(60, 12).astype(np.float32)
        data = cg.read(labels, ["color", "light"], embeddings=inputs)
        encoder = cg.fit(data, epochs=1, device="cpu")
    else:
        data = pictures()
        encoder = save_encoder(TRANSFORMERS[name](), "tiny")
    model = cg.repair(data, encoder=encoder, device="cpu", precision="float32")
    model.save("model")
    for file in ("model.json", "model.safetensors"):
        shutil.copy(Path("model", file), folder)
    np.save(folder / "inputs.npy", inputs[:6])
    model.predict(inputs[:6], True, unknown=0.2).to_json(folder / "predictions.jsonl", orient="records", lines=True)


class Stopped(Exception):
    pass


class Stop(Callback):
    """Ends a run before its second epoch, with the length of each weight and of its momentum, which no name changes."""

    def before_batch(self):
        if self.epoch == 1:
            moments = self.opt.opt.state.items()
            self.lengths = sorted([weight.norm().item(), own["exp_avg"].norm().item()] for weight, own in moments)
            raise Stopped("after one epoch")


def train_one_epoch(out, resume=False):
    """Fine-tunes a ViT from the working folder, until `Stop` says what the optimizer holds."""
    config = hf.ViTConfig(**SMALL | {"num_hidden_layers": 1}, intermediate_size=8)
    settings = dict(epochs=2, batch_size=20, lr=0.01, warm_start=False, device="cpu", precision="float32")
    stop = Stop()
    with contextlib.suppress(Stopped):
        cg.train(pictures(), out, resume=resume, cbs=[stop], encoder=save_encoder(config, "tiny"), **settings)
    return stop.lengths


def write_checkpoint(folder):
    (folder / "moments.json").write_text(json.dumps(train_one_epoch("run")))
    shutil.copytree("run/checkpoint", folder / "checkpoint")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name).resolve()
        folder.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write_checkpoint(folder) if name == "unfinished" else write_model(name, folder)
