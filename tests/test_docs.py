"""The commands and code on the page about auditing work as printed."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from feint.cli import main

BLOCKS = re.findall(r"```(sh|python)\n(.*?)```", (Path(__file__).parents[1] / "docs/auditing.md").read_text(), re.S)


@pytest.mark.parametrize(("language", "code"), BLOCKS, ids=[f"{kind} {n}" for n, (kind, _) in enumerate(BLOCKS)])
def test_a_block_runs_and_writes_its_files(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {})
    else:
        monkeypatch.setattr(sys, "argv", shlex.split(code))
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    assert any(tmp_path.iterdir())
