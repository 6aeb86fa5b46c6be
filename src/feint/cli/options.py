"""Options that several commands share, and the text forms of their values."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from feint.core.errors import FeintError

T = TypeVar("T")


def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **settings)


Seed = Annotated[int, option("N", "Seeds everything that is random.", min=0, max=2**32)]
Device = Annotated[str | None, option("NAME", "cpu, cuda or cuda:N. [default: the best at hand]")]
Effort = Annotated[str, option("LEVEL", "quick, standard or thorough.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Folder = Annotated[Path, option("DIR", "The folder for the report.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Attacks = Annotated[str | None, option("A,B", "Replaces the effort's attacks.")]
ModelFile = Annotated[Path, option("FILE", "Where to save the model.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a different model or monitor in --out.")]
Updates = Annotated[int | None, option("N", "How many batches to train on. [default: by effort and data]")]
FromScratch = Annotated[bool, typer.Option("--from-scratch", help="Start from new weights instead of the model's.")]


def single(name: str, text: str, parse: Callable[[str], T], example: str) -> T:
    try:
        return parse(text)
    except (ValueError, ArithmeticError) as error:
        raise FeintError(f"{name} can't be {text!r}. Write it like {example}.") from error


def parsed(name: str, text: str | None, parse: Callable[[str], T], example: str) -> list[T] | None:
    """The values between the commas."""
    if text is None:
        return None
    return single(name, text, lambda whole: [parse(part.strip()) for part in whole.split(",")], example)


def amount(text: str) -> float:
    return float(Fraction(text)) if "/" in text else float(text)


def amounts(name: str, text: str | None) -> list[float] | None:
    return parsed(name, text, amount, "0.1 or 5/255, or 0.1,2.5 for several")


def pair(parse: Callable[[str], T], separator: str = ":") -> Callable[[str], tuple[T, T]]:
    def split(text: str) -> tuple[T, T]:
        first, second = text.split(separator)
        return parse(first), parse(second)

    return split


def bounds(text: str | None) -> tuple[list[float], list[float]] | None:
    if text is not None and ":" not in text:
        text = text.replace(",", ":")
    pairs = parsed("--bounds", text, pair(amount), "0,1, or 0:1,-5:5 for each channel")
    return None if pairs is None else ([low for low, _ in pairs], [high for _, high in pairs])
