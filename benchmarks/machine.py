"""The hardware: its name, its clock, and how fast it can multiply."""

import platform
import re
import time
from copy import deepcopy
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import feint
from feint.core.engine import has_bfloat16


def described(device, *packages):
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    hardware = f"{named[1] if named else platform.machine()}, {torch.get_num_threads()} thread(s)"
    if device.type == "cuda":
        hardware = f"{torch.cuda.get_device_name(device)}, with {hardware}"
    versions = [f"Python {platform.python_version()}", f"torch {torch.__version__}", f"feint {feint.__version__}"]
    return f"{hardware}. {', '.join([*versions, *(f'{name} {version(name)}' for name in packages)])}."


def clock():
    """Seconds, once the GPU has caught up."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(function, *given):
    start = clock()
    result = function(*given)
    return clock() - start, result


def rate(flops):
    return f"{flops / 1e12:.3g} TFLOP/s" if flops >= 1e12 else f"{flops / 1e9:.3g} GFLOP/s"


def limits(device):
    side = 8192 if device.type == "cuda" else 1024
    half = rate(multiply_rate(device, torch.bfloat16, side)) if has_bfloat16(device) else "no hardware for it"
    return f"Matrix products: {rate(multiply_rate(device, torch.float32, side))} in float32, {half} in bfloat16."


def multiply_rate(device, dtype, side):
    """The best FLOP/s. A CPU also tries the product as a 1x1 convolution, which goes to another library."""
    a, b = torch.randn(2, side, side, device=device, dtype=dtype)
    ways = [partial(torch.mm, a, b)]
    if device.type == "cpu":
        ways.append(partial(F.conv2d, a.view(1, 1, side, side).permute(0, 3, 1, 2), b[..., None, None]))
    return 2 * side**3 / min(timed(way)[0] for way in ways for _ in range(6))


def flops(model, x):
    """Of the products and convolutions in one sample's pass, with frozen weights. Fused kernels would hide theirs."""
    device = "cpu" if any(isinstance(module, torch.nn.RNNBase) for module in model.modules()) else x.device
    model, x = deepcopy(model).to(device).requires_grad_(False), x[:1].to(device).clone().requires_grad_()
    fused, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            output = model(x)
            (output[1] if isinstance(output, tuple) else output).sum().backward()
    finally:
        torch.backends.mkldnn.enabled = fused
    return counter.get_total_flops()
