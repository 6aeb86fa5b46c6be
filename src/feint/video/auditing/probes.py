"""Where a detector is weak: which frames matter, and a patch's position and size."""

from dataclasses import replace
from itertools import combinations, product
from typing import Any

from feint.core.progress import task
from feint.video.attacks.base import Universal
from feint.video.attacks.noise import Noise
from feint.video.attacks.patch import Patch
from feint.video.attacks.perturbations import Added, Pasted, Perturbation, frame_mask
from feint.video.auditing.case import Case
from feint.video.evaluation import score_clips

ROWS, COLUMNS = 3, 11
POSITIONS = [((column + 0.5) / COLUMNS, (row + 0.5) / ROWS) for row, column in product(range(ROWS), range(COLUMNS))]
SIZES = (31 / 71, 51 / 71, 1)
"""The paper's patch sizes, as shares of its largest."""


def frame_subsets(count: int) -> list[tuple[int, ...]]:
    """Every choice of frames, smallest first."""
    return [subset for size in range(1, count + 1) for subset in combinations(range(count), size)]


def move_near(patch: Pasted, position: tuple[float, float], width: int, height: int) -> Pasted:
    """Moved by whole strides. Off the pixel lattice that it was fitted on, a patch would look harmless everywhere."""
    side, stride = patch.values.shape[-1], 1 << min(32, max(1, min(width // COLUMNS, height // ROWS))).bit_length() - 1
    start, wanted = patch.corner(width, height), replace(patch, position=position).corner(width, height)
    across, down = (
        (min(range(own % stride, length - side + 1, stride), key=lambda at: abs(at - aim)) + side / 2) / length
        for own, aim, length in zip(start, wanted, (width, height), strict=True)
    )
    return replace(patch, position=(across, down))


def probe(case: Case) -> dict[str, Any]:
    """Each row's `map` is with the audit's own perturbation cut down or moved, and `refitted` with one made for it."""
    rows, refits = case.sample(case.test, case.effort.probed), case.effort.refits
    job = case.test.subset(rows)

    def score(perturbation: Perturbation, moved: bool = False) -> float | None:
        """A patch that has `moved` is outside the audit's limits. All else is evidence."""
        return (score_clips(job, perturbation) if moved else case.attack("probe", None, perturbation, rows).scores).map

    def refit(attack: Universal, **changes: Any) -> float | None:
        shorter = replace(attack, steps=max(1, attack.steps // 4), **changes)
        return score(shorter.fit_on(case.known), moved="position" in changes) if refits else None

    found: dict[str, Any] = {"clips": len(rows), "frames": [], "positions": [], "sizes": []}
    noise, patch = case.evidence.listed.get("noise"), case.evidence.listed.get("patch")
    if noise and isinstance(noise.attack, Noise) and isinstance(noise.perturbation, Added):
        open_ = frame_mask(noise.attack.frames, job.clips.frames).flatten().nonzero()[:, 0].tolist()
        subsets = frame_subsets(len(open_)) if refits and len(open_) <= 4 else [(n,) for n in range(len(open_))]
        with task("Finding which frames matter"):
            for frames in ([open_[n] for n in subset] for subset in subsets if len(open_) > 1):
                cut = score(noise.perturbation.only(frames))
                found["frames"].append({"frames": frames, "map": cut, "refitted": refit(noise.attack, frames=frames)})
    if patch and isinstance(patch.attack, Patch) and isinstance(patch.perturbation, Pasted) and patch.attack.position:
        with task("Moving the patch about"):
            for place in POSITIONS:
                moved = score(move_near(patch.perturbation, place, *job.clips.shape), moved=True)
                found["positions"].append(
                    {"position": place, "map": moved, "refitted": refit(patch.attack, position=place)}
                )
            sides = {max(1, round(share * patch.perturbation.values.shape[-1])) for share in SIZES if refits}
            found["sizes"] = [{"side": side, "refitted": refit(patch.attack, side=side)} for side in sorted(sides)]
    return found | {"clean_map": case.clean.subset(rows).map if found["frames"] or found["positions"] else None}
