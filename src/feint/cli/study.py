"""`feint study`"""

import tomllib
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from feint.cli.options import Folder, option, with_flags
from feint.cli.output import show
from feint.core.errors import require
from feint.options import DeviceOptions, several


@with_flags(DeviceOptions)
def study(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="Lists data sets, models, attacks and seeds.")],
    out: Folder = Path("feint-study"),
    workers: Annotated[int | None, option("N", "Local processes. [default: one a GPU, or else one a core]")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "A Dask scheduler to run the cells on.")] = None,
    threads: Annotated[int | None, option("N", "For each worker. [default: 1, or with a GPU its share]")] = None,
    data: Annotated[Path | None, option("DIR", "Where data paths start. [default: the file's folder]")] = None,
    only: Annotated[str | None, option("A,B", "The experiments to run, in this order. [default: all]")] = None,
    changes: Annotated[list[str] | None, option("KEY=VALUE", "Replaces a key of the file.", "--set")] = None,
    stop_after: Annotated[float | None, option("SECONDS", "Stop then, and report what is finished.")] = None,
    seed: Annotated[int | None, option("N", "Replaces the file's seeds.", min=0, max=2**32)] = None,
    effort: Annotated[str | None, option("LEVEL", "Replaces the file's: quick, standard or thorough.")] = None,
    **options: Any,
) -> None:
    """Run every attack in a file on every model, and compare them. A second run does only what is missing.

    Exits with 1 if any cell failed or is left to do.

    Example: feint study studies/series-reduced.toml --only table1 --set limit=8 --out out
    """
    places: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "threads": threads, **options}
    report = import_module("feint.study").run(
        file,
        out,
        data=data,
        only=() if only is None else several(str)(only),
        settings=dict(map(_change, changes or ())),
        stop_after=stop_after,
        seed=seed,
        effort=effort,
        **places,
    )
    show(report, out)
    raise typer.Exit(0 if report["complete"] else 1)


def _change(text: str) -> tuple[str, Any]:
    """The value is TOML, but text needs no quotes."""
    key, sign, value = (part.strip() for part in text.partition("="))
    require(key and sign, f"--set can't be {text!r}. Write it like limit=8 or 'models=[\"s4\"]'.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        require(not value.startswith(("[", "{")), f"--set {text}: this isn't TOML ({error}). Put text in quotes.")
        return key, value
