"""What the commands print, and how they end."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from feint.audit.advice import Invocation
    from feint.report import Report


def show(report: "Report", out: Path) -> None:
    print(f"{report}\n\nReport: {out / 'report.html'}")


def show_info(summary: Any, as_json: bool) -> None:
    from feint.report import printable

    print(json.dumps(asdict(summary), allow_nan=False) if as_json else printable(str(summary)))


def exit_by_gate(report: "Report") -> None:
    raise typer.Exit(0 if report["gate"] is None or report["gate"]["passed"] else 1)


def read_invocation(context: typer.Context) -> "Invocation":
    """The command as the user gave it, so that a report can suggest the next one."""
    from feint.audit.advice import Invocation

    arguments, options = [], {}
    for parameter in context.command.params:
        name, source = parameter.name or "", context.get_parameter_source(parameter.name or "")
        value = context.params[name]
        values = [str(part) for part in (value if isinstance(value, list | tuple) else [value])]
        if parameter.param_type_name == "argument":
            arguments += values
        elif source is not None and source.name != "DEFAULT" and isinstance(value, bool):
            options[name] = (parameter.opts if value else parameter.secondary_opts)[:1]
        elif source is not None and source.name != "DEFAULT":
            options[name] = [word for part in values for word in (parameter.opts[0], part)]
    return Invocation(arguments, options)
