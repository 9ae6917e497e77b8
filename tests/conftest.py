import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import concept_geom as cg
from concept_geom.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# These run on any system, with no extra, no browser and no second process.
QUICK = ["cli", "audit_predictions", "hazards_faults", "images", "losses", "outputs"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the quick tests, which run on any system.")


def pytest_ignore_collect(collection_path, config):
    is_other = collection_path.match("test_*.py") and collection_path.stem.removeprefix("test_") not in QUICK
    return True if config.getoption("quick") and is_other else None


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONCEPT_GEOM_CACHE", folder)
        yield


@pytest.fixture
def blank_plots(monkeypatch):
    """A report's plots are made, but not painted, which takes most of a small run's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run_command(*arguments):
    """Runs concept-geom in this process, which saves importing torch each time."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err, pytest.raises(SystemExit) as end:
        main([str(argument) for argument in arguments])
    return Outcome(end.value.code, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def cli():
    return run_command


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of 240 small sprites, with labels.csv and embeddings.npy."""
    folder = tmp_path_factory.mktemp("photos")
    (folder / "my images").mkdir()
    data = cg.read("sprites", ["color", "scale", "x"], rows=1200)
    labels = data.labels[data.labels.color.isin(["red", "green", "blue", "white"])].head(240)
    names = [f"my images/é{row}.png" for row in labels.index]
    for name, picture in zip(names, data.pictures(labels.index)):
        picture.reduce(8).save(folder / name)
    labels.assign(image=names)[["image", "color", "scale", "x"]].to_csv(folder / "labels.csv", index=False)
    np.save(folder / "embeddings.npy", additive_vectors(labels))
    return folder


@pytest.fixture
def own_photos(photos, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(photos, tmp_path / "photos")


@pytest.fixture(scope="session")
def trained_run(photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "run"
    outcome = run_command("train", photos / "labels.csv", "-c", "color", "-c", "scale", "--epochs", 8, "--out", run)
    assert outcome.code == 0, outcome.err
    return run


@pytest.fixture
def small_demo(tmp_path_factory, monkeypatch):
    """The demo gets few rows, and a tiny encoder with random weights."""
    import timm

    encoder = tmp_path_factory.mktemp("encoder")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), encoder, safe_serialization=True)
    monkeypatch.setattr("concept_geom.workflows.example.ENCODER", f"timm:{encoder}")
    monkeypatch.setattr("concept_geom.workflows.example.SIZE", 16)
    monkeypatch.setattr("concept_geom.cli.demo.DRAWN", 1200)
    monkeypatch.setattr("concept_geom.cli.demo.SHAPING", ["--rows", "60", "--size", "8", "--epochs", "1"])


def additive_vectors(labels, width=24, noise=0.05):
    random = np.random.default_rng(0)
    design = pd.get_dummies(labels).to_numpy(float)
    design = (design - design.mean(0)) / design.std(0)
    vectors = design @ random.normal(size=(design.shape[1], width)) + noise * random.normal(size=(len(labels), width))
    return vectors.astype(np.float32)


@pytest.fixture(scope="session")
def three_kinds():
    """Labels of every kind, and vectors that carry them."""
    random = np.random.default_rng(0)
    labels = pd.DataFrame(
        {"animal": random.choice(["cat", "dog", "yak", "007"], 600), "size": random.uniform(2, 9, 600)}
    )
    turn = random.uniform(0, 2 * np.pi, 600)
    vectors = additive_vectors(labels.assign(cos=np.cos(turn), sin=np.sin(turn)))
    return labels.assign(hue=np.degrees(turn)), vectors


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium isn't installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def lab(tmp_path):
    """A JupyterLab on loopback. Gives the address of a notebook that has this code as its cell."""
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "state")) | {"JUPYTER_TOKEN": secrets.token_hex()}
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url=None"]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *flags], cwd=tmp_path, env=environment, stderr=log
        )
    try:
        while "is running at" not in (tmp_path / "log").read_text():
            assert server.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.2)
        details = json.loads(next((tmp_path / "state").glob("jpserver-*.json")).read_text())

        def address(code):
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": [], "execution_count": None}
            notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": kernel, "cells": [cell]}
            (tmp_path / "cell.ipynb").write_text(json.dumps(notebook))
            return f"{details['url']}lab/tree/cell.ipynb?token={details['token']}"

        yield address
    finally:
        server.kill()  # a polite stop hangs on a kernel that is still starting; kernels end with their parent
        server.wait()


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A folder for each published data set."""
    import layouts

    return layouts.write_all(tmp_path_factory.mktemp("published"))
