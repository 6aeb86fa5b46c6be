"""The attack of a cell: one of feint's by name or the user's own, with the study's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from feint.audit.attack import list_attacks
from feint.core.errors import choose, require
from feint.series import PGD, Attack, SimBA, Split
from feint.series.attacks.paper import PaperAttack
from feint.series.auditing.case import TRIAL_SERIES, Case
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.measures import describe_settings
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.series.protocol import Selection, paper_grid, select
from feint.study.checks import call_with, check, keywords
from feint.study.entries import Entry, combinations
from feint.study.sources import Source

NOT_SETTINGS = ("guides", "seed", "device", "reference", "surrogates", "conceal", "target")
SIZES = ("eps", "step_size")
"""In a grid these are in standard deviations, so that one grid serves every data set."""


@dataclass(frozen=True)
class AttackSpec:
    """An entry of `attacks`. One of the combinations in `grid` is chosen, and `cap` bounds steps and queries."""

    attack: str | Source
    settings: Mapping[str, Any]
    grid: Mapping[str, Sequence[Any]]
    cap: int | None
    paper: bool
    own: Any = None
    """The digest of the user's own attack."""

    @classmethod
    def parse(cls, entry: Entry, experiment: Any, train: Split) -> tuple[Self, list[str]]:
        """Checks the entry, and also gives the names of its guides."""
        own: dict[str, Any] = {name: entry.settings[name] for name in ("grid", "guides") if name in entry.settings}
        check(own, {"grid": dict[str, list[Any]], "guides": list[str]})
        named = experiment.memo(Source.pin, entry.value, experiment.folder)[0] if entry.is_source else entry.value
        settings = ({"batch_size": experiment.batch_size} if experiment.batch_size else {}) | entry.without(*own)
        spec = cls(named, settings, own.get("grid", {}), experiment.cap, experiment.protocol == "paper")
        guides = own.get("guides", spec.usual_guides)
        for name in guides:
            choose("guide", name, dict.fromkeys(("discriminator", "differences", "outlier", *MODELS)))
        require(
            not spec.traced or guides == spec.usual_guides,
            "Under the paper's protocol the discriminator is the only guide. Remove guides, or the protocol.",
        )
        unfitted = [MONITORS["outlier"](*train.x.shape[1:]) for _ in guides]
        offered = {"eps": experiment.eps or 1.0, "norm": experiment.norm, "reference": train, "guides": unfitted}
        attack = spec._check(train, offered)
        # The protocol leaves alone an attack with nothing to choose, so both protocols share its cell.
        paper = spec.traced or (spec.paper and bool(spec.grid))
        return replace(spec, paper=paper, own=named.digest(attack) if entry.is_source else None), guides

    @property
    def family(self) -> str:
        return self.attack.partition("+")[0] if isinstance(self.attack, str) else "own"

    @property
    def traced(self) -> bool:
        """Whether it runs the paper's grid, and has its step chosen too."""
        entry = list_attacks("series").get(self.family)
        return self.paper and entry is not None and issubclass(entry.kind, PaperAttack)

    @property
    def discriminator(self) -> str:
        """The family whose discriminator scores its Concealability: as in an audit, iFGSM's unless it has its own."""
        return self.family if self.traced or self.concealed or self.family == "sgm" else "ifgsm"

    @property
    def concealed(self) -> bool:
        return isinstance(self.attack, str) and "+" in self.attack

    @property
    def usual_guides(self) -> list[str]:
        if self.family.startswith("natural"):
            return ["discriminator", "differences", "outlier"]
        return ["discriminator"] if self.concealed or self.family == "own" else []

    def digest(self, effort: str, norm: str) -> dict[str, Any]:
        """What the cell's key holds. `revision` retires the cells in which 0.1.0 misread these settings."""
        attack = self.own or self.attack
        digest = {"attack": attack, "settings": self.settings, "grid": self.grid, "cap": self.cap, "paper": self.paper}
        misread = self._resizes_steps and ("eps" in self.grid or "norm" in self.grid or norm == "l2")
        if self._resets_restarts:
            level, cap = EFFORTS[effort], self.cap or 10**9
            for point in combinations(self.grid):
                own = {"steps": level.scaled(40) * (level.restarts + 1), "constant": False, **self.settings, **point}
                runs = PGD(eps=1, steps=min(own["steps"], cap), constant=own["constant"]).runs
                misread |= runs != min(level.restarts + 1, cap)
        return digest | ({"revision": 2} if misread else {})

    @property
    def _resets_restarts(self) -> bool:
        """An audit's restarts suit its own steps only, so with others PGD works out its own."""
        given = {*self.settings, *self.grid}
        return (
            self.attack == "pgd" and not self.traced and "restarts" not in given and bool(given & {"steps", "constant"})
        )

    @property
    def _resizes_steps(self) -> bool:
        """SimBA's steps are sized to use up the budget within its queries, so they follow both."""
        given = {*self.settings, *self.grid}
        follows = "queries" in given or bool(self.grid.keys() & {"eps", "norm"})
        return self.family == "simba" and not self.traced and "step_size" not in given and follows

    def _check(self, train: Split, offered: Mapping[str, Any]) -> Attack:
        """Builds the attack with every setting that it will get, and runs nothing."""
        if isinstance(self.attack, Source):
            attack, parameters = self.attack.make_attack(Attack, {**offered, **self.settings})
        else:
            entry, parameters = choose("attack", self.attack, list_attacks("series")), {}
            attack = call_with(entry.kind, {**offered, **entry.fixed})
        check(self.settings, parameters | _types(attack))
        for point in combinations(self.grid):
            check(point, _types(attack))
            tried = self._adjusted(attack, point)
            tried.budget(train.x)
            tried.settings(train.x)
        return attack  # type: ignore[no-any-return]

    def _starts(self, case: Case) -> list[Attack]:
        shared: dict[str, Any] = {"guides": case.monitoring.guides, "seed": case.seed, "device": case.model.device}
        if isinstance(self.attack, Source):
            offered = {"eps": case.limits.eps, "norm": case.limits.norm, "reference": case.stats.train}
            return [replace(self.attack.make_attack(Attack, {**offered, **shared, **self.settings})[0], **shared)]
        if self.traced:
            return list(paper_grid(self.attack, case.stats.std, **shared))
        return [replace(case.choose(list_attacks("series")[self.attack].build(case)), **shared)]

    def _adjusted(self, attack: Attack, point: Mapping[str, Any]) -> Attack:
        settings = {name: value for name, value in self.settings.items() if name in _types(attack)} | {**point}
        if self._resets_restarts:
            settings["restarts"] = None
        if (conceal := getattr(attack, "conceal", None)) is not None:
            own = {field.name: settings.pop(field.name) for field in fields(conceal) if field.name in settings}
            settings["conceal"] = replace(conceal, **own)
        for name in ("steps", "queries"):
            if self.cap and (count := settings.get(name, getattr(attack, name, None))):
                settings[name] = min(count, self.cap)
        if restarts := settings.get("restarts", getattr(attack, "restarts", None)):
            settings["restarts"] = min(restarts, self.cap - 1) if self.cap else restarts
        return replace(attack, **settings)


def build_attack(spec: AttackSpec, case: Case) -> tuple[Attack, Selection | None]:
    """The attack to run. Under the paper's protocol its settings are chosen on the test series."""
    starts, points = spec._starts(case), [_in_units(point, case) for point in combinations(spec.grid)]
    if spec._resizes_steps:
        points = [{"step_size": _simba_step(case, {**spec.settings, **point}), **point} for point in points]
    batches = [_distinct([spec._adjusted(attack, point) for attack in starts]) for point in points]
    if not spec.traced and len(batches) == 1:
        return batches[0][0], None
    series = case.test if spec.paper else case.known[case.sample(case.known, TRIAL_SERIES)]
    discriminator = case.monitoring.discriminator(spec.discriminator)
    choices = [select(batch, case.model, series, discriminator, steps=spec.traced) for batch in batches]
    best = max(choices, key=lambda choice: choice.scores.successfulness)
    return best.attack, best if spec.paper else None


def _types(attack: Attack) -> dict[str, Any]:
    conceal = getattr(attack, "conceal", None)
    return keywords(type(attack), *NOT_SETTINGS) | ({} if conceal is None else keywords(type(conceal)))


def _in_units(point: Mapping[str, Any], case: Case) -> dict[str, Any]:
    std = case.stats.std
    return {name: std.new_tensor(v).reshape(-1, 1) * std if name in SIZES else v for name, v in point.items()}


def _simba_step(case: Case, settings: Mapping[str, Any]) -> Any:
    limits = replace(case.limits, **{name: settings[name] for name in ("eps", "norm") if name in settings})
    effort = replace(case.effort, length=settings.get("queries", case.effort.scaled(1500)) / 1500)
    return SimBA.for_audit(replace(case, limits=limits, effort=effort))[0].step_size


def _distinct(attacks: Sequence[Attack]) -> list[Attack]:
    """A setting that the study fixes can make several points of the paper's grid the same."""
    return list({str(describe_settings(attack)): attack for attack in attacks}.values())
