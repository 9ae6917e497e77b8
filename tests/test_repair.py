"""`repair`, and what a repaired model can do, as a user runs them."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import concept_geom as cg
from concept_geom.experiment.evaluation import Score

pytestmark = pytest.mark.usefixtures("blank_plots")
CONCEPTS = ("-c", "type", "-c", "colour")


def catalog(per_cell, seed=0, colours=6, noise=1.0):
    """Six types in six colours, whose features show the colour only faintly, and each item's own cut."""
    own, random = np.random.default_rng(9).normal(size=(2, 8, 48)), np.random.default_rng(seed)
    cells = np.tile(np.indices((6, colours)).reshape(2, -1).T, (per_cell, 1))
    vectors = own[0, cells[:, 0]] + 0.6 * own[1, cells[:, 1]] + noise * random.normal(size=(len(cells), 48))
    labels = pd.DataFrame({"type": np.array([*"ABCDEF"])[cells[:, 0]], "colour": np.array([*"stuvwxy"])[cells[:, 1]]})
    return labels, vectors.astype(np.float32), ((cells[:, 1] - cells[:, 0]) % 6 < 2) & (cells[:, 1] < 6)


def saved(folder, name, labels, vectors):
    labels.to_csv(folder / f"{name}.csv", index=False)
    np.save(folder / f"{name}.npy", vectors)
    return folder / f"{name}.csv", "--embeddings", folder / f"{name}.npy"


def accuracy(model, labels, vectors):
    return (model.predict(vectors)[list(labels)].to_numpy() == labels.to_numpy()).mean()


@pytest.fixture(scope="module")
def shop(cli, tmp_path_factory):
    """A RUN from labels of two colours a type, with a pool, and what the command printed."""
    folder, (labels, vectors, seen) = tmp_path_factory.mktemp("shop"), catalog(25)
    np.save(folder / "pool.npy", catalog(12, seed=1)[1])
    source = saved(folder, "labels", labels[seen], vectors[seen])
    outcome = cli("repair", *source, *CONCEPTS, "--unlabeled", folder / "pool.npy", "--out", folder / "run")
    assert outcome.code == 0, outcome.err
    return folder / "run", outcome


def test_the_command_shows_before_and_after_and_says_where_from(cli, shop):
    run, outcome = shop
    unseen = json.loads((run / "metrics.json").read_bytes())["repair"]["unseen"]
    assert unseen["source"] == "cross-validation" and "432 unlabeled" in outcome.err
    assert (colour := unseen["concepts"]["colour"])["repaired"] > colour["probe"] + 0.2
    after = Score(colour["plain"]["repaired"], *colour["plain"]["intervals"]["repaired"])
    assert f"{colour['plain']['probe']:.0%} -> {after.text()} on unseen cells, estimated" in outcome.out
    assert sum(line.startswith("  ") for line in outcome.out.splitlines()) <= 2 * 2 + 1  # and the command
    assert cli(*shlex.split(outcome.out.splitlines()[-1])[1:]).code == 0


def test_evaluate_splits_seen_from_unseen_and_confidences_hold(cli, shop, tmp_path):
    labels, vectors, seen = catalog(15, seed=2)
    metrics = cli("evaluate", shop[0], *saved(tmp_path, "new", labels, vectors), "--json").json
    assert metrics["unseen"]["rows"] == (~seen).sum() and metrics["unseen"]["concepts"]["colour"]["accuracy"] > 0.9
    answers = cg.load(shop[0]).predict(vectors[~seen], confidence=True)
    assert answers.colour_confidence.mean() == pytest.approx(
        metrics["unseen"]["concepts"]["colour"]["accuracy"], abs=0.06
    )


def test_a_trained_model_splits_its_scores_when_only_a_few_cells_are_missing():
    labels, vectors, _ = catalog(8)
    missing = (labels.type == "A") & (labels.colour == "s")
    split = np.where(missing | (np.arange(len(labels)) < 36), "test", "train")
    data = cg.read(labels.assign(split=split), list(labels), embeddings=vectors)
    metrics = cg.fit(data, epochs=1).evaluate(data)
    assert (metrics["seen"]["rows"], metrics["unseen"]["rows"]) == (35, 8)


def test_an_edit_changes_one_concept_and_a_search_keeps_the_item(cli, shop, tmp_path):
    model, (labels, vectors, _) = cg.load(shop[0]), catalog(10, seed=3, noise=0.8)
    features = model.embed(vectors)
    edited = model.edit(features[labels.colour.to_numpy() != "s"], {"colour": "s"})
    after = model.decode(edited)
    assert (after.colour == "s").all() and after.type.tolist() == model.decode(features).type[
        labels.colour != "s"
    ].tolist()

    firsts = model.search(edited, features, k=1).match
    assert (labels.colour[firsts] == "s").mean() > 0.95 and firsts.nunique() > 40
    assert model.search(edited, features, k=1, concepts="colour").match.nunique() == 1
    assert set(labels.type[model.search(edited[0], features, where={"type": "c"}, labels=labels).match]) == {"C"}

    table, *embeddings = saved(tmp_path, "gallery", labels.assign(stock=np.arange(len(labels)) % 7), vectors)
    found = cli(
        "edit",
        shop[0],
        1,
        "--set",
        "colour=u",
        "--gallery",
        table,
        *embeddings,
        "--where",
        "stock=3",
        "--where",
        "stock=4",
        "-k",
        30,
        "--json",
    )
    assert {row["match"] % 7 for row in found.json["matches"]} == {3, 4}


def test_a_new_colour_is_flagged_and_then_learned(cli, shop, tmp_path):
    labels, vectors, seen = catalog(20, seed=4, colours=7, noise=0.8)
    new, source = (labels.colour == "y").to_numpy(), saved(tmp_path, "all", labels, vectors)
    flags = pd.DataFrame(cli("predict", shop[0], *source, "--unknown", 0.05, "--json").json["predictions"])
    assert flags.colour_unknown[new].mean() > 0.3 and flags.type_unknown[new].mean() < 0.1
    assert flags.colour_unknown[~new].mean() < 0.08

    shots = np.flatnonzero(new & (labels.type == "A"))[:10]
    source = saved(tmp_path, "shots", labels.iloc[shots], vectors[shots])
    outcome = cli("extend", shop[0], *source, "--out", tmp_path, "--epochs", 3, "--json")
    assert "had no effect: 'epochs'." in outcome.err
    assert outcome.json["added"] == {"colour": ["y"]}
    assert outcome.json["added_scores"][0]["recall"] >= 0.8 and "too few rows" in (tmp_path / "report.html").read_text()
    grown, others = cg.load(tmp_path), new & (labels.type != "A").to_numpy()
    assert accuracy(grown, labels[others], vectors[others]) > 0.85
    assert accuracy(grown, labels[~new], vectors[~new]) > accuracy(cg.load(shop[0]), labels[~new], vectors[~new]) - 0.02


def test_a_repaired_model_takes_a_new_concept_and_is_audited(cli, shop, tmp_path):
    labels, vectors, _ = catalog(8, seed=5)
    data = cg.read(pd.DataFrame({"size": vectors[:, 0]}), "size", embeddings=vectors)
    model = cg.load(shop[0])
    wider = model.extend(data, epochs=1)
    pd.testing.assert_frame_equal(
        wider.predict(vectors, unknown=0.1).drop(columns="size"), model.predict(vectors, unknown=0.1)
    )
    with pytest.raises(cg.InputError, match="no network to fine-tune"):
        model.extend(data, "finetune")
    found = cli(
        "audit", *saved(tmp_path, "new", labels, vectors), *CONCEPTS, "--model", shop[0], "--out", tmp_path, "--json"
    )
    assert found.json["zero_shot"]["default"]["mean"] > 0.85


def test_rows_with_some_labels_or_none_give_what_they_have():
    (labels, vectors, seen), (fresh, asked, _) = catalog(20, noise=1.3), catalog(10, seed=1, noise=1.3)
    few = seen & (np.arange(len(labels)) < 6 * 36)
    gaps = labels.assign(
        type=labels.type.where(few | (np.arange(len(labels)) % 5 == 0)), colour=labels.colour.where(few)
    )
    alone, helped = (
        cg.repair(cg.read(own, list(labels), embeddings=x)) for own, x in [(labels[few], vectors[few]), (gaps, vectors)]
    )
    assert accuracy(helped, fresh, asked) > accuracy(alone, fresh, asked) + 0.03


def test_a_target_ignores_a_nuisance_that_goes_with_it_95_times_in_100(cli, tmp_path):
    random = np.random.default_rng(0)
    bird, train = random.integers(2, size=1600), np.arange(1600) < 800
    place = np.where(random.random(1600) < np.where(train, 0.95, 0.5), bird, 1 - bird)
    vectors = np.c_[bird, 2 * place, np.zeros((1600, 10))] + 0.4 * random.normal(size=(1600, 12))
    labels = pd.DataFrame({"bird": np.array(["gull", "crow"])[bird], "place": np.array(["sea", "land"])[place]})
    source = saved(tmp_path, "birds", labels.assign(split=np.where(train, "train", "test")), vectors)
    outcome = cli("repair", *source, "-c", "bird", "-c", "place", "--target", "bird", "--out", tmp_path)
    model, rare = cg.load(tmp_path), ~train & (bird != place)
    assert list(model.concepts) == ["bird"] and "unseen" not in outcome.out
    assert accuracy(model, labels[["bird"]][rare], vectors[rare]) > 0.85


def test_near_copies_in_one_group_do_not_flatter_the_estimate():
    random, groups = np.random.default_rng(0), np.arange(200) // 5
    labels = pd.DataFrame({name: random.choice([*"ab"], 40)[groups] for name in ("type", "colour")})
    vectors = random.normal(size=(40, 64))[groups] + 0.01 * random.normal(size=(200, 64))
    data = cg.read(labels.assign(item=groups, split="train"), list(labels), embeddings=vectors, group="item")
    with pytest.warns(cg.ConceptWarning, match="aren't enough"):
        scores = cg.repair(data).parts.record["repair"]["seen"]["concepts"]
    assert max(own["repaired"] for own in scores.values()) < 0.85


def test_separate_groups_give_a_model_and_a_warning_that_names_them():
    labels, vectors, _ = catalog(4)
    apart = (labels.type.isin([*"AB"]) == labels.colour.isin([*"st"])).to_numpy()
    with pytest.warns(cg.ConceptWarning, match="(?s)2 separate groups.*type 'A', 'B'; colour 's', 't'"):
        model = cg.repair(cg.read(labels[apart], list(labels), embeddings=vectors[apart]))
    assert len(model.predict(vectors)) == len(vectors)


def test_features_that_lack_a_concept_get_the_separate_command(cli, tmp_path):
    labels, vectors, seen = catalog(8, noise=6)
    outcome = cli("repair", *saved(tmp_path, "my labels", labels[seen], vectors[seen]), *CONCEPTS, "--out", tmp_path)
    words = shlex.split(next(line for line in outcome.out.splitlines() if "concept-geom train" in line))
    assert "aren't enough" in outcome.err and words[2] == str(tmp_path / "my labels.csv") and "separate" in words


def test_a_trained_model_flags_about_the_asked_share_of_known_rows():
    (labels, vectors, _), (_, fresh, _) = catalog(40), catalog(20, seed=1)
    flags = cg.fit(cg.read(labels, list(labels), embeddings=vectors), epochs=1).predict(fresh, unknown=0.1)
    assert flags.filter(like="_unknown").mean().between(0.03, 0.18).tolist() == [True, True]


def test_training_on_frozen_features_points_to_repair():
    labels, vectors, seen = catalog(8)
    with pytest.warns(cg.ConceptWarning, match="only 12 of the 36.*concept-geom repair"):
        cg.fit(cg.read(labels[seen], list(labels), embeddings=vectors[seen]), epochs=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "color"], "Did you mean 'colour'"),
        (["--encoder", "timm:resnet18.a1_in1k"], "these are vectors"),
        (["--encoder", "x", "--model", "y"], "Choose one"),
        (["--model", "nowhere"], "no model in nowhere"),
        (["--size", 64], "these are vectors"),
        (["--unlabeled", "nothing.npy"], "nothing.npy"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, tmp_path, flags, cause):
    outcome = cli("repair", *saved(tmp_path, "labels", *catalog(2)[:2]), *CONCEPTS, *flags, "--out", tmp_path / "run")
    assert outcome.code == 2 and cause in outcome.err and not (tmp_path / "run").exists()


def test_images_through_a_transformer_to_onnx(cli, photos, tmp_path):
    import onnxruntime  # `make floors` runs the other tests without it

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=16, patch_size=4
    )
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "tiny")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "tiny")
    table = pd.read_csv(photos / "labels.csv").head(150)
    table.assign(image=[photos / name for name in table.image]).to_csv(tmp_path / "labels.csv", index=False)
    flags = ["-c", "color", "-c", "scale", "--encoder", tmp_path / "tiny", "--unlabeled", photos / "my images"]
    outcome = cli("repair", tmp_path / "labels.csv", *flags, "--out", tmp_path / "run", "--json")
    assert outcome.json["repair"]["unlabeled"] == 90 and len(outcome.json["repair"]["depths"]["color"]) == 5
    assert outcome.json["concepts"]["color"]["accuracy"] > 0.9

    model = cg.load(tmp_path / "run", device="cpu")
    outputs = model.export(tmp_path / "model.onnx")["outputs"]
    pictures = cg.read(tmp_path / "labels.csv", "color").pictures(range(5))
    x = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32) / 255
    found = dict(zip(outputs, onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": x})))
    np.testing.assert_allclose(found["color"], model.predict_proba(pictures, "float32")["color"], atol=1e-3)
    np.testing.assert_allclose(found["scale"], model.predict(pictures).scale, atol=1e-3)


@pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")
def test_a_trained_model_or_your_own_module_gives_the_features(trained_run, photos, tmp_path):
    data, own = cg.read(photos / "labels.csv", ["color"]), torch.nn.Conv2d(3, 8, 3)
    for name, options in {"model": {"model": trained_run}, "module": {"encoder": own}}.items():
        model = cg.repair(data, **options)
        model.save(tmp_path / name)
        again = cg.load(tmp_path / name, encoder=options.get("encoder"))
        pictures = data.pictures(range(20))
        pd.testing.assert_frame_equal(
            again.predict(pictures, confidence=True), model.predict(pictures, confidence=True)
        )
        assert again.evaluate(data)["concepts"]["color"]["accuracy"] > 0.9


def test_rows_of_training_groups_are_never_scored_as_test_rows(cli, tmp_path):
    labels, vectors, _ = catalog(20)
    source = saved(tmp_path, "labels", labels.assign(person=np.arange(len(labels)) // 36), vectors)
    options = "--group", "person", "--seen-per-value", 2, "--out", tmp_path / "run", "--json"
    metrics = cli("repair", *source, *CONCEPTS, *options).json
    assert metrics["rows"] == (pd.read_csv(tmp_path / "run/split.csv").split == "test").sum() == 3 * 36


def test_rows_that_made_the_encoder_are_not_scored_or_else_get_a_warning():
    labels, vectors, _ = catalog(20)
    data = cg.read(labels, list(labels), embeddings=vectors)
    trained = cg.fit(data, epochs=1)
    summary = cg.repair(data, model=trained, seen_per_value=2).parts.record["repair"]
    assert summary["seen"]["rows"] + summary["unseen"]["rows"] == len(data.rows("test"))
    with pytest.warns(cg.ConceptWarning, match="flatters"):
        cg.repair(data.subset(data.split == "train"), model=trained)


def test_adding_classes_replaces_no_other_run_under_resume(cli, shop, tmp_path):
    other = shutil.copytree(shop[0], tmp_path / "other")
    before = (other / "model.json").read_bytes()
    labels, vectors, _ = catalog(3, colours=7)
    outcome = cli("extend", shop[0], *saved(tmp_path, "new", labels, vectors), "--out", other, "--resume")
    assert outcome.code == 2 and "--overwrite" in outcome.err and (other / "model.json").read_bytes() == before


def test_a_concept_called_distance_is_shown_beside_the_search_distance(cli, tmp_path):
    labels, vectors, _ = catalog(5)
    table, *embeddings = saved(tmp_path, "labels", labels.rename(columns={"colour": "distance"}), vectors)
    assert cli("repair", table, *embeddings, "-c", "type", "-c", "distance", "--out", tmp_path / "run").code == 0
    found = cli("edit", tmp_path / "run", 0, "--set", "distance=u", "--gallery", table, *embeddings, "--json").json
    assert found["matches"][0]["distance"] == "u" and found["matches"][0]["distance_"] >= 0


def test_an_extension_keeps_the_test_groups():
    labels, vectors, _ = catalog(20)
    labels["person"] = np.arange(len(labels)) // 36
    first, second = (
        cg.read(labels, name, embeddings=vectors, group="person", seed=seed)
        for seed, name in enumerate(["type", "colour"])
    )
    assert (first.split != second.split).any()
    model = cg.fit(first, epochs=1).extend(second, epochs=1)
    assert (np.isin(first.inputs.fingerprints, model.parts.met) == (first.split != "test")).all()
