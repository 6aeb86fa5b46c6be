"""`feint video ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import feint
from feint.cli.options import AsJson, Folder, ModelFile, listing_attacks, option, with_flags
from feint.cli.output import exit_by_gate, read_invocation, show, show_info
from feint.options import RunOptions
from feint.options.video import AuditOptions, DataOptions, HardenOptions, TrainOptions

app = typer.Typer(no_args_is_help=True, help="Multi-frame object detectors.", rich_markup_mode=None)

Sources = Annotated[list[str], typer.Argument(metavar="DATA...", help="synthetic, or PATH, or PATH@PART,PART.")]
Test = Annotated[
    list[str] | None, option("DATA", "The test clips. [default: DATA's own test split, or a quarter of it]")
]
Model = Annotated[str, option("MODEL", "A preset, a saved or ONNX file, file.py:function or hf:NAME.", "--model")]


@app.command()
@with_flags(DataOptions)
def info(data: Sources, as_json: AsJson = False, **options: Any) -> None:
    """Show what feint reads from DATA.

    Example: feint video info kitti/tracking@0000,0001
    """
    show_info(feint.video.info(data, **options), as_json)


@app.command()
@with_flags(TrainOptions, DataOptions, RunOptions)
def train(data: Sources, out: ModelFile, test: Test = None, **options: Any) -> None:
    """Train the temporal detector. The same command carries on after an interruption.

    Example: feint video train synthetic --effort quick --out detector.safetensors
    """
    from feint.core.engine import pick_device

    reading = {name: options.pop(name) for name in DataOptions.__annotations__ if name in options}
    known, tested = feint.video.divide(feint.video.load(data, **reading), test or None, options.get("seed", 0))
    detector, device = feint.video.train(known, out=out, **options), pick_device(options.get("device"))
    print(f"Test {feint.video.evaluate(detector, tested, device=device, quiet='quiet' in options)}\nModel: {out}")


@app.command(cls=listing_attacks("video"))
@with_flags(AuditOptions)
def audit(
    context: typer.Context,
    data: Sources,
    model: Model,
    test: Test = None,
    out: Folder = Path("feint-audit"),
    **options: Any,
) -> None:
    """Find what noise and patches do to a detector.

    Example: feint video audit kitti@0000 --test kitti@0001 --model detector.safetensors --out out
    """
    report = feint.video.audit(model, data, test or None, called=read_invocation(context), out=out, **options)
    show(report, out)
    exit_by_gate(report)


@app.command()
@with_flags(HardenOptions)
def harden(
    context: typer.Context,
    data: Sources,
    model: Model,
    test: Test = None,
    out: Folder = Path("feint-hardened"),
    **options: Any,
) -> None:
    """Harden a copy of a detector, and audit both. The same command carries on after an interruption.

    Example: feint video harden kitti@0000 --test kitti@0001 --model detector.safetensors --out hardened
    """
    show(feint.video.harden(model, data, test or None, called=read_invocation(context), out=out, **options), out)
