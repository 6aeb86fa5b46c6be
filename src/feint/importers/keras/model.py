"""A Keras model as a module that has weights of its own, and borrows only the model's layers."""

import inspect
import json
import re
import sys
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from feint.core.engine import is_scoring
from feint.core.errors import require
from feint.importers.base import ImportedModel, Port
from feint.importers.keras.backend import seeding_keras
from feint.importers.keras.kernels import find_swaps, swapping

LEARNED = ("kernel", "bias", "gamma", "beta")
"""How the names of weights end that are no statistics, and so are parameters even in a frozen layer."""


def wrap_keras(model: Any) -> Any:
    """The module for a Keras 3 model. Anything else is returned as it is."""
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(model, keras.Model):
        return model
    require(model.built, "The Keras model has no weights yet. Build it, or call it once, and load its weights.")
    require(
        not any(getattr(layer, "stateful", False) for layer in model._flatten_layers()),
        "The Keras model keeps a state from one batch to the next, so no figure for a lone series would hold for it. "
        "Build it with stateful=False, and give it the same weights.",
    )
    return KerasModel(model) if isinstance(model, nn.Module) else KerasWithoutTorchBackend(model)


class Graph:
    """The user's model, which stays as it is. All copies of a module share it, since Keras copies through a file."""

    def __init__(self, model: Any) -> None:
        self.model, self.layers = model, list(model._flatten_layers())
        self.weights = list(model.weights)
        self.seeds = [variable for variable in model.variables if variable.name == "seed_generator_state"]
        self.swaps = find_swaps(self.layers, self.keras)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def keras(self) -> Any:
        return sys.modules["keras"]

    def fingerprint_parts(self) -> list[object]:
        """Keras numbers the names of layers as they are made, so here they are numbered by their order."""
        names: dict[str, int] = {}
        text = json.dumps(self.keras.saving.serialize_keras_object(self.model)["config"], default=str)
        text = re.sub(r', "shared_object_id": \d+', "", text)
        for name in re.findall(r'"name": "(\w+)"', text):
            names.setdefault(name, len(names))
        text = re.sub(r'"(\w+)"', lambda word: f"<{names[word[1]]}>" if word[1] in names else word[0], text)
        return [text, self.list_code()]

    def list_code(self) -> list[Any]:
        """The layers' classes, and the functions that they were given."""
        given = [vars(layer).get(name) for layer in self.layers for name in ("function", "activation")]
        return [*map(type, self.layers), *filter(inspect.isfunction, given)]

    def describe_inputs(self) -> list[Port]:
        """A subclassed model declares none, but knows the number of axes and of channels that it was built for."""
        if declared := getattr(self.model, "inputs", None):
            return [
                Port(re.sub(r"_\d+$", "", port.name), getattr(torch, port.dtype, torch.float32), tuple(port.shape))
                for port in declared
            ]
        built = (self.model.get_build_config() or {}).get("input_shape") or (None, None, None)
        shape = (*[None] * (len(built) - 1), built[-1] if isinstance(built[-1], int) else None)
        return [Port("input", torch.float32, shape)]

    def pack(self, inputs: list[Any]) -> Any:
        declared = getattr(self.model, "input", None)
        return self.keras.tree.pack_sequence_as(declared, inputs) if self.keras.tree.is_nested(declared) else inputs[0]

    @property
    def channels_last(self) -> bool:
        return all(getattr(layer, "data_format", None) != "channels_first" for layer in self.layers)


class KerasModel(ImportedModel):
    """`forward` takes the model's own inputs, in order. It trains and moves like any module, and the model doesn't."""

    suffix = ".keras"

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.graph = Graph(model)
        self.inputs, self.channels_last = self.graph.describe_inputs(), self.graph.channels_last
        for number, weight in enumerate(self.graph.weights):
            value, name = weight.value.detach().clone(), f"{number}_{weight.name}".replace(".", "_")
            if value.is_floating_point() and (weight.trainable or weight.name.endswith(LEARNED)):
                self.register_parameter(name, nn.Parameter(value, weight.trainable))
            else:
                self.register_buffer(name, value)
        self.names = sorted([*self._parameters, *self._buffers], key=lambda name: int(name.partition("_")[0]))
        self.standalone = all(
            part.__module__.startswith("keras.") and part.__name__ != "Lambda" for part in self.graph.list_code()
        )
        self.register_load_state_dict_pre_hook(_check_normalisation)  # type: ignore[no-untyped-call]
        self.eval()

    def forward(self, *inputs: Tensor) -> Any:
        graph, device = self.graph, inputs[0].device
        seeds = [(seed, torch.randint(1 << 30, seed.shape, device=device)) for seed in graph.seeds]
        swaps = [] if is_scoring() else graph.swaps
        with graph.keras.device(str(device)), self._lend_weights(seeds) as scope, swapping(swaps):
            outputs = graph.model(graph.pack(list(inputs)), training=self.training)
        with torch.no_grad():  # what the call assigned, such as batch norm's statistics
            for weight, name in zip(graph.weights, self.names, strict=True):
                if name in self._buffers and (value := scope.get_current_value(weight)) is not getattr(self, name):
                    getattr(self, name).copy_(value)
        return outputs

    def export(self) -> bytes:
        """The model holds the weights while it is saved, since Keras can't save an optimiser in a stateless scope."""
        with TemporaryDirectory() as folder, ExitStack() as undo:
            for weight, name in zip(self.graph.weights, self.names, strict=True):
                undo.callback(weight.assign, weight.value.detach().clone())
                weight.assign(getattr(self, name).detach())
            self.graph.model.save(path := Path(folder, "model.keras"))
            return path.read_bytes()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draws new weights, by the layers' own initialisers."""
        with seeding_keras(int(torch.randint(1 << 30, ()))):
            fresh = self.graph.keras.models.clone_model(self.graph.model)
        require(fresh.built, "A subclassed Keras model can't be reset. Pass a model with new weights instead.")
        for weight, name in zip(fresh.weights, self.names, strict=True):
            if name in self._parameters:
                getattr(self, name).copy_(weight.value)

    def _lend_weights(self, seeds: list[tuple[Any, Tensor]]) -> AbstractContextManager[Any]:
        """A scope in which the model reads this module's weights, and writes none of its own."""
        weights = zip(self.graph.weights, (getattr(self, name) for name in self.names), strict=True)
        scope: AbstractContextManager[Any] = self.graph.keras.StatelessScope([*weights, *seeds])
        return scope


class KerasWithoutTorchBackend(nn.Module):
    """A model of a Keras that was imported on another backend. It answers queries, and gives no gradients."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.graph = Graph(model)
        self.inputs, self.channels_last = self.graph.describe_inputs(), self.graph.channels_last

    def forward(self, *inputs: Tensor) -> Any:
        keras = self.graph.keras
        if inputs[0].requires_grad:
            raise RuntimeError(
                f"Keras was imported on its {keras.config.backend()} backend. Set KERAS_BACKEND=torch before it is "
                "imported, or save the model and pass the .keras file on the command line"
            )
        outputs = self.graph.model.predict_on_batch(self.graph.pack([x.cpu().numpy() for x in inputs]))
        return keras.tree.map_structure(np.array, outputs)


def _check_normalisation(module: KerasModel, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A `Normalization` layer works from a copy of its statistics, which loading other ones wouldn't reach."""
    layers = [layer for layer in module.graph.layers if isinstance(layer, module.graph.keras.layers.Normalization)]
    fixed = {id(weight) for layer in layers for weight in layer.weights}
    for weight, name in zip(module.graph.weights, module.names, strict=True):
        require(
            id(weight) not in fixed or torch.equal(state[prefix + name].cpu(), getattr(module, name).cpu()),
            "The weights are those of a model whose Normalization layer was adapted to other data. Pass the .keras "
            "file that was saved beside them instead.",
        )
