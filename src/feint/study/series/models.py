"""The user's own classifier in a study, with the options that say how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_type_hints

from torch import Tensor

from feint.core.fingerprint import fingerprint
from feint.core.importing import names_function
from feint.importers.base import find_imported
from feint.options.series import ModelOptions
from feint.series.classifier import Classifier
from feint.series.opening import load_classifier
from feint.series.preparing import Preparation
from feint.study.checks import check
from feint.study.entries import Entry
from feint.study.sources import Source

SETTINGS = get_type_hints(ModelOptions) | {
    "prepare": str,
    "weights": str,
    "thresholds": float | list[float],
    "output": Literal["logits", "probabilities", "log-probabilities"],
}


@dataclass(frozen=True, eq=False)
class OwnModel:
    """The model's `source`, and its entry's `settings`. Those that name files are `pinned` to their content too."""

    source: Source
    settings: Mapping[str, Any]
    pinned: Mapping[str, Source]

    @classmethod
    def pin(cls, entry: Entry, folder: Path) -> tuple[Self, Any]:
        """The entry, and the model that its source gives."""
        check(settings := entry.settings, SETTINGS)
        source, model = Source.pin(entry.value, folder, load_classifier)
        pinned = {"weights": Source.pin(settings["weights"], folder, Path)[0]} if "weights" in settings else {}
        if names_function(settings.get("prepare", "")):
            pinned["prepare"] = Source.pin(settings["prepare"], folder, Preparation.of)[0]
        return cls(source, settings, pinned), model

    def open(self) -> Any:
        return self.apply_settings(self.source.open())

    def apply_settings(self, model: Any) -> Any:
        settings = {**self.settings, **{name: source.open() for name, source in self.pinned.items()}}
        model = load_classifier(model, settings.pop("weights", None))
        return Classifier.of(model, **settings) if settings else model

    def digest(self, outputs: Tensor, model: Any) -> dict[str, Any]:
        """An ONNX file may keep its weights in other files, so an imported model also counts by its `outputs`."""
        contents = {
            name: source.digest(None) if name == "prepare" else source.code[source.file]
            for name, source in self.pinned.items()
        }
        return (
            self.source.digest(outputs, model)
            | ({"settings": {**self.settings, **contents}} if self.settings else {})
            | ({"answers": fingerprint(outputs)} if self.pinned or find_imported(model) else {})
        )
