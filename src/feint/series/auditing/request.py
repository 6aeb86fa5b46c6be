"""Checking what the user asks of an audit, before any work, and writing it down."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from feint.core.errors import FeintError, choose, require
from feint.options import pick
from feint.options.series import LimitOptions, ThreatOptions
from feint.series.attacks.limits import Limits, mask
from feint.series.auditing.case import Case
from feint.series.data import Data
from feint.series.formats.records import name_of
from feint.series.metrics import TrainStats, default_eps
from feint.series.split import Split
from feint.series.tensors import as_json, numbers
from feint.series.windows import to_steps

FINEST = 50
"""How many float32 values a budget must span, so that rounding takes no more than 2% of it."""


def read_limits(options: ThreatOptions, data: Data, stats: TrainStats) -> Limits:
    """The attacker's limits, with the default budget if they have none."""
    limits, x = Limits(**pick(LimitOptions, options)), data.test.x
    require(limits.eps is None or numbers("eps", limits.eps).any(), "eps must be above 0.")
    if options["only_channels"] or options["only_steps"]:
        require(limits.mask is None, "Pass either mask, or only_channels and only_steps.")
        limits = replace(limits, mask=_read_mask(options, data.test))
    limits = replace(limits, eps=as_json(default_eps(stats, limits.norm) if limits.eps is None else limits.eps))
    limits.budget(data.train.x)
    check_resolution(limits, x)
    return limits


def _read_mask(options: ThreatOptions, series: Split) -> Tensor:
    """Channels go by name or by number, and spans by steps or by time."""
    names = {name: place for place, name in enumerate(series.channels or ())}

    def find_channel(channel: int | str) -> int:
        if isinstance(channel, str) and (channel in names or not channel.lstrip("-").isdigit()):
            require(names, f"--only-channels can't be {channel!r}: the channels have no names. Write it like 0,2.")
            return choose("channel", channel, names)
        return int(channel)

    channels = [find_channel(channel) for channel in options["only_channels"] or ()]
    in_steps = partial(to_steps, rate=series.rate, name="An end of --only-steps")
    spans = [(in_steps(start), in_steps(stop)) for start, stop in options["only_steps"] or ()]
    return mask(series.x, channels or None, spans or None)


def check_resolution(limits: Limits, x: Tensor) -> None:
    """Series are held in float32. Where that can't hold a change of the budget's size, any model would look robust."""
    budget = limits.budget(x)
    assert budget.eps is not None
    usual = x.abs().masked_fill(~budget.free(x), torch.nan).nanmedian(2).values.nan_to_num().amax(0)
    spacing = usual.nextafter(usual + torch.inf) - usual
    reach = budget.eps[:, 0] / (1 if limits.norm == "linf" else x[0].numel() ** 0.5 / 5)  # L2 averages errors out
    for channel in (FINEST * spacing > reach.masked_fill(reach == 0, torch.inf)).nonzero()[:, 0].tolist():
        raise FeintError(
            f"Channel {channel} has values near {usual[channel]:.3g}, where float32 only holds steps of "
            f"{spacing[channel]:.3g}: too coarse for changes of {reach[channel]:.3g}. Subtract the offset from the "
            "data and add it back inside the model, or pass a larger --eps, or 0 for that channel."
        )


def read_target(target: str | int | Sequence[str] | None, data: Data) -> int | list[int] | None:
    """The class index to reach, or with several labels a series, a flag for each."""
    if target is None:
        return None
    names = [name for name in ([target] if isinstance(target, str | int) else target) if name != ""]
    indices = [choose("class", name_of(name), {c: index for index, c in enumerate(data.classes)}) for name in names]
    if data.train.multilabel:
        return [int(index in indices) for index in range(len(data.classes))]
    require(len(indices) == 1, "--target must name one class.")
    return indices[0]


def name_target(target: int | list[int] | None, classes: Sequence[str]) -> str | None:
    if not isinstance(target, list):
        return None if target is None else classes[target]
    return ", ".join(name for name, wanted in zip(classes, target, strict=True) if wanted) or "no label"


def record_settings(case: Case) -> dict[str, Any]:
    limits, classifier = case.limits, case.classifier
    return {
        "target": case.target,
        "queries": case.queries,
        "bounds": limits.bounds and [as_json(bound) for bound in limits.bounds],
        "quantum": None if limits.quantum is None else as_json(limits.quantum),
        "mask": None if case.budget.mask is None else _find_spans(case.budget.mask),
        **{key: getattr(classifier, key) for key in ("layout", "fill", "output")},
        "prepare": classifier.prepare and classifier.prepare.name,
        "thresholds": None if classifier.thresholds is None else as_json(classifier.thresholds),
    }


def _find_spans(mask: Tensor) -> list[list[list[int]]]:
    """For each of the mask's rows, the [start, stop] of its true stretches."""
    return [row.nonzero().view(-1, 2).tolist() for row in nn.functional.pad(mask.int(), (1, 1)).diff()]
