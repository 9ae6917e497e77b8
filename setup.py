"""Reads the version, requirements and scripts from settings.ini; the rest is in pyproject.toml."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

config = ConfigParser()
config.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")

setup(
    version=config["DEFAULT"]["version"],
    # An editable install then extends the path, and isn't hidden by a clone that has the package's name.
    package_dir={"": "."},
    packages=find_packages(include=["concept_geom*"]),
    package_data={"concept_geom": ["py.typed"], "": ["*.css", "*.js", "*.html"]},
    install_requires=config["requirements"]["install"].split(),
    extras_require={name: listed.split() for name, listed in config["extras"].items() if name not in config.defaults()},
    entry_points={"console_scripts": config["DEFAULT"]["console_scripts"].split()},
)
