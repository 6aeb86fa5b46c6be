"""`feint series ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import feint
from feint.cli import options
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
    amounts,
    option,
    pair,
    parsed,
)  # fmt: skip
from feint.cli.output import gated, invocation, show, show_info

app = typer.Typer(no_args_is_help=True, help="Time-series classifiers.", rich_markup_mode=None)

Source = Annotated[str, typer.Argument(metavar="DATA", help="An archive name, a folder with *_TRAIN.*, or one file.")]
Test = Annotated[Path | None, option("FILE", "The test series. [default: a quarter of DATA]")]
Classes = Annotated[str | None, option("A,B", "The classes, in the order of the model's outputs.")]
Label = Annotated[str | None, option("COLUMN", "The labels, or several 0/1 columns with commas between.")]
Id = Annotated[str | None, option("COLUMN", "Says which series a row belongs to.")]
Time = Annotated[str | None, option("COLUMN", "Orders the rows of a long table.")]
Group = Annotated[str | None, option("COLUMN", "Keeps each patient or machine on one side of every split.")]
Ignore = Annotated[str | None, option("COLUMNS", "Columns to leave out.")]
Decimal = Annotated[str | None, option("MARK", "The decimal mark: . or ,")]
Header = Annotated[bool | None, typer.Option(help="Whether the first row names the columns.")]
Rows = Annotated[str | None, option("series", "Each row is a series, though DATA looks like a recording.")]
Model = Annotated[str, option("MODEL", "A built-in name, a saved file or file.py:function.", "--model")]
Eps = Annotated[str | None, option("E", "The budget, in your units: one, or one for each channel.")]
Norm = Annotated[str, option("linf|l2", "How a change is measured.")]
Limit = Annotated[int | None, option("N", "How many test series to audit, sampled by class.")]
Bounds = Annotated[str | None, option("LOW,HIGH", "The sensor's range, or LOW:HIGH,... for each channel.")]
Quantum = Annotated[str | None, option("Q", "The sensor's smallest step: one, or one for each channel.")]
OnlyChannels = Annotated[str | None, option("0,2", "The channels that an attacker can change.")]
OnlySteps = Annotated[str | None, option("0:50,80:90", "The spans of steps that an attacker can change.")]
Layout = Annotated[str | None, option("ncl|nlc", "nlc if the model takes (N, L, C). [default: ncl]")]
Thresholds = Annotated[str | None, option("P,Q", "The probabilities above which labels count.")]
Fill = Annotated[float | None, option("X", "What the model gets for missing values. [default: NaN]")]
Output = Annotated[str | None, option("KIND", "logits or probabilities. [default: found by trying]")]


def _reading(context: typer.Context) -> dict[str, Any]:
    names = ("test", "label", "id", "time", "group", "ignore", "decimal", "header", "rows")
    return {name: context.params[name] for name in names}


def _shared(context: typer.Context) -> dict[str, Any]:
    """The data, and the options that audit and harden pass on alike."""
    given = context.params
    names = ("norm", "limit", "layout", "fill", "output", "effort", "seed", "device", "quiet", "out", "force")
    settings = {name: given[name] for name in names}
    settings |= {name: amounts(f"--{name}", given[name]) for name in ("eps", "quantum", "thresholds")}
    settings |= {"bounds": options.bounds(given["bounds"]), "called": invocation(context)}
    channels = parsed("--only-channels", given["only_channels"], int, "0,2")
    steps = parsed("--only-steps", given["only_steps"], pair(int), "0:50,80:90")
    data = feint.series.load(given["data"], classes=given["classes"], seed=given["seed"], **_reading(context))
    return settings | {
        "data": data,
        "mask": feint.series.mask(data.test.x, channels, steps) if channels or steps else None,
    }


@app.command()
def info(
    context: typer.Context,
    data: Source,
    as_json: AsJson = False,
    test: Test = None, label: Label = None, id: Id = None, time: Time = None, group: Group = None,
    ignore: Ignore = None, decimal: Decimal = None, header: Header = None, rows: Rows = None,
) -> None:  # fmt: skip
    """Show what feint reads from DATA.

    Example: feint series info export.csv --label state
    """
    show_info(feint.series.info(data, **_reading(context)), as_json)


@app.command()
def train(
    context: typer.Context,
    data: Source,
    out: ModelFile,
    model: Annotated[str, option("NAME", "rescnn, rnn-attention, patchtst or s4.")] = "rescnn",
    test: Test = None, classes: Classes = None, label: Label = None, id: Id = None, time: Time = None,
    group: Group = None, ignore: Ignore = None, decimal: Decimal = None, header: Header = None, rows: Rows = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Train a built-in model on the training series of DATA.

    Example: feint series train GunPoint --model s4 --out s4.safetensors
    """
    loaded = feint.series.load(data, classes=classes, seed=seed, **_reading(context))
    network = feint.series.train(
        model, loaded.train, seed=seed, effort=effort, device=device, quiet=quiet, out=out, force=force
    )
    scores = feint.series.evaluate(network, loaded.test)
    print(f"Test accuracy {scores.accuracy:.1%}, F1 {scores.f1:.3f}, on {len(loaded.test)} series.\nModel: {out}")


@app.command()
def audit(
    context: typer.Context,
    data: Source,
    model: Model = "rescnn", attacks: Attacks = None, eps: Eps = None, norm: Norm = "linf", limit: Limit = None,
    out: Folder = Path("feint-audit"),
    fail_under: Annotated[float | None, option("X", "Exit with 1 if any class's robust accuracy is lower.")] = None,
    bounds: Bounds = None, quantum: Quantum = None, only_channels: OnlyChannels = None, only_steps: OnlySteps = None,
    target: Annotated[list[str] | None, option("CLASS", "The class that attacks must reach.")] = None,
    layout: Layout = None, thresholds: Thresholds = None, fill: Fill = None, output: Output = None,
    guide: Annotated[list[str] | None, option("MONITOR", "A further monitor for attacks to hide from.")] = None,
    judge: Annotated[list[str] | None, option("MONITOR", "A monitor to score attacks, in place of feint's.")] = None,
    test: Test = None, classes: Classes = None, label: Label = None, id: Id = None, time: Time = None,
    group: Group = None, ignore: Ignore = None, decimal: Decimal = None, header: Header = None, rows: Rows = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Find how small a change fools a model, and whether a monitor would notice.

    Example: feint series audit export.csv --model mymodel.py:load --eps 0.05 --out out
    """
    monitors: dict[str, Any] = {"guides": guide or (), **({"judges": judge} if judge else {})}
    aim = target and [name for name in target if name]
    report = feint.series.audit(
        model, attacks=attacks, target=aim, fail_under=fail_under, **monitors, **_shared(context)
    )
    show(report, out)
    raise gated(report)


@app.command()
def harden(
    context: typer.Context,
    data: Source,
    model: Model = "rescnn",
    method: Annotated[str, option("M", "pgd, trades or fast.")] = "pgd",
    eps: Eps = None, norm: Norm = "linf", limit: Limit = None, out: Folder = Path("feint-hardened"),
    from_scratch: FromScratch = False, updates: Updates = None,
    bounds: Bounds = None, quantum: Quantum = None, only_channels: OnlyChannels = None, only_steps: OnlySteps = None,
    layout: Layout = None, thresholds: Thresholds = None, fill: Fill = None, output: Output = None,
    test: Test = None, classes: Classes = None, label: Label = None, id: Id = None, time: Time = None,
    group: Group = None, ignore: Ignore = None, decimal: Decimal = None, header: Header = None, rows: Rows = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False, force: Force = False,
) -> None:  # fmt: skip
    """Harden a copy of a model, fit a monitor for it, and audit the model before and after.

    The same command carries on after an interruption.

    Example: feint series harden export.csv --model mymodel.py:load --eps 0.05 --out hardened
    """
    show(feint.series.harden(model, method=method, from_scratch=from_scratch, updates=updates, **_shared(context)), out)
