"""Every public name explains its arguments, and has an example that runs."""

import doctest
import inspect
import itertools
import re
import runpy
import shutil
import warnings
from dataclasses import fields
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import additive_vectors
from matplotlib import pyplot
from nbformat import v4
from PIL import Image, ImageDraw
from two_halves import save_two_halves

import concept_geom as cg
from concept_geom.data.sources import ReadOptions
from concept_geom.labeling import Labeling
from concept_geom.models.encoders.encoder import SHORT_NAMES
from concept_geom.workflows.audit.factorize import Factorization

pytestmark = [pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")]
ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs/python.md").read_text("utf-8")
# The package makes these, so their constructors' arguments are no business of the user's.
RETURNED = [cg.Audit, cg.BasisRefresh, cg.Concept, cg.ConceptData, cg.ConceptModel, cg.Study, Factorization, Labeling]


def members():
    """Those that the manual's tables of objects list, as `Owner.member`, with the class that has each."""
    owners = {owner.__name__: owner for owner in [*RETURNED, cg.OrthogonalPooling]}
    for title, cell in re.findall(r"(?m)^\| \[?(?:`cg\.)?(\w+)[^|]*\| (.*) \|$", MANUAL.split("## Objects")[1]):
        if title in owners:
            yield from ((owners[title], name) for name in re.findall(r"`(\w+)(?:\(.*?\))?`", cell))


def is_code(owner, name):
    return inspect.isroutine(found := getattr(owner, name, None)) or isinstance(found, property)


PUBLIC = {name: getattr(cg, name) for name in cg.__all__} | {owner.__name__: owner for owner in RETURNED}
PUBLIC |= {f"{owner.__name__}.{name}": getattr(owner, name) for owner, name in members() if is_code(owner, name)}


def entries(thing, heading):
    section = re.search(rf"(?m)^{heading}:\n((?: +.*\n)+)", inspect.getdoc(thing))
    return re.findall(r"(?m)^    (\w+): \S", section[1]) if section else []


def parameters(thing):
    if isinstance(thing, property) or thing in RETURNED or inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    return [name for name in inspect.signature(thing).parameters if name != "self"]


def test_the_manual_lists_the_public_names_and_their_members():
    assert set(re.findall(r"`cg\.(\w+)", MANUAL)) == set(cg.__all__)
    assert {"ConceptModel.search", "Labeling.serve", "Factorization.compose", "Study.table"} <= set(PUBLIC)
    for owner, name in members():
        assert is_code(owner, name) or name in entries(owner, "Attributes"), f"{owner.__name__}.{name}"


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_explains_each_argument_and_no_other(name):
    assert entries(PUBLIC[name], "Args") == parameters(PUBLIC[name])


def test_read_explains_each_of_its_options():
    assert re.findall(r"(?m)^ {8}(\w+): \S", inspect.getdoc(cg.read)) == [item.name for item in fields(ReadOptions)]


def test_the_site_sets_a_docstring_as_text_above_its_source(tmp_path):
    path = Path(shutil.copy(ROOT / "nbs/api/geometry/pooling.ipynb", tmp_path))
    runpy.run_path(ROOT / "scripts/prepare_site.py")["prepare"](path)
    cells = [cell.source for cell in v4.reads(path.read_text("utf-8")).cells]
    ((text, source),) = (pair for pair in itertools.pairwise(cells) if "class OrthogonalPooling" in pair[1])
    assert all(f"\n- `{name}`: " in text for name in ("n_features", "basis", "features"))
    assert text.count("```python\n>>> pool = ") == 2 and ">>>" not in source
    compile(source, "source", "exec")


def draw_photos(folder):
    (folder / "photos").mkdir()
    rows = itertools.product(["moon", "square", "star"], ["red", "green", "blue"], ["left", "right"], range(3, 8))
    labels = pd.DataFrame(rows, columns=["shape", "color", "side", "size"])
    labels["image"] = [f"photos/{row}.png" for row in labels.index]
    for shape, color, side, size, path in labels.itertuples(index=False):
        picture = Image.new("RGB", (16, 16))
        corners = {"moon": 12, "square": 4, "star": 3}[shape]
        ImageDraw.Draw(picture).regular_polygon((6 if side == "left" else 10, 8, size), corners, fill=color)
        picture.save(folder / path)
    labels.to_csv(folder / "labels.csv", index=False)
    np.save(folder / "features.npy", additive_vectors(labels[["shape", "color"]]))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """The files and the variables that the examples take for granted."""
    folder = tmp_path_factory.mktemp("examples")
    draw_photos(folder)
    save_two_halves(folder / "encoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setitem(SHORT_NAMES, "siglip", (str(folder / "encoder"), 32))
        patch.setattr(pyplot.Figure, "savefig", lambda _, file, **__: Image.new("L", (1, 1)).save(file, "png"))
        # These download, wait for a person or take long, so only their calls are checked. Other tests run them.
        for owner, name in [(cg, "reproduce"), (Labeling, "serve"), (cg.ConceptModel, "export")]:
            patch.setattr(owner, name, create_autospec(getattr(owner, name)))

        data = cg.read("labels.csv", ["shape", "color", "size:continuous"])
        model = cg.fit(data, epochs=4)
        model.save("run")
        table = "features.npy", "labels.csv", ["shape", "color"]
        labeling = cg.label("labels.csv", "labeled", "color", embeddings="features.npy")
        labeling.finish()
        yield {
            "cg": cg,
            "torch": torch,
            "data": data,
            "model": model,
            "features": model.embed(data),
            "report": cg.audit(*table),
            "factors": cg.factorize(*table),
            "study": cg.sweep(cg.read(*table[1:]), [2], "heads", epochs=1),
            "labeling": labeling,
        }
        pyplot.close("all")


def test_each_name_has_an_example_of_itself_that_runs(given):
    runner = doctest.DocTestRunner(verbose=False)
    for name, thing in PUBLIC.items():
        example = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), given, name, None, None)
        code = "".join(line.source for line in example.examples)
        assert code, f"{name} has no example"
        assert thing in RETURNED or name.endswith(".forward") or f".{name.split('.')[-1]}" in code, name
        with warnings.catch_warnings():
            runner.run(example)
    assert not runner.failures
