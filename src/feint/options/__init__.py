"""Options, each declared once for keywords, flags and study entries. Nothing here imports torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar, cast, get_type_hints

from feint.core.errors import FeintError

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """Annotates a key of a group. A key without one has no flag, and is None by default.

    `parse` reads the flag's text, or all its texts if it is `repeated`.
    `example` shows one in errors. `flag` is only needed where it isn't the key's name.
    """

    metavar: str
    help: str
    default: Any = None
    parse: Callable[[Any], Any] = str
    example: str = ""
    flag: str | None = None
    repeated: bool = False

    def read(self, name: str, text: str | list[str]) -> Any:
        try:
            return self.parse(text)
        except (ValueError, ArithmeticError) as error:
            raise FeintError(f"{self.flag_for(name)} can't be {text!r}. Write it like {self.example}.") from error

    def flag_for(self, name: str) -> str:
        return self.flag or f"--{name.replace('_', '-')}"


def list_options(group: type) -> dict[str, Option | None]:
    hints = get_type_hints(group, include_extras=True)
    return {name: next(iter(getattr(hint, "__metadata__", ())), None) for name, hint in hints.items()}


def with_defaults(group: type[T], given: Mapping[str, Any]) -> T:
    """Every key of the group, with its default where it wasn't given."""
    defaults = {name: option and option.default for name, option in list_options(group).items()}
    for name in given.keys() - defaults.keys():
        raise TypeError(f"unexpected keyword argument {name!r}. The options are: {', '.join(defaults)}.")
    return cast(T, {**defaults, **given})


def pick(group: type[T], given: Mapping[str, Any]) -> T:
    """The keys of the group that are set."""
    return cast(T, {name: given[name] for name in list_options(group) if given.get(name) is not None})


def amount(text: str) -> float:
    return float(Fraction(text)) if "/" in text else float(text)


def several(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    return lambda text: [parse(part.strip()) for part in text.split(",")]


def pair(parse: Callable[[str], T], separator: str = ":") -> Callable[[str], tuple[T, T]]:
    def split(text: str) -> tuple[T, T]:
        first, second = text.split(separator)
        return parse(first), parse(second)

    return split


class DeviceOptions(TypedDict, total=False):
    device: Annotated[Any, Option("NAME", "cpu, cuda or cuda:N. [default: the best at hand]")]
    quiet: Annotated[bool, Option("", "Show no progress.", False, bool)]


class RunOptions(DeviceOptions, total=False):
    effort: Annotated[str, Option("LEVEL", "quick, standard or thorough.", "standard")]
    seed: Annotated[int, Option("N", "Seeds everything that is random. [default: 0]", 0, int)]
    force: Annotated[bool, Option("", "Replace a different model or monitor in --out.", False, bool)]


class ReportOptions(RunOptions, total=False):
    out: str | Path | None
    limit: Annotated[int | None, Option("N", "How many test samples to audit, drawn by class.", parse=int)]


class CommonAuditOptions(ReportOptions, total=False):
    attacks: Annotated[Any, Option("A,B", "Replaces the effort's attacks. They are listed below.")]
    fail_under: Annotated[float | None, Option("X", "Exit with 1 if any class scores lower under attack.", parse=float)]


class WeightsOptions(TypedDict, total=False):
    weights: Annotated[
        str | Path | None, Option("FILE", "A safetensors file to load into your model, such as the one from harden.")
    ]


class UpdateOptions(TypedDict, total=False):
    updates: Annotated[
        int | None, Option("N", "How many batches to train on. [default: by effort and data]", parse=int)
    ]


class CommonHardenOptions(ReportOptions, UpdateOptions, total=False):
    from_scratch: Annotated[bool, Option("", "Start from new weights instead of the model's.", False, bool)]
