"""The audit. Data flows forward once: model, prepared model, evidence, figures, verdict, report."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from feint.audit import checks, verdict
from feint.audit.advice import Invocation
from feint.audit.attack import list_attacks
from feint.audit.checks import Diagnostic
from feint.audit.task import C, Plan, Task
from feint.core.engine import seeded
from feint.core.errors import choose, require
from feint.core.progress import showing
from feint.core.progress import task as progress
from feint.core.provenance import provenance
from feint.core.store import Origin, serialise
from feint.report import Report, check_folder
from feint.report.folder import MODEL

RESERVED = {"clean", "labels", "checks", "file", "allow_pickle", "random-noise", "grey-patch"}
"""Names that the user's attacks can't have, since arrays and controls do."""


def audit(task: Task[C], called: Invocation | None) -> Report:
    began, options = time.perf_counter(), task.options
    plan, out, force = read_plan(task), options["out"], options["force"]
    checks.check_gate(options["fail_under"], options["eps"])
    check_folder(out, task.audit_files, force=force)
    with seeded(options["seed"]), showing(options["quiet"]):
        origin = None if task.loaded else task.training_origin()
        check_folder(out, task.audit_files, origin, force)
        adapter = task.loaded or task.train()
        with task.open_case(adapter, plan) as case:
            diagnostics = investigate(task, case, plan)
            report = write_report(task, case, adapter.model, diagnostics, began, origin, called)
    if out is not None:
        report.save(out, force=force)
    return report


def read_plan(task: Task[C]) -> Plan:
    """The attacks that the user chose: names, with or without commas between, attacks, or a dict of attacks."""
    attacks, plan = task.options["attacks"] or (), Plan()
    if isinstance(attacks, Mapping):
        plan = dict(attacks)
    else:
        for attack in attacks.split(",") if isinstance(attacks, str) else attacks:
            name = attack.strip() if isinstance(attack, str) else type(attack).__name__.lower()
            own = None if isinstance(attack, str) else attack
            require(plan.get(name, own) is own, f"Two attacks are called {name}. Pass a dict that gives each a name.")
            plan[name] = own
    for name, attack in plan.items():
        if attack is None:
            choose("attack", name, list_attacks(task.terms.task))
        require(isinstance(attack, task.attack_type | None), f"{name} isn't an attack on {task.terms.task}.")
        require(name not in RESERVED, f"An attack can't be called {name}, which is the name of an array or a control.")
    return plan


def investigate(task: Task[C], case: C, chosen: Plan) -> list[Diagnostic]:
    """Runs the attacks, those without gradients too if need be, and then the checks."""
    registry = list_attacks(task.terms.task)

    def run(plan: Plan) -> None:
        for name, own in plan.items():
            with progress(f"Attacking: {name}"):
                task.run_attack(case, name, registry[name].build(case) if own is None else [own])

    run(task.complete_plan(case, chosen))
    run({name: None for name in task.choose_fallbacks(case, bool(chosen)) if name not in case.evidence.listed})
    return task.run_checks(case)


def write_report(
    task: Task[C],
    case: C,
    model: Any,
    diagnostics: Sequence[Diagnostic],
    began: float,
    origin: Origin | None = None,
    called: Invocation | None = None,
) -> Report:
    """`model` is the caller's own object. With an `origin` it was trained for this audit, and is saved with it."""
    options, terms, findings, name = task.options, task.terms, task.summarise(case), name_model(task.source, model)
    figures = findings.figures | checks.conclude(diagnostics)
    rows = {label: (row[terms.attacked_key], row[terms.counted]) for label, row in figures["classes"].items()}
    faults = [*([] if figures["conclusive"] else ["the audit is inconclusive"]), *findings.gate_faults]
    figures["gate"] = checks.gate(options["fail_under"], faults, rows, terms.measure, terms.counted)
    attacks = list(task.complete_plan(case, read_plan(task)))
    settings = {"model": name, "attacks": attacks, "effort": options["effort"], "limit": options["limit"]}
    record = provenance(model, findings.data_hash, options["seed"], case.model.device, settings | findings.settings)
    return Report(
        f"feint audit of {name} on {findings.tested}",
        verdict.state(terms, figures, findings),
        verdict.explain(terms, figures, findings, trained_here=origin is not None),
        [verdict.advise(task, figures, findings, called), *findings.sections(figures)],
        figures | record | {"seconds": time.perf_counter() - began},
        {**findings.files, **({} if origin is None else {MODEL: partial(serialise, model, origin)})},
        {"model": model, **findings.products},
    )


def name_model(source: Any, model: Any) -> str:
    return str(
        source if isinstance(source, str | Path) else getattr(model, "recipe", {}).get("name", type(model).__name__)
    )
