"""A model or a monitor saved as a file of its own."""

import os
from pathlib import Path

from torch import nn

from feint.core.errors import FeintError, require
from feint.core.files import PICKLES, NewerFormatError, check_writable, locked, write_files
from feint.core.store import Origin, read_weights, serialise
from feint.report.folder import read_index
from feint.report.replacing import check_replaceable, read_origin


def save(model: nn.Module, path: str | Path, *, force: bool = False) -> None:
    """Saves a model or a monitor as a safetensors file.

    Saving new weights of the same model to the same path keeps the old file as `NAME.replaced-HASH.safetensors`.

    Args:
        model: A built-in model, a monitor, or any other module, which is saved under its own `state_dict` keys.
        path: The file to write.
        force: Replace whatever model or monitor is at `path`, and keep no copy.

    Raises:
        FeintError: If `path` holds a different model and `force` isn't set, or a file that feint didn't write.

    Example:
        >>> import pathlib, tempfile, feint, torch
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     feint.save(torch.nn.Linear(3, 2), f"{folder}/model.safetensors")
        ...     [path.name for path in pathlib.Path(folder).iterdir()]
        ['model.safetensors']
    """
    require(isinstance(model, nn.Module), f"feint.save needs an nn.Module, not a {type(model).__name__}.")
    origin = {"command": "save", "kind": getattr(model, "recipe", {}).get("kind")}
    write_model(model, Path(path), origin, force)


def check_model_file(path: Path, origin: Origin, force: bool) -> dict[str, bytes]:
    """Fails unless a model of that origin can be saved at `path`. Returns the files to keep, as `check_replaceable`."""
    check_writable(path.parent)
    require(path.suffix.lower() not in PICKLES, f"{path} would pass for a pickle. Name it {path.stem}.safetensors.")
    require(
        not os.path.lexists(path) or _is_ours(path),
        f"{path} exists and isn't a model that feint saved. Move it, or choose another name.",
    )
    return {} if force else check_replaceable(path, origin, read_index(path.parent))


def write_model(model: nn.Module, path: Path, origin: Origin, force: bool) -> None:
    content = serialise(model, origin)
    with locked(path.parent):
        kept = check_model_file(path, read_origin(content) or origin, force)
        write_files(path.parent, kept | {path.name: content})


def _is_ours(path: Path) -> bool:
    try:
        return read_weights(path)[1] is not None
    except NewerFormatError:
        raise
    except FeintError:
        return False
