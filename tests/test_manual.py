"""The commands that the manual shows exist, with their flags."""

import re
import shlex
from pathlib import Path

import typer

from concept_geom.cli.app import app

ROOT = Path(__file__).parents[1]


def test_each_command_in_the_manual_takes_the_flags_that_it_is_given():
    commands = typer.main.get_command(app).commands
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in re.findall(r"(?m)^concept-geom (.*[^\\\n])", page.read_text("utf-8"))]
    assert len(lines) > 30
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        known = {flag for option in commands[name].params for flag in [*option.opts, *option.secondary_opts]}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known | {"--help"}, line
