"""Opening a `.keras` file that may be damaged or hostile. It is checked before Keras builds anything from it."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from torch import nn

from feint.core.errors import FeintError, describe, require
from feint.importers.keras.backend import import_keras, seeding_keras
from feint.importers.keras.model import wrap_keras

LEGACY = (".h5", ".hdf5")

SLACK, MOST_EXPANSION = 16 << 20, 20
"""A file may unpack to this many bytes, plus this many times its own size. Keras itself compresses nothing."""

PARTS = (
    *("layers", "models", "ops", "activations", "initializers", "regularizers", "constraints", "dtype_policies"),
    *("mixed_precision", "quantizers", "optimizers", "losses", "metrics"),
)
"""The packages of Keras that a model is made of. The rest of its functions include those that read and write files."""

TOP_LEVEL = ("Sequential", "Model", "Functional", "DTypePolicy", "FloatDTypePolicy")

UNSAFE = (
    *("Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer"),
    *("StringLookup", "IntegerLookup", "TextVectorization"),
)
"""Keras' own layers that run code or open files which the model's file names."""

OWN_FUNCTION = "If you trust it, load it in a function of your own, and pass that as the model: file.py:function."


def load_keras(path: str | Path) -> nn.Module:
    """Opens a `.keras` file as a module with the model's own inputs and outputs. It runs no code from the file.

    Args:
        path: A file from Keras 3's `model.save`.

    Example:
        >>> from feint import series
        >>> series.load_keras("net.h5")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        feint.core.errors.FeintError: net.h5 is in Keras' legacy HDF5 format, ...
    """
    path = Path(path)
    require(
        path.suffix.lower() not in LEGACY,
        f"{path} is in Keras' legacy HDF5 format, which feint doesn't open, since such a file can run code. If you "
        f"trust it, convert it: keras.saving.load_model({str(path)!r}).save({str(path.with_suffix('.keras'))!r})",
    )
    require(path.is_file(), f"{path}: no such file.")
    with _naming_damage(path):
        config, stored = _read_config(path)
    keras = import_keras()
    with _naming_damage(path), seeding_keras(0):
        for part in _find_objects(config):
            _check_object(path, part, keras)
        _check_size(path, config, stored, keras)
        model = keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    require(isinstance(model, keras.Model), f"{path} holds a {type(model).__name__}, not a whole model.")
    wrapped: nn.Module = wrap_keras(model)
    return wrapped


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FeintError:
        raise
    except Exception as error:  # zipfile, h5py and Keras each raise many kinds on damaged bytes
        cause = describe(error).partition("\n")[0][:300]
        raise FeintError(f"{path} is damaged or isn't a Keras 3 model ({cause}). Copy or save it again.") from error


def _read_config(path: Path) -> tuple[dict[str, Any], int]:
    """The model's description, less its loss and optimiser, and the bytes that the file unpacks to."""
    with ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        require(
            unpacked <= SLACK + MOST_EXPANSION * path.stat().st_size,
            f"{path} would unpack to {unpacked >> 20:,} MiB, over {MOST_EXPANSION} times its size, which no file from "
            "Keras does. Save the model again.",
        )
        return json.loads(archive.read("config.json")) | {"compile_config": None}, unpacked


def _find_objects(config: Any) -> Iterator[dict[str, Any]]:
    """Each class and function that the description names, at any depth."""
    if isinstance(config, dict) and "class_name" in config:
        yield config
    for part in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _find_objects(part)


def _check_object(path: Path, part: dict[str, Any], keras: Any) -> None:
    kind, module = str(part["class_name"]), part.get("module")
    name = str(part.get("config")) if kind == "function" else kind
    require(
        kind not in UNSAFE, f"{path} has a {kind} layer, by which a file can run code or open files. {OWN_FUNCTION}"
    )
    if keras.saving.get_registered_object(name if kind == "function" else part.get("registered_name")) is not None:
        return  # the user's own code, which they have imported themselves
    package, _, rest = str(module).replace("keras.src.", "keras.", 1).partition(".")
    own = package == "keras" and (rest.partition(".")[0] in PARTS if rest else name in TOP_LEVEL)
    if kind == "function" and module == "builtins":  # Keras looks these up among its own, by name
        own = any(hasattr(getattr(keras, group), name) for group in ("activations", "losses", "metrics"))
    shown = (f"{module}.{name}" if module else name)[:100]
    require(
        own or "module" not in part,  # tensors, slices and the like have none
        f"{path} names {shown!r}, which is no layer or activation of Keras, and feint imports nothing for a file. "
        f"{OWN_FUNCTION}",
    )


def _check_size(path: Path, config: dict[str, Any], stored: int, keras: Any) -> None:
    """Keras allocates the weights that the description asks for before it looks at those in the file."""
    if keras.config.backend() == "torch":
        with keras.device("meta"):
            outline = keras.saving.deserialize_keras_object(config, safe_mode=True)
        count = sum(math.prod(weight.shape) for weight in getattr(outline, "weights", ()))
        require(count <= stored, f"{path} is damaged: it describes {count:,} weights, and holds fewer. Save it again.")
