"""Checking what the user asks of an audit, before any work."""

from feint.audit.task import Plan
from feint.core.errors import choose, require
from feint.options.video import AuditOptions
from feint.video.attacks.noise import EPS, NoiseAttack, whole_levels
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.patch import PatchAttack, check_position, default_side
from feint.video.attacks.perturbations import check_side, frame_mask
from feint.video.auditing.case import Limits
from feint.video.clips import Clips


def check_options(options: AuditOptions) -> None:
    whole_levels(EPS if options["eps"] is None else options["eps"])
    check_position(options["patch_position"])
    choose("objective", options["objective"] or "outrank", OBJECTIVES)
    require(0.01 <= options["confidence"] <= 1, f"--confidence must be from 0.01 to 1, not {options['confidence']}.")


def read_limits(options: AuditOptions, plan: Plan, clips: Clips) -> Limits:
    """The limits that the report's figures hold for. The user's own attacks set those that the options leave open."""
    noises = {name: attack for name, attack in plan.items() if isinstance(attack, NoiseAttack)}
    patches = {name: attack for name, attack in plan.items() if isinstance(attack, PatchAttack)}
    sides = {name: attack.side or default_side(*clips.shape) for name, attack in patches.items()}
    eps = whole_levels(options["eps"] or max((attack.eps for attack in noises.values()), default=EPS))
    side = max(sides.values(), default=None) if options["patch_size"] is None else options["patch_size"]
    check_side(default_side(*clips.shape) if side is None else side, *clips.shape)
    allowed = frame_mask(options["only_frames"], clips.frames)
    advice = "so its result wouldn't hold for this audit. Change one of the two, or leave the option out."
    for name, attack in noises.items():
        require(whole_levels(attack.eps) <= eps, f"The attack {name} has a larger eps than --eps, {advice}")
        inside = (frame_mask(attack.frames, clips.frames) <= allowed).all()
        require(inside, f"The attack {name} changes more frames than --only-frames, {advice}")
    for name, own in sides.items():
        require(own <= (side or 0), f"The attack {name} has a larger patch than --patch-size, {advice}")
    return Limits(eps, options["only_frames"], side, options["patch_position"])
