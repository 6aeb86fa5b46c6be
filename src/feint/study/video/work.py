"""The tasks of a video study, as workers run them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import safetensors.torch
import torch

from feint import video
from feint.core import store
from feint.study.sources import Source, restored
from feint.study.tasks import Product, stored_as
from feint.study.video.attacks import Row
from feint.video import Added, Clips, PerInstance, Universal
from feint.video.evaluation import Attacked, Threat, scored
from feint.video.metrics import WORKING
from feint.video.recipes import BUILDERS
from feint.video.stage import Stage, staged

HUB = "hf:"
Model = Product | Source | str


@stored_as("feint.study.video.work.train")
def train(clips: Clips, settings: Mapping[str, Any], device: torch.device) -> Product:
    return Product({}, store.serialise(video.train(clips, device=device, **settings)))


@stored_as("feint.study.video.work.harden")
def harden(model: Model, clips: Clips, settings: Mapping[str, Any], device: torch.device) -> Product:
    hardened = video.adversarial_training(opened(model), clips, device=device, **settings)
    return Product({"hardening_seconds": hardened.seconds}, store.serialise(hardened.model))


@stored_as("feint.study.video.work.fit")
def fit(model: Model, clips: Clips, row: Row, seed: int, device: torch.device) -> Product:
    attack = replace(row.built(seed), device=device)
    assert isinstance(attack, Universal)
    return Product({}, safetensors.torch.save({"values": attack.fit(opened(model), clips).values.contiguous()}))


@stored_as("feint.study.video.work.score")
def score(
    model: Model, clips: Clips, row: Row | None, seed: int, device: torch.device, fitted: Product | None = None
) -> Product:
    with _staged(model, clips, row, seed, device) as stage:
        clean = scored(stage)
        attacked = clean if row is None else scored(stage, _threat(stage, row, seed, fitted))
        differentiable = stage.detector.differentiable
    figures = {
        "clips": len(clips),
        "clean_map": clean.map,
        "map": attacked.map,
        **{f"ap_{name}": ap for name, ap in attacked.ap.items()},
        "vanished": attacked.vanished(clean),
        "invented": attacked.invented(clean),
        "without_gradient": not differentiable,
    }
    return Product(figures | (model.figures if isinstance(model, Product) else {}))


@stored_as("feint.study.video.work.picture")
def picture(
    model: Model, clips: Clips, row: Row | None, seed: int, device: torch.device, fitted: Product | None = None
) -> Product:
    """The one clip's last frame under attack, what is detected there, and the perturbation spread over 0 to 255."""
    seen: list[Attacked] = []
    with _staged(model, clips, row, seed, device) as stage:
        (found,) = scored(stage, _threat(stage, row, seed, fitted), seen.append).detections
    images = {"frame": seen[0].x[0, -1]}
    if (perturbation := seen[0].perturbation) is not None:
        values = perturbation.values.reshape(-1, *perturbation.values.shape[-3:])
        last = values[max((step for step, frame in enumerate(values) if frame.any()), default=-1)]
        images["change"] = (
            (1 + last / last.abs().max().clamp_min(1e-9)) / 2 if isinstance(perturbation, Added) else last
        )
    pixels = {name: (255 * image).round().byte().permute(1, 2, 0).cpu().contiguous() for name, image in images.items()}
    return Product({"boxes": found.boxes[found.scores >= WORKING].tolist()}, safetensors.torch.save(pixels))


def opened(model: Model) -> Any:
    if isinstance(model, Source):
        return model.open(partial(store.opened, builders=BUILDERS))
    return restored(model) if isinstance(model, Product) else video.load_hub(model.removeprefix(HUB))


def _staged(model: Model, clips: Clips, row: Row | None, seed: int, device: torch.device) -> Any:
    attack = row and row.built(seed)
    tuned = not isinstance(attack, PerInstance) or attack.tuned
    return staged(opened(model), clips, seed=seed, device=device, tuned=tuned)


def _threat(stage: Stage, row: Row | None, seed: int, fitted: Product | None) -> Threat:
    if row is None:
        return None
    attack = row.built(seed)
    if isinstance(attack, PerInstance):
        return attack
    if fitted is None:
        perturbation = attack.control(stage.batch([0])["x"])  # type: ignore[attr-defined]
    else:
        perturbation = attack.perturbation(safetensors.torch.load(fitted.tensors)["values"])
    return perturbation if row.keep is None else perturbation.only(row.keep)  # type: ignore[no-any-return]
