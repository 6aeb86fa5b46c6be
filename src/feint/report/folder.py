"""The folder that a report is saved in. `report.json` lists the files that are feint's, with their hashes."""

import hashlib
import html
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from feint.core.errors import require
from feint.core.files import change_files, check_format, check_writable, is_plain_name, locked
from feint.report.parts import printable
from feint.report.replacing import SUFFIX, check_replaceable, keep_copy, read_header, read_origin

FORMAT = 1
INDEX, PAGE, MODEL = "report.json", "report.html", f"model{SUFFIX}"
EXPORTS = (".onnx", ".keras")
"""A hardened model that came from such a file is also saved as one. Its origin is that of the weights beside it."""
PENDING = ".feint-pending"
"""Lists the old and the new files while they are swapped, so the run after a killed one knows they are feint's."""


def check_folder(
    folder: str | Path | None,
    attachments: Iterable[str] = (),
    origin: Mapping[str, Any] | None = None,
    force: bool = False,
) -> None:
    """Fails unless a report can be saved in `folder` with nothing lost. `origin` is that of its model, if any."""
    if folder is None:
        return
    check_writable(folder := Path(folder))
    if folder.exists():
        with locked(folder):
            _plan_changes(folder, [PAGE, *[MODEL] * bool(origin), *attachments], origin, force)


def write_folder(folder: Path, fields: Mapping[str, Any], files: Mapping[str, bytes], force: bool = False) -> None:
    """Replaces any earlier report and removes its other files. Models and monitors stay, and are listed as `kept`,
    unless this report brings a model of its own."""
    with locked(folder):
        kept, stale, copies = _plan_changes(folder, files, read_origin(files.get(MODEL, b"")), force)
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        index = json.loads(json.dumps(_replace_non_finite({"format": FORMAT, **fields, "files": hashes, "kept": kept})))
        text = json.dumps(index | {"sha256": _checksum(index)}, indent=2)
        pending = json.dumps([*_list_own_files(folder, read_index(folder)), *hashes.items()]).encode()
        # report.json goes first and comes back last, so it never stands beside another run's files.
        removed = dict.fromkeys([INDEX, *stale])
        changes = [*copies.items(), (PENDING, pending), *removed.items(), *files.items(), (INDEX, text.encode())]
        change_files(folder, [*changes, (PENDING, None)])


def read_index(folder: Path) -> dict[str, Any]:
    """The folder's `report.json`, or nothing if it has none of feint's."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    match index:
        case {"format": int(), "verdict": _, "files": {"report.html": _}}:  # in every format
            return index if isinstance(index.get("kept", {}), dict) else index | {"kept": {}}  # type: ignore[no-any-return]
    return {}


def _plan_changes(
    folder: Path, names: Iterable[str], origin: Mapping[str, Any] | None, force: bool
) -> tuple[dict[str, str], list[str], dict[str, bytes]]:
    """For a report with these files: the earlier files to keep, those to remove, and the copies to make."""
    index, names = read_index(folder), list(names)
    check_format(folder / INDEX, index.get("format", FORMAT), FORMAT)
    listed = _list_own_files(folder, index)
    intact = {name: sha for name, sha in listed if _has_hash(folder / name, sha)}
    # A monitor belongs to the model that it was fitted for, so the two are replaced together.
    models = [name for name in dict.fromkeys([*names, *intact]) if name.endswith((SUFFIX, *EXPORTS))]
    copies: dict[str, bytes] = {}
    for name in models if origin is not None and not force else ():
        if name.endswith(SUFFIX):
            copies |= check_replaceable(folder / name, origin or {}, index)
        elif name in intact and MODEL not in intact:  # nothing tells any more which run made it
            copies |= keep_copy(folder / name)
    for path in (folder / name for name in (INDEX, *names) if name not in intact and os.path.lexists(folder / name)):
        ours = bool(index) if path.name == INDEX else path.name in dict(listed) or (force and _is_model(path))
        unchanged = path.name == INDEX and ours and _is_unedited(folder, index, intact)
        require(
            unchanged or (ours and force),
            f"{path} isn't from an earlier report, or has been edited since, so feint won't replace it. Move it, or "
            "choose another --out.",
        )
    kept = {name: intact[name] for name in models if origin is None and name not in names}
    return kept, [name for name in intact if name not in (*names, *kept, INDEX)], copies


def _list_own_files(folder: Path, index: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The names and hashes of the files that feint has written in the folder."""
    try:
        pending = [(str(name), str(sha)) for name, sha in json.loads((folder / PENDING).read_bytes())]
    except (OSError, ValueError, TypeError, RecursionError):
        pending = []
    pairs = [*index.get("kept", {}).items(), *index.get("files", {}).items(), *pending]
    return [(name, sha) for name, sha in pairs if is_plain_name(name)]


def _is_unedited(folder: Path, index: Mapping[str, Any], intact: Mapping[str, str]) -> bool:
    """A report from before the checksum can only be compared with feint's layout, and with its page's verdict."""
    if "sha256" in index:
        return bool(index["sha256"] == _checksum(index))
    page = html.unescape((folder / PAGE).read_text("utf-8", "replace")) if PAGE in intact else None
    return (
        (folder / INDEX).read_bytes() == json.dumps(index, indent=2).encode()
        and list(index)[-2:] == ["files", "kept"]
        and (page is None or f">{printable(str(index['verdict']))}<" in page)
    )


def _checksum(index: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps({**index, "sha256": None}, sort_keys=True).encode()).hexdigest()


def _is_model(path: Path) -> bool:
    return path.is_file() and bool(read_header(path.read_bytes()))


def _has_hash(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
