"""Imports run one way, stay lazy, and survive packaging."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import concept_geom as cg

ROOT = Path(__file__).parents[1]
LAYERS = ["errors", "limits", "processes", "progress", "files", "concepts", "settings"]
LAYERS += ["geometry", "data", "models", "training", "workflows", "views", "runs", "cli", "__main__"]


def imports_of(node, function=None):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom | ast.Import):
            yield child, function
        yield from imports_of(child, child.name if isinstance(child, ast.FunctionDef) else function)


def test_imports_point_down_and_only_training_has_fastai():
    checked = 0
    for path in (ROOT / "concept_geom").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for statement, function in imports_of(ast.parse(path.read_text("utf-8"))):
            if isinstance(statement, ast.Import):
                target = statement.names[0].name.split(".")
            else:
                target = [*parts[: -statement.level or 0], *(statement.module or statement.names[0].name).split(".")]
            assert target[0] not in ("fastai", "fastcore") or parts[1] == "training", path
            if target[0] == "concept_geom" and not (function == "extend" or str(function).startswith("_repr_")):
                assert LAYERS.index(target[1]) <= LAYERS.index(parts[1]), f"{path} imports {target}"
                checked += 1
    assert checked > 100


def modules_after(code, *arguments):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit as end:\n    assert not end.code\nprint(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    ).stdout.split()


def test_help_imports_no_torch():
    assert "torch" not in modules_after("from concept_geom.cli.app import main; main(['train', '--help'])")


def test_losses_loading_predicting_and_auditing_import_no_fastai(trained_run, photos, tmp_path):
    steps = [
        "import concept_geom as cg; from concept_geom.cli.app import main",
        "cg.rnc_loss, cg.supcon_loss, cg.OrthogonalPooling",
        "cg.load(sys.argv[1]).predict(sys.argv[2])",
        "main(sys.argv[3:])",
    ]
    audit = ["audit", photos / "labels.csv", "-c", "color", "-c", "x", "--embeddings", photos / "embeddings.npy"]
    modules = modules_after("; ".join(steps), trained_run, photos / "my images", *audit, "--out", tmp_path)
    assert "torch" in modules and "fastai" not in modules


@pytest.mark.parametrize("name", cg.__all__)
def test_public_names_load_and_are_documented(name):
    assert getattr(cg, name).__doc__ and f"cg.{name}" in (ROOT / "docs/python.md").read_text("utf-8")


def python_m(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True, capture_output=True)


def test_a_built_wheel_trains_from_another_folder(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "_proc", "_docs", "nbs", "runs", "build", "*.egg-info"),
    )
    python_m("build", "--no-isolation", "--outdir", tmp_path, source)
    python_m("pip", "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    installed = {path.relative_to(tmp_path / "site") for path in (tmp_path / "site/concept_geom").rglob("*.py")}
    assert installed == {path.relative_to(ROOT) for path in (ROOT / "concept_geom").rglob("*.py")}

    command = [tmp_path / "site/bin/concept-geom", "train", "sprites", "--rows", "100", "--epochs", "1", "--out", "run"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")}, check=True)
    assert (tmp_path / "run/report.html").exists()
