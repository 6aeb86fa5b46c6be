"""Everything that makes a model run fast, and safely, on the device at hand."""

from feint.core.engine.batching import batched, halve_on_oom, in_batches
from feint.core.engine.dependence import measure_batch_dependence
from feint.core.engine.devices import device_of, dtype_of, on_best, pick_device, rows_to_keep, seeded, to_device
from feint.core.engine.frozen import as_deployed, freezing_callees, frozen, repeatable, set_training, uncompiled
from feint.core.engine.graphs import Replay
from feint.core.engine.kernels import Kernels, Untouched, has_bfloat16
from feint.core.engine.prepared import PreparedModel, prepare
from feint.core.engine.scoring import is_scoring, scoring
from feint.core.engine.tuning import Tuned, Tuner, find_backward_error

__all__ = [
    "Kernels",
    "PreparedModel",
    "Replay",
    "Tuned",
    "Tuner",
    "Untouched",
    "as_deployed",
    "batched",
    "device_of",
    "dtype_of",
    "find_backward_error",
    "freezing_callees",
    "frozen",
    "halve_on_oom",
    "has_bfloat16",
    "in_batches",
    "is_scoring",
    "measure_batch_dependence",
    "on_best",
    "pick_device",
    "prepare",
    "repeatable",
    "rows_to_keep",
    "scoring",
    "seeded",
    "set_training",
    "to_device",
    "uncompiled",
]
