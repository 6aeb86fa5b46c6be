"""Where a detector is weak: which frames matter, and a patch's position and size."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import Any

from feint.core.progress import task
from feint.video.attacks.base import Universal
from feint.video.attacks.noise import Noise
from feint.video.attacks.patch import Patch
from feint.video.attacks.perturbations import Added, Pasted, Perturbation, frame_mask
from feint.video.auditing.case import Case
from feint.video.auditing.trials import Trial
from feint.video.evaluation import scored

ROWS, COLUMNS = 3, 11
POSITIONS = [((column + 0.5) / COLUMNS, (row + 0.5) / ROWS) for row, column in product(range(ROWS), range(COLUMNS))]
SIZES = (31 / 71, 51 / 71, 1)
"""The paper's patch sizes, as shares of its largest."""


def frame_subsets(count: int) -> list[tuple[int, ...]]:
    """Every choice of frames, smallest first."""
    return [subset for size in range(1, count + 1) for subset in combinations(range(count), size)]


def moved_near(patch: Pasted, position: tuple[float, float], width: int, height: int) -> Pasted:
    """Moved by whole strides. Off the pixel lattice that it was fitted on, a patch would look harmless everywhere."""
    side, stride = patch.values.shape[-1], 1 << min(32, max(1, min(width // COLUMNS, height // ROWS))).bit_length() - 1
    start, wanted = patch.corner(width, height), replace(patch, position=position).corner(width, height)
    across, down = (
        (min(range(own % stride, length - side + 1, stride), key=lambda at: abs(at - aim)) + side / 2) / length
        for own, aim, length in zip(start, wanted, (width, height), strict=True)
    )
    return replace(patch, position=(across, down))


def probe(case: Case, trials: Mapping[str, Trial]) -> dict[str, Any]:
    """Each row's `map` is with the audit's own perturbation cut down or moved, and `refitted` with one made for it."""
    stage, refits = case.some(case.test, case.effort.probed), case.effort.refits

    def score(perturbation: Perturbation) -> float | None:
        return scored(stage, perturbation).map

    def refitted(attack: Universal, **changes: Any) -> float | None:
        return score(replace(attack, steps=max(1, attack.steps // 4), **changes).fit_on(case.known)) if refits else None

    found: dict[str, Any] = {"clips": len(stage.clips), "frames": [], "positions": [], "sizes": []}
    noise, patch = trials.get("noise"), trials.get("patch")
    if noise and isinstance(noise.attack, Noise) and isinstance(noise.perturbation, Added):
        open_ = frame_mask(noise.attack.frames, stage.clips.frames).flatten().nonzero()[:, 0].tolist()
        subsets = frame_subsets(len(open_)) if refits and len(open_) <= 4 else [(n,) for n in range(len(open_))]
        with task("Finding which frames matter"):
            for frames in ([open_[n] for n in subset] for subset in subsets if len(open_) > 1):
                figures = {
                    "map": score(noise.perturbation.only(frames)),
                    "refitted": refitted(noise.attack, frames=frames),
                }
                found["frames"].append({"frames": frames, **figures})
    if patch and isinstance(patch.attack, Patch) and isinstance(patch.perturbation, Pasted) and patch.attack.position:
        with task("Moving the patch about"):
            for position in POSITIONS:
                moved = score(moved_near(patch.perturbation, position, *stage.clips.shape))
                found["positions"].append(
                    {"position": position, "map": moved, "refitted": refitted(patch.attack, position=position)}
                )
            for side in sorted(
                {max(1, round(share * patch.perturbation.values.shape[-1])) for share in SIZES if refits}
            ):
                found["sizes"].append({"side": side, "refitted": refitted(patch.attack, side=side)})
    with task("Summing up"):
        return found | {"clean_map": scored(stage).map if found["frames"] or found["positions"] else None}
