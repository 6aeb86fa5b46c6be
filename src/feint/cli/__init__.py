"""The command line: it parses options, calls one library function and prints."""

import os
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

import feint
from feint.cli import series
from feint.cli.options import Device, Effort, Folder, Quiet, Seed

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(series.app, name="series")


def _version(asked: bool) -> None:
    if asked:
        print(f"feint {feint.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Audit models that read data over time: how small a change fools them, and would a monitor notice?"""


@app.command()
def demo(
    out: Folder = Path("feint-demo"),
    seed: Seed = 0,
    device: Device = None,
    effort: Effort = "quick",
    quiet: Quiet = False,
) -> None:
    """Train a model on the built-in GunPoint data and audit it.

    Example: feint demo --out out
    """
    data = feint.series.load("GunPoint")
    series.show(feint.series.audit("rescnn", data, effort=effort, seed=seed, device=device, quiet=quiet, out=out), out)


def main() -> None:
    """Exits with 0 when done, 1 when the gate failed, 2 on bad input and 3 on a fault in feint or the model."""
    # Before torch loads. By default its threads spin for milliseconds at every barrier, which makes an audit
    # tens of times slower as soon as another program wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except feint.FeintError as error:
        from feint.report import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(3)
