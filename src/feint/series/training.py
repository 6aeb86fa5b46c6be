"""Training a built-in classifier."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.engine import pick_device, seeded
from feint.core.errors import choose
from feint.core.progress import showing
from feint.core.provenance import make_origin
from feint.core.step import State
from feint.core.store import Origin
from feint.core.training import fit, sample_rows
from feint.report.model_file import check_model_file, write_model
from feint.series.models import Network, build_model
from feint.series.split import Split

UPDATES = {"quick": 300, "standard": 600, "thorough": 1500}
"""For up to 150 series. Larger sets get more, with the square root of their size, up to four times as many."""


def train(
    model: str,
    data: Split,
    *,
    seed: int = 0,
    effort: str = "standard",
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    updates: int | None = None,
    **sizes: int,
) -> Network:
    """Trains the built-in model of that name, and returns it on the CPU, in evaluation mode.

    Args:
        model: `rescnn`, `rnn-attention`, `s4` or `patchtst`.
        data: The series to learn from.
        effort: How long to train: quick, standard or thorough.
        updates: How many batches to train on, whatever the effort.
        seed: Seeds the first weights and the batches.
        device: Where to train. By default the best at hand.
        quiet: Show no progress.
        out: A file to save the model in.
        force: Replace a different model in `out`.
        sizes: Replace the model's default ones, such as `width`.

    Example:
        >>> from feint import series
        >>> data = series.load("GunPoint")
        >>> series.train("rescnn", data.train, updates=2, width=4, quiet=True)(data.test.x).shape
        torch.Size([150, 2])
    """
    planned = count_updates(data, effort)
    origin = training_origin("train", model, data, updates or effort, seed, **sizes)
    if out is not None:
        check_model_file(Path(out), origin, force)
    with seeded(seed), showing(quiet):
        network = init_network(model, data, **sizes).to(pick_device(device))
        fit(
            network,
            lambda batch: cross_entropy(network(batch["x"]), batch["y"]),
            partial(sample_batches, data, seed),
            updates=updates or planned,
            rate=network.rate,
            description=f"Training {model}",
        )
    if out is not None:
        write_model(network, Path(out), origin, force)
    return network.cpu()


def training_origin(command: str, model: str, data: Split, effort: str | int, seed: int, /, **sizes: int) -> Origin:
    """`effort` is its name, or the number of updates that replaces it."""
    with seeded(seed):
        return make_origin(command, data.x, data.y, effort, seed=seed, **init_network(model, data, **sizes).recipe)


def init_network(model: str, data: Split, **sizes: int) -> Network:
    shape = {"channels": data.x.shape[1], "length": data.x.shape[2]}
    network = build_model(model, classes=data.classes, multilabel=data.multilabel, **shape, **sizes)
    network.standardise.fit(data.x)
    return network


def count_updates(data: Split, effort: str) -> int:
    return round(choose("effort", effort, UPDATES) * min(math.sqrt(max(len(data) / 150, 1)), 4))


def cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, y.float()) if y.ndim == 2 else F.cross_entropy(logits, y)


def batch_size(x: Tensor) -> int:
    """16 series, or fewer of long ones."""
    return max(4, min(16, (1 << 15) // x.shape[2]))


def sample_batches(data: Split, seed: int, start: int) -> Iterator[State]:
    """Batches, from the `start`th on, in which a rare class comes up about as often as a common one."""
    _, kinds, counts = data.members.unique(dim=0, return_inverse=True, return_counts=True)
    order = kinds.argsort(stable=True)
    weights = (data.members / data.members.sum(0).clamp_min(1)).amax(1)
    weights = torch.where(weights > 0, weights, 1 / counts[kinds])
    batches = sample_rows(weights[order], batch_size(data.x), torch.Generator().manual_seed(seed))
    for rows in islice(batches, start, None):
        yield {"x": data.x[order[rows]], "y": data.y[order[rows]]}
