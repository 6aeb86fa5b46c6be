"""Opening what feint saved."""

from pathlib import Path

from torch import nn

from feint.core.store import restore
from feint.series.recipes import BUILDERS as SERIES
from feint.video.recipes import BUILDERS as VIDEO


def load(path: str | Path, into: nn.Module | None = None) -> nn.Module:
    """Opens a model or a monitor that feint saved. It runs no code from the file.

    Args:
        path: A safetensors file from `feint.save`, or from a command that trains or hardens.
        into: Your own model, to load the weights into. Built-in models and monitors need none.

    Returns:
        `into`, or else the built-in model or monitor in evaluation mode.

    Raises:
        FeintError: If the file is damaged, or its weights don't fit `into`, which is then left as it was.

    Example:
        >>> import tempfile, feint, torch
        >>> trained, blank = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     feint.save(trained, f"{folder}/model.safetensors")
        ...     model = feint.load(f"{folder}/model.safetensors", into=blank)
        >>> torch.equal(model.weight, trained.weight)
        True
    """
    return restore(Path(path), {**SERIES, **VIDEO}, into)
