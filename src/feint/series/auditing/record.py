"""What an audit writes down so that it can be checked and run again."""

import io
from typing import Any

import numpy as np
import torch
from torch import nn

from feint.core.provenance import provenance
from feint.core.state import digest
from feint.series.auditing.case import Case
from feint.series.auditing.findings import Findings
from feint.series.data import Data
from feint.series.tensors import written


def recorded(case: Case, data: Data, **settings: Any) -> dict[str, Any]:
    limits, classifier = case.limits, case.classifier
    tensors = {f"{side}.{part}": getattr(getattr(data, side), part) for side in ("train", "test") for part in "xy"}
    settings |= {
        "data": data.name,
        "target": case.target,
        "bounds": limits.bounds and [written(bound) for bound in limits.bounds],
        "quantum": None if limits.quantum is None else written(limits.quantum),
        "mask": None if case.budget.mask is None else _spans(case.budget.mask),
        **{key: getattr(classifier, key) for key in ("layout", "fill", "output")},
        "thresholds": None if classifier.thresholds is None else written(classifier.thresholds),
    }
    return provenance(classifier.model, digest(tensors), case.seed, case.device, settings)


def _spans(mask: torch.Tensor) -> list[list[list[int]]]:
    """For each of the mask's rows, the [start, stop] of its true stretches."""
    edges = nn.functional.pad(mask.int(), (1, 1)).diff()
    return [row.nonzero().view(-1, 2).tolist() for row in edges]


def arrays(findings: Findings) -> bytes:
    test, file = findings.case.test, io.BytesIO()
    attacked: dict[str, Any] = {name: trial.result.adversarial.numpy() for name, trial in findings.trials.items()}
    np.savez(file, clean=test.x.numpy(), labels=test.y.numpy(), **attacked)
    return file.getvalue()
