"""Turning the groups of `feint.options` into flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from feint.options import Option, list_options

NATIVE = (str, int, float, bool)
"""What typer reads by itself."""

Command = Callable[..., None]


def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **settings)


Folder = Annotated[Path, option("DIR", "The folder for the report.")]
ModelFile = Annotated[Path, option("FILE", "Where to save the model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_flags(*groups: type) -> Callable[[Command], Command]:
    """Gives a command a flag for each option of the groups. Its `**options` get the values that were given, parsed."""
    declared = {name: option for group in groups for name, option in list_options(group).items() if option}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def parse_and_run(**given: Any) -> None:
            for name, option in declared.items():
                if (value := given.pop(name)) is not None and value != []:
                    given[name] = value if option.parse in NATIVE else option.read(name, value)
            command(**given)

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        parameters = [*own, *(_make_parameter(name, option) for name, option in declared.items())]
        parse_and_run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        parse_and_run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return parse_and_run

    return decorate


def listing_attacks(task: str) -> type[TyperCommand]:
    """A command whose help ends with the task's attacks. They need torch, so they are listed only when asked for."""

    class ListingAttacks(TyperCommand):
        def format_epilog(self, ctx: Any, formatter: Any) -> None:
            from feint.audit.attack import list_attacks

            with formatter.section("Attacks"):
                formatter.write_text(", ".join(list_attacks(task)))

    return ListingAttacks


def _make_parameter(name: str, option: Option) -> inspect.Parameter:
    """Every flag is None unless it is given, so that the default is the library's own."""
    flag, text = option.flag_for(name), option.help
    if option.parse is bool and option.default is None:
        flag += f"/--no-{flag.removeprefix('--')}"
    if option.default and not option.repeated:
        text += f" [default: {','.join(map(str, option.default)) if type(option.default) is tuple else option.default}]"
    kind: Any = list[str] if option.repeated else option.parse if option.parse in NATIVE else str
    limits: dict[str, Any] = {"min": 0, "max": 2**32} if name == "seed" else {}
    annotation = Annotated[kind | None, typer.Option(flag, metavar=option.metavar or None, help=text, **limits)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
