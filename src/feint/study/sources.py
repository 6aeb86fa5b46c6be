"""The user's own files that a study names, pinned to their content."""

import hashlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from torch import nn

from feint.core.engine import seeded
from feint.core.errors import FeintError, require
from feint.core.importing import call_named, names_function
from feint.core.store import digest
from feint.loading import load
from feint.study.checks import call_with, keywords
from feint.study.tasks import Hashed, Product


@dataclass(frozen=True)
class Source:
    """A saved model, `file.py:function` or `package.module:function`, as it was when the study began."""

    text: str
    sha256: str

    @classmethod
    def at(cls, text: str, folder: Path) -> Self:
        in_package = names_function(text) and not text.rpartition(":")[0].endswith(".py")
        text = text if in_package else str(folder / Path(text).expanduser())
        return cls(text, _content(text))

    def hashed(self, opened: object = None) -> Hashed:
        """A function may load weights from another file, so those of the model that it gave count too."""
        weights = digest(opened.state_dict()) if isinstance(opened, nn.Module) else None
        function = self.text.rpartition(":")[2] if names_function(self.text) else None
        return Hashed(self, {"sha256": self.sha256, "function": function, "weights": weights})

    def open(self, opener: Callable[[str], Any]) -> Any:
        require(_content(self.text) == self.sha256, f"{self.text} has changed since the study began. Run it again.")
        with seeded(0):
            return opener(self.text)

    def attack(self, kind: type, offered: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The function returns an attack, or a class or function that makes one from some of the `offered` values.

        Also gives the parameters of such a function, which an entry may set besides the attack's own settings.
        """
        made, parameters = self.open(call_named), {}
        if callable(made) and not isinstance(made, kind):
            made, parameters = call_with(made, offered), {} if isinstance(made, type) else keywords(made)
        if not isinstance(made, kind):
            raise FeintError(f"{self.text} gave a {type(made).__name__}. Return an Attack, or the class of one.")
        return made, parameters


def is_source(text: str) -> bool:
    """Whether this names a file or a function, rather than something built in."""
    return bool(set(text) & set("./\\:"))


def restored(product: Product) -> Any:
    """The model or monitor that a task made."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "product.safetensors")
        path.write_bytes(product.tensors)
        return load(path)


def _content(text: str) -> str:
    name = text.rpartition(":")[0] if names_function(text) else text
    path = Path(_module_file(name) if name != text and not name.endswith(".py") else name)
    require(path.is_file(), f"{path}: no such file. Paths start from the study file's folder.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _module_file(module: str) -> str:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    origin = spec.origin if spec else None
    require(origin, f"There is no module {module}. Install it, or name its file as file.py:function.")
    return str(origin)
