"""The attack of a cell: one of feint's by name or the user's own, with the study's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from feint.audit.attack import list_attacks
from feint.core.errors import choose, require
from feint.study.checks import check, keywords
from feint.study.entries import Entry
from feint.study.experiment import NONE
from feint.study.sources import Source
from feint.video import Added, Attack, Clips, PerInstance
from feint.video.attacks.perturbations import frame_mask

CONTROLS = {"random-noise": "noise", "grey-patch": "patch"}
"""Each control, and the attack whose size it takes."""


@dataclass(frozen=True)
class AttackSpec:
    """An entry of `attacks`. Noise stays only on the frames to `keep`, whichever it was fitted for."""

    attack: str | Source
    settings: Mapping[str, Any]
    keep: Sequence[int] | None = None

    @classmethod
    def parse(cls, entry: Entry, experiment: Any, clips: Clips) -> Self | None:
        """Checks the entry against the clips. `none` gives None."""
        if entry.value == NONE:
            check(entry.settings, {})
            return None
        named = experiment.memo(Source.pin, entry.value, experiment.folder)[0] if entry.is_source else entry.value
        spec = cls(named, entry.without("keep"), entry.settings.get("keep"))
        attack, x = build_attack(spec), torch.zeros(()).expand(1, clips.frames, 3, *reversed(clips.shape))
        attack.space(x)
        start, universal = attack.start(x, torch.Generator()), not isinstance(attack, PerInstance)
        if spec.keep is not None:
            check({"keep": spec.keep}, {"keep": list[int]})
            is_noise = universal and isinstance(attack.perturbation(start), Added)
            require(is_noise, "keep is for universal noise. Remove it.")
            frame_mask(spec.keep, clips.frames)
        default = experiment.steps if experiment.steps and universal and not spec.control else attack.steps
        steps = spec.settings.get("steps", default)
        return replace(spec, settings={**spec.settings, "steps": min(steps, experiment.cap or steps)})

    @property
    def control(self) -> bool:
        return self.attack in CONTROLS

    def digest(self) -> dict[str, Any]:
        """What the cell's key holds. `revision` retires the cells in which 0.1.0 ignored `tuned = false`."""
        attack = build_attack(self)
        if isinstance(self.attack, Source):
            return {"attack": self.attack.digest(attack), "settings": self.settings, "keep": self.keep}
        revision = {"revision": 2} if isinstance(attack, PerInstance) and not attack.tuned else {}
        return {"attack": self.attack, "settings": vars(attack), "keep": self.keep, **revision}


def build_attack(spec: AttackSpec, seed: int = 0) -> Any:
    if isinstance(spec.attack, Source):
        attack, parameters = spec.attack.make_attack(Attack, spec.settings)
    else:
        known = list_attacks("video")
        entry: Any = choose("attack", spec.attack, {NONE: None, **known, **{c: known[a] for c, a in CONTROLS.items()}})
        attack, parameters = entry.kind(**entry.fixed), {}
    own = keywords(type(attack), "seed", "device")
    check(spec.settings, parameters | own)
    return replace(attack, seed=seed, **{name: value for name, value in spec.settings.items() if name in own})
