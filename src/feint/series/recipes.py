"""Rebuilding saved classifiers and monitors."""

from collections.abc import Callable

from torch import nn

from feint.core.errors import choose
from feint.core.store import Recipe
from feint.series.models import build_model
from feint.series.monitors.fitting import build_monitor

BUILDERS: dict[str, Callable[..., nn.Module]] = {"classifier": build_model, "monitor": build_monitor}


def build(recipe: Recipe) -> nn.Module:
    settings = dict(recipe)
    builder = choose("kind of file", settings.pop("kind"), BUILDERS)
    return builder(**settings)
