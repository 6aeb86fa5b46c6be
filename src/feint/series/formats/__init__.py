"""A reader for each file format."""

from pathlib import Path

import numpy as np

from feint.series.formats.options import Options
from feint.series.formats.records import Origin, Records, gather


def read(path: Path, options: Options) -> list[Records]:
    table = np.loadtxt(path)
    return [gather(Origin(str(path)), table[:, 1:], table[:, 0])]
