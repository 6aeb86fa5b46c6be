"""Adversarial training of a classifier."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from feint.audit.attack import explain_missing_gradient
from feint.core.checkpoint import Checkpoint
from feint.core.engine import pick_device, seeded
from feint.core.errors import choose, require
from feint.core.fingerprint import fingerprint
from feint.core.hardening import LONGER, Hardened, check_trainable, trainable_copy
from feint.core.norms import Norm
from feint.core.progress import showing
from feint.core.training import fit
from feint.series.attacks.limits import Limits
from feint.series.attacks.obstacles import hides_gradient
from feint.series.attacks.pgd import PGD
from feint.series.classifier import Classifier
from feint.series.evaluation import prepare_classifier, score_clean
from feint.series.hardening.methods import METHODS, AdversarialLoss
from feint.series.metrics import TrainStats, default_eps
from feint.series.models import Network
from feint.series.split import Split
from feint.series.tensors import PerChannel
from feint.series.training import count_updates, init_network, sample_batches

HELD_OUT, MOST_HELD_OUT = 8, 200
"""One training series in this many, up to a limit, chooses the checkpoint and isn't trained on."""


def adversarial_training(
    model: Any,
    data: Split,
    *,
    method: str = "pgd",
    eps: PerChannel | None = None,
    norm: Norm = "linf",
    bounds: tuple[PerChannel, PerChannel] | None = None,
    mask: Any = None,
    from_scratch: bool = False,
    updates: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    resume_in: str | Path | None = None,
) -> Hardened:
    """Fine-tunes a copy of `model` against attacks within the budget, and returns it as the result's `model`.

    The copy is kept as it stood when it best withstood 20 steps of PGD on held-out training series.

    Args:
        model: A module, a `Classifier` of one, or a built-in name, which is trained from scratch.
        data: The training series.
        method: `pgd` (Madry et al. 2018), `trades` (Zhang et al. 2019) or `fast` (de Jorge et al. 2022).
        eps: The budget. By default that of an audit. `norm`, `bounds` and `mask` are also as for `Attack`.
        from_scratch: Start from new weights instead of the model's.
        updates: How many batches to train on. By default it goes by the `effort` and the data.
        seed: Seeds everything that is random.
        device: Where to train. By default the best at hand.
        quiet: Show no progress.
        resume_in: A folder for checkpoints, from which the same call carries on after an interruption.

    Example:
        >>> from feint import series
        >>> hardened = series.adversarial_training("rescnn", series.load("GunPoint").train, updates=1, quiet=True)
        >>> hardened.model.name, hardened.fitted.updates
        ('rescnn', 1)
    """
    loss, place = choose("method", method, METHODS), pick_device(device)
    updates = LONGER * count_updates(data, effort) if updates is None else updates
    with seeded(seed), showing(quiet):
        limits = Limits(
            eps=default_eps(TrainStats(data), norm) if eps is None else eps, norm=norm, bounds=bounds, mask=mask
        )
        original = Classifier.of(init_network(model, data) if isinstance(model, str) else model)
        check_trainable(original.model)
        if from_scratch and isinstance(original.model, Network):
            original = replace(original, model=init_network(original.model.name, data, **original.model.sizes))
            from_scratch = False
        kept, held = _hold_out(data, torch.Generator().manual_seed(seed))
        x, budget = kept.x[:8].to(place), limits.budget(kept.x[:8].to(place))
        with trainable_copy(original.model, place, from_scratch=from_scratch) as copy:
            model_key = None if resume_in is None else fingerprint(replace(original, model=copy))
            with prepare_classifier(original.with_model(copy), kept.x, kept.y, data.classes, place) as prepared:
                classifier, kernels = prepared.adapter, prepared.tuner.fastest.for_training
                outputs = score_clean(prepared, x).bfloat16()
                hidden = hides_gradient(prepared, x, kept.y[: len(x)].to(place), budget)
            require(
                not hidden, f"{explain_missing_gradient(classifier.signature.backward_error)}, so it can't be hardened."
            )
            given = kept.x, kept.y, held.x, held.y, budget.eps, budget.bounds, budget.mask
            settings = model_key, outputs, given, method, norm, updates, seed, place.type
            checkpoint = None if resume_in is None else Checkpoint.of(Path(resume_in), *settings)
            probe = PGD(steps=20, eps=limits.eps, norm=norm, bounds=bounds, mask=mask, seed=seed)  # type: ignore[arg-type]
            fitted = fit(
                copy,
                partial(loss, AdversarialLoss(classifier, budget)),
                partial(sample_batches, kept, seed),
                updates=updates,
                rate=copy.rate if isinstance(copy, Network) else 1e-3,
                kernels=kernels,
                score=partial(_robust_accuracy, classifier, held, probe, place),
                checkpoint=checkpoint,
                description=f"Hardening with {method}",
            )
    return Hardened(copy, method, fitted, checkpoint)


def _robust_accuracy(classifier: Classifier, held: Split, attack: PGD, device: torch.device) -> float:
    with prepare_classifier(classifier, held.x, held.y, held.classes, device) as prepared:
        return 1 - float(attack(prepared, held.x, held.y).fooled.float().mean())


def _hold_out(data: Split, generator: torch.Generator) -> tuple[Split, Split]:
    held = data.held_out(max(HELD_OUT, len(data) // MOST_HELD_OUT), generator)
    require(held.any(), "Hardening needs some training series to hold out: give at least two of a class.")
    return data[data.apart_from(held)], data[held][data[held].sample(MOST_HELD_OUT, generator)]
