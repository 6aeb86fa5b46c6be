"""What to do after a report, as a command or as a Python call, whichever the user made."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from feint.report.parts import Command, Section


@dataclass(frozen=True)
class Invocation:
    """How the command line was called: its `arguments`, and the words of each option that was given, by its name."""

    arguments: Sequence[str]
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def without(self, *names: str) -> Self:
        return type(self)(self.arguments, {name: words for name, words in self.options.items() if name not in names})


def rerun(called: Invocation | None, domain: str, verb: str, **changes: object) -> Command:
    """The same data, model and limits, given to `verb` with these options changed."""
    if called is None:
        return Command(f"{domain}.{verb}(..., {', '.join(f'{name}={value!r}' for name, value in changes.items())})")
    retrained = [changes[name] for name in ("effort", "method", "updates") if name in changes]
    if retrained and "out" not in changes:  # the folder may hold the model that the old setting gave
        changes["out"] = f"{called.options.get('out', [f'feint-{verb}'])[-1].rstrip('/')}-{retrained[0]}"
    kept = [word for words in called.without("force", *changes).options.values() for word in words]
    changed = [word for name, value in changes.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    return Command(shlex.join(["feint", domain, verb, *called.arguments, *kept, *changed]))


def next_steps(*parts: str | Command) -> Section:
    return Section("What to do next", parts, brief=True)
