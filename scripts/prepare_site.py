"""Put the notebooks in _proc, ready for Quarto: python scripts/prepare_site.py

nbdev would run each notebook, and show an exported cell as a signature. The prose explains the source, so we show that.
A public name's help is set as text above its source.
"""

import ast
import re
import shutil
from pathlib import Path

from fastcore.nbio import NbCell, mk_cell, read_nb, write_nb
from nbdev import processors
from nbdev.frontmatter import FrontmatterProc
from nbdev.process import NBProcessor, Processor
from nbdev.quarto import refresh_quarto_yml


def definitions(statements: list[ast.stmt]) -> list[ast.FunctionDef | ast.ClassDef]:
    return [node for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def constants(statements: list[ast.stmt]) -> list[str]:
    targets = [target for node in statements if isinstance(node, ast.Assign) for target in node.targets]
    targets += [node.target for node in statements if isinstance(node, ast.AnnAssign)]
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


def is_public(node: ast.FunctionDef | ast.ClassDef) -> bool:
    """A private base class counts if it brings public methods."""
    members = definitions(node.body) if isinstance(node, ast.ClassDef) else []
    return any(not part.name.startswith("_") for part in [node, *members])


def with_help(defined: list[ast.FunctionDef | ast.ClassDef]) -> list[ast.FunctionDef | ast.ClassDef]:
    """Those, and those of their methods, whose docstring has an example."""
    nodes = [part for node in defined for part in [node, *definitions(node.body)]]
    return [node for node in nodes if "\n>>> " in (ast.get_docstring(node) or "")]


def help_text(node: ast.FunctionDef | ast.ClassDef) -> str:
    """The docstring as Markdown, with its arguments as a list and its example as code."""
    prose, example = (ast.get_docstring(node) or "").split("\n>>> ", 1)
    prose = re.sub(r"(?m)^    ( *)(\w+): ", r"\1- `\2`: ", prose)
    prose = prose.replace("Args:\n", "").replace("Attributes:\n", "It has:\n\n")
    return f"::: {{.callout-note icon=false}}\n## `{node.name}`\n\n{prose}\n```python\n>>> {example}\n```\n:::"


def without_help(source: str, helped: list[ast.FunctionDef | ast.ClassDef]) -> str:
    """Each of these docstrings keeps its first line."""
    lines = source.splitlines()
    for docstring in reversed([node.body[0] for node in helped]):
        lines[docstring.lineno - 1 : docstring.end_lineno] = [lines[docstring.lineno - 1] + '"""']
    return "\n".join(lines)


def source_cells(cell: NbCell) -> list[NbCell]:
    """An exported cell in a fold, which starts closed for imports and private helpers."""
    statements = ast.parse(cell.source).body
    defined = definitions(statements)
    names = [node.name for node in defined] or constants(statements)
    shown = "exports" in cell.directives_ or any(map(is_public, defined)) or any(name[0] != "_" for name in names)
    summary = ", ".join(f"<code>{name}</code>" for name in names) or "Imports"
    fold = f'#| code-fold: {"show" if shown else "true"}\n#| code-summary: "{summary}"\n#| classes: exported\n'
    helped = with_help(defined)
    cell.source, cell.directives_ = fold + without_help(cell.source, helped), {}
    targets = "".join(f'<a id="{node.name}"></a>' for node in defined)
    above = "\n\n".join([f"```{{=html}}\n{targets}\n```", *map(help_text, helped)])
    return [mk_cell(above, "markdown"), cell] if targets else [cell]


class ShowSource(Processor):
    """Folds the exported cells, and lists the module's public names under the title."""

    def begin(self) -> None:
        cells, module, public = [], None, []
        for cell in self.nb.cells:
            module = cell.directives_.get("default_exp", module)
            if cell.directives_.keys() & {"export", "exports"}:
                public += [node.name for node in definitions(ast.parse(cell.source).body) if node.name[0] != "_"]
                cells += source_cells(cell)
            else:
                cells.append(cell)
        if public:
            links = ", ".join(f"[`{name}`](#{name})" for name in public)
            cells.insert(1, mk_cell(f"::: {{.module}}\n`concept_geom.{module}` defines {links}.\n:::", "markdown"))
        self.nb.cells = cells


STEPS = [
    FrontmatterProc,
    processors.populate_language,
    processors.strip_ansi,
    ShowSource,
    processors.rm_export,
    processors.hide_,
]


def prepare(notebook: Path) -> None:
    content = read_nb(notebook)
    NBProcessor(nb=content, procs=STEPS, rm_directives="quarto").process()
    write_nb(content, notebook)


if __name__ == "__main__":
    refresh_quarto_yml()
    shutil.copytree("nbs", "_proc", ignore=shutil.ignore_patterns(".*"))
    for path in Path("_proc").rglob("*.ipynb"):
        prepare(path)
