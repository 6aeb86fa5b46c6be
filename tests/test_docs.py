"""The commands and code in the docs work as printed. Those of studies are run with the studies' tests."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import typer.main

from feint.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page} {number}": block
    for page in ("auditing", "detectors", "hardening", "video-data")
    for number, block in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    )
}


def commands(group=None, path=()):
    group = group or typer.main.get_command(app)
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


@pytest.mark.slow
@pytest.mark.parametrize(("language", "code"), BLOCKS.values(), ids=BLOCKS)
def test_a_block_runs_and_writes_its_files(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {})
    for line in code.splitlines() if language == "sh" else ():
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    assert any(tmp_path.iterdir()) == bool(re.search("^feint|save|out=", code, re.M))


@pytest.mark.parametrize(("path", "command"), dict(commands()).items(), ids=[" ".join(path) for path, _ in commands()])
def test_each_command_has_an_example_and_every_use_of_it_parses(path, command):
    start = f"feint {' '.join(path)} "
    assert f"Example: {start}" in command.help
    for text in (command.help, *(page.read_text() for page in PAGES)):
        for line in re.findall(rf"(?:^|/|Example: ){start}([^#\n`]*)", text, re.M):
            command.make_context(path[-1], shlex.split(line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
