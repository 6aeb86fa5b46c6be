"""Opening what feint saved."""

from pathlib import Path

from torch import nn

from feint.core.store import restore
from feint.series.recipes import BUILDERS as SERIES
from feint.video.recipes import BUILDERS as VIDEO


def load(path: str | Path, into: nn.Module | None = None) -> nn.Module:
    """A built-in model or a monitor, ready to call. With `into`, loads the weights into that model and returns it."""
    return restore(Path(path), {**SERIES, **VIDEO}, into)
