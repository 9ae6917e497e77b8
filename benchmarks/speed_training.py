"""Whole epochs, beside the encoder alone and beside stock fastai."""

import copy
import logging
import os
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import torch
from timing import interleaved, now, ratio, seconds, timed

import concept_geom as cg


def bare_steps(learn, steps):
    """Forward, backward and step on one resident batch, in the learner's own precision."""
    encoder, half = copy.deepcopy(learn.model.branches[0].encoder).train(), learn.model.compute_type
    x, optimizer = learn.dls.train.one_batch()[0] / 255, torch.optim.AdamW(encoder.parameters(), fused=True)

    def run():
        for _ in range(steps):
            with torch.autocast(x.device.type, half, enabled=half is not None):
                features = encoder(x)
            features.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return run


def epoch(options, _):
    """Each epoch, with its refresh and validation, is followed by a quarter as many bare steps."""
    from fastai.callback.core import Callback

    class Clock(Callback):
        order = 99

        def before_fit(self):
            self.count, self.times = len(self.dls.train), []
            self.bare = bare_steps(self.learn, self.count // 4)
            self.learn.logger = lambda _: None
            self.start = now()

        def after_epoch(self):
            self.times.append([now() - self.start, timed(self.bare) * self.count / (self.count // 4)])
            self.start = now()

    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    data = cg.read("sprites", ["shape", "scale"], rows=14_000)  # enough that the refresh reads its usual tenth
    always = "shift,scale,color,context,brightness,contrast,erase"  # the default set, as in its costly early epochs
    for encoder, target in (("small", "≥ 75%"), ("resnet18", "≥ 90%")):
        learn = cg.concept_learner(data, cbs=Clock(), encoder=encoder, augment=always, device=str(options.device))
        learn.fit(options.repeats)
        ours, bare = np.array(learn.clock.times).T
        yield (
            f"An epoch, {encoder}, 32 px",
            seconds(ours),
            f"its steps alone, {seconds(bare)}",
            ratio(bare / ours, "{:.0%}"),
            target,
        )


def drawn_photos(folder, count=2790):
    folder.mkdir(exist_ok=True)
    data = cg.read("sprites", ["color", "x"], rows=count)
    for row, picture in enumerate(data.pictures(range(len(data)))):
        picture.resize((384, 288)).save(folder / f"{row}.jpg")
    table = pd.DataFrame({"image": [f"{row}.jpg" for row in range(len(data))], "person": data.labels.color})
    table.assign(split=np.where(table.index % 2, "train", "test")).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def beside_fastai(options, folder):
    """Both sides read the table, decode the files, augment, train a classifier of the person, and validate."""
    from fastai.vision import all as vision

    logging.getLogger("concept_geom").setLevel(logging.WARNING)
    path = options.data / "pointing04/labels.csv" if options.data else drawn_photos(folder)
    files = "Pointing'04" if options.data else "drawn JPEG files"

    def learner(encoder, size):
        os.environ["CONCEPT_GEOM_CACHE"] = tempfile.mkdtemp(dir=folder)
        return cg.concept_learner(cg.read(path, "person"), encoder=encoder, size=size, device=str(options.device))

    def stock(like):
        encoder, batch = like.model.branches[0].encoder, like.dls.train.bs
        table = pd.read_csv(path).assign(split=like.plan.data.split).query("split != 'test'")
        loaders = vision.ImageDataLoaders.from_df(
            table.assign(valid=table.split == "valid"),
            path.parent,
            fn_col="image",
            label_col="person",
            valid_col="valid",
            item_tfms=vision.Resize(encoder.preprocessing.shape[1:], method="squish"),
            batch_tfms=vision.aug_transforms(do_flip=False),
            bs=batch,
            device=options.device,
        )
        network = copy.deepcopy(encoder.network).to(memory_format=torch.contiguous_format)
        learn = vision.Learner(loaders, torch.nn.Sequential(network, torch.nn.Linear(encoder.width(), loaders.c)))
        with learn.no_bar(), learn.no_logging():
            (learn.to_fp16() if options.device.type == "cuda" else learn).fit_one_cycle(10)

    for encoder, size, target in (("small", 32, "≥ 3×"), ("resnet18", 32, "≥ 1.5×")):
        like = learner(encoder, size)
        works = [lambda e=encoder, s=size: learner(e, s).fit_one_cycle(10), partial(stock, like)]
        ours, theirs, bare = interleaved(options.repeats, *works, bare_steps(like, len(like.dls.train)))
        beside = f"stock fastai, {seconds(theirs)}; the steps alone, {seconds(10 * bare)}"
        yield f"Ten epochs on {files}, {encoder}, {size} px", seconds(ours), beside, ratio(theirs / ours), target
