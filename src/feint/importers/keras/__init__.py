"""Keras 3 models, from `.keras` files or as objects, as differentiable modules."""

from feint.importers.keras.backend import default_to_torch
from feint.importers.keras.files import load_keras
from feint.importers.keras.model import KerasModel, wrap_keras

__all__ = ["KerasModel", "default_to_torch", "load_keras", "wrap_keras"]
