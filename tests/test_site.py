"""What `make docs` relies on."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

from nbformat import v4
from test_package import LAYERS, imports_by_module

ROOT = Path(__file__).parents[1]


def test_a_title_cell_holds_nothing_that_the_site_would_drop():
    notebooks = [path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    titles = {path: "".join(json.loads(path.read_bytes())["cells"][0]["source"]) for path in notebooks}
    assert titles and not [path for path, text in titles.items() if not re.fullmatch(r"# .*(\n\n> .*)?", text)]


def test_an_exported_cell_holds_one_function_or_class():
    definitions = {
        (path, place): re.findall(r"(?m)^(?:def|class) (\w+)", source)
        for path in ROOT.glob("nbs/api/**/*.ipynb")
        if ".ipynb_checkpoints" not in path.parts
        for place, cell in enumerate(json.loads(path.read_bytes())["cells"])
        if (source := "".join(cell["source"])).startswith("#| export")
    }
    assert definitions and not {cell: names for cell, names in definitions.items() if len(names) > 1}


def prose(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"(?s)```.*?```", "", text)


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    defined = re.findall(r'(?m)^ *"(?:def|class) (\w+)', path.read_text("utf-8"))  # the site gives each an anchor
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings} | set(defined)


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("docs/*.md"), ROOT / "CONTRIBUTING.md", *ROOT.glob("nbs/**/[!.]*.ipynb")]
    links = [
        (page, link)
        for page in pages
        if ".ipynb_checkpoints" not in page.parts
        for link in re.findall(r"\]\(([^:)\s]+)\)", re.sub(r"`.*?`", "", prose(page)))
    ]

    def works(page, link):
        name, _, anchor = link.partition("#")
        folder = ROOT if page == ROOT / "nbs/index.ipynb" else page.parent  # it is the README
        target = folder / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert len(links) > 100 and not [(page.name, link) for page, link in links if not works(page, link)]


def test_the_link_check_names_each_broken_link_and_no_other(tmp_path):
    good = ["b.html#here", "#top", "https://example.org/x", "./"]
    bad = ["c.html", "b.html#there", "notes.md"]
    (tmp_path / "index.html").write_text("".join(f'<a href="{link}">' for link in good + bad))
    (tmp_path / "b.html").write_text('<h2 id="here">')
    (tmp_path / "notes.md").write_text("copied, but not rendered")
    script = ROOT / "scripts/check_links.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.splitlines()[1:] == [f"index.html: {link}" for link in bad]


def test_each_folder_has_a_first_page_and_few_notebooks():
    folders = {path.parent for path in ROOT.glob("nbs/api/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts}
    assert len(folders) > 10
    for folder in folders:
        assert (folder / "index.ipynb").exists() and len(list(folder.glob("*.ipynb"))) <= 1 + 12, folder


def layers_allowed_by(page, layer):
    """The layers that a first page's "May import" names, in so many words or as "the layers below"."""
    (sentence,) = re.findall(r"\*\*May import:\*\* ([^.]*)", prose(page))
    allowed, _, excepted = sentence.partition(" except ")
    named, not_named = (set(re.findall(r"`(\w+)", part)) for part in (allowed, excepted))
    below = LAYERS[: LAYERS.index(layer if "layers below" in allowed or "anything" in allowed else "geometry")]
    return {layer, *below, *named} - not_named


def test_a_folder_imports_only_the_layers_that_its_first_page_allows():
    imports, unannounced = imports_by_module(), set()
    for module, targets in imports.items():
        _, *folder, _ = module.split(".")
        if folder:
            used = {target.split(".")[1] for target in targets if target in imports}
            allowed = layers_allowed_by(ROOT.joinpath("nbs/api", *folder, "index.ipynb"), folder[0])
            unannounced |= {(module, layer) for layer in used - allowed}
    assert len(imports) > 100 and not unannounced


def test_the_site_shows_exported_source_and_drops_hidden_cells(tmp_path):
    prepare = runpy.run_path(ROOT / "scripts/prepare_site.py")["prepare"]
    sources = ["#| default_exp toy", "#| export\nimport os", "#| export\ndef _helper(): ...", "#| hide\nsecret = 1"]
    sources += ["#| export\ndef shown(): ...", "#| exports\ndef _taught(): ...", "shown()"]
    cells = [v4.new_markdown_cell("# Toy"), *map(v4.new_code_cell, sources)]
    (path := tmp_path / "toy.ipynb").write_text(v4.writes(v4.new_notebook(cells=cells)))
    prepare(path)
    cells = v4.reads(path.read_text()).cells
    code = [cell.source.splitlines() for cell in cells if cell.cell_type == "code"]
    assert {lines[-1]: lines[0].removeprefix("#| code-fold: ") for lines in code} == {
        "import os": "true",
        "def _helper(): ...": "true",
        "def shown(): ...": "show",
        "def _taught(): ...": "show",
        "shown()": "shown()",
    }
    assert "`concept_geom.toy` defines [`shown`](#shown)." in cells[1].source
