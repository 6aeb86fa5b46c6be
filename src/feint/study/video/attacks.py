"""The attack of a cell: one of feint's by name or the user's own, with the study's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from feint.core.errors import choose
from feint.study.checks import check, keywords
from feint.study.sources import Source
from feint.video import Attack, InstanceNoise, InstancePatch, Noise, Patch, PerInstance, QueryNoise

CONTROLS: dict[str, type[Attack]] = {"random-noise": Noise, "grey-patch": Patch}
KINDS: dict[str, type[Attack]] = {
    "noise": Noise,
    "patch": Patch,
    "instance-noise": InstanceNoise,
    "instance-patch": InstancePatch,
    "query-noise": QueryNoise,
    **CONTROLS,
}


@dataclass(frozen=True)
class Row:
    """An entry of `attacks`. Noise stays only on the frames to `keep`, whichever it was fitted for."""

    attack: str | Source
    settings: Mapping[str, Any]
    keep: Sequence[int] | None = None

    @property
    def control(self) -> bool:
        return self.attack in CONTROLS

    def built(self, seed: int = 0) -> Attack:
        if isinstance(self.attack, Source):
            attack, parameters = self.attack.attack(Attack, self.settings)
        else:
            attack, parameters = choose("attack", self.attack, KINDS)(), {}  # type: ignore[call-arg]
        own = keywords(type(attack), "seed", "device")
        check(self.settings, parameters | own)
        built: Attack = replace(attack, seed=seed, **{name: v for name, v in self.settings.items() if name in own})
        return built

    def digest(self) -> dict[str, Any]:
        """Spelling out a default changes nothing."""
        if isinstance(self.attack, Source):
            return vars(self) | {"attack": self.attack.hashed(answers=self.built()).digest}
        attack = self.built()
        ignored = isinstance(attack, PerInstance) and not attack.tuned  # 0.1.0 ran these on the tuned path
        return vars(self) | {"settings": vars(attack)} | ({"revision": 2} if ignored else {})
