"""Every public name has an example, and every example in the source gives what it prints."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import feint
from feint.report import Report

ROOT = Path(feint.__file__).parent
SLOW = (".audit", ".harden")
PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (feint, feint.series, feint.video, feint.study)
    for name in package.__all__
    if not inspect.ismodule(getattr(package, name))
} | {"feint.report.Report": Report}


def examples():
    for file in sorted(ROOT.rglob("*.py")):
        if ">>>" in file.read_text(encoding="utf-8"):
            name = ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
            # With no globals, an example has to import all that it uses, as a reader would.
            yield from doctest.DocTestFinder().find(import_module(name), globs={})


EXAMPLES = {example.name: example for example in examples() if example.examples}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name.endswith(SLOW) else []) for name in EXAMPLES]
)
def test_an_example_gives_what_it_prints(name, tmp_path, monkeypatch, request):
    if name.endswith(SLOW):
        request.getfixturevalue("hasty_monitors")
    monkeypatch.chdir(tmp_path)
    complaints = []
    assert not doctest.DocTestRunner(verbose=False).run(EXAMPLES[name], out=complaints.append).failed, complaints[0]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_and_describes_its_arguments(name):
    public = PUBLIC[name]
    assert f"{public.__module__}.{public.__qualname__}" in EXAMPLES and "Example:" in public.__doc__
    if public is not feint.FeintError and inspect.signature(public).parameters:
        assert "Args:" in public.__doc__
