"""What to do after a report, as a command or as a Python call, whichever the user made."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from torch import nn

from feint.importers.base import list_exports
from feint.report.folder import MODEL
from feint.report.parts import Command, Section


@dataclass(frozen=True)
class Invocation:
    """How the command line was called: its `arguments`, and the words of each option that was given, by its name."""

    arguments: Sequence[str]
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def only(self, *names: str) -> Self:
        return self.without(*self.options.keys() - {*names})

    def without(self, *names: str) -> Self:
        return type(self)(self.arguments, {name: words for name, words in self.options.items() if name not in names})


def rerun(called: Invocation | None, domain: str, verb: str, **changes: object) -> Command:
    """The same data, model and limits, given to `verb` with these options changed."""
    if called is None:
        return Command(f"{domain}.{verb}(..., {', '.join(f'{name}={value!r}' for name, value in changes.items())})")
    retrained = [changes[name] for name in ("effort", "method", "updates") if name in changes]
    if retrained and "out" not in changes:  # the folder may hold the model that the old setting gave
        changes["out"] = f"{called.options.get('out', [f'feint-{verb}'])[-1].rstrip('/')}-{retrained[0]}"
    if verb == "harden" and "out" in changes and _holds_model(str(changes["out"]), called):
        changes["out"] = f"{changes['out']}-again"
    kept = [word for words in called.without("force", *changes).options.values() for word in words]
    changed = [word for name, value in changes.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    return Command(shlex.join(["feint", domain, verb, *called.arguments, *kept, *changed]))


def _holds_model(folder: str, called: Invocation) -> bool:
    """Whether the model or its weights come from this folder, where hardening would refuse to replace them."""
    given = (called.options[name][-1] for name in ("model", "weights") if name in called.options)
    return any(Path(path).resolve().parent == Path(folder).resolve() for path in given)


def next_steps(*parts: str | Command) -> Section:
    return Section("What to do next", parts, brief=True)


def name_hardened(model: nn.Module, out: str | Path) -> dict[str, str]:
    """The options that open a hardened model from its folder: its own file, or its weights in the user's model."""
    exports = [name for name, part in list_exports(model).items() if part is model and part.standalone]
    if exports or hasattr(model, "recipe"):
        return {"model": str(Path(out, exports[0] if exports else MODEL))}
    return {"weights": str(Path(out, MODEL))}
