"""Runs the file in onnxruntime, as it is deployed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.importers.base import Port
from feint.importers.onnx.files import MOST_BYTES, import_onnx
from feint.importers.onnx.graph import widen

FATAL = 4


@dataclass(frozen=True)
class Interface:
    """What a session needs to know of its file. `classes` give text labels their numbers."""

    inputs: list[Port]
    classes: list[Any]
    nodes: int


class Session:
    """One set of weights, on as many CPU threads as torch has."""

    def __init__(self, file: bytes, interface: Interface) -> None:
        runtime = import_onnx("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = self.threads = torch.get_num_threads()
        options.log_severity_level = FATAL  # errors are raised as well
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest batch
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        share = MOST_BYTES // max(interface.nodes, 1)  # so that all the constants that it folds stay within the limit
        options.add_session_config_entry("optimization.constant_folding_max_output_size_in_bytes", str(share))
        self.inputs, self.classes = interface.inputs, interface.classes
        self.session = runtime.InferenceSession(
            file, options, ["CPUExecutionProvider"], enable_fallback=False, read_config_from_model=False
        )

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        feed = {port.name: x.to(port.dtype).numpy(force=True) for port, x in zip(self.inputs, inputs, strict=True)}
        try:
            outputs = self.session.run(None, feed)
        except Exception as error:  # onnxruntime's errors share no other base class
            raise RuntimeError(f"onnxruntime can't run the model: {explain(error)}") from error
        return [self._to_tensor(output).to(inputs[0].device) for output in outputs]

    def _to_tensor(self, output: Any) -> Tensor:
        if isinstance(output, list):  # a dictionary from ZipMap for each sample, or a sequence of tensors
            rows = [[row[label] for label in self.classes] if isinstance(row, dict) else row for row in output]
            output = np.array(rows, np.float32)
        if output.dtype == object:
            output = np.vectorize(lambda label: self.classes.index(label) if label in self.classes else -1)(output)
        return as_output(torch.from_numpy(output))


def as_output(values: Tensor) -> Tensor:
    """Quantised scores are floats here, as they must be wherever they carry a gradient."""
    return values.to(torch.float32 if values.dtype in (torch.int8, torch.uint8) else widen(values.dtype))


def explain(error: Exception) -> str:
    """onnxruntime's message on one line, without its error code."""
    return " ".join(str(error).split(" : ", 3)[-1].split())[:400].rstrip(".")
