"""`feint video ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import feint
from feint.cli.options import (
    AsJson,
    Attacks,
    Device,
    Effort,
    Folder,
    Force,
    FromScratch,
    ModelFile,
    Quiet,
    Seed,
    Updates,
    amount,
    option,
    pair,
    parsed,
    single,
)  # fmt: skip
from feint.cli.output import gated, invocation, show, show_info

app = typer.Typer(no_args_is_help=True, help="Multi-frame object detectors.", rich_markup_mode=None)

Sources = Annotated[list[str], typer.Argument(metavar="DATA...", help="synthetic, or PATH, or PATH@PART,PART.")]
Test = Annotated[list[str] | None, option("DATA", "The test clips. [default: a quarter of DATA, by sequence]")]
Model = Annotated[str, option("MODEL", "A preset, a saved file, file.py:function or hf:NAME.", "--model")]
Frames = Annotated[int, option("N", "The frames in a clip.")]
OwnFrames = Annotated[int | None, option("N", "The frames in a clip. [default: the detector's, or 4]")]
Stride = Annotated[int, option("N", "Takes every Nth frame.")]
OwnStride = Annotated[int | None, option("N", "Takes every Nth frame. [default: the detector's, or 1]")]
Classes = Annotated[str | None, option("A,B", "The classes. [default: the detector's, or the layout's usual ones]")]
Match = Annotated[str | None, option("A=B,C=D", "The detector's names for the data's classes.")]
Eps = Annotated[str | None, option("E", "The most that noise may change a pixel, from 0 to 1. [default: 5/255]")]
PatchSize = Annotated[int | None, option("PIXELS", "The patch's side. [default: 1% of the frame's area]")]
Limit = Annotated[int | None, option("N", "How many test clips to audit.")]


def _shared(context: typer.Context) -> dict[str, Any]:
    """The options that audit and harden pass on alike."""
    given, names = context.params, "patch_size frames stride classes limit effort seed device quiet out force"
    match = parsed("--match", given["match"], pair(str, "="), "pedestrian=person")
    settings = {name: given[name] for name in names.split()} | {"called": invocation(context)}
    settings["match"] = match and dict(match)
    return settings | ({} if given["eps"] is None else {"eps": single("--eps", given["eps"], amount, "5/255")})


@app.command()
def info(
    data: Sources, as_json: AsJson = False, frames: Frames = 4, stride: Stride = 1, classes: Classes = None
) -> None:
    """Show what feint reads from DATA.

    Example: feint video info kitti/tracking@0000,0001
    """
    show_info(feint.video.info(data, frames=frames, stride=stride, classes=classes), as_json)


@app.command()
def train(
    data: Sources,
    out: ModelFile,
    test: Test = None,
    preset: Annotated[str, option("NAME", "tiny, small or paper.")] = "tiny",
    stem: Annotated[str | None, option("NAME", "A pretrained ResNet-18 to start from: microsoft/resnet-18.")] = None,
    size: Annotated[str | None, option("WxH", "The size that frames are read at. [default: by preset]")] = None,
    frames: Frames = 4, stride: Stride = 1, classes: Classes = None, updates: Updates = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Train the temporal detector. The same command carries on after an interruption.

    Example: feint video train synthetic --effort quick --out detector.safetensors
    """
    from feint.core.engine import pick_device

    pixels = None if size is None else single("--size", size, pair(int, "x"), "640x192")
    known, tested = feint.video.divide(
        feint.video.load(data, frames=frames, stride=stride, classes=classes), test or None, seed
    )
    detector = feint.video.train(
        known, preset=preset, stem=stem, size=pixels, updates=updates,
        effort=effort, seed=seed, device=device, quiet=quiet, out=out, force=force,
    )  # fmt: skip
    scores = feint.video.evaluate(detector, tested, device=pick_device(device), quiet=quiet)
    print(f"Test {scores}\nModel: {out}")


@app.command()
def audit(
    context: typer.Context,
    data: Sources,
    model: Model,
    test: Test = None, attacks: Attacks = None, eps: Eps = None, limit: Limit = None, out: Folder = Path("feint-audit"),
    fail_under: Annotated[float | None, option("X", "Exit with 1 if any class's attacked AP is lower.")] = None,
    objective: Annotated[str | None, option("AIM", "vanish, untargeted, fabricate, mislabel or outrank.")] = None,
    only_frames: Annotated[str | None, option("2,3", "The frames that noise may change; 0 is the oldest.")] = None,
    patch_size: PatchSize = None,
    patch_position: Annotated[str, option("X,Y", "The patch's centre, as shares of the frame.")] = "0.5,0.8",
    confidence: Annotated[float, option("P", "The score from which detections are counted and drawn.")] = 0.3,
    frames: OwnFrames = None, stride: OwnStride = None, classes: Classes = None, match: Match = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Find what noise and patches do to a detector.

    Example: feint video audit kitti@0000 --test kitti@0001 --model detector.safetensors --out out
    """
    report = feint.video.audit(
        model, data, test or None, attacks=attacks, objective=objective, confidence=confidence, fail_under=fail_under,
        only_frames=parsed("--only-frames", only_frames, int, "2,3"),
        patch_position=single("--patch-position", patch_position, pair(float, ","), "0.5,0.8"),
        **_shared(context),
    )  # fmt: skip
    show(report, out)
    raise gated(report)


@app.command()
def harden(
    context: typer.Context,
    data: Sources,
    model: Model,
    test: Test = None,
    method: Annotated[str, option("M", "free, pgd, fast, rfgsm or reuse.")] = "free",
    threats: Annotated[str | None, option("A,B", "noise, patch or both. [default: both]")] = None,
    eps: Eps = None, patch_size: PatchSize = None, from_scratch: FromScratch = False, updates: Updates = None,
    limit: Limit = None, out: Folder = Path("feint-hardened"),
    frames: OwnFrames = None, stride: OwnStride = None, classes: Classes = None, match: Match = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Harden a copy of a detector, and audit both. The same command carries on after an interruption.

    Example: feint video harden kitti@0000 --test kitti@0001 --model detector.safetensors --out hardened
    """
    training: dict[str, Any] = {"method": method, "threats": threats, "from_scratch": from_scratch, "updates": updates}
    show(feint.video.harden(model, data, test or None, **training, **_shared(context)), out)
