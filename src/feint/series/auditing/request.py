"""What the user asks of an audit: its limits, attacks and target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from feint.core.errors import choose, require
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.auditing.attacks import ATTACKS, CONTROL, WITHOUT_GRADIENTS
from feint.series.auditing.case import Case
from feint.series.auditing.effort import EFFORTS, Effort
from feint.series.data import Data
from feint.series.formats.records import name_of
from feint.series.tensors import numbers


def check_request(data: Data, limits: Limits, limit: int | None, effort: str) -> Effort:
    """Fails before any work on what can't be done, and returns the effort."""
    require(isinstance(data, Data), "data must come from series.load(...) or series.Data(x, y).")
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    require(limits.eps is None or numbers("eps", limits.eps).any(), "eps must be above 0.")
    for split in (data.train, data.test):
        limits.budget(split.x)
    return choose("effort", effort, EFFORTS)


def named(attacks: str | Sequence[str | Attack] | Mapping[str, Attack] | None) -> dict[str, Attack | None]:
    """The user's attacks by name, with None for those that the audit is to set up."""
    if attacks is None or isinstance(attacks, Mapping):
        listed: dict[str, Attack | None] = dict(attacks or {})
    else:
        listed = {}
        for attack in attacks.split(",") if isinstance(attacks, str) else attacks:
            if isinstance(attack, str):
                choose("attack", attack.strip(), ATTACKS)
                listed[attack.strip()] = None
            else:
                name = type(attack).__name__.lower()
                require(name not in listed, f"Two attacks are called {name}. Pass a dict that gives each a name.")
                listed[name] = attack
    require(
        not listed.keys() & {"clean", "labels", "file", "allow_pickle"}, "An attack can't have the name of an array."
    )
    return listed


def planned(listed: Mapping[str, Attack | None], case: Case) -> dict[str, Attack | None]:
    """The user's attacks, under the limits that the audit sets, or else those that the effort calls for."""
    if listed:
        limits = {name: value for name, value in case.settings("eps", "norm").items() if value is not None}
        return {name: attack and replace(attack, **limits) for name, attack in listed.items()}
    if hasattr(case.classifier.model, "predict_proba") and case.blind.all():
        return dict.fromkeys(WITHOUT_GRADIENTS)
    return dict.fromkeys(case.effort.attacks or [name for name in ATTACKS if name != CONTROL])


def target_labels(target: str | int | Sequence[str] | None, data: Data) -> int | list[int] | None:
    if target is None:
        return None
    names = [target] if isinstance(target, str | int) else target
    indices = [choose("class", name_of(name), {c: index for index, c in enumerate(data.classes)}) for name in names]
    if data.train.multilabel:
        return [int(index in indices) for index in range(len(data.classes))]
    require(len(indices) == 1, "--target must name one class.")
    return indices[0]


def target_names(aim: int | list[int], data: Data) -> str:
    if isinstance(aim, int):
        return data.classes[aim]
    return ", ".join(name for name, wanted in zip(data.classes, aim, strict=True) if wanted) or "no label"
