"""The built-in classifiers, by name."""

from typing import Any

from feint.core.errors import choose
from feint.series.models.base import Network
from feint.series.models.patchtst import PatchTST
from feint.series.models.rescnn import ResCNN
from feint.series.models.rnn_attention import RNNAttention
from feint.series.models.s4 import S4

__all__ = ["MODELS", "Network", "build_model"]

MODELS: dict[str, type[Network]] = {model.name: model for model in (ResCNN, RNNAttention, PatchTST, S4)}


def build_model(name: str, **settings: Any) -> Network:
    """An untrained model, from `channels`, `length`, `classes` and any sizes that aren't to be the defaults."""
    multilabel = settings.pop("multilabel", False)
    network = choose("model", name, MODELS)(**settings)
    network.recipe |= {"multilabel": True} if multilabel else {}
    return network
