"""`series.audit` and `series.harden`: the one audit and the one hardening run, given the series task."""

from typing import Any, Unpack

from feint.audit import hardening, run
from feint.audit.advice import Invocation
from feint.options import with_defaults
from feint.options.series import AuditOptions, HardenOptions
from feint.report import Report
from feint.series.data import Data
from feint.series.task import SeriesTask


def audit(model: Any, data: Data, *, called: Invocation | None = None, **options: Unpack[AuditOptions]) -> Report:
    """Attacks a classifier on the test series, and reports how it held and whether a monitor would notice.

    Args:
        model: The model itself, a built-in name to train, a saved, ONNX or Keras file, or `file.py:function`.
        data: From `load` or `Data`.
        called: Lets the command line have the report's advice worded as commands.
        options: Those of `feint series audit --help`:

            - `eps`, `norm`, `bounds`, `quantum`, `mask`: as for `Attack`. `only_channels` and `only_steps` make a mask.
            - `layout`, `thresholds`, `fill`, `output`, `prepare`: as for `Classifier`.
            - `weights`: a safetensors file to load into a copy of the model.
            - `attacks`: names, attacks, or a dict of attacks by name, in place of the effort's.
            - `target`: the name of the class to reach, or with several labels a series, a list of them.
            - `surrogate`: a differentiable twin of a model without gradients. `queries` caps what attacks spend on one.
            - `guides` join the built-in ones, and `judges` replace them.
            - `fail_under`: the robust accuracy that every class needs to pass the gate.
            - `limit`, `effort`, `seed`, `device`, `quiet`.
            - `out`: a folder to save the report in. It takes `force` to replace a different model there.

    Example:
        >>> from feint import series
        >>> data = series.Data([[-1.0, -2], [1, 2]] * 8, [0, 1] * 8, [[-0.1, -0.1], [2, 2]], [0, 1])
        >>> settings = {"attacks": "pgd", "judges": ["outlier"], "effort": "quick", "quiet": True}
        >>> series.audit(lambda x: x.mean((1, 2)), data, eps=0.5, **settings).robust_accuracy
        0.5
    """
    return run.audit(SeriesTask(model, data, with_defaults(AuditOptions, options)), called)


def harden(model: Any, data: Data, *, called: Invocation | None = None, **options: Unpack[HardenOptions]) -> Report:
    """Hardens a copy of a classifier, fits a monitor for it, and audits the model before and after.

    The results are `report.model` and `report.monitor`.

    Args:
        model: As for `audit`. It must be a module with weights.
        data: From `load` or `Data`.
        called: Lets the command line have the report's advice worded as commands.
        options: `method`, `from_scratch` and `updates` as for `adversarial_training`, and those of `audit` that
            describe the attacker, the model and the run. With `out` the results are saved, and the same call carries
            on from where an interrupted one stopped.

    Example:
        >>> import torch
        >>> from feint import series
        >>> data = series.Data([[-1.0, -2], [1, 2]] * 8, [0, 1] * 8)
        >>> model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2, 1))
        >>> _ = torch.nn.init.ones_(model[1].weight)
        >>> series.harden(model, data, eps=0.1, updates=5, effort="quick", quiet=True).after["robust_accuracy"]
        1.0
    """
    return hardening.harden(SeriesTask(model, data, with_defaults(HardenOptions, options)), called)
