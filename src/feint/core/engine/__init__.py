"""Everything that makes a model run fast, and safely, on the device at hand."""

from feint.core.engine.batching import batched, fitting, in_batches
from feint.core.engine.devices import device_of, on_best, on_device, pick_device, rows_to_keep, seeded
from feint.core.engine.frozen import as_deployed, frozen, repeatable, set_training
from feint.core.engine.graphs import Replay
from feint.core.engine.kernels import Kernels, Untouched, has_bfloat16
from feint.core.engine.tuning import Tuned, Tuner, survives_backward, tune

__all__ = [
    "Kernels",
    "Replay",
    "Tuned",
    "Tuner",
    "Untouched",
    "as_deployed",
    "batched",
    "device_of",
    "fitting",
    "frozen",
    "has_bfloat16",
    "in_batches",
    "on_best",
    "on_device",
    "pick_device",
    "repeatable",
    "rows_to_keep",
    "seeded",
    "set_training",
    "survives_backward",
    "tune",
]
