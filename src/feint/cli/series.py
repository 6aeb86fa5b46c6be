"""`feint series ...`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import feint
from feint.cli import options
from feint.cli.options import Device, Effort, Folder, Quiet, Seed, amounts, option, pair, parsed

if TYPE_CHECKING:
    from feint.report import Report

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


def _reading(context: typer.Context) -> dict[str, Any]:
    names = ("test", "label", "id", "time", "group", "ignore", "decimal", "header")
    return {name: context.params[name] for name in names}


def show(report: "Report", out: Path) -> None:
    print(f"{report}\n\nReport: {out / 'report.html'}")


@app.command()
def info(
    context: typer.Context,
    data: Source,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    test: Test = None, label: Label = None, id: Id = None, time: Time = None, group: Group = None,
    ignore: Ignore = None, decimal: Decimal = None, header: Header = None,
) -> None:  # fmt: skip
    """Show what feint reads from DATA.

    Example: feint series info export.csv --label state
    """
    summary = feint.series.info(data, **_reading(context))
    print(json.dumps(asdict(summary), allow_nan=False) if as_json else summary)


@app.command()
def train(
    context: typer.Context,
    data: Source,
    out: Annotated[Path, option("FILE", "Where to save the model.")],
    model: Annotated[str, option("NAME", "rescnn, rnn-attention, patchtst or s4.")] = "rescnn",
    test: Test = None, classes: Classes = None, label: Label = None, id: Id = None, time: Time = None,
    group: Group = None, ignore: Ignore = None, decimal: Decimal = None, header: Header = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False,
) -> None:  # fmt: skip
    """Train a built-in model on the training series of DATA.

    Example: feint series train GunPoint --model s4 --out s4.safetensors
    """
    loaded = feint.series.load(data, classes=classes, seed=seed, **_reading(context))
    network = feint.series.train(model, loaded.train, seed=seed, effort=effort, device=device, quiet=quiet, out=out)
    scores = feint.series.evaluate(network, loaded.test)
    print(f"Test accuracy {scores.accuracy:.1%}, F1 {scores.f1:.3f}, on {len(loaded.test)} series.\nModel: {out}")


@app.command()
def audit(
    context: typer.Context,
    data: Source,
    model: Annotated[str, option("MODEL", "A built-in name, a saved file or file.py:function.", "--model")] = "rescnn",
    attacks: Annotated[str | None, option("A,B", "Replaces the effort's attacks.")] = None,
    eps: Annotated[str | None, option("E", "The budget, in your units: one, or one for each channel.")] = None,
    norm: Annotated[str, option("linf|l2", "How a change is measured.")] = "linf",
    limit: Annotated[int | None, option("N", "How many test series to audit, sampled by class.")] = None,
    out: Folder = Path("feint-audit"),
    fail_under: Annotated[float | None, option("X", "Exit with 1 if any class's robust accuracy is lower.")] = None,
    bounds: Annotated[str | None, option("LOW,HIGH", "The sensor's range, or LOW:HIGH,... for each channel.")] = None,
    quantum: Annotated[str | None, option("Q", "The sensor's smallest step: one, or one for each channel.")] = None,
    only_channels: Annotated[str | None, option("0,2", "The channels that an attacker can change.")] = None,
    only_steps: Annotated[str | None, option("0:50,80:90", "The spans of steps that an attacker can change.")] = None,
    target: Annotated[list[str] | None, option("CLASS", "The class that attacks must reach.")] = None,
    layout: Annotated[str | None, option("ncl|nlc", "nlc if the model takes (N, L, C). [default: ncl]")] = None,
    thresholds: Annotated[str | None, option("P,Q", "The probabilities above which labels count.")] = None,
    fill: Annotated[float | None, option("X", "What the model gets for missing values. [default: NaN]")] = None,
    output: Annotated[str | None, option("KIND", "logits or probabilities. [default: found by trying]")] = None,
    guide: Annotated[list[str] | None, option("MONITOR", "A further monitor for attacks to hide from.")] = None,
    judge: Annotated[list[str] | None, option("MONITOR", "A monitor to score attacks, in place of feint's.")] = None,
    test: Test = None, classes: Classes = None, label: Label = None, id: Id = None, time: Time = None,
    group: Group = None, ignore: Ignore = None, decimal: Decimal = None, header: Header = None,
    effort: Effort = "standard", seed: Seed = 0, device: Device = None, quiet: Quiet = False,
) -> None:  # fmt: skip
    """Find how small a change fools a model, and whether a monitor would notice.

    Example: feint series audit export.csv --model mymodel.py:load --eps 0.05 --out out
    """
    settings: dict[str, Any] = {
        **{
            name: context.params[name]
            for name in ("attacks", "norm", "limit", "fail_under", "layout", "fill", "output")
        },
        **{name: amounts(f"--{name}", context.params[name]) for name in ("eps", "quantum", "thresholds")},
        "bounds": options.bounds(bounds),
        "target": target and [name for name in target if name],
        "guides": guide or (),
        **({"judges": judge} if judge else {}),
    }
    channels = parsed("--only-channels", only_channels, int, "0,2")
    steps = parsed("--only-steps", only_steps, pair(int), "0:50,80:90")
    loaded = feint.series.load(data, classes=classes, seed=seed, **_reading(context))
    if channels or steps:
        settings["mask"] = feint.series.mask(loaded.test.x, channels, steps)
    report = feint.series.audit(
        model, loaded, effort=effort, seed=seed, device=device, quiet=quiet, out=out, **settings
    )
    show(report, out)
    raise typer.Exit(0 if report["gate"] is None or report["gate"]["passed"] else 1)
