"""Sweeps and experiments."""

import json
import math
import os
from dataclasses import replace

import pandas as pd
import pytest
from torch import nn

import concept_geom as cg
from concept_geom.workflows.studies.experiments import EXPERIMENTS, Arm

pytestmark = pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")
# The scores that each concept must have, one set or another, by the kind of experiment.
SCORES = {
    "train": [{"mae", "mae_whole"}, {"accuracy", "accuracy_whole"}],
    "sweep": [{"zero_shot"}],
    "audit": [{"projection", "default", "chance"}],
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_paper_scale_configuration_runs_on_small_files(name, published, monkeypatch):
    """A tiny encoder stands in for the ResNets, unless PAPER_ENCODERS is set, which takes some minutes."""
    experiment, options = EXPERIMENTS[name], {"epochs": 1, "size": 16, "batch_size": 16}
    setups = [
        replace(
            setup,
            per_value=setup.per_value[1:2],
            train_rows=setup.train_rows and 70,
            rows=300 if setup.data == "sprites" else setup.rows,
        )
        for setup in experiment.paper
    ]
    monkeypatch.setitem(EXPERIMENTS, name, replace(experiment, paper=tuple(setups)))
    if experiment.kind == "audit" or "PAPER_ENCODERS" not in os.environ:
        options["encoder"] = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Flatten())
    study = cg.reproduce(name, "paper", published, rows=60 if experiment.kind == "train" else None, **options)
    assert len(study.runs) == len(setups) * max(1, len(experiment.arms))
    for run in study.runs:
        assert set(run.get("paper", {})) <= set(run["scores"])
        for name in run["concepts"]:
            own = {key.partition(".")[0]: value for key, value in run["scores"].items() if key.endswith(f".{name}")}
            assert any(wanted <= set(own) for wanted in SCORES[experiment.kind]), own
            for key in set().union(*SCORES[experiment.kind]) & set(own):
                assert 0 < own[key] < math.inf if key.startswith("mae") else 0 <= own[key] <= 1, (key, own)


def test_a_small_run_learns_under_the_authors_recipe(monkeypatch):
    small = EXPERIMENTS["shapenet"].small[0]
    easy = replace(small, concepts=("x", "color"), stands_for=("azimuth", "category"))
    monkeypatch.setitem(EXPERIMENTS, "shapenet", replace(EXPERIMENTS["shapenet"], small=(easy,)))
    (run,) = cg.reproduce("shapenet", only="set 2, expansion", rows=1500, size=10, epochs=3, seeds=[0]).runs
    scores = run["scores"]
    assert scores["accuracy_whole.color"] >= scores["accuracy.color"] > 0.8  # guessing gets 0.2
    assert scores["mae_whole.x"] < 0.04  # a constant answer's is 0.07


def test_each_arm_keeps_the_rate_that_is_best_on_validation_rows(monkeypatch):
    small = EXPERIMENTS["shapenet"].small[0]
    settings = {"encoder": "tiny", "size": 8, "epochs": 2, "batch_size": 32, "augment": "none"}
    easy = replace(small, concepts=("x", "color"), stands_for=("azimuth", "category"), settings=settings, rows=500)
    tuned = replace(easy, rates=(1e-9, 1e-2, 1e-8))
    monkeypatch.setitem(EXPERIMENTS, "shapenet", replace(EXPERIMENTS["shapenet"], small=(tuned,)))
    first, second = cg.reproduce("shapenet", only="set 2, sum", seeds=[0, 1]).runs
    assert first["lr"] == second["lr"] == 1e-2
    (given,) = cg.reproduce("shapenet", only="set 2, sum", seeds=[1], lr=1e-2).runs
    assert "merits" not in given and given["scores"] == pytest.approx(second["scores"])

    on_test_rows = [first["scores"][key] for key in ("spearman_whole.x", "v_score_whole.color", "accuracy_whole.color")]
    assert dict(first["merits"])[1e-2] != pytest.approx(sum(on_test_rows) / 3)


def test_a_repair_joins_the_phases_at_its_own_numbers_of_cells(monkeypatch):
    colors = nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten())
    repair = Arm("repair", {"encoder": colors, "size": 8}, per_value=(2,), repairs=True)
    drawn = {"shape": ["cross", "cup", "star"], "color": ["blue", "green", "red"]}
    setup = replace(EXPERIMENTS["phases"].small[1], sprites_with=drawn, rows=400, train_rows=80, test_rows=50)
    setup = replace(setup, per_value=(1, 2), more_arms=(repair,))
    monkeypatch.setitem(EXPERIMENTS, "phases", replace(EXPERIMENTS["phases"], small=(setup,)))
    study = cg.reproduce("phases", seeds=[0], epochs=1, size=8, encoder="tiny")
    table = study.table
    assert list(zip(table.method, table.seen_per_value)) == [("heads", 1), ("heads", 2), ("repair", 2)]
    assert table["zero_shot.color"].iloc[-1] > 0.9 and "is scored on 50" in " ".join(study.notes)


def test_the_gaze_figures_stand_under_the_label_files_axes(published):
    tiny = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Flatten())
    options = {"only": "set 1, expansion", "rows": 60, "epochs": 1, "size": 16, "encoder": tiny}
    (run,) = cg.reproduce("mpiigaze", "paper", published, **options).runs
    assert [run["paper"][f"spearman.{axis}"] for axis in "zxy"] == [0.72, 0.92, 0.79]


def test_reproduce_lists_its_experiments_and_prints_the_paper_beside_ours(cli, published, tmp_path):
    assert list(cli("reproduce", "--json").json["experiments"]) == list(EXPERIMENTS)
    flags = ["--root", published, "--only", "set 1, sum", "--seeds", "0,1", "--rows", 80, "--epochs", 1]
    outcome = cli("reproduce", "rotated-mnist", *flags, "--size", 8, "--out", tmp_path)
    assert (
        outcome.code == 0 and "(paper 0.63)" in outcome.out and "±" in outcome.out and "Unlike the paper" in outcome.out
    )
    assert pd.read_csv(tmp_path / "results.csv").seed.tolist() == [0, 1]


def test_reproduce_runs_our_recipe_into_a_folder_of_its_own(cli, published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--root", published, "--only", "expansion", "--seeds", 0, "--rows", 80, "--epochs", 2, "--size", 8]
    study = cli("reproduce", "rotated-mnist", "--recipe", "ours", *flags, "--json").json
    assert [run["method"] for run in study["runs"]] == ["expansion"] and "Our defaults" in " ".join(study["notes"])
    assert "learning curve of digit_accuracy" in (tmp_path / "runs/rotated-mnist-small-ours/report.html").read_text(
        "utf-8"
    )
    refused = cli("reproduce", "rotated-mnist", "--recipe", "our", *flags)
    assert refused.code == 2 and "Did you mean 'ours'" in refused.err


def test_a_sweep_from_the_command_line(cli, photos, tmp_path):
    command = ["sweep", photos / "labels.csv", "-c", "color", "-c", "x", "--embeddings", photos / "embeddings.npy"]
    command += ["--seen-per-value", "2,3", "--method", "heads,expansion", "--epochs", 2, "--out", tmp_path, "--json"]
    runs = cli(*command).json["runs"]
    assert [(run["method"], run["share"]) for run in runs] == [
        (m, s) for m in ("heads", "expansion") for s in (0.5, 0.75)
    ]
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 9
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")

    again = cli(*command)
    assert again.json["runs"] == runs and "epoch" not in again.err
    assert "--overwrite" in cli(*(3 if word == 2 else word for word in command)).err
    assert json.loads((tmp_path / "sweep.json").read_bytes())["runs"] == runs


@pytest.mark.usefixtures("blank_plots")
def test_an_interrupted_sweep_keeps_its_finished_runs(three_kinds, tmp_path):
    data, calls = cg.read(three_kinds[0], ["animal", "size"], embeddings=three_kinds[1]), []

    def mine(data, seed):
        calls.append(len(data.rows("train")))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return cg.fit(data, epochs=1, seed=seed)

    with pytest.raises(KeyboardInterrupt):
        cg.sweep(data, [2, 3], mine, out=tmp_path)
    assert cg.sweep(data, [2, 3], mine, out=tmp_path).table.seen_per_value.tolist() == [2, 3]
    assert len(calls) == 3 and len(set(calls)) == 1
