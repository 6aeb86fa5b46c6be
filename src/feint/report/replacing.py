"""When one saved model or monitor may take another's place.

Each file records its origin: the command that made it, and a key for all that went into it. Repeating a command gives
the same key, even where rounding gives other weights.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feint.core.errors import require

SUFFIX = ".safetensors"


def read_header(content: bytes) -> dict[str, Any]:
    """feint's metadata in a safetensors file, with the `tensors`' shapes. Empty for any other file."""
    try:
        table = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = dict(json.loads(table.pop("__metadata__")["feint"]))
        facts = {name: dict(header.get(name) or {}) for name in ("recipe", "origin")}
        return header | facts | {"tensors": {name: entry["shape"] for name, entry in table.items()}}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return {}


def read_origin(content: bytes) -> dict[str, Any] | None:
    """The origin of the model in a file, with its checksum and its tensors' shapes. None for any other file."""
    header = read_header(content)
    return header["origin"] | {name: header.get(name) for name in ("sha256", "tensors")} if header else None


def check_replaceable(path: Path, origin: Mapping[str, Any], report: Mapping[str, Any]) -> dict[str, bytes]:
    """Fails if `path` holds a different model from the one that `origin` describes.

    Where that can't be told, returns the old file under a new name, for the caller to write beside the new one. That
    is so for a file that records no origin, and for one that `feint.save` wrote and is about to write again.
    `report` is the `report.json` beside the file, if any.
    """
    content = path.read_bytes() if path.is_file() else b""
    old = read_header(content)
    if not old or any(origin.get(name, "") == old["origin"].get(name, old.get(name)) for name in ("key", "sha256")):
        return {}
    facts = {"kind": None, **old["recipe"]} | (old["origin"] or _origin_from_report(path, report))
    if origin.get("command") == "save":
        facts["tensors"] = old["tensors"]
    alike = all(facts.get(name, value) == value for name, value in origin.items())
    what = "monitor" if facts["kind"] == "monitor" else "hardened model" if "method" in facts else "model"
    require(
        alike and "command" in origin and "key" not in facts,
        f"{path} holds a {what} that this wouldn't make again, and it would be lost. Choose another --out, or pass "
        "--force (in Python, force=True) to replace it.",
    )
    return keep_copy(path)


def keep_copy(path: Path) -> dict[str, bytes]:
    """The file's content, under a name that no other content gets."""
    content = path.read_bytes()
    return {f"{path.stem}.replaced-{hashlib.sha256(content).hexdigest()[:8]}{path.suffix}": content}


def _origin_from_report(path: Path, report: Mapping[str, Any]) -> dict[str, Any]:
    """What a report tells of the origin of a file that it lists. One that is only kept came from some other run."""
    if path.name in report.get("files", ()):
        told = {name: report[name] for name in ("method", "seed") if name in report}
        return told | {"command": "harden" if "method" in report else "audit"}
    return {"command": None} if path.name in (report.get("kept") or ()) else {}
