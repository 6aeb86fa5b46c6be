"""Checks that a model which held up is robust, and not merely hard to attack (after Pintor et al. 2022)."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from feint.core.progress import task
from feint.report import checks
from feint.report.checks import Diagnostic
from feint.series.attacks.base import Attack
from feint.series.attacks.gradient import IFGSM, PGD
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.queries import Boundary
from feint.series.auditing.attacks import unbounded
from feint.series.auditing.case import Case
from feint.series.auditing.monitoring import Monitoring
from feint.series.auditing.trials import INSIDE, Trial, smallest
from feint.series.evaluation import logits_of
from feint.series.metrics import share

Trials = Mapping[str, Trial]


def accuracy(case: Case) -> Diagnostic:
    """By class, so that always naming the commonest class counts as chance."""
    members, said = case.test.members, replace(case.test, y=case.classifier.predict(case.logits)).members
    if case.test.multilabel:
        members, said = torch.cat([members, ~members], 1), torch.cat([said, ~said], 1)
    counts = members.sum(0)
    recall = float(((members & said).sum(0) / counts)[counts > 0].mean())
    chance = 0.5 if case.test.multilabel else 1 / len(counts)
    luck = max(0.1 * (1 - chance), 1.5 * (chance * (1 - chance) / len(members)) ** 0.5)
    passed = recall > min(chance + luck, (1 + chance) / 2)
    advice = "" if passed else " Check the model's weights, its preprocessing and the order of its classes."
    return Diagnostic(
        "accuracy", passed, f"Clean accuracy, averaged over classes, is {recall:.0%}; chance is {chance:.0%}.{advice}"
    )


def determinism(case: Case) -> Diagnostic:
    again = logits_of(case.classifier, case.test.x, case.device)
    return checks.determinism(torch.allclose(again, case.logits, rtol=1e-4, atol=1e-5))


def gradients(case: Case, trials: Trials) -> Diagnostic:
    blind = case.blind & case.at_stake
    if not blind.any():
        return Diagnostic("gradients", True, "The model gives a usable gradient for every series that it gets right.")
    held = int((blind & _held(case, trials)).sum())
    message = (
        f"The gradient is missing, zero or NaN for {int(blind.sum())} series, which isn't robustness. The audit fell "
        f"back on attacks that only query the model. {held or 'None'} of those series withstood them"
    )
    return Diagnostic(
        "gradients", False, message + (", and may yet fall to a stronger attack." if held else "."), held > 0
    )


def coverage(case: Case, trials: Trials) -> Diagnostic:
    def searches_the_budget(attack: Attack) -> bool:
        plain = isinstance(attack, Minimal | Boundary) or (isinstance(attack, PGD) and not attack.conceal)
        own, x = attack.budget(case.test.x), case.test.x
        wide = (
            own.eps is None or torch.allclose(own.eps, case.eps) or (attack.minimises and (own.eps >= case.eps).all())
        )
        free = attack.norm == case.limits.norm and not (case.budget.free(x) & ~own.free(x)).any()
        alike = all(getattr(attack, name) is case.settings()[name] for name in ("bounds", "quantum", "target"))
        return bool(plain and wide and free and alike)

    if any(searches_the_budget(trial.attack) for trial in trials.values()):
        return Diagnostic("coverage", True, "At least one attack did its utmost inside the budget.")
    message = "No attack did its utmost inside the budget, so robust accuracy is overstated. Add pgd or minimal."
    return Diagnostic("coverage", False, message)


def convergence(case: Case, trials: Trials) -> Diagnostic:
    """A series is in doubt if twice the gain of PGD's last quarter would have been enough."""
    held, climbing = _held(case, trials), torch.zeros_like(case.correct)
    for trial in trials.values():
        if isinstance(trial.attack, PGD) and not trial.attack.conceal and "late_gain" in trial.result.notes:
            climbing |= held & (trial.result.notes["merit"] + 2 * trial.result.notes["late_gain"] > 0)
    if climbing.sum() <= max(0.25 * int(held.sum()), 0.05 * len(held)):
        return Diagnostic("convergence", True, "PGD had levelled off on the series that held, or on all but a few.")
    message = f"PGD's loss was still climbing at its last steps on {int(climbing.sum())} series that held."
    return Diagnostic("convergence", False, f"{message} Give it more steps, or pass --effort thorough.")


def blackbox(case: Case, trials: Trials) -> Diagnostic:
    """Attacks without gradients shouldn't win where those with gradients lost. A short one tries the closest calls."""
    white = smallest((trial for trial in trials.values() if trial.attack.gradients), case)
    held = (white > INSIDE) & case.at_stake & ~case.blind
    beaten = held & (smallest(trials.values(), case) <= INSIDE)
    rows = held.nonzero()[:, 0]
    rows = rows[case.classifier.margin(case.logits, case.test.y)[rows].argsort()[: case.effort.scaled(16)]]
    if len(rows):
        probe = Boundary(queries=400, reference=case.known, **unbounded(case))
        beaten[rows] |= case.spent(case.attacked(probe, case.test[rows]), case.test[rows]) <= INSIDE
    if not beaten.any():
        return Diagnostic("blackbox", True, "No attack without gradients won where those with gradients had failed.")
    message = f"An attack without gradients fooled {int(beaten.sum())} series that withstood those with gradients"
    return Diagnostic("blackbox", False, f"{message}, so the gradients mislead or the attacks chosen are too weak.")


def unbounded_attack(case: Case, trials: Trials) -> Diagnostic:
    """Some change fools any model that can give two answers, unless the attacker's limits or target forbid it."""
    if case.limits.mask is not None or case.limits.bounds is not None or case.target is not None:
        return Diagnostic("unbounded", True, "Not checked: under a mask, bounds or a target, some series can't be won.")
    unbeaten = case.test[smallest(trials.values(), case).isinf()]
    if len(unbeaten) and not any(isinstance(trial.attack, Minimal | Boundary) for trial in trials.values()):
        with task("Checking that some change fools the model"):
            spent = case.spent(case.attacked(Minimal(**unbounded(case)), unbeaten), unbeaten)
        if (missed := int((spent <= INSIDE).sum())) > 0.03 * len(case.test):
            message = f"A search with no budget found changes inside it for {missed} series that held. Add minimal."
            return Diagnostic("unbounded", False, message)
        unbeaten = unbeaten[spent.isinf()]
    passed = len(unbeaten) <= 0.05 * case.correct.sum()
    advice = "" if passed else " The attacks are getting stuck, so the model may be weaker than it looks."
    return Diagnostic("unbounded", bool(passed), f"With no budget, attacks failed on {len(unbeaten)} series.{advice}")


def leakage(case: Case) -> Diagnostic:
    def fingerprint(series: Tensor) -> int:
        return hash((series.nan_to_num(torch.inf) + 0.0).numpy().tobytes())

    seen = set(map(fingerprint, case.yardstick.train.x))
    count = sum(fingerprint(series) in seen for series in case.test.x)
    message = f"{count} of the {len(case.test)} test series also occur in the training set"
    return Diagnostic("leakage", not count, message + (", which flatters the model." if count else "."), decisive=False)


def caught(case: Case, monitoring: Monitoring) -> dict[str, float | None]:
    """The share of plain iFGSM examples that each judge catches, and that they catch `together`."""
    series, judges = case.some(case.test, 64), monitoring.judges
    attack = IFGSM(step_size=0.01 * case.yardstick.std, **case.settings("eps", "target"))
    examples = attack(monitoring.source, series.x, series.y).adversarial
    return {name: share(judge.alarm(examples)) for name, judge in {**judges.named(), "together": judges}.items()}


def judges(together: float) -> Diagnostic:
    advice = "" if together >= 0.9 else " That is under 90%, so evading them proves little."
    return Diagnostic(
        "judges", together >= 0.9, f"The judges catch {together:.0%} of plain iFGSM examples.{advice}", False
    )


def discriminators(monitoring: Monitoring) -> Diagnostic:
    failed = [family for family, curriculum in monitoring.curricula.items() if not curriculum.passed]
    message = "Every discriminator is over 90% accurate on held-out series."
    if failed:
        message = f"No discriminator for {', '.join(failed)} was over 90% accurate, so Concealability is overstated."
    return Diagnostic("discriminator", not failed, message, decisive=False)


def _held(case: Case, trials: Trials) -> Tensor:
    return smallest(trials.values(), case).gt(INSIDE) & case.at_stake
