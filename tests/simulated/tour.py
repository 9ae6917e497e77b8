"""Every command and public name, on the simulated devices. `test_devices.py` runs this in a process of its own.

python -m pytest tests/simulated/tour.py
"""

import copy
import runpy
from pathlib import Path

import device as simulated
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from fastai.callback.core import Callback
from matplotlib import pyplot
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import concept_geom as cg
from concept_geom.data.augment import TRANSFORMS
from concept_geom.settings import METHODS
from concept_geom.training.separate import trial

pytestmark = [pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")]
ROWS = 90
CLASSES = ["-c", "color", "-c", "side"]
QUICK = {"epochs": 1, "batch_size": 32}


@pytest.fixture(scope="module", params=[("sim:0", torch.float64), ("sim:1", torch.float32)], ids=["float64", "float32"])
def gpu(request):
    """A device with float64, in a program that makes that its default type; and a device without."""
    name, default = request.param
    torch.set_default_dtype(default)
    yield torch.device(name)
    torch.set_default_dtype(torch.float32)


@pytest.fixture(autouse=True)
def surroundings(gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONCEPT_GEOM_CACHE", str(tmp_path / "cache"))  # or another test's features would be found
    # Painting the plots would take most of the time.
    monkeypatch.setattr(pyplot.Figure, "savefig", lambda _, file, **__: Image.new("L", (1, 1)).save(file, "png"))
    monkeypatch.setattr(trial, "_STEPS", 4)
    monkeypatch.setattr(trial, "_FOLDS", 2)
    monkeypatch.setattr(trial, "_MOST_HELD", 30)
    monkeypatch.setattr(trial, "_BATCH", 30)
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Images of 12 px with a colored bar: at one of three sides, of some length, and at some turn of no effect."""
    folder = tmp_path_factory.mktemp("bars")
    random = np.random.default_rng(0)
    rows = np.arange(ROWS)
    labels = pd.DataFrame({"image": [f"{row}.png" for row in rows], "length": random.integers(5, 13, ROWS) + 0.5})
    labels["color"] = np.array(["red", "green", "blue"])[rows % 3]
    labels["side"] = np.array(["top", "middle", "bottom"])[rows // 3 % 3]
    labels["turn"] = random.uniform(0, 360, ROWS)
    for row in rows:
        pixels = random.integers(0, 90, (12, 12, 3), np.uint8)
        pixels[row // 3 % 3 * 4 :][:4, : int(labels.length[row]), row % 3] = 255
        Image.fromarray(pixels).save(folder / labels.image[row])
    labels.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def data(table):
    return cg.read(table, ["color", "length:continuous", "turn:circular=360"])


@pytest.fixture(scope="module")
def grid(table):
    return cg.read(table, ["color", "side"])


@pytest.fixture(scope="module")
def pixels(table):
    images = [np.asarray(Image.open(table.parent / f"{row}.png")) for row in range(ROWS)]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """The names of a tiny transformer and a tiny timm network, with random weights."""
    import timm

    vit = tmp_path_factory.mktemp("vit")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    transformers.ViTModel(transformers.ViTConfig(image_size=12, patch_size=4, **sizes)).save_pretrained(vit)
    transformers.ViTImageProcessor(size={"height": 12, "width": 12}).save_pretrained(vit)
    resnet = tmp_path_factory.mktemp("resnet")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), resnet, safe_serialization=True)
    return {"hf": f"hf:{vit}", "timm": f"timm:{resnet}"}


def backbone():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Flatten())


def on(gpu, module):
    return all(weight.device == gpu for weight in module.state_dict().values())


@pytest.fixture(scope="module")
def command(cli, gpu):
    """Runs a command, which must succeed, and must compute on the device if it takes one."""

    def run(name, *arguments):
        takes_device = name not in ("export", "cache")
        simulated.work.clear()
        outcome = cli(name, *arguments, *["--device", gpu] * takes_device)
        assert outcome.code == 0, outcome.err
        assert not takes_device or simulated.work["addmm"] + simulated.work["native_batch_norm"] > 0
        return outcome

    return run


@pytest.fixture(scope="module")
def model(gpu, data):
    return cg.fit(data, encoder=backbone(), augment=list(TRANSFORMS), device=gpu, **QUICK)


# The devices themselves


def test_the_devices_refuse_what_gpus_refuse(gpu):
    x = torch.ones(2, dtype=torch.float32, device=gpu)
    for fault in (
        lambda: x + torch.ones(2),
        x.numpy,
        lambda: np.asarray(x),
        lambda: x.normal_(generator=torch.Generator()),
    ):
        with pytest.raises((RuntimeError, TypeError), match="sim:"):
            fault()
    maps = torch.ones(2, 2, 2, 2, dtype=torch.float32, device="sim:1").contiguous(memory_format=torch.channels_last)
    norm = nn.BatchNorm2d(2).float().to("sim:1")
    for fault in (maps.double, lambda: x.cpu().to("sim:1", non_blocking=True), lambda: norm(maps)):
        with pytest.raises((RuntimeError, TypeError), match="sim:1"):
            fault()


# Commands


def test_the_commands_of_a_trained_run(command, table, pretrained):
    quick = ["--epochs", 1, "--batch-size", 32]
    command("train", table, "-c", "color", "--encoder", pretrained["timm"], "--size", 12, *quick, "--out", "run")
    command("evaluate", "run", table)
    command("predict", "run", table, "--out", "answers.csv")
    command("embed", "run", table, "--out", "features.npy")
    command("edit", "run", table.parent / "0.png", "--set", "color=blue", "--gallery", table)
    command("extend", "run", table, "-c", "side", "--strategy", "finetune", *quick, "--out", "more")
    command("cache")
    on_cpu = cg.load("run", device="cpu").embed(cg.read(table, "color"), precision="float32")
    assert np.allclose(np.load("features.npy"), on_cpu, atol=1e-2) and len(pd.read_csv("answers.csv")) == ROWS


def test_the_commands_of_pretrained_encoders(command, table, pretrained):
    command("embed", pretrained["timm"], table, "--size", 12, "--out", "features.npy")
    command("audit", table, *CLASSES, "--encoder", pretrained["hf"], "--out", "audit")
    command("repair", table, *CLASSES, "--encoder", pretrained["hf"], "--unlabeled", table.parent, "--out", "run")
    command("predict", "run", table, "--accept", 0.5, "--out", "answers.csv")
    answers = pd.read_csv("answers.csv")
    assert (answers.color == pd.read_csv(table).color).mean() > 0.8 and answers.color_accepted.any()
    assert np.load("features.npy").dtype == np.float32


def test_names(gpu, command, table, tmp_path):
    runpy.run_path(Path(__file__).parents[1] / "two_halves.py")["save_two_halves"](tmp_path / "both")
    named = ["-c", "color=red,green,blue", "-c", "light=left,right", "--encoder", tmp_path / "both"]
    command("repair", table, *named, "--out", "run")
    command("audit", table, *named, "--out", "audit")
    model = cg.load("run", gpu).extend("light=circle")
    assert on(gpu, model) and model.concepts["light"].classes == ("left", "right", "circle")
    assert len(model.search("red", model.embed(table.parent), k=3)) == 3


def test_a_repair_lists_and_accepts(gpu, grid, pretrained):
    model = cg.repair(grid, pretrained["hf"], device=gpu)
    assert "likelier" in model.suspects and model.predict(grid, accept=0.5).color_accepted.any()
    assert "color" in cg.audit(grid, encoder=pretrained["hf"], seen_per_value=2, device=gpu).collect


def test_labeling(gpu, command, table, pretrained, monkeypatch):
    monkeypatch.setattr("concept_geom.labeling.Server.serve_forever", lambda server: None)
    labels = pd.read_csv(table)
    half = labels.assign(image=[str(table.parent / name) for name in labels.image]).iloc[::2]
    half.to_csv("half.csv", index=False)
    options = ["--encoder", pretrained["hf"], "--unlabeled", table.parent, "--no-browser"]
    command("label", "half.csv", *CLASSES, *options, "--out", "run")
    labeling = cg.label(half, "again", "color", unlabeled=table.parent, encoder=pretrained["hf"], device=gpu)
    assert on(gpu, labeling.serve(browser=False)) and labeling.finish()
    assert len(labeling.session.batch()) == min(25, ROWS // 2)
    assert (cg.load("run").predict(table.parent / "1.png").color == labels.color[1]).all()


def test_the_commands_that_choose_their_own_sizes(command, table, small_demo):
    command("demo")
    command("sweep", table, *CLASSES, "--seen-per-value", 2, "--method", "heads", "--epochs", 1, "--out", "sweep")
    small = ["--rows", 60, "--size", 8, "--epochs", 1, "--seeds", 0]
    command("reproduce", "shapenet", "--only", "set 2, expansion", *small, "--out", "study")


# Training


@pytest.mark.parametrize("method", [name for name in METHODS if name != "expansion"])
def test_every_method_trains(gpu, grid, method):
    trained = cg.fit(grid, encoder=backbone(), method=method, device=gpu, **QUICK)
    assert on(gpu, trained) and trained.embed(grid).isfinite().all()


def test_a_run_resumes_and_a_learner_finishes(gpu, grid):
    class Stop(Callback):
        def before_epoch(self):
            if self.epoch == 1:
                raise KeyboardInterrupt

    settings = cg.Settings(encoder=backbone(), freeze=True, epochs=2, device=str(gpu))
    with pytest.raises(KeyboardInterrupt):
        cg.train(grid, "run", settings, cbs=[Stop()])
    assert len(cg.train(grid, "run", settings, resume=True).history) == 2
    learn = cg.concept_learner(grid, encoder=backbone(), device=gpu, **QUICK)
    learn.lr_find(num_it=3, show_plot=False, suggest_funcs=None)
    learn.fit_one_cycle(1)
    assert isinstance(learn.basis_refresh, cg.BasisRefresh) and on(gpu, learn.to_model())


def test_a_run_that_diverges_says_so(gpu, grid):
    with pytest.raises(cg.TrainingError):
        cg.fit(grid, encoder=backbone(), loss={"color": lambda z, y: z.sum() * torch.nan}, device=gpu, **QUICK)


def test_labels_that_need_float64_are_refused_without_it(pixels):
    seconds = cg.read(pd.DataFrame({"time": 1.7e9 + np.arange(ROWS)}), "time:continuous", images=pixels)
    with pytest.raises(cg.InputError, match="Subtract 17000000"):
        cg.fit(seconds, device="sim:1")


@pytest.mark.parametrize("loss", [cg.rnc_loss, cg.supcon_loss])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_losses_equal_the_cpu(gpu, loss, offset):
    z = torch.randn(20, 3, dtype=torch.float32, requires_grad=True)
    y = np.where(np.arange(20) == 3, np.nan, offset + np.arange(20) % 7)
    expected = loss(z, torch.from_numpy(y))
    for labels in (y, torch.from_numpy(y), torch.from_numpy(y - offset).float().to(gpu)):
        found = loss(z.to(gpu), labels)
        assert found.device == gpu and torch.allclose(found.cpu(), expected, atol=1e-5)
    assert torch.allclose(*(torch.autograd.grad(value, z)[0] for value in (found, expected)), atol=1e-5)


# A model


def test_a_model_reads_as_on_the_cpu(gpu, model, data, pixels):
    model.save("model")
    twin = cg.load("model", device="cpu", encoder=backbone())
    there = pixels[:8].to(gpu)
    assert on(gpu, model) and on(gpu, cg.load("model", device=gpu, encoder=backbone()))
    assert torch.allclose(model.embed(there), twin.embed(pixels[:8]), atol=1e-5)
    assert torch.allclose(model.forward(there).cpu(), twin(pixels[:8]), atol=1e-5)
    pd.testing.assert_frame_equal(model.predict(list(there), True, 0.1), twin.predict(pixels[:8], True, 0.1), atol=1e-3)
    assert np.allclose(model.predict_proba(there)["color"], twin.predict_proba(pixels[:8])["color"], atol=1e-4)
    assert model.evaluate(data)["rows"] == twin.evaluate(data)["rows"] > 0
    assert torch.equal(model.mean, twin.mean) and torch.equal(model.axes["turn"], twin.axes["turn"])
    color, turn = model.concepts["color"], model.concepts["turn"]
    assert isinstance(color, cg.Concept) and (color.name, color.kind, len(color.classes)) == ("color", "categorical", 3)
    assert 0 <= turn.low < turn.high and turn.period == 360
    assert model.preprocessing.shape == (3, 12, 12) and len(model.history) == 1


def test_features_and_labels_on_the_device_are_edited_there(gpu, model, data):
    def results(f, lengths):
        return [
            model.coefficients(f)["color"],
            model.edit(f, {"color": "red", "length": lengths}),
            model.edit(f, {"length": list(lengths)}),
            model.shift(f, {"turn": lengths}),
            model.transfer(f, f.flip(0), "color"),
            model.remove(f, "color"),
            model.add(f, f[0]),
            model.subtract(f, f[0]),
            model.reconstruct(f),
        ]

    features = model.embed(data.subset(np.arange(4)))
    lengths = torch.arange(6, 10).float()
    for found, expected in zip(results(features.to(gpu), lengths.to(gpu)), results(features, lengths)):
        assert found.device == gpu and torch.equal(found.cpu(), expected)
    with pytest.warns(cg.ConceptWarning, match="outside the trained range"):
        model.edit(features.to(gpu), {"length": 100 * lengths.to(gpu)})
    assert np.allclose(model.decode(model.compose({"length": lengths.to(gpu)}).to(gpu)).length, lengths, atol=1e-2)
    matches = model.search(features.to(gpu), features.to(gpu), k=1, where=lengths.to(gpu) > 7)
    assert matches.match.tolist()[2:] == [2, 3]


def test_a_model_grows_and_is_exported(gpu, command, model, table):
    wider = model.extend(cg.read(table, "side"), device=gpu, **QUICK)
    assert on(gpu, wider) and list(wider.concepts) == ["color", "length", "turn", "side"]
    labels = pd.read_csv(table)
    vectors = torch.tensor(pd.get_dummies(labels[["color", "side"]]).to_numpy(np.float32))
    vectors = (vectors + 0.1 * torch.randn_like(vectors)).to(gpu)
    old = torch.tensor((labels.color != "blue").to_numpy())
    repaired = cg.repair(cg.read(labels[old.numpy()], ["color", "side"], embeddings=vectors[old]), device=gpu)
    grown = repaired.extend(cg.read(labels[~old.numpy()], ["color", "side"], embeddings=vectors[~old]))
    assert on(gpu, grown) and (grown.predict(vectors).color == labels.color).mean() > 0.9
    if gpu.index == 0:  # an export is slow, and happens on the CPU
        assert model.export("model.onnx")["outputs"] == ["features", "color", "length", "turn", "color_familiarity"]
    else:
        cg.fit(cg.read(labels, "color", embeddings=vectors), device=gpu, **QUICK).save("run")
        command("export", "run", "--out", "run.onnx")


def test_everything_shows_itself(gpu, model, data, grid, pixels):
    options = {"encoder": backbone(), "device": gpu}
    report = cg.audit(grid, **options)
    study = cg.sweep(grid, [2], method="sum", **options, **QUICK)
    again = cg.reproduce("shapenet", only="set 2, expansion", rows=60, size=12, seeds=[0], **options, **QUICK)
    assert isinstance(report, cg.Audit) and isinstance(again, cg.Study) and isinstance(data, cg.ConceptData)
    assert report.to_dict() and len(report.cells) == 9 and report.mistakes is not None and len(study.table) == 1
    plots = cg.plot_concept(model, data, "turn"), cg.plot_history(model), cg.plot_audit(report), cg.plot_sweep(study)
    assert all(plot.has_data() for plot in plots)
    cg.plot_images(pixels[:2].to(gpu), ["a", "b"])
    assert all(shown._repr_html_() for shown in (model, data, study))
    assert "color" in cg.explore(model, data).controls and cg.explore(report)


# What a user has on the device already


def test_a_module_that_is_on_the_device_stays_there(gpu, grid):
    def unusual():
        """Compiled on one device, and in bfloat16 on the other."""
        module = backbone().to(gpu)
        return torch.compile(module, backend="eager") if gpu.index else module.bfloat16()

    own = unusual()
    before = copy.deepcopy(own.state_dict())
    pool = cg.OrthogonalPooling(36, {"color": 2, "side": 2}).float().to(gpu)
    assert len(cg.audit(grid, encoder=own).cells) == 9
    models = [cg.repair(grid, own), cg.ConceptModel.from_parts(own, pool, grid)]
    assert on(gpu, own) and all(torch.equal(before[key], weight) for key, weight in own.state_dict().items())
    models.append(cg.fit(grid, encoder=unusual(), **QUICK))
    for made in models:
        made.save("model", overwrite=True)
        for opener in (own, backbone().to(gpu)):
            opened = cg.load("model", encoder=opener)
            assert on(gpu, made) and on(gpu, opened) and torch.allclose(opened.embed(grid), made.embed(grid), atol=1e-5)


@pytest.mark.parametrize("kind", [torch.uint8, torch.float32, torch.bfloat16], ids=str)
def test_a_dataset_of_tensors_on_the_device(gpu, pixels, kind):
    x = pixels if kind == torch.uint8 else (pixels / 255).to(kind)
    colors = torch.arange(ROWS) % 3
    there = cg.read(TensorDataset(x.to(gpu), colors.to(gpu)), "color:categorical")
    here = cg.read(TensorDataset(x, colors), "color:categorical")
    assert there.labels.equals(here.labels) and (there.split == here.split).all()
    assert np.array_equal(there.column("color"), colors) and len(there.rows("test"))
    assert kind != torch.uint8 or there.pictures([0])[0].size
    trained = cg.fit(there, encoder=backbone(), device=gpu, **QUICK)
    assert torch.equal(trained.embed(TensorDataset(x.to(gpu))), trained.embed(here))
    assert torch.equal(trained.embed(x.to(gpu)), trained.embed(x))


def test_features_labels_and_predictions_on_the_device(gpu):
    levels = torch.stack([torch.arange(ROWS) % 3, torch.arange(ROWS) // 3 % 3], 1)
    features = nn.functional.one_hot(levels).flatten(1).float()
    features = (features + 0.1 * torch.randn_like(features)).to(gpu).requires_grad_()
    labels = {"a": levels[:, 0].to(gpu), "b": levels[:, 1].to(gpu)}
    frame = pd.DataFrame(levels.numpy(), columns=["a", "b"])
    concepts = ["a:categorical", "b:categorical"]

    answers = {"a": features[:, :3], "b": labels["b"]}
    report = cg.audit(features, labels, concepts, predictions=answers)
    expected = cg.audit(features.cpu(), frame, concepts, predictions={name: x.cpu() for name, x in answers.items()})
    assert report.cells.equals(expected.cells)
    assert np.array_equal(cg.read(frame, concepts, embeddings=features).vectors, features.numpy(force=True))

    fitted = cg.factorize(features, frame, concepts)
    assert (fitted.predict(features).to_numpy(int) == levels.numpy()).all()
    assert np.array_equal(fitted.compose(labels), fitted.compose(frame)) and fitted.levels["a"] == [0, 1, 2]

    classifier = cg.ConceptClassifier(calibrate=False).fit(features, levels.to(gpu))
    assert classifier.score(features, levels.to(gpu)) == 1 and len(classifier.transform(features)) == ROWS
    assert len(list(cg.HeldOutCells(2).split(features, levels.to(gpu)))) == 2

    pool = cg.OrthogonalPooling(6, {"a": 2, "b": 2}).to(gpu)
    pool.refresh(features)
    assert pool(features)["a"].device == pool.basis.device == gpu
    assert torch.allclose(pool.mean.float(), features.mean(0), atol=1e-5)
