"""The command line: it parses options, calls one library function and prints."""

import os
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

import feint
from feint.cli import series, video
from feint.cli.memory import keep_freed_memory
from feint.cli.options import Folder, with_flags
from feint.cli.output import show
from feint.cli.study import study
from feint.options import RunOptions

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(series.app, name="series")
app.add_typer(video.app, name="video")
app.command()(study)


def _version(asked: bool) -> None:
    if asked:
        print(f"feint {feint.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Audit and harden models that read data over time."""


@app.command()
@with_flags(RunOptions)
def demo(out: Folder = Path("feint-demo"), **options: Any) -> None:
    """Train and audit a classifier on the built-in GunPoint data, and a detector on made-up streets.

    The effort is quick unless you choose another.

    Example: feint demo --out out
    """
    from feint.audit.advice import Invocation
    from feint.report import check_folder
    from feint.video.task import VideoTask

    shared: dict[str, Any] = {"effort": "quick", **options}
    second = VideoTask("tiny", "synthetic", None, shared)  # its folder is checked now, and the first's as that begins
    check_folder(out / "video", second.audit_files, second.training_origin(), second.options["force"])
    called = Invocation(["GunPoint"], {"model": ["--model", str(out / "model.safetensors")]})
    show(feint.series.audit("rescnn", feint.series.load("GunPoint"), out=out, called=called, **shared), out)
    print()
    called = Invocation(["synthetic"], {"model": ["--model", str(out / "video" / "model.safetensors")]})
    show(feint.video.audit("tiny", "synthetic", out=out / "video", called=called, **shared), out / "video")


def main() -> None:
    """Exits with 0 when done, 1 when the gate failed, 2 on bad input and 3 on a fault in feint or the model."""
    # Before torch loads. By default its threads spin for milliseconds at every barrier, which makes an audit
    # tens of times slower as soon as another program wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except feint.FeintError as error:
        from feint.report import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:
            print("Stopped.", file=sys.stderr)
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(3)
