"""Checks that a model which held up is robust, and not merely hard to attack (after Pintor et al. 2022)."""

from dataclasses import replace

import torch
from torch import Tensor

from feint.audit import checks
from feint.audit.attack import explain_missing_gradient
from feint.audit.checks import Diagnostic
from feint.core.progress import task
from feint.series.attacks.base import Attack
from feint.series.attacks.ifgsm import IFGSM
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.queries import Boundary
from feint.series.auditing.case import INSIDE, Case
from feint.series.auditing.querying import query_further
from feint.series.evaluation import score
from feint.series.gradients import Differences, Twin
from feint.series.leakage import count_shared
from feint.series.metrics import share


def diagnose(case: Case, caught: float) -> list[Diagnostic]:
    """`caught` is the share of plain iFGSM examples that the judges catch."""
    queried, searched = gradients(case), unbounded(case)  # these add to the evidence that the other checks read
    before = [accuracy(case), queried, finite(case), determinism(case), coverage(case), convergence(case)]
    return [*before, blackbox(case), searched, leakage(case), judges(caught), discriminators(case)]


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
    return checks.determinism(torch.allclose(score(case.model, case.test.x), case.logits, rtol=1e-4, atol=1e-5))


def gradients(case: Case) -> Diagnostic:
    blind = case.blind & case.at_stake
    if not blind.any():
        return Diagnostic("gradients", True, "The model gives a usable gradient for every series that it gets right.")
    doubt, how = int(query_further(case).sum()), "attacks that only query the model"
    if case.gradient is not None:
        how += " and the surrogate's gradients" if isinstance(case.gradient, Twin) else " and finite differences"
    outcome = (
        "More queries won nothing more." if (blind & case.held()).any() else "None of those series withstood them."
    )
    if doubt:
        outcome = f"{doubt} that withstood them may yet fall. Give the model's scores, or raise --queries or --effort."
    message = (
        f"{explain_missing_gradient(case.classifier.signature.backward_error)} for {int(blind.sum())} series, which "
        f"isn't robustness. The audit fell back on {how}. {outcome}"
    )
    return Diagnostic("gradients", False, message, decisive=doubt > 0)


def finite(case: Case) -> Diagnostic:
    """NaN is no wrong class, so it wins an attack nothing, but it is no right one either."""
    broken = torch.zeros_like(case.correct)
    for found in case.evidence:
        if _has_budget_of(case, found.attack):
            broken[found.rows] |= found.result.notes["met_nan"]
    if not (count := int((broken & case.held()).sum())):
        return Diagnostic(
            "finite", True, "No change inside the budget made the model answer NaN on a series that held."
        )
    message = f"A change inside the budget makes the model answer NaN for {count} series that otherwise held."
    return Diagnostic("finite", False, f"{message} Clamp its input, or pass --bounds if no such series can reach it.")


def coverage(case: Case) -> Diagnostic:
    def searches_the_budget(attack: Attack) -> bool:
        own, x = attack.budget(case.test.x), case.test.x
        wide = own.eps is None or _has_budget_of(case, attack) or (attack.minimises and (own.eps >= case.eps).all())
        free = attack.norm == case.limits.norm and not (case.budget.free(x) & ~own.free(x)).any()
        alike = all(getattr(attack, name) is case.settings()[name] for name in ("bounds", "quantum", "target"))
        return bool(attack.exhaustive and wide and free and alike)

    if any(searches_the_budget(found.attack) for found in case.evidence.listed.values()):
        return Diagnostic("coverage", True, "At least one attack did its utmost inside the budget.")
    message = "No attack did its utmost inside the budget, so robust accuracy is overstated. Add pgd or minimal."
    return Diagnostic("coverage", False, message)


def convergence(case: Case) -> Diagnostic:
    """A search that chooses its own length says where it was cut off. With a fixed one that can only be guessed: a
    series is in doubt if twice the gain of the last quarter would have been enough."""
    held = case.held(case.evidence.listed.values())
    cut_off, climbing = torch.zeros_like(held), torch.zeros_like(held)
    patient = [found for found in case.evidence.listed.values() if "gaining" in found.result.notes]
    for found in patient:
        cut_off |= held & found.result.notes["gaining"] & found.attack.exhaustive & ~_is_far(found.spent)
    if cut_off.any():
        message = f"A search was still gaining at its ceiling on {int(cut_off.sum())} series that held."
        advice = "Raise --queries or --effort." if isinstance(case.gradient, Differences) else checks.LONGER
        return Diagnostic("convergence", False, f"{message} {advice}")
    for found in case.evidence.listed.values():
        if found.attack.exhaustive and "late_gain" in (notes := found.result.notes):
            climbing |= held & (notes["merit"] + 2 * notes["late_gain"] > 0)
    if climbing.sum() > max(0.25 * int(held.sum()), 0.05 * len(held)):
        message = f"PGD's loss was still climbing at its last steps on {int(climbing.sum())} series that held."
        return Diagnostic("convergence", False, f"{message} Leave its steps out, so that it goes on while it gains.")
    if any((found.result.notes["gaining"] & case.at_stake & found.attack.minimises).any() for found in patient):
        message = "A search for the smallest change was still gaining at its ceiling, so some could be smaller."
        return Diagnostic("convergence", False, f"{message} {checks.LONGER}", decisive=False)
    return Diagnostic("convergence", True, "The searches had stopped gaining on the series that held.")


def query_closest_calls(case: Case) -> None:
    """A short search without gradients, on the series that came nearest to falling to those with."""
    rows = _withstood_gradients(case).nonzero()[:, 0]
    rows = rows[case.classifier.margin(case.logits, case.test.y)[rows].argsort()[: case.effort.scaled(16)]]
    if len(rows):
        with task("Checking the gradients against a search without them"):
            case.attack("blackbox", Boundary(queries=400, reference=case.known, **case.unbounded_settings()), rows)


def blackbox(case: Case) -> Diagnostic:
    """Attacks without gradients shouldn't win where those with gradients lost."""
    beaten = _withstood_gradients(case) & ~case.held(found for found in case.evidence if not found.attack.gradients)
    if not beaten.any() and _withstood_gradients(case).any() and case.misleading:
        message = (
            "The model's gradient leaves out much of what moves its answer, as when it rounds its input, so the series "
            "that held may yet fall. Pass gradients straight through the rounding: x + (x.round() - x).detach()."
        )
        return Diagnostic("blackbox", False, message)
    if not beaten.any():
        return Diagnostic("blackbox", True, "No attack without gradients won where those with gradients had failed.")
    message = f"An attack without gradients fooled {int(beaten.sum())} series that withstood those with gradients"
    return Diagnostic("blackbox", False, f"{message}, so the gradients mislead or the attacks chosen are too weak.")


def unbounded(case: Case) -> Diagnostic:
    """Some change fools any model that can give two answers.

    Under a mask, bounds or a target there may be none, so there a failure only counts if queries do better.
    """
    listed, settings = case.evidence.listed.values(), case.unbounded_settings()
    with task("Checking that some change fools the model"):
        rows = case.held(listed).nonzero()[:, 0]
        if len(rows) and not any(found.attack.exhaustive and found.attack.minimises for found in listed):
            missed = int(
                (case.attack("unbounded", Minimal(**settings, **case.effort.patient), rows).spent <= INSIDE).sum()
            )
            if missed > 0.03 * len(case.test):
                message = f"A search with no budget found changes inside it for {missed} series that held. Add minimal."
                return Diagnostic("unbounded", False, message)
        searches = (found for found in case.evidence if found.listed or found.name == "unbounded")
        rows = (case.smallest(searches).isinf() & case.at_stake).nonzero()[:, 0]
        stuck, message = len(rows), f"With no budget, attacks failed on {len(rows)} series."
        if len(rows) and any(settings[name] is not None for name in ("mask", "bounds", "target")):
            queried = case.attack("unbounded", Boundary(queries=400, reference=case.known, **settings), rows)
            stuck = int(queried.spent.isfinite().sum())
            message += f" The attacker's limits may forbid a win there: queries alone won {stuck} of them."
    passed = bool(stuck <= 0.05 * case.correct.sum())
    advice = "" if passed else " The attacks are getting stuck, so the model may be weaker than it looks."
    return Diagnostic("unbounded", passed, message + advice)


def leakage(case: Case) -> Diagnostic:
    count = count_shared(case.stats.train, case.test)
    message = (
        f"{count} of the {len(case.test)} test series occur in the training set, or share a stretch with one there"
    )
    return Diagnostic("leakage", not count, message + (", which flatters the model." if count else "."), decisive=False)


def measure_judges(case: Case) -> dict[str, float | None]:
    """The share of plain iFGSM examples that each judge catches, and that they catch `together`."""
    rows, source, panel = case.sample(case.test, 64), case.monitoring.source, case.monitoring.judges
    attack = IFGSM(step_size=0.01 * case.stats.std, **case.settings("eps", "target"))
    with task("Checking the judges"):
        if source is case.model:
            examples = case.attack("judges", attack, rows).result.adversarial
        else:
            examples = attack(source, case.test.x[rows], case.test.y[rows]).adversarial
        return {name: share(judge.alarm(examples)) for name, judge in {**panel.by_name(), "together": panel}.items()}


def judges(together: float) -> Diagnostic:
    advice = "" if together >= 0.9 else " That is under 90%, so evading them proves little."
    return Diagnostic(
        "judges", together >= 0.9, f"The judges catch {together:.0%} of plain iFGSM examples.{advice}", False
    )


def discriminators(case: Case) -> Diagnostic:
    failed = [family for family, curriculum in case.monitoring.curricula.items() if not curriculum.passed]
    message = "Every discriminator is over 90% accurate on held-out series."
    if failed:
        message = f"No discriminator for {', '.join(failed)} was over 90% accurate, so Concealability is overstated."
    return Diagnostic("discriminator", not failed, message, decisive=False)


def _withstood_gradients(case: Case) -> Tensor:
    return case.held(found for found in case.evidence.listed.values() if found.attack.gradients) & ~case.blind


def _has_budget_of(case: Case, attack: Attack) -> bool:
    eps = attack.budget(case.test.x).eps
    return eps is not None and attack.norm == case.limits.norm and torch.allclose(eps, case.eps)


def _is_far(spent: Tensor) -> Tensor:
    """Whether a series was won with a change of more than twice the budget."""
    return spent.isfinite() & (spent > 2)
