"""The attacks that an audit knows by name, and how it sets them up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from feint.core.errors import choose, require
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.noise import InstanceNoise, Noise
from feint.video.attacks.patch import InstancePatch, Patch
from feint.video.attacks.queries import QueryNoise
from feint.video.auditing.case import Case

RANDOM_NOISE, GREY_PATCH, WITHOUT_GRADIENTS = "random-noise", "grey-patch", "query-noise"
CONTROLS = (RANDOM_NOISE, GREY_PATCH)

ATTACKS: dict[str, Callable[[Case], Attack]] = {
    "noise": lambda case: Noise(steps=case.effort.universal, **case.noise),
    "patch": lambda case: Patch(steps=case.effort.universal, **case.patch),
    "instance-noise": lambda case: InstanceNoise(steps=case.effort.instance, **case.noise),
    "instance-patch": lambda case: InstancePatch(steps=case.effort.instance, **case.patch),
    "moving-patch": lambda case: Patch(steps=case.effort.universal, side=case.side, position=None, seed=case.seed),
    WITHOUT_GRADIENTS: lambda case: QueryNoise(steps=10 * case.effort.instance, **case.noise),
}

Listed = str | Sequence[str] | Mapping[str, Attack] | None


def named(attacks: Listed) -> dict[str, Attack | None]:
    """The user's attacks by name, with None for those that the audit is to set up."""
    if isinstance(attacks, Mapping):
        fits = all(isinstance(attack, Universal | PerInstance) for attack in attacks.values())
        require(fits and not attacks.keys() & {*CONTROLS}, "attacks must map names of your own to video attacks.")
        return dict(attacks)
    names = [name.strip() for name in (attacks.split(",") if isinstance(attacks, str) else attacks or ())]
    for name in names:
        choose("attack", name, ATTACKS)
    return dict.fromkeys(names)


def candidates(name: str, own: Attack | None, case: Case) -> list[Attack]:
    """The user's own attack as it is. Otherwise one aimed at AP itself, and then one with the paper's objective."""
    if own is not None:
        return [own]
    attack = ATTACKS[name](case)
    objectives = [case.objective] if case.objective else dict.fromkeys(["outrank", attack.objective])
    return [replace(attack, objective=objective) for objective in objectives]
