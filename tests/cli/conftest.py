import sys
from pathlib import Path

import numpy as np
import pytest
import toys

from feint.cli import main

MODEL = "import toys\n\ndef load():\n    return toys.Linear(*toys.waves())\n\ndef broken():\n    return 1 / 0\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    x, y = toys.waves()
    np.savez("waves.npz", x=x, y=y)
    Path("mine.py").write_text(MODEL)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["feint", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
