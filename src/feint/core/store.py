"""Models and monitors as safetensors files, with the recipe that rebuilds them as JSON in the metadata."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from feint.core.build_limits import TensorLimit, check_recipe
from feint.core.copying import copy_model
from feint.core.errors import FeintError, choose, require
from feint.core.files import PICKLES, NewerFormatError, check_format
from feint.core.importing import call_named, names_function
from feint.core.state import digest, pack_state, unpack_state

FORMAT = 1
MAX_HEADER = 1 << 20
"""Characters of metadata that a file may have beyond the bytes of its tensors."""

FOREIGN = (".engine", ".h5", ".keras", ".mlmodel", ".mlpackage", ".pb", ".plan", ".tflite", ".xml")
"""Other libraries' model files, which mustn't be called damaged."""

Recipe = dict[str, Any]
"""A `kind`, a `name` within that kind, and the settings to build it with. Built-in modules keep theirs as `.recipe`."""

Origin = dict[str, Any]
"""The `command` that made a model, a `key` for all that went into it, and a few of its settings."""

Builders = Mapping[str, Callable[..., nn.Module]]
"""For each kind, what builds it from the rest of its recipe."""


def serialise(model: nn.Module, origin: Origin | None = None) -> bytes:
    tensors = pack_state(model)
    header = {"format": FORMAT, "recipe": getattr(model, "recipe", None), "sha256": digest(tensors), "origin": origin}
    return safetensors.torch.save(tensors, {"feint": json.dumps(header)})


def load_model(source: Any, builders: Builders) -> Any:
    """Loads a saved file, or calls a `file.py:function`. Any other object is returned as it is."""
    if not isinstance(source, str | Path):
        return source
    if names_function(text := str(source)):
        return call_named(text)
    require(
        Path(text).suffix.lower() not in FOREIGN,
        f"{text}: feint can't read a {Path(text).suffix} file here. Convert the model to ONNX, or load it in a "
        "function of your own and pass file.py:function.",
    )
    require(not text.endswith(".py"), f"Name the function that returns it, as in {text}:load.")
    return restore(Path(text), builders)


def check_built_in(source: Any, kind: str, table: Mapping[str, Any]) -> None:
    """A bare word that names no file must be one of the `table`'s, so that a slip is answered with the nearest."""
    if isinstance(source, str) and not Path(source).exists() and not set(source) & set("./\\:"):
        choose(kind, source, table)


def with_weights(model: Any, path: str | Path | None) -> Any:
    """A copy of `model` with the weights of a safetensors file, or without a `path` the model itself."""
    if path is None:
        return model
    require(
        isinstance(model, nn.Module),
        f"--weights loads into an nn.Module, and the model is a {type(model).__name__}. Have your function return the "
        "module, or call feint.load(path, into=module) in it.",
    )
    try:
        copy = copy_model(model)
    except (TypeError, RuntimeError) as error:
        raise FeintError(f"--weights loads into a copy of the model, and copy.deepcopy fails on it: {error}") from error
    return restore(Path(path), {}, into=copy)


def restore(path: Path, builders: Builders, into: nn.Module | None = None) -> nn.Module:
    tensors, recipe = read_weights(path)
    if into is not None:
        into.load_state_dict(_state_for(into, path, tensors))
        return into
    require(
        recipe,
        f"{path} holds weights but doesn't say how to build their model. Build it yourself and call "
        "feint.load(path, into=model), in a function that you pass as the model: file.py:function.",
    )
    settings = dict(recipe or {})
    kind = str(settings.pop("kind", None))[:40]
    require(kind in builders, f"{path} holds a {kind!r}, but a {' or a '.join(builders)} is needed here.")
    try:
        check_recipe(recipe)
        with torch.device("meta"), TensorLimit(len(tensors)):
            model = builders[kind](**settings)
    except Exception as error:  # wrong settings can make a builder raise anything
        raise FeintError(f"{path} is damaged: its settings describe no model ({error}). Save it again.") from error
    state = _state_for(model, path, tensors)
    try:
        model.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise FeintError(f"{path} is damaged: its weights are of the wrong type. Save it again.") from error
    return model.eval()


def read_weights(path: Path) -> tuple[dict[str, Tensor], Recipe | None]:
    """The tensors and their recipe, which is empty for a user's model and None where feint didn't write the file."""
    require(
        path.suffix.lower() not in PICKLES,
        f"{path} is a pickle, and opening one can run any code, so feint never does. Put this in mymodel.py and "
        f"pass mymodel.py:load as the model\n\n    def load():\n        model = MyModel()\n"
        f"        model.load_state_dict(torch.load({str(path)!r}, weights_only=True)); return model",
    )
    require(path.is_file(), f"{path}: no such file.")
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
            text = (file.metadata() or {}).get("feint")
        if text is None:
            return tensors, None
        require(len(text) <= MAX_HEADER + sum(t.nbytes for t in tensors.values()), "its metadata is too long")
        header = json.loads(text)
        check_format(path, int(header["format"]), FORMAT)
        recipe, recorded = dict(header["recipe"] or {}), header.get("sha256")
    except NewerFormatError:
        raise
    except (SafetensorError, OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise FeintError(f"{path} is damaged or isn't a safetensors file ({error}). Copy or save it again.") from error
    require(recorded == digest(tensors), f"{path} is damaged: its weights fail their checksum. Copy or save it again.")
    return tensors, recipe


def _state_for(model: nn.Module, path: Path, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """Checks the whole state before any is loaded, so that a mismatch leaves the model as it was."""
    try:
        return unpack_state(tensors, model)
    except FeintError as error:
        raise FeintError(f"{path} doesn't fit the model: {error}.") from error
