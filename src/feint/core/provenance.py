"""What a result was made with."""

import platform
from typing import Any

import torch
from torch import nn

import feint
from feint.core.fingerprint import fingerprint
from feint.core.state import digest
from feint.core.store import Origin


def versions() -> dict[str, str]:
    return {"feint": feint.__version__, "torch": str(torch.__version__), "python": platform.python_version()}


def make_origin(command: str, *inputs: object, **settings: Any) -> Origin:
    """What a model's file records of its making. Only the `settings` are kept readable.

    Devices and versions are left out, so that a command counts as repeated on another machine too.
    """
    return {"command": command, "key": fingerprint(inputs, sorted(settings.items())), **settings}


def provenance(model: object, data: str, seed: int, device: torch.device, settings: dict[str, Any]) -> dict[str, Any]:
    """All that is needed to run it again. `data` is a hash."""
    return {
        "seed": seed,
        "settings": settings,
        "device": str(device),
        "versions": versions(),
        "hashes": {"data": data, "weights": digest(model.state_dict()) if isinstance(model, nn.Module) else None},
    }
