"""What `make docs` relies on."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

from nbformat import v4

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
        assert "import" in (folder / "index.ipynb").read_text("utf-8"), folder
        assert len(set(folder.glob("*.ipynb")) - {folder / "index.ipynb"}) <= 12, folder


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
