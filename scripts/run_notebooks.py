"""Run notebooks at full size and keep their pictures: python scripts/run_notebooks.py NOTEBOOK..."""

import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"


def lasting(output: nbformat.NotebookNode) -> bool:
    """A widget needs its kernel, and leaves a still picture. fastai's bars and tables repeat the epochs' lines."""
    data = output.get("data", {})
    page = data.get("text/html", "")
    if "FutureWarning: `torch.jit" in output.get("text", ""):  # from importing fastai
        return False
    if "text/html" in data and page in ("", "<div></div>"):  # what is left of a bar
        return False
    return WIDGET not in data and not any(mark in page for mark in ("<progress", "progress {", "<th>train_loss</th>"))


for path in map(Path, sys.argv[1:]):
    notebook = nbformat.read(path, 4)
    options = {"store_widget_state": False, "record_timing": False, "coalesce_streams": True, "timeout": None}
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(lasting, cell.outputs))
            for output in cell.outputs:  # a warning starts with the kernel's temporary file
                if output.output_type == "stream":
                    output.text = re.sub(r"(?m)^\S+\.py:\d+: (\w*Warning: .*\n)(  .*\n)?", r"\1", output.text)
    nbformat.write(notebook, path)
    print(path)
