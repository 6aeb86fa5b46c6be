"""`feint series ...`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import feint
from feint.cli.options import AsJson, Folder, ModelFile, listing_attacks, option, with_flags
from feint.cli.output import exit_by_gate, read_invocation, show, show_info
from feint.options import DeviceOptions, RunOptions, pick
from feint.options.series import (
    AuditOptions,
    CheckOptions,
    ClassOptions,
    DataOptions,
    HardenOptions,
    SourceOptions,
)

if TYPE_CHECKING:
    from feint.series import Data

app = typer.Typer(no_args_is_help=True, help="Time-series classifiers.", rich_markup_mode=None)

Source = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, a folder, FOLDER@RECORDING,RECORDING, or an archive name.")
]
Model = Annotated[
    str, option("MODEL", "A built-in name, an .onnx, .keras or saved file, or file.py:function.", "--model")
]


def _load(source: str, options: dict[str, Any]) -> "Data":
    return feint.series.load(source, seed=options.get("seed", 0), **pick(DataOptions, options))


@app.command()
@with_flags(SourceOptions)
def info(data: Source, as_json: AsJson = False, **options: Any) -> None:
    """Show what feint reads from DATA.

    Example: feint series info export.csv --label state
    """
    show_info(feint.series.info(data, **options), as_json)


@app.command()
@with_flags(DataOptions, RunOptions)
def train(
    data: Source,
    out: ModelFile,
    model: Annotated[str, option("NAME", "rescnn, rnn-attention, patchtst or s4.")] = "rescnn",
    **options: Any,
) -> None:
    """Train a built-in model on the training series of DATA.

    Example: feint series train GunPoint --model s4 --out s4.safetensors
    """
    loaded = _load(data, options)
    scores = feint.series.evaluate(
        feint.series.train(model, loaded.train, out=out, **pick(RunOptions, options)), loaded.test
    )
    print(f"Test accuracy {scores.accuracy:.1%}, F1 {scores.f1:.3f}, on {len(loaded.test)} series.\nModel: {out}")


@app.command(cls=listing_attacks("series"))
@with_flags(AuditOptions, DataOptions)
def audit(
    context: typer.Context, data: Source, model: Model = "rescnn", out: Folder = Path("feint-audit"), **options: Any
) -> None:
    """Find how small a change fools a model, and whether a monitor would notice.

    Example: feint series audit export.csv --model mymodel.py:load --eps 0.05 --out out
    """
    settings = pick(AuditOptions, options | {"out": out})
    report = feint.series.audit(model, _load(data, options), called=read_invocation(context), **settings)
    show(report, out)
    exit_by_gate(report)


@app.command()
@with_flags(HardenOptions, DataOptions)
def harden(
    context: typer.Context, data: Source, model: Model = "rescnn", out: Folder = Path("feint-hardened"), **options: Any
) -> None:
    """Harden a copy of a model, fit a monitor for it, and audit the model before and after.

    The same command carries on after an interruption.

    Example: feint series harden export.csv --model mymodel.py:load --eps 0.05 --out hardened
    """
    settings = pick(HardenOptions, options | {"out": out})
    show(feint.series.harden(model, _load(data, options), called=read_invocation(context), **settings), out)


@app.command()
@with_flags(CheckOptions, ClassOptions, DeviceOptions)
def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help="New series or a recording, with or without labels.")],
    monitor: Annotated[str, option("FILE", "A saved monitor, such as the one from harden, or file.py:function.")],
    model: Annotated[
        str | None, option("MODEL", "An .onnx, .keras or saved file, or file.py:function.", "--model")
    ] = None,
    as_json: AsJson = False,
    force: Annotated[bool, typer.Option("--force", help="Use a monitor that was fitted for another model.")] = False,
    **options: Any,
) -> None:
    """Score new series against a monitor. Alarms don't change the exit status.

    Example: feint series check new.csv --monitor hardened/monitor.safetensors
    """
    result = feint.series.check(file, monitor, model, force=force, **options)
    print(json.dumps(result.as_dict(), allow_nan=False) if as_json else result)
