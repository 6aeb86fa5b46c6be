"""The attack of a cell: one of feint's by name or the user's own, with the study's settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch import Tensor

from feint.audit.attack import list_attacks
from feint.core.errors import choose, require
from feint.series import PGD, Attack, SimBA, Split
from feint.series.attacks.paper import PaperAttack
from feint.series.auditing.case import TRIAL_SERIES, Case
from feint.series.auditing.measures import describe_settings
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.series.protocol import Selection, paper_grid, select
from feint.study.checks import call_with, check, keywords
from feint.study.entries import Entry, combinations
from feint.study.sources import Source

NOT_SETTINGS = ("guides", "seed", "device", "reference", "surrogates", "conceal", "target", "gradient")
NATURAL_GUIDES = ["discriminator", "differences", "outlier"]
SIZES = ("eps", "step_size")
"""In a grid these are in standard deviations, so that one grid serves every data set."""

RELEASED_PGD = {"quick": (60, 3), "standard": (120, 3), "thorough": (480, 6)}
"""The steps and runs that 0.1.0 gave PGD at each effort."""


@dataclass(frozen=True)
class AttackSpec:
    """An entry of `attacks`. One of the combinations in `grid` is chosen, and `cap` bounds steps and queries."""

    attack: str | Source
    settings: Mapping[str, Any]
    grid: Mapping[str, Sequence[Any]]
    cap: int | None
    paper: bool
    guides: Sequence[str] = ()
    source_digest: Any = None

    @classmethod
    def parse(cls, entry: Entry, experiment: Any, train: Split) -> Self:
        """Checks the entry by building the attack with every setting that it will get. Nothing runs."""
        own: dict[str, Any] = {name: entry.settings[name] for name in ("grid", "guides") if name in entry.settings}
        check(own, {"grid": dict[str, list[Any]], "guides": list[str]})
        named = experiment.memo(Source.pin, entry.value, experiment.folder)[0] if entry.is_source else entry.value
        settings = ({"batch_size": experiment.batch_size} if experiment.batch_size else {}) | entry.without(*own)
        spec = cls(named, settings, own.get("grid", {}), experiment.cap, experiment.protocol == "paper")
        guides = own.get("guides", spec.default_guides)
        for name in guides:
            choose("guide", name, dict.fromkeys((*NATURAL_GUIDES, *MODELS)))
        require(
            not spec.follows_paper or guides == spec.default_guides,
            "Under the paper's protocol the discriminator is the only guide. Remove guides, or the protocol.",
        )
        unfitted = [MONITORS["outlier"](*train.x.shape[1:]) for _ in guides]
        offered = {"eps": experiment.eps or 1.0, "norm": experiment.norm, "reference": train, "guides": unfitted}
        if entry.is_source:
            attack, parameters = named.make_attack(Attack, offered | settings)
        else:
            registered, parameters = choose("attack", named, list_attacks("series")), {}
            attack = call_with(registered.kind, {**offered, **registered.fixed})
        check(settings, parameters | _setting_types(attack))
        for point in combinations(spec.grid):
            check(point, _setting_types(attack))
            tried = spec._apply(attack, point)
            tried.budget(train.x)
            tried.settings(train.x)
        # The protocol leaves alone an attack with nothing to choose, so both protocols share its cell.
        paper = spec.follows_paper or (spec.paper and bool(spec.grid))
        return replace(spec, paper=paper, guides=guides, source_digest=entry.is_source and named.digest(attack))

    @property
    def family(self) -> str:
        return self.attack.partition("+")[0] if isinstance(self.attack, str) else "own"

    @property
    def concealed(self) -> bool:
        return isinstance(self.attack, str) and "+" in self.attack

    @property
    def follows_paper(self) -> bool:
        """Whether it runs the paper's grid, and has its step chosen too."""
        entry = list_attacks("series").get(self.family)
        return self.paper and entry is not None and issubclass(entry.kind, PaperAttack)

    @property
    def discriminator(self) -> str:
        """The family whose discriminator scores its Concealability: as in an audit, iFGSM's unless it has its own."""
        return self.family if self.follows_paper or self.concealed or self.family == "sgm" else "ifgsm"

    @property
    def default_guides(self) -> list[str]:
        if self.family.startswith("natural"):
            return NATURAL_GUIDES
        return ["discriminator"] if self.concealed or self.family == "own" else []

    def digest(self, effort: str, norm: str) -> dict[str, Any]:
        """What the cell's key holds. `revision` retires the cells that 0.1.0 computed wrongly."""
        attack = self.source_digest or self.attack
        digest = {"attack": attack, "settings": self.settings, "grid": self.grid, "cap": self.cap, "paper": self.paper}
        return digest | ({"revision": 2} if self._was_misread(effort, norm) else {})

    def build(self, case: Case) -> tuple[Attack, Selection | None]:
        """The best of the attack's candidates and the entry's grid. The paper's protocol chooses on the test series."""
        shared: dict[str, Any] = {"guides": case.guides, "seed": case.seed, "device": case.model.device}
        if isinstance(self.attack, Source):
            offered = {"eps": case.limits.eps, "norm": case.limits.norm, "reference": case.stats.train}
            candidates: Sequence[Attack] = [self.attack.make_attack(Attack, {**offered, **shared, **self.settings})[0]]
        elif self.follows_paper:
            candidates = paper_grid(self.attack, case.stats.std, **shared)
        else:
            candidates = list_attacks("series")[self.attack].build(case)
        batches = []
        for point in combinations(self.grid):
            point |= {name: _in_units(point[name], case.stats.std) for name in SIZES if name in point}
            if self._resizes_steps:
                point["step_size"] = _simba_step(case, {**self.settings, **point})
            attacks = (self._apply(replace(attack, **shared), point) for attack in candidates)
            # A setting that the entry fixes can make several candidates the same.
            batches.append(list({str(describe_settings(attack)): attack for attack in attacks}.values()))
        if not self.follows_paper and sum(map(len, batches)) == 1:
            return batches[0][0], None
        series = case.test if self.paper else case.known[case.sample(case.known, TRIAL_SERIES)]
        discriminator = case.monitoring.discriminator(self.discriminator)
        choices = [select(batch, case.model, series, discriminator, steps=self.follows_paper) for batch in batches]
        best = max(choices, key=lambda choice: choice.scores.successfulness)
        return best.attack, best if self.paper else None

    @property
    def _given(self) -> set[str]:
        return {*self.settings, *self.grid}

    @property
    def _resets_restarts(self) -> bool:
        """Whether the entry gives PGD steps of its own, and leaves it to work out the restarts that suit them."""
        changed = bool(self._given & {"steps", "constant"})
        return self.attack == "pgd" and not self.follows_paper and "restarts" not in self._given and changed

    @property
    def _resizes_steps(self) -> bool:
        """SimBA's steps are sized to use up the budget within its queries, so they follow both."""
        changed = "queries" in self._given or bool(self.grid.keys() & {"eps", "norm"})
        return self.family == "simba" and not self.follows_paper and "step_size" not in self._given and changed

    def _apply(self, attack: Attack, point: Mapping[str, Any]) -> Attack:
        """The attack with the entry's settings, those of one point of its grid, and the cap."""
        settings = {name: value for name, value in self.settings.items() if name in _setting_types(attack)} | {**point}
        if (conceal := getattr(attack, "conceal", None)) is not None:
            own = {field.name: settings.pop(field.name) for field in fields(conceal) if field.name in settings}
            settings["conceal"] = replace(conceal, **own)
        if self.cap:
            if isinstance(attack, PGD) and not replace(attack, **settings).adaptive:
                settings.setdefault("steps", attack.count)
            for name in ("steps", "ceiling", "queries", "restarts"):
                if count := settings.get(name, getattr(attack, name, None)):
                    settings[name] = min(count, self.cap - (name == "restarts"))
        return replace(attack, **settings)

    def _was_misread(self, effort: str, norm: str) -> bool:
        """0.1.0 kept an audit's restarts and step size whatever the entry said, and chose among candidates first."""
        if self._resets_restarts:
            (steps, given), cap = RELEASED_PGD[effort], self.cap or 10**9
            defaults = {"steps": steps, "constant": False, **self.settings}
            points = (defaults | point for point in combinations(self.grid))
            runs = {PGD(eps=1, steps=min(point["steps"], cap), constant=point["constant"]).runs for point in points}
            return runs != {min(given, cap)}
        if self._resizes_steps and (self.grid.keys() & {"eps", "norm"} or norm == "l2"):
            return True
        has_candidates = re.fullmatch(r"sgm|ifgsm\+\w+|\w+\+(sum|hypercone)", str(self.attack))
        changed = self.cap or self._given - {"batch_size"} or self.guides != self.default_guides
        return bool(has_candidates and changed and not self.follows_paper)


def _setting_types(attack: Attack) -> dict[str, Any]:
    conceal = getattr(attack, "conceal", None)
    return keywords(type(attack), *NOT_SETTINGS) | ({} if conceal is None else keywords(type(conceal)))


def _in_units(size: Any, std: Tensor) -> Tensor:
    return std.new_tensor(size).reshape(-1, 1) * std


def _simba_step(case: Case, settings: Mapping[str, Any]) -> Any:
    limits = replace(case.limits, **{name: settings[name] for name in ("eps", "norm") if name in settings})
    effort = replace(case.effort, length=settings.get("queries", case.effort.scaled(1500)) / 1500)
    return SimBA.for_audit(replace(case, limits=limits, effort=effort))[0].step_size
