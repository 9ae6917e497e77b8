"""The commands, as a user runs them."""

import json
import os
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import concept_geom as cg
from concept_geom.cli import demo

CONCEPTS = ["-c", "color", "-c", "scale"]


def test_a_run_holds_its_files_and_evaluates_to_its_metrics(cli, trained_run, photos):
    files = {"model.json", "model.safetensors", "metrics.json", "history.csv", "split.csv", "report.html"}
    assert {path.name for path in trained_run.glob("[!.]*")} == files
    metrics = json.loads((trained_run / "metrics.json").read_bytes())
    assert metrics["concepts"]["color"]["accuracy"] > 0.95 and set(metrics["concepts"]["scale"]) >= {"mae", "spearman"}
    assert cli("evaluate", trained_run, photos / "labels.csv", "--json").json == metrics


def test_a_re_sorted_table_is_scored_on_the_same_rows(cli, trained_run, own_photos):
    pd.read_csv(own_photos / "labels.csv").sort_values("x").to_csv(own_photos / "sorted.csv", index=False)
    before, after = (
        cli("evaluate", trained_run, own_photos / name, "--json").json for name in ("labels.csv", "sorted.csv")
    )
    assert after["rows"] == (pd.read_csv(trained_run / "split.csv").split == "test").sum() > 20
    assert after["concepts"]["scale"]["mae"] == pytest.approx(before["concepts"]["scale"]["mae"])


def test_a_moved_run_predicts_the_same_from_a_table_a_folder_and_files(cli, trained_run, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moved, table = shutil.copytree(trained_run, "moved"), pd.read_csv(photos / "labels.csv")
    assert cli("predict", moved, photos / "labels.csv", "--out", "p.csv").code == 0
    written = pd.read_csv("p.csv")
    assert list(written) == ["image", "color", "color_confidence", "scale"] and written.image.equals(table.image)
    expected = cg.load(trained_run).predict([photos / name for name in table.image])
    assert written.color.tolist() == expected.color.tolist() and np.allclose(written.scale, expected.scale)

    files = cli("predict", moved, photos / table.image[5], photos / table.image[2], "--json").json["predictions"]
    assert [row["scale"] for row in files] == pytest.approx(written.scale[[5, 2]].tolist(), abs=1e-5)
    assert len(cli("predict", moved, photos / "my images", "--json").json["predictions"]) == 240
    assert cli("predict", moved, photos / "labels.csv", "--out", "p.csv").code == 2


def test_edit_prints_and_draws_its_matches(cli, trained_run, photos, tmp_path):
    table = pd.read_csv(photos / "labels.csv")
    query, picture = photos / table.image[table.color == "red"].iloc[0], tmp_path / "edit.png"
    arguments = ["edit", trained_run, query, "--gallery", photos / "labels.csv"]
    found = cli(*arguments, "--set", "color=Blue", "--out", picture, "--json").json["matches"]
    assert table.color[[row["match"] for row in found]].tolist() == ["blue"] * 5 and Image.open(picture).width > 800
    assert "outside the trained range" in cli(*arguments, "--set", "scale=3").err
    refused = cli(*arguments, "--set", "color=pink")
    assert refused.code == 2 and "'blue', 'green', 'red', 'white'" in refused.err


@pytest.mark.parametrize("strategy", ["branch", "finetune"])
@pytest.mark.usefixtures("blank_plots")
def test_extend_needs_only_the_new_labels_and_leaves_the_old_run(cli, trained_run, own_photos, tmp_path, strategy):
    pd.read_csv(own_photos / "labels.csv")[["image", "x"]].to_csv(own_photos / "x.csv", index=False)
    before = {path: path.read_bytes() for path in trained_run.iterdir()}
    arguments = ["-c", "x", "--strategy", strategy, "--epochs", 8, "--out", tmp_path / "wider", "--json"]
    metrics = cli("extend", trained_run, own_photos / "x.csv", *arguments).json
    assert metrics["concepts"]["x"]["mae"] < 0.05 and (metrics["moved"]["scale"]["mean_change"] == 0) == (
        strategy == "branch"
    )
    assert list(cg.load(tmp_path / "wider").concepts) == ["color", "scale", "x"]
    assert before == {path: path.read_bytes() for path in trained_run.iterdir()}


@pytest.mark.usefixtures("blank_plots")
def test_every_command_takes_vectors_joined_by_id(cli, photos, tmp_path):
    table, vectors = pd.read_csv(photos / "labels.csv"), np.load(photos / "embeddings.npy")
    np.savez(tmp_path / "e.npz", ids=np.array(table.image[::-1].tolist()), embeddings=vectors[::-1])
    table.rename(columns={"image": "key"}).to_csv(labels := tmp_path / "labels.csv", index=False)
    given, run = ["--embeddings", tmp_path / "e.npz", "--id-column", "key", "--json"], tmp_path / "run"

    trained = cli("train", labels, *CONCEPTS, "--epochs", 30, "--out", run, *given).json
    assert trained["concepts"]["color"]["accuracy"] == 1 and cli("evaluate", run, labels, *given).json == trained
    assert [row["color"] for row in cli("predict", run, labels, *given).json["predictions"]] == table.color.tolist()
    assert len(cli("predict", run, "--embeddings", photos / "embeddings.npy", "--json").json["predictions"]) == 240
    matches = cli("edit", run, table.image[0], "--set", "color=white", "--gallery", labels, *given).json["matches"]
    assert {row["color"] for row in matches} == {"white"}
    assert (
        cli("extend", run, labels, "-c", "x", "--epochs", 30, "--out", tmp_path / "wider", *given).json["concepts"][
            "x"
        ]["mae"]
        < 0.02
    )
    assert "takes vectors of 24" in cli("predict", run, photos / "labels.csv").err


def test_all_problems_are_listed_before_anything_is_written(cli, own_photos, tmp_path):
    table = pd.read_csv(own_photos / "labels.csv").astype({"scale": object}).assign(site="here", count=range(240))
    table.loc[3, "scale"] = "abc"
    table.to_csv(own_photos / "labels.csv", index=False)
    (own_photos / table.image[0]).unlink()
    os.truncate(own_photos / table.image[7], 70)
    concepts = ["-c", "colour", "-c", "scale:continuous", "-c", "site", "-c", "count"]
    outcome = cli("train", own_photos / "labels.csv", *concepts, "--epochs", 0, "--out", tmp_path / "run")
    assert outcome.code == 2 and not outcome.out and not (tmp_path / "run").exists()
    for part in [
        "epochs must",
        "mean 'color'",
        "row 5: 'abc'",
        "only one value",
        "count:categorical",
        "row 2: my",
        "row 9: my",
    ]:
        assert part in outcome.err


@pytest.mark.usefixtures("blank_plots")
def test_skip_bad_goes_on_and_reports(cli, trained_run, own_photos, tmp_path):
    table = own_photos / "labels.csv"
    (own_photos / (gone := pd.read_csv(table).image[1])).unlink()
    trained = cli("train", table, *CONCEPTS, "--epochs", 1, "--skip-bad", "--out", tmp_path / "run", "--json")
    assert gone in trained.json["skipped"][0] and gone in trained.err
    rows = cli("predict", trained_run, table, "--skip-bad", "--json").json["predictions"]
    assert len(rows) == 240 and [row["image"] for row in rows if row["color"] is None] == [gone]


@pytest.mark.usefixtures("blank_plots")
def test_one_image_in_train_and_test_is_named_and_kept_out_of_training(cli, own_photos, tmp_path):
    table = pd.read_csv(own_photos / "labels.csv").assign(split=["train"] * 200 + ["test"] * 40)
    table.loc[239, "image"] = table.image[0]
    table.to_csv(own_photos / "labels.csv", index=False)
    outcome = cli("train", own_photos / "labels.csv", *CONCEPTS, "--epochs", 1, "--out", tmp_path / "run")
    assert outcome.err.index(table.image[0]) < outcome.err.index("epoch 1/1")
    assert pd.read_csv(tmp_path / "run/split.csv").split[0] == "unused"


@pytest.mark.usefixtures("blank_plots")
def test_flags_override_a_config_file_and_a_preset(cli, photos, tmp_path):
    (tmp_path / "run.toml").write_text('preset = "paper-set2"\nepochs = 9\nlr = 0.002\n[weight]\nscale = 3\n')
    arguments = ["--config", tmp_path / "run.toml", "--epochs", 1, "--dims", "color=2", "--out", tmp_path / "run"]
    assert cli("train", photos / "labels.csv", *CONCEPTS, *arguments).code == 0
    saved = json.loads((tmp_path / "run/model.json").read_bytes())
    assert [saved["settings"][key] for key in ("epochs", "lr", "batch_size", "align")] == [1, 0.002, 256, "hungarian"]
    assert saved["settings"]["weight"] == {"color": pytest.approx(0.571, abs=1e-3), "scale": 3} and saved["branches"][
        0
    ]["dims"] == {
        "color": 2,
        "scale": 1,
    }


@pytest.mark.usefixtures("blank_plots")
def test_the_data_folder_is_never_written_and_the_cache_can_be_cleared(cli, own_photos, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCEPT_GEOM_CACHE", str(tmp_path / "cache"))
    before = {path: path.stat().st_mtime_ns for path in [own_photos, *own_photos.rglob("*")]}
    assert cli("train", own_photos / "labels.csv", *CONCEPTS, "--epochs", 1, "--out", tmp_path / "run").code == 0
    assert before == {path: path.stat().st_mtime_ns for path in [own_photos, *own_photos.rglob("*")]}
    assert cli("cache", "--json").json["bytes"] > 240 * 16 * 16 * 3
    assert cli("cache", "--clear").code == 0 and cli("cache", "--json").json["bytes"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "gone.csv", "-c", "color"], "gone.csv: No such file"),
        (["train", "{table}"], "Name the concepts"),
        (["train", "{table}", "-c", "color", "--batch-size", "100000"], "at most 8,192"),
        (["train", "{table}", "-c", "color", "--dims", "color=300"], "300 axes"),
        (["train", "{table}", "-c", "color", "--encoder", "timm:no_such_model"], "--encoder small"),
        (["train", "{table}", "-c", "color", "--device", "tpu"], "no device"),
        (["train", "{table}", "-c", "scale", "--balance", "scale"], "categorical"),
        (["embed", "no-such-run", "{table}"], "no encoder"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, photos, tmp_path, arguments, cause):
    filled = [text.format(table=photos / "labels.csv", vectors=photos / "embeddings.npy") for text in arguments]
    outcome = cli(*filled, "--out", tmp_path / "out.npy")
    assert outcome.code == 2 and cause in outcome.err and not list(tmp_path.iterdir())


def test_demo_takes_a_new_folder_and_resumes_the_latest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for resume, overwrite, name in [(0, 0, "demo"), (0, 0, "demo-2"), (1, 0, "demo-2"), (0, 1, "demo")]:
        assert demo._own_folder(resume, overwrite) == Path("runs", name)
        Path("runs", name).mkdir(parents=True, exist_ok=True)


def test_demo_stops_when_interrupted_and_ends_with_a_page_of_its_reports(cli, tmp_path, small_demo, blank_plots):
    out = tmp_path / "my demo"
    with patch("concept_geom.runs.run_job", side_effect=KeyboardInterrupt):
        assert cli("demo", "--out", out).code == 130 and not (out / "index.html").exists()

    outcome = cli("demo", "--out", out, "--resume", "--json")
    assert set(outcome.json["concepts"]) == {"shape", "color", "scale"}
    assert outcome.err.rstrip().endswith(str(out / "index.html"))
    reports = re.findall(r'<a href="([^#]*?)"', (out / "index.html").read_text("utf-8"))
    assert len(set(reports)) == 3 and all((out / report).exists() for report in reports)
