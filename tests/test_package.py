"""Imports run one way, stay lazy, and survive packaging."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["errors", "limits", "processes", "progress", "ownership", "files", "concepts", "settings"]
LAYERS += [
    "geometry",
    "data",
    "experiment",
    "models",
    "training",
    "workflows",
    "views",
    "results",
    "runs",
    "labeling",
    "cli",
    "__main__",
]
# The only methods that import from a higher layer, and what each takes from there.
UPWARD = {
    ("data.dataset", "ConceptData._repr_html_"): "views.displays",
    ("models.concept_model", "ConceptModel._repr_html_"): "views.displays",
    ("models.concept_model", "ConceptModel.extend"): "workflows.extend",
    ("workflows.audit.result", "Audit._repr_html_"): "views.audit.report",
    ("workflows.studies.study", "Study._repr_html_"): "views.studies.report",
    ("workflows.studies.study", "Study._figure"): "views.studies.figure",
}


def without_upward_imports(tree, module):
    """Takes out each exception that `UPWARD` names for this module. One that isn't there is an error."""
    for (home, method), target in UPWARD.items():
        if home == module:
            node = tree
            for name in method.split("."):
                (node,) = (child for child in node.body if getattr(child, "name", None) == name)
            (upward,) = (line for line in node.body if getattr(line, "module", None) == f"concept_geom.{target}")
            node.body.remove(upward)
    return tree


def imports_by_module():
    """Every import of every module but for `UPWARD`, those inside functions too, as dotted names."""
    imports = {}
    for path in (ROOT / "concept_geom").rglob("*.py"):
        parts, found = path.relative_to(ROOT).with_suffix("").parts, set()
        for node in ast.walk(without_upward_imports(ast.parse(path.read_text("utf-8")), ".".join(parts[1:]))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                home = ".".join([*parts[: -node.level or 0], *filter(None, [node.module])])
                found |= {home, *(f"{home}.{alias.name}" for alias in node.names)}
        imports[".".join(parts)] = found
    return imports


def test_imports_point_down_and_only_training_has_fastai():
    imports = imports_by_module()
    del imports["concept_geom.__init__"]
    inner = [(module, target) for module, targets in imports.items() for target in targets if target in imports]
    assert len(inner) > 100 and all(f"concept_geom.{home}" in imports for home, _ in UPWARD)
    for module, target in inner:
        assert LAYERS.index(target.split(".")[1]) <= LAYERS.index(module.split(".")[1]), f"{module} imports {target}"
    for module, targets in imports.items():
        assert "concept_geom" not in targets, f"{module} imports the whole package"
        assert ".training." in module or not any(name.startswith(("fastai", "fastcore")) for name in targets), module


def test_no_modules_import_each_other_in_a_circle():
    imports = imports_by_module()
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises CycleError, which names the circle
    assert order.index("concept_geom.errors") < order.index("concept_geom.cli.app")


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
