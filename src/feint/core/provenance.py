"""What a result was made with."""

import platform
from typing import Any

import torch
from torch import nn

import feint
from feint.core.store import digest


def versions() -> dict[str, str]:
    return {"feint": feint.__version__, "torch": str(torch.__version__), "python": platform.python_version()}


def provenance(model: object, data: str, seed: int, device: torch.device, settings: dict[str, Any]) -> dict[str, Any]:
    """All that is needed to run it again. `data` is a hash."""
    return {
        "seed": seed,
        "settings": settings,
        "device": str(device),
        "versions": versions(),
        "hashes": {"data": data, "weights": digest(model.state_dict()) if isinstance(model, nn.Module) else None},
    }
