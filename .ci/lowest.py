"""Prints each dependency in pyproject.toml pinned to its lower bound, or with --extras those of the users' extras.

It leaves out torch, which constraints.txt pins.
"""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]

for requirement in map(Requirement, extras if "--extras" in sys.argv else project["dependencies"]):
    if requirement.name in ("torch", project["name"]):
        continue
    bounds = [specifier.version for specifier in requirement.specifier if specifier.operator in (">=", "==", "~=")]
    if not bounds:
        sys.exit(f"pyproject.toml: {requirement} has no lower bound. Give it one with >=.")
    requirement.specifier = SpecifierSet(f"=={bounds[0]}")
    print(requirement)
