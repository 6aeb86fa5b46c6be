"""The audit: one call from a model and its data to a report."""

import io
import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

import feint
from feint.core.engine import on_device, pick_device, seeded
from feint.core.errors import choose, require
from feint.core.norms import Norm
from feint.core.progress import showing
from feint.core.store import digest, serialise
from feint.report import Report, check_folder
from feint.series.attacks.base import Attack
from feint.series.attacks.limits import Limits
from feint.series.auditing import verdict
from feint.series.auditing.attacks import ATTACKS, CONTROL, WITHOUT_GRADIENTS
from feint.series.auditing.case import Case, default_eps
from feint.series.auditing.effort import EFFORTS
from feint.series.auditing.findings import Findings, investigate
from feint.series.auditing.monitoring import JUDGES, Monitoring
from feint.series.auditing.sections import sections
from feint.series.auditing.subject import matched, open_model, opened
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.formats.records import name_of
from feint.series.metrics import Yardstick
from feint.series.models import MODELS
from feint.series.monitors.fitting import MONITORS
from feint.series.tensors import PerChannel, as_tensor, numbers
from feint.series.training import train

ARRAYS, MODEL = "adversarial.npz", "model.safetensors"


def audit(
    model: Any,
    data: Data,
    *,
    attacks: str | Sequence[str | Attack] | Mapping[str, Attack] | None = None,
    eps: PerChannel | None = None,
    norm: Norm = "linf",
    bounds: tuple[PerChannel, PerChannel] | None = None,
    quantum: PerChannel | None = None,
    mask: Any = None,
    target: str | int | Sequence[str] | None = None,
    layout: Literal["ncl", "nlc"] | None = None,
    thresholds: float | Sequence[float] | None = None,
    fill: float | None = None,
    output: Literal["logits", "probabilities"] | None = None,
    guides: Sequence[Any] = (),
    judges: Sequence[Any] = JUDGES,
    fail_under: float | None = None,
    limit: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
) -> Report:
    """Attacks `model` on the test series of `data`, and reports how it held and whether a monitor would notice.

    `model` is the model itself, a built-in name to train, a saved file or `file.py:function`. `eps` to `mask` are as
    for any attack, and `layout` to `output` as for `Classifier`. `target` names a class, or with several labels a
    series, a list of them. `guides` join the built-in ones and `judges` replace them. With `out`, the report is saved.
    """
    began = time.perf_counter()
    require(isinstance(data, Data), "data must come from series.load(...) or series.Data(x, y).")
    require(limit is None or limit >= 1, f"--limit must be at least 1, not {limit}.")
    require(eps is None or numbers("eps", eps).any(), "eps must be above 0.")
    require(fail_under is None or 0 <= fail_under <= 1, f"--fail-under is a share from 0 to 1, not {fail_under}.")
    require(
        fail_under is None or eps is not None, "--fail-under needs --eps: a gate's budget mustn't move with the data."
    )
    require(judges, "An audit needs at least one judge.")
    level, device, listed = choose("effort", effort, EFFORTS), pick_device(device), _listed(attacks)
    limits, aim = Limits(eps=eps, norm=norm, bounds=bounds, quantum=quantum, mask=mask), _target(target, data)
    for split in (data.train, data.test):
        limits.budget(split.x)
    untrained = isinstance(model, str) and model in MODELS
    if out is not None:
        check_folder(Path(out), [ARRAYS, MODEL] if untrained else [ARRAYS])

    with seeded(seed), showing(quiet):
        judges = [judge if isinstance(judge, str) and judge in MONITORS else opened(judge) for judge in judges]
        guides = [opened(guide) for guide in guides]
        source, name = model, str(model) if isinstance(model, str | Path) else None
        model = train(model, data.train, seed=seed, effort=effort, device=device) if untrained else open_model(source)
        rule = {"layout": layout, "thresholds": thresholds, "fill": fill, "output": output}
        given: dict[str, Any] = {key: value for key, value in rule.items() if value is not None}
        classifier = replace(Classifier.of(model), **given)
        classifier = replace(classifier, model=on_device(classifier.model, device))
        name = name or getattr(classifier.model, "recipe", {}).get("name", type(classifier.model).__name__)

        generator, yardstick = torch.Generator().manual_seed(seed), Yardstick(data.train)
        rows = data.test.sample(limit or level.tested, generator)
        fitted = min(level.fitted, max(32, (1 << 22) // data.train.x[0].numel()))
        known = data.train[data.train.sample(fitted, generator)]
        limits = replace(limits, eps=_written(default_eps(yardstick, norm) if eps is None else eps))
        case = Case(
            matched(classifier, known, device), yardstick, known, data.test[rows], limits, aim, level, seed, device
        )
        planned = {
            key: attack and replace(attack, **case.settings("eps", "norm"))
            for key, attack in (listed or _usual(case)).items()
        }
        findings = investigate(case, Monitoring(case, guides, judges), planned, chosen=bool(listed))

    figures = findings.figures | {"gate": None if fail_under is None else verdict.gate(findings.figures, fail_under)}
    weights = classifier.model.state_dict() if isinstance(classifier.model, nn.Module) else None
    settings = {
        "model": name,
        "data": data.name,
        "attacks": list(planned),
        "effort": effort,
        "limit": limit,
        "target": aim,
        "bounds": bounds and [_written(bound) for bound in bounds],
        "quantum": None if quantum is None else _written(quantum),
        "mask": None if case.budget.mask is None else _spans(case.budget.mask),
        **{key: getattr(case.classifier, key) for key in ("layout", "fill", "output")},
        "thresholds": None if classifier.thresholds is None else _written(classifier.thresholds),
    }
    arrays = {f"{side}.{part}": getattr(getattr(data, side), part) for side in ("train", "test") for part in "xy"}
    run = {
        "seed": seed,
        "settings": settings,
        "device": str(device),
        "versions": {"feint": feint.__version__, "torch": str(torch.__version__), "python": platform.python_version()},
        "hashes": {"data": digest(arrays), "weights": weights and digest(weights)},
        "test_rows": rows.tolist(),
        "seconds": time.perf_counter() - began,
    }
    report = Report(
        f"feint audit of {name} on {data.name}, {len(rows)} test series",
        verdict.verdict(figures, None if aim is None else _names(aim, data)),
        verdict.details(figures, untrained),
        sections(findings),
        figures | run,
        {ARRAYS: partial(_arrays, findings), **({MODEL: partial(serialise, model)} if untrained else {})},
    )
    if out is not None:
        report.save(out)
    return report


def _listed(attacks: str | Sequence[str | Attack] | Mapping[str, Attack] | None) -> dict[str, Attack | None]:
    """The user's attacks by name, with None for those that the audit is to set up."""
    if attacks is None or isinstance(attacks, Mapping):
        listed: dict[str, Attack | None] = dict(attacks or {})
    else:
        listed = {}
        for attack in attacks.split(",") if isinstance(attacks, str) else attacks:
            if isinstance(attack, str):
                choose("attack", attack.strip(), ATTACKS)
                listed[attack.strip()] = None
            else:
                name = type(attack).__name__.lower()
                require(name not in listed, f"Two attacks are called {name}. Pass a dict that gives each a name.")
                listed[name] = attack
    require(
        not listed.keys() & {"clean", "labels", "file", "allow_pickle"}, "An attack can't have the name of an array."
    )
    return listed


def _usual(case: Case) -> dict[str, Attack | None]:
    if hasattr(case.classifier.model, "predict_proba") and case.blind.all():
        return dict.fromkeys(WITHOUT_GRADIENTS)
    return dict.fromkeys(case.effort.attacks or [name for name in ATTACKS if name != CONTROL])


def _target(target: str | int | Sequence[str] | None, data: Data) -> int | list[int] | None:
    if target is None:
        return None
    names = [target] if isinstance(target, str | int) else target
    indices = [choose("class", name_of(name), {c: index for index, c in enumerate(data.classes)}) for name in names]
    if data.train.multilabel:
        return [int(index in indices) for index in range(len(data.classes))]
    require(len(indices) == 1, "--target must name one class.")
    return indices[0]


def _names(aim: int | list[int], data: Data) -> str:
    if isinstance(aim, int):
        return data.classes[aim]
    return ", ".join(name for name, wanted in zip(data.classes, aim, strict=True) if wanted) or "no label"


def _written(values: PerChannel) -> Any:
    """As JSON holds it: one number, or a list."""
    return as_tensor("a setting", values).double().flatten().squeeze().tolist()


def _spans(mask: torch.Tensor) -> list[list[list[int]]]:
    """For each of the mask's rows, the [start, stop] of its true stretches."""
    edges = nn.functional.pad(mask.int(), (1, 1)).diff()
    return [row.nonzero().view(-1, 2).tolist() for row in edges]


def _arrays(findings: Findings) -> bytes:
    test, file = findings.case.test, io.BytesIO()
    attacked: dict[str, Any] = {name: trial.result.adversarial.numpy() for name, trial in findings.trials.items()}
    np.savez(file, clean=test.x.numpy(), labels=test.y.numpy(), **attacked)
    return file.getvalue()
