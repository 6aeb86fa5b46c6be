"""The speed table's rows for series."""

from functools import cache, partial
from typing import NamedTuple

import torch
from foreign import FOREIGN
from loops import concealed_ifgsm
from machine import flops
from peers import ART, Foolbox, best_batch_size, every_series, survivors
from race import Line, Mean, Skipped, Timing, race
from stock import FREEZER, HARDENED
from torch import nn

from feint import series
from feint.series.evaluation import prepare_classifier
from feint.series.models import MODELS

BUDGETS = (0.125, 0.25, 0.375, 0.5, 0.75, 1, 1.5, 2)
"""As multiples of the default."""


class Subject:
    """A model with its test series, and what the peers need for them."""

    def __init__(self, plan, name, cap=None):
        self.model, self.eps, self.steps = plan.stock.model(name), plan.stock.eps(name), plan.sizes.steps
        self.x, self.y, self.note = plan.test(name, cap or (name if name in ("rescnn", "freezer") else "others"))
        self.classes = len(plan.stock.data(name).classes)

    def fooled(self, attack):
        return lambda: attack(self.model, self.x, self.y).fooled

    def peer(self, kind):
        return kind(self.model, self.x, self.classes)

    def batch_size(self, peer):
        return best_batch_size(peer, self.x, self.y, self.eps, min(self.steps, 3 if self.x.is_cuda else 1))


class Shared(NamedTuple):
    """One race serves two rows: feint with all steps, feint with early stopping, and the peer with its `settings`."""

    subject: Subject
    every: Timing
    early: Timing
    theirs: Timing
    settings: tuple


@cache
def _shared(plan, name):
    subject = Subject(plan, name)
    eps, steps, ways, settings = subject.eps, subject.steps, {}, {}
    for kind in (Foolbox, ART):
        size = subject.batch_size(peer := subject.peer(kind))
        label = f"{kind.__name__} PGD, batches of {size}"
        ways[label], settings[label] = every_series(peer, subject.x, subject.y, eps, steps, size), (kind, size)
    ours = [{"PGD": subject.fooled(series.PGD(eps=eps, steps=steps, early_stop=stop))} for stop in (False, True)]
    every, early, theirs = race([*ours, ways], plan.repeats)
    return Shared(subject, every, early, theirs, settings[theirs.name])


def _all_steps(plan, name, goals, label=None):
    subject, every, _, theirs, _ = _shared(plan, name)
    work = flops(subject.model, subject.x) * len(subject.x) * subject.steps
    job = f"PGD, all {subject.steps} steps: {label or name}"
    return Line(job, every, theirs, goals, flops=work, notes=(subject.note,))


def _with_mean(job, lines, goals):
    seen = []
    for line in lines:
        seen.append(line)
        yield line
    if len(seen) > 1:
        yield Mean(job, seen, goals)


def pgd(plan):
    lines = (_all_steps(plan, name, (2 if name == "rescnn" else None, 10)) for name in plan.chosen(MODELS))
    return _with_mean("PGD, all steps", lines, (1.5, 10))


def freezer(plan):
    if not plan.stock.has_freezer:
        yield Skipped(f"PGD, all steps: rescnn on {FREEZER}", f"pass --ucr, a folder that holds {FREEZER}")
    elif plan.chosen(["freezer"]):
        yield _all_steps(plan, "freezer", (None, 5), f"rescnn on {FREEZER}")


def foreign(plan):
    return (_all_steps(plan, name, (1.3, 5)) for name in plan.chosen(FOREIGN))


def prepared(plan):
    """What a search costs inside an audit, where the model is probed, tuned and captured once for all of them."""
    lines = (_on_prepared(plan, name) for name in plan.chosen(MODELS))
    return _with_mean("PGD on a prepared model", lines, (None, 10))


def _on_prepared(plan, name):
    subject, _, _, theirs, (kind, size) = _shared(plan, name)
    x, y, eps, steps = subject.x, subject.y, subject.eps, subject.steps
    attack = series.PGD(eps=eps, steps=steps, early_stop=False)
    peer = {theirs.name: every_series(subject.peer(kind), x, y, eps, steps, size)}
    with prepare_classifier(subject.model, x, y, None, x.device) as model:
        timings = race([{"PGD": lambda: attack(model, x, y).fooled}, peer], plan.repeats)
    return Line(f"PGD on a prepared model: {name}", *timings, (None, 10), notes=(subject.note,))


def robust(plan):
    lines = (_one_budget(plan, name) for name in plan.chosen([*MODELS, *HARDENED]))
    return _with_mean("Robust accuracy", lines, (3, 10))


def _one_budget(plan, name):
    subject, _, ours, theirs, (kind, size) = _shared(plan, name.removesuffix("-hardened"))
    if name in HARDENED:
        subject = Subject(plan, name)
        attack = series.PGD(eps=subject.eps, steps=subject.steps)
        way = survivors(subject.peer(kind), subject.model, subject.x, subject.y, [subject.eps], subject.steps, size)
        ours, theirs = race([{"PGD": subject.fooled(attack)}, {theirs.name: way}], plan.repeats)
    return Line(f"Robust accuracy: {name}", ours, theirs, score="robust", notes=(subject.note,))


def curve(plan):
    """Each side takes its fastest way to within a point of feint's best curve, on average over the budgets."""
    for name in plan.chosen(["rescnn", "rescnn-hardened"]):
        subject = Subject(plan, name, "curve")
        budgets = [share * subject.eps for share in BUDGETS]
        ours, theirs = race(
            [_our_curves(subject, budgets), _their_curves(subject, budgets)], plan.repeats, tolerance=0.01
        )
        curves = (" ".join(f"{1 - at.float().mean():.0%}" for at in side.best.result) for side in (ours, theirs))
        notes = subject.note, f"feint by {ours.name}", "curves {} and {}".format(*curves)
        yield Line(f"Robust accuracy at 8 budgets: {name}", ours, theirs, (3, 10), "mean robust", 0.01, notes=notes)


def _our_curves(subject, budgets):
    given = subject.model, subject.x, subject.y

    def minimal(**settings):
        return _within(series.Minimal(**settings)(*given).size, budgets)

    def grid():
        attacks = [series.PGD(eps=eps, steps=subject.steps) for eps in budgets]
        return torch.stack([result.fooled for result in series.PGD.grid(attacks, *given)]).cummax(0).values

    usual, short = subject.steps // 2, max(1, subject.steps // 5)
    return {
        f"Minimal(steps={usual})": partial(minimal, steps=usual),
        **{f"Minimal(steps={n}, restarts=0)": partial(minimal, steps=n, restarts=0) for n in (usual, short)},
        "PGD.grid": grid,
    }


def _their_curves(subject, budgets):
    x, y, peer, ways = subject.x, subject.y, subject.peer(Foolbox), {}
    size, lengths = subject.batch_size(peer), [max(1, round(share * subject.steps)) for share in (0.2, 0.5, 1, 2)]

    def fmn(steps, step_size):
        return _within(peer.fmn(x, y, steps, step_size, size), budgets)

    for steps in lengths:
        ways |= {f"Foolbox FMN, {steps} steps from {step}": partial(fmn, steps, step) for step in (1, 10)}
    for library, steps in ((peer, lengths[0]), (subject.peer(ART), lengths[0]), (peer, subject.steps)):
        label = f"{type(library).__name__} PGD, {steps} steps a budget"
        ways[label] = survivors(library, subject.model, x, y, budgets, steps, size)
    return ways


def _within(sizes, budgets):
    return sizes <= sizes.new_tensor(budgets)[:, None]


def grid(plan):
    if not plan.chosen(["rescnn"]):
        return
    subject, monitor = Subject(plan, "rescnn", "grid"), plan.stock.model("discriminator")
    model, x, y, (repeats, fewer) = subject.model, subject.x, subject.y, plan.slow()
    attacks = series.paper_grid("ifgsm+sum", _std(plan), guides=[monitor], steps=subject.steps)

    def stacked():
        results = series.Attack.grid(attacks, model, x, y)
        quiet = ~monitor.alarm(torch.cat([result.adversarial for result in results]))
        return torch.cat([result.fooled for result in results]) & quiet

    def looped():
        settings = ((float(attack.step_size), attack.conceal.alpha, attack.steps) for attack in attacks)
        return torch.cat([concealed_ifgsm(model, monitor, x, y, *setting) for setting in settings])

    timings = race([{"grid": stacked}, {"a plain loop": looped}], repeats)
    job = f"The grid of {len(attacks)} settings of ifgsm+sum: rescnn"
    yield Line(job, *timings, (1.5, 20), "fooled unseen", notes=(subject.note, fewer))


def simba(plan):
    if not plan.chosen(["rescnn"]):
        return
    subject, (repeats, fewer) = Subject(plan, "rescnn", "simba"), plan.slow()
    step_size, queries = 0.3 * float(_std(plan)), plan.sizes.queries
    peer = ART(nn.Sequential(subject.model, nn.Softmax(1)), subject.x, subject.classes)
    ours = {"SimBA": subject.fooled(series.SimBA(step_size=step_size, queries=queries))}
    timings = race([ours, {"ART SimBA": partial(peer.simba, subject.x, subject.y, step_size, queries)}], repeats)
    yield Line("SimBA: rescnn", *timings, (10, 50), notes=(subject.note, f"up to {queries} queries", fewer))


def _std(plan):
    return plan.stock.data("rescnn").train.x.std((0, 2))
