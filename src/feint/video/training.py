"""Training the temporal detector."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from feint.core.checkpoint import Checkpoint
from feint.core.engine import Tuner, frozen, pick_device, seeded
from feint.core.errors import choose, require
from feint.core.progress import showing
from feint.core.provenance import make_origin
from feint.core.step import State
from feint.core.store import Origin
from feint.core.training import fit
from feint.report.model_file import check_model_file, write_model
from feint.video.augment import augment
from feint.video.batches import read_clips, stacked
from feint.video.clips import Clips
from feint.video.detector import Detector
from feint.video.models.stems import ResidualStem
from feint.video.models.temporal import PRESETS, STRIDE, TemporalDetector
from feint.video.models.yolo import cluster_anchors

BATCH, RATE, DECAY = 8, 4e-3, 0.05
UPDATES = {"quick": 300, "standard": 3000, "thorough": 8000}
"""For up to 400 clips. Larger sets get more, with the square root of their size."""


def train(
    clips: Clips,
    *,
    preset: str = "tiny",
    stem: str | None = None,
    size: tuple[int, int] | None = None,
    updates: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    quiet: bool = False,
    out: str | Path | None = None,
    force: bool = False,
) -> TemporalDetector:
    """Trains a temporal detector for the clips' frames and classes, and returns it on the CPU, in evaluation mode.

    Args:
        clips: The labelled clips to learn from.
        preset: `tiny`, `small` or `paper`.
        stem: A pretrained ResNet-18 to start from, such as microsoft/resnet-18.
        size: The (width, height) at which it reads frames. By default as large as the preset allows.
        effort: How long to train: quick, standard or thorough.
        updates: How many batches to train on, whatever the effort.
        seed: Seeds the first weights and the batches.
        device: Where to train. By default the best at hand.
        quiet: Show no progress.
        out: A file to save the detector in. The same call then carries on from where an interrupted one stopped.
        force: Replace a different model in `out`.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0", frames=1, classes="car")
        >>> video.train(clips, size=(96, 32), updates=1, quiet=True).classes
        ['car']
    """
    planned, checkpoint = count_updates(clips, effort) if updates is None else updates, None
    with seeded(seed), showing(quiet):
        place, network = pick_device(device), init_detector(clips, preset, stem, size, seed)
        if out is not None:
            origin = training_origin("train", clips, seed, updates or effort, stem, **network.recipe)
            check_model_file(Path(out), origin, force)
        loader = TrainLoader(clips.at(size=network.size), Detector(network.to(place)), place, seed)
        if out is not None:
            checkpoint = Checkpoint.of(Path(out).parent, network, origin, planned, loader.size, place.type)
        fit(
            network,
            lambda batch: network.loss(network(batch["x"]), batch).mean(),
            loader.batches,
            updates=planned,
            rate=RATE / 2 if stem else RATE,
            decay=DECAY,
            checkpoint=checkpoint,
            description=f"Training {preset}",
        )
    if out is not None and checkpoint is not None:
        write_model(network, Path(out), origin, force)
        checkpoint.discard()
    return network.cpu()


def training_origin(command: str, clips: Clips, seed: int, *settings: object, **recipe: object) -> Origin:
    return make_origin(command, clips.digest(), settings, seed=seed, **recipe)


def count_updates(clips: Clips, effort: str) -> int:
    return round(choose("effort", effort, UPDATES) * math.sqrt(max(len(clips) / 400, 1)))


def init_detector(
    clips: Clips, preset: str, stem: str | None = None, size: tuple[int, int] | None = None, seed: int = 0
) -> TemporalDetector:
    """A detector with anchors for these clips. Unless `size` is given, it reads them as large as its preset allows."""
    require(isinstance(clips, Clips), "Clips must come from video.load(...).")
    check_labelled(clips)
    shrink = min(
        1, *(most / side for most, side in zip(choose("preset", preset, PRESETS).largest, clips.shape, strict=True))
    )
    size = size or clips.size or (round(clips.shape[0] * shrink), round(clips.shape[1] * shrink))
    network = TemporalDetector(preset, clips.frames, clips.classes, size, stem is not None, clips.stride)
    generator = torch.Generator().manual_seed(seed)
    network.anchors.copy_(cluster_anchors(_box_sides(clips.at(size=size).sample(2000, generator)), generator))
    if isinstance(network.stem, ResidualStem):
        network.stem.load_pretrained(stem or "")
    return network


def check_known(clips: Clips) -> None:
    require(
        len(clips),
        f"Every clip of {clips.name} shares a frame with the test clips, and feint fits nothing on those. "
        "Name other footage with --test, or leave the option out to have some held out.",
    )


def check_labelled(clips: Clips) -> None:
    check_known(clips)
    require(clips.labelled, f"{clips.name} has no labels to train on. Give COCO, YOLO, MOT, KITTI or nuScenes data.")
    for name, boxes in clips.counts().items():
        require(boxes, f"{clips.name} has no box of the class {name!r} to learn from. Change --classes.")


class TrainLoader:
    """Augmented batches of clips. Each depends on the seed and its number alone, so training can resume anywhere.

    The built-in detector takes frames of any size, so it learns from half of each wide one, at half the cost.
    """

    def __init__(self, clips: Clips, detector: Detector, device: torch.device, seed: int) -> None:
        self.clips, self.device, self.seed, (width, height) = clips, device, seed, clips.shape
        narrow = isinstance(detector.model, TemporalDetector) and width >= 2 * height
        self.window = (STRIDE * -(-width // 2 // STRIDE) if narrow else width, height)
        with frozen(detector.model):
            x = self._batch(0, 1)["x"]
            self.tuned = Tuner(partial(detector.summary, resize=False), x).fastest
        self.size = min(BATCH, self.tuned.max_batch_size(device)) if detector.batches else 1

    def batches(self, start: int, repeats: int = 1) -> Iterator[State]:
        """From the `start`th on, with each one given `repeats` times in a row."""
        for number in count(start // repeats):
            batch = self._batch(number, self.size)
            yield from [batch] * min(repeats, (number + 1) * repeats - start)

    def _batch(self, number: int, size: int) -> State:
        random = Random(f"{self.seed} {number}")
        clips = read_clips(self.clips, random.choices(range(len(self.clips)), k=size))
        return stacked([augment(clip, self.window, random, self.device) for clip in clips], self.device)


def _box_sides(clips: Clips) -> Tensor:
    """(K, 2): the widths and heights of the clips' boxes."""
    boxes = torch.cat([clips.truth(row).boxes for row in range(len(clips))])
    return (boxes[:, 2:] - boxes[:, :2]).clamp_min(1)
