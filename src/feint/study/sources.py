"""The user's own files that a study names, pinned to their content."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from feint.core.engine import seeded
from feint.core.errors import FeintError, require
from feint.core.fingerprint import fingerprint, walk
from feint.core.importing import call_named, names_function
from feint.core.state import digest
from feint.study.checks import call_with, keywords
from feint.study.user_files import find_code, find_files, hash_files

_IMPORTED: dict[Path, str] = {}
"""The hash of each file of the user's code when this process last ran it."""


@dataclass(frozen=True, eq=False)
class Source:
    """A saved model, `file.py:function` or `package.module:function`, as it was when the study began.

    `code` hashes the file and what it imports, `files` the others that it names, and `state` the object that it gave.
    """

    text: str
    file: Path
    code: dict[Path, str]
    opener: Callable[[str], Any]
    files: dict[Path, str] = field(default_factory=dict)
    state: str = ""

    @classmethod
    def pin(cls, text: str, folder: Path, opener: Callable[[str], Any] = call_named) -> tuple[Self, Any]:
        """The source, and the object that it gives."""
        name = text.rpartition(":")[0] if names_function(text) else text
        in_package = name != text and not name.endswith(".py")
        file = Path(_find_module(name)) if in_package else folder / Path(name).expanduser()
        require(file.is_file(), f"{file}: no such file. Paths start from the study file's folder.")
        if name == text:
            source = cls(str(file), file, hash_files([file]), opener)
            return source, source.open()
        code, strings = find_code(file)
        source = cls(text if in_package else f"{file}{text.removeprefix(name)}", file, hash_files(code), opener)
        before = hash_files(find_files(strings, file.parent))
        made = source.open()
        state, held = _hash_state(made, file.parent), {value for value in walk(made) if isinstance(value, str)}
        after = hash_files(find_files(strings | held, file.parent))
        written = {path for path in find_files(strings, file.parent) if before.get(path) != after.get(path)}  # logs
        files = {path: sha256 for path, sha256 in after.items() if path not in written}
        # The function may have added to sys.path, so its imports are looked up again.
        return replace(source, code=hash_files(find_code(file)[0]), files=files, state=state), made

    def digest(self, outputs: object, model: Any = None) -> dict[str, Any]:
        """The source's part of a job's key. `outputs` are a model's on fixed inputs, or the attack that was built."""
        if not names_function(self.text):
            return {"sha256": self.code[self.file], "function": None, "weights": digest(model.state_dict())}
        function, contents = self.text.rpartition(":")[2], sorted((self.code | self.files).values())
        outputs = _hash_state(outputs, self.file.parent)
        return {"function": function, "files": contents, "state": self.state, "outputs": outputs}

    def open(self) -> Any:
        changed = f"{self.text} has changed since the study began. Run it again."
        require(hash_files(self.code) == self.code, changed)
        if any(_IMPORTED.get(path, sha256) != sha256 for path, sha256 in self.code.items()):
            for name, module in list(sys.modules.items()):  # or else an import would give the code before the edit
                if (file := getattr(module, "__dict__", {}).get("__file__")) and Path(file).resolve() in self.code:
                    del sys.modules[name]
        _IMPORTED.update(self.code)
        with seeded(0):
            made = self.opener(self.text)
        # Either may differ harmlessly: a log file grows, and a model that is fitted on loading varies in its rounding.
        require(hash_files(self.files) == self.files or _hash_state(made, self.file.parent) == self.state, changed)
        return made

    def make_attack(self, kind: type, offered: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The function returns an attack, or a class or function that makes one from some of the `offered` values.

        Also gives the parameters of such a function, which an entry may set besides the attack's own settings.
        """
        made, parameters = self.open(), {}
        if callable(made) and not isinstance(made, kind):
            made, parameters = call_with(made, offered), {} if isinstance(made, type) else keywords(made)
        if not isinstance(made, kind):
            raise FeintError(f"{self.text} gave a {type(made).__name__}. Return an Attack, or the class of one.")
        return made, parameters


def _hash_state(made: object, folder: Path) -> str:
    """Paths count from `folder`, so that a study can be moved."""
    return fingerprint(*(value.removeprefix(str(folder)) if isinstance(value, str) else value for value in walk(made)))


def _find_module(module: str) -> str:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    origin = spec.origin if spec else None
    require(origin, f"There is no module {module}. Install it, or name its file as file.py:function.")
    return str(origin)
