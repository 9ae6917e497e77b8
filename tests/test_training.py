"""Awkward data, and users' own pieces."""

import numpy as np
import pandas as pd
import pytest
import torch
from fastai.callback.core import Callback
from torch import nn

import concept_geom as cg

pytestmark = [pytest.mark.filterwarnings("ignore:.*hardly been learned"), pytest.mark.usefixtures("blank_plots")]


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_a_concept_labeled_in_5_percent_of_rows_is_learned(three_kinds):
    labels, vectors = three_kinds
    sparse = labels.assign(size=labels["size"].where(labels.index % 20 == 0))
    model = cg.fit(cg.read(sparse, ["animal", "size"], embeddings=vectors), epochs=40)
    assert (model.predict(vectors)["size"] - labels["size"]).abs().mean() < 0.7  # a constant answer gets 1.75


def test_a_class_of_one_row_and_a_last_batch_of_one():
    labels = pd.DataFrame(
        {"animal": ["cat", "dog"] * 16 + ["yak"] + ["cat"] * 3, "split": ["train"] * 33 + ["valid", "test", "test"]}
    )
    images = np.random.default_rng(0).integers(0, 255, (36, 8, 8), np.uint8)
    model = cg.fit(cg.read(labels, "animal", images=images), epochs=2, batch_size=16)
    assert model.concepts["animal"].classes == ("cat", "dog", "yak") and len(model.predict(images[:1])) == 1


def test_test_rows_never_influence_training(three_kinds):
    labels, vectors = three_kinds
    labels = labels.assign(split=np.where(labels.index < 450, "train", "test"))
    spoiled = labels.assign(
        size=labels["size"].where(labels.index < 450, 1e3), animal=labels.animal.where(labels.index < 450, "ant")
    )
    first = cg.fit(cg.read(labels, ["animal", "size"], embeddings=vectors), epochs=3)
    with pytest.warns(cg.ConceptWarning, match="No training row has the animal 'ant'"):
        second = cg.fit(
            cg.read(spoiled, ["animal", "size"], embeddings=np.r_[vectors[:450], 9 - vectors[450:]]), epochs=3
        )
    assert same_weights(first, second) and first.concepts == second.concepts
    assert first.predict(vectors, confidence=True).equals(second.predict(vectors, confidence=True))


def test_the_seed_decides_the_result():
    data = cg.read("sprites", "color", rows=150)
    first, again, other = (cg.fit(data, epochs=1, size=8, seed=seed, device="cpu") for seed in (1, 1, 2))
    assert same_weights(first, again) and not same_weights(first, other)


@pytest.mark.parametrize(("value", "cause"), [(torch.nan, "loss became nan"), (0.0, "collapsed")])
def test_a_broken_run_stops_and_keeps_its_last_good_checkpoint(three_kinds, tmp_path, value, cause):
    class Sabotage(Callback):
        def after_step(self):
            for weight in self.model.parameters() if self.epoch == 1 else []:
                weight.data.fill_(value)

    data = cg.read(three_kinds[0], "animal", embeddings=three_kinds[1])
    with pytest.raises(cg.TrainingError, match=cause):
        cg.train(data, tmp_path, epochs=3, cbs=[Sabotage()])
    assert same_weights(cg.train(data, tmp_path, epochs=3, resume=True), cg.fit(data, epochs=3))


def test_more_axes_than_features_are_refused(three_kinds):
    with pytest.raises(cg.InputError, match="3 axes, but the encoder gives only 2"):
        cg.concept_learner(cg.read(three_kinds[0], "animal", embeddings=three_kinds[1]), encoder=nn.Linear(24, 2))


def test_fit_is_short_for_the_learner(three_kinds):
    data = cg.read(three_kinds[0], ["animal", "size"], embeddings=three_kinds[1])
    learn = cg.concept_learner(data)
    learn.fit_one_cycle(3)
    assert any(isinstance(callback, cg.BasisRefresh) for callback in learn.cbs)
    assert same_weights(learn.to_model(), cg.fit(data, epochs=3))
    assert learn.validate()[1] == pytest.approx(learn.to_model().history.animal_accuracy.iloc[-1])


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU())

    def forward(self, x):
        return self.patches(x).view(len(x), 32, -1).transpose(1, 2)


def test_an_own_backbone_loss_and_extra_term(photos, tmp_path):
    data, seen = cg.read(photos / "labels.csv", ["color", "scale"]), []

    def own_loss(z, y):
        seen.append((z.shape[1], y.dtype))
        return cg.supcon_loss(z, y, temperature=0.05)

    def extra(z, y):
        seen.append((tuple(z), tuple(y)))
        return 1e-3 * z["scale"].square().mean()

    model = cg.fit(data, encoder=Tokens(), loss={"color": own_loss}, extra_loss=extra, epochs=10, lr=0.02)
    assert set(seen) == {(3, torch.int64), (("color", "scale"), ("color", "scale"))}
    assert model.evaluate(data)["concepts"]["color"]["accuracy"] > 0.9
    model.save(tmp_path)
    with pytest.raises(cg.InputError, match=r"encoder=Tokens\(\)"):
        cg.load(tmp_path)
    assert cg.load(tmp_path, encoder=Tokens()).predict(data).equals(model.predict(data))


def test_a_frozen_encoder_runs_once_and_stays_as_it_was(photos, tmp_path):
    data, backbone, rows = cg.read(photos / "labels.csv", "color"), Tokens(), []
    before = backbone.patches[0].weight.clone()
    backbone.register_forward_hook(lambda module, x, output: rows.append(len(output)))
    model = cg.train(data, tmp_path, encoder=backbone, freeze=True, epochs=10)
    assert sum(count for count in rows if count > 2) == 240  # two fixed rows check that it still computes the same
    assert torch.equal(backbone.patches[0].weight, before)
    torch.testing.assert_close(model.embed(data), model.embed(data.pictures(range(240))), atol=1e-4, rtol=0)
    assert cg.load(tmp_path, encoder=Tokens()).evaluate(data)["concepts"]["color"]["accuracy"] > 0.9


def test_a_torch_dataset_keeps_its_transforms_and_the_refresh_avoids_them(three_kinds, monkeypatch):
    monkeypatch.setenv("CONCEPT_GEOM_WORKERS", "0")  # a worker's draws would not be counted here
    labels, vectors = three_kinds
    draws = []

    class Rows(torch.utils.data.Dataset):
        def __init__(self, rows, noise=0):
            self.rows, self.noise = rows, noise

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, place):
            row = self.rows[place]
            draws.append(self.noise)
            size = None if row % 3 == 0 else labels["size"][row]
            return torch.tensor(vectors[row]) + self.noise * torch.randn(24), {
                "animal": labels.animal[row],
                "size": size,
            }

    parts = {"train": Rows(range(400), 0.1), "valid": Rows(range(400, 500)), "test": Rows(range(500, 600))}
    data = cg.read(parts, ["animal", "size"], clean=Rows(range(400)))
    draws.clear()
    model = cg.fit(data, epochs=5, batch_size=50)
    assert draws.count(0.1) == 5 * 400 and same_weights(model, cg.fit(data, epochs=5, batch_size=50))
    assert model.evaluate(data)["rows"] == 100 and model.predict(vectors).animal.tolist() == labels.animal.tolist()


def test_fastai_dataloaders_keep_their_transforms_and_split(photos):
    from fastai.vision import all as vision

    table = pd.read_csv(photos / "labels.csv")
    loaders = vision.DataBlock(
        (vision.ImageBlock, vision.CategoryBlock, vision.RegressionBlock),
        n_inp=1,
        getters=[vision.ColReader("image", pref=f"{photos}/"), vision.ColReader("color"), vision.ColReader("scale")],
        splitter=vision.IndexSplitter(range(200, 240)),
        item_tfms=[vision.Resize(12), vision.FlipItem()],
        batch_tfms=[vision.Brightness(p=1), vision.Normalize.from_stats(*vision.imagenet_stats, cuda=False)],
    ).dataloaders(table, bs=40, num_workers=0, device="cpu")
    data = cg.read(loaders, ["color", "scale"])
    assert len(data.rows("valid")) == 40 and sorted(data.labels.color) == sorted(table.color)

    model = cg.fit(data, epochs=6, device="cpu")
    batch, rows = loaders.valid.one_batch()[0], data.rows("train")[:20]
    torch.testing.assert_close(model.embed(data)[data.rows("valid")], model.embed(batch.as_subclass(torch.Tensor)))
    clean, augmented = data.inputs.reader(model.preprocessing), data.inputs.training_reader(model.preprocessing)
    assert torch.equal(clean(rows), clean(rows[::-1]).flip(0)) and not torch.equal(clean(rows), augmented(rows))
    with pytest.warns(cg.ConceptWarning, match="validation rows"):
        assert model.evaluate(data)["concepts"]["color"]["accuracy"] > 0.9


def test_a_plain_loop_ends_in_from_parts(three_kinds):
    labels, vectors = three_kinds
    torch.manual_seed(0)
    data, x = cg.read(labels, "size", embeddings=vectors), torch.tensor(vectors)
    train, y = data.rows("train"), torch.tensor(data.column("size"))
    encoder, pool = nn.Linear(24, 8), cg.OrthogonalPooling(8, {"size": 1})
    optimizer = torch.optim.Adam(encoder.parameters(), 0.03)
    for _ in range(15):
        pool.refresh(encoder(x[train]))
        for rows in np.array_split(train, 6):
            optimizer.zero_grad()
            cg.rnc_loss(pool(encoder(x[rows]))["size"], y[rows]).backward()
            optimizer.step()
    assert cg.ConceptModel.from_parts(encoder, pool, data).evaluate(data)["concepts"]["size"]["mae"] < 0.1


def test_confidences_match_accuracy_on_noisy_classes():
    random = np.random.default_rng(0)
    classes = random.integers(5, size=4000)
    vectors = 0.3 * random.normal(size=(5, 40))[classes] + random.normal(size=(4000, 40))
    data = cg.read(pd.DataFrame({"kind": classes}), "kind:categorical", embeddings=vectors)
    model, test = cg.fit(data, epochs=8, balance="kind"), data.rows("test")
    predicted = model.predict(vectors[test], confidence=True)
    assert abs(predicted.kind_confidence.mean() - (predicted.kind == classes[test]).mean()) < 0.05
    np.testing.assert_allclose(model.predict_proba(vectors[test])["kind"].max(axis=1), predicted.kind_confidence)


def test_the_paper_preset_is_the_authors_recipe():
    class Watch(Callback):
        order, rates = 70, []

        def before_step(self):
            self.rates.append(self.opt.hypers[0]["lr"])
            self.batch, self.z, self.terms = (*self.xb, *self.yb), self.pred, self.loss_func.last_terms
            self.optimizer = self.opt.opt
            assert torch.cat([weight.grad.flatten() for weight in self.model.parameters()]).norm() < 1.001

    data, watch = cg.read("sprites", ["color", "scale"], rows=200), Watch()
    options = {"epochs": 2, "size": 8, "batch_size": 32, "epoch_rows": 100, "temperature": {"scale": 1}}
    model = cg.fit(data, cbs=watch, preset="paper-set2", device="cpu", **options)
    assert watch.rates == pytest.approx(1e-4 * (1 + np.cos(np.pi * np.arange(6) / 6)) / 2, rel=1e-4)
    assert type(watch.optimizer) is torch.optim.Adam and watch.optimizer.param_groups[0]["weight_decay"] == 0.01

    x, codes, rows = watch.batch
    clean = data.inputs.reader(model.preprocessing)(rows[:32].numpy()) / 255
    assert torch.equal(x[:32], clean) and (x[32:] != clean).flatten(1).any(1).all()
    assert torch.equal(codes[:32], codes[32:])
    theirs = 0.02 * (2 / 0.07) * cg.supcon_loss(watch.z["color"], codes[:, 0])
    torch.testing.assert_close(watch.terms, [theirs, cg.rnc_loss(watch.z["scale"], codes[:, 1], temperature=1)])
    assert model.evaluate(data)["selection"]["by"] == "spearman"
