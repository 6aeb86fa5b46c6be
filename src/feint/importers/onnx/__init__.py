"""ONNX files as differentiable modules: torch follows the graph for gradients, and onnxruntime gives the verdicts."""

from feint.importers.base import Port
from feint.importers.onnx.model import OnnxModel, load_onnx

__all__ = ["OnnxModel", "Port", "load_onnx"]
