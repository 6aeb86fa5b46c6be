"""The folder that a report is saved in. `report.json` lists the files that are feint's, with their hashes."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from feint.core.errors import require
from feint.core.files import check_format, check_writable, is_plain_name, locked, write_files

FORMAT = 1
INDEX, PAGE = "report.json", "report.html"
LASTING = ".safetensors"
"""Models and monitors outlast the report that brought them: the next one may well be about them."""


def check_folder(folder: Path, attachments: Iterable[str] = ()) -> None:
    """Fails unless a report can be saved in `folder` without replacing a file that an earlier report didn't bring."""
    check_writable(folder)
    if folder.exists():
        with locked(folder):
            _check_free(folder, [PAGE, *attachments], _brought(folder))


def write_folder(folder: Path, fields: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Replaces any earlier report. Of its other files, models stay and are listed as `kept`, and the rest go."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    with locked(folder):
        earlier = _brought(folder)
        _check_free(folder, files, earlier)
        others = {name: digest for name, digest in earlier.items() if name not in (*files, INDEX)}
        kept = {name: digest for name, digest in others.items() if name.endswith(LASTING)}
        index = _strict({"format": FORMAT, **fields, "files": hashes, "kept": kept})
        text = json.dumps(index, indent=2, allow_nan=False)
        write_files(folder, {**files, INDEX: text.encode()}, remove=others.keys() - kept.keys())


def _check_free(folder: Path, names: Iterable[str], brought: Mapping[str, str]) -> None:
    for path in (folder / name for name in (INDEX, *names) if name not in brought):
        require(
            not os.path.lexists(path),
            f"{path} isn't from an earlier report, so feint won't replace it. Move it, or choose another --out.",
        )


def _brought(folder: Path) -> dict[str, str]:
    """The earlier report's files that are still as it left them, with their hashes."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    match index:
        case {"format": int(version), "verdict": _, "files": {"report.html": _} as files}:  # in every format
            check_format(folder / INDEX, version, FORMAT)
            groups = [group for group in (index.get("kept"), files) if isinstance(group, dict)]
            listed = {name: digest for group in groups for name, digest in group.items() if is_plain_name(name)}
            return {INDEX: ""} | {name: digest for name, digest in listed.items() if _has_hash(folder / name, digest)}
    return {}


def _has_hash(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
