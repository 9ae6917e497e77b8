"""What `make docs` relies on."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_title_cell_holds_nothing_that_the_site_would_drop():
    notebooks = [path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    titles = {path: "".join(json.loads(path.read_bytes())["cells"][0]["source"]) for path in notebooks}
    assert titles and not [path for path, text in titles.items() if not re.fullmatch(r"# .*(\n\n> .*)?", text)]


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
