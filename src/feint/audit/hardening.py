"""The hardening run: train a robust copy, audit the model before and after, and compare the two."""

import time
from pathlib import Path

from torch import nn

from feint.audit.advice import Invocation
from feint.audit.comparison import AFTER, BEFORE, Comparison, Measure
from feint.audit.run import investigate, read_plan, write_report
from feint.audit.task import C, Task
from feint.core.engine import seeded
from feint.core.errors import FeintError, require
from feint.core.hardening import check_trainable
from feint.core.progress import showing
from feint.core.progress import task as progress
from feint.core.provenance import make_origin
from feint.core.state import digest, pack_state
from feint.core.store import Origin, read_weights
from feint.importers.base import find_imported, list_exports
from feint.report import Report, check_folder
from feint.report.folder import MODEL


def harden(task: Task[C], called: Invocation | None) -> Report:
    options, terms, plan = task.options, task.terms, read_plan(task)
    out, updates, seed = options["out"], options["updates"], options["seed"]
    require(updates is None or updates >= 1, f"--updates must be at least 1, not {updates}.")
    check_folder(out, force=options["force"])
    with showing(options["quiet"]):
        with seeded(seed):
            origin = _claim_folder(task)
            original = task.loaded or task.train()
            with task.open_case(original, plan):  # a model that doesn't fit the data fails now, not after training
                pass
            hardened = task.train_robust(original)
        for part in find_imported(hardened.model):  # so that the second audit is of the file that is saved
            part.round_weights()
        with progress(f"Auditing the original {terms.model}"), seeded(seed), task.open_case(original, plan) as case:
            began = time.perf_counter()
            before = write_report(task, case, original.model, investigate(task, case, plan), began)
        strong = original.with_model(hardened.model)
        with progress(f"Auditing the hardened {terms.model}"), seeded(seed), task.open_case(strong, plan) as case:
            began, diagnostics = time.perf_counter(), investigate(task, case, plan)
            compare = task.assess_hardening(case, hardened)
            after = write_report(task, case, hardened.model, diagnostics, began)
    findings, key = compare(before, after), terms.attacked_key
    classes = [
        Measure(f"{terms.measure.partition(' ')[2]} of “{name}”", row[key], after.classes[name][key])
        for name, row in before.classes.items()
        if row[terms.counted]
    ]
    comparison = Comparison(hardened, origin, before, after, findings.clean, findings.robust, classes, findings.others)
    report = comparison.report(
        before.title.replace("audit", "hardening", 1),
        findings.details,
        [findings.advise(comparison, called), *findings.sections],
        {**findings.fields, "from_scratch": options["from_scratch"]},
        findings.products,
    )
    if out is not None:
        report.save(out, force=options["force"])
    if hardened.checkpoint is not None:  # only now that the result is safe
        hardened.checkpoint.discard()
    return report


def _claim_folder(task: Task[C]) -> Origin:
    """The origin of the hardened model, once it is known that saving it loses no other."""
    options, start = task.options, task.source
    if task.loaded:
        check_trainable(task.loaded.model)
        _check_not_original(options["out"], task.source, task.loaded.model)
        start = digest(pack_state(task.loaded.model))
    inputs = task.hardening_inputs(), options["from_scratch"], options["updates"], options["effort"]
    origin = make_origin("harden", start, inputs, method=options["method"], seed=options["seed"])
    exports = list_exports(task.loaded and task.loaded.model)
    check_folder(options["out"], [BEFORE, AFTER, *task.hardening_files, *exports], origin, options["force"])
    return origin


def _check_not_original(out: str | Path | None, source: object, original: nn.Module) -> None:
    """Also goes by the weights' values, since the user's function may have loaded the file in any way."""
    if out is None:
        return
    replaced = [Path(out, name).resolve() for name in list_exports(original)]
    require(
        not isinstance(source, str | Path) or Path(source).resolve() not in replaced,
        f"The hardened model would replace the original, {source}. Choose another --out.",
    )
    try:
        saved, _ = read_weights(Path(out, MODEL))
    except FeintError:
        return
    old, own = ({digest({"": t}) for t in tensors.values()} for tensors in (saved, pack_state(original)))
    require(not old <= own, f"The hardened model would replace the original, {Path(out, MODEL)}. Choose another --out.")
