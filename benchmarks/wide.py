"""Time and peak memory of every feature, on generated inputs, small and large. Run it on a quiet machine.

Each case has a process of its own, forked from one that has imported feint and torch. reading.py times series files.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import machine
import torch
from cases import GROUPS, GROWTH, Room
from common import among, duration, heading, memory, row

from feint import FeintError
from feint.core.engine import pick_device

COMMANDS = {
    "feint --help": ["-m", "feint", "--help"],
    "import feint.series": ["-c", "import feint.series"],
    "import feint.video": ["-c", "import feint.video"],
}
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A command's peak starts from its parent's, so its parent must be small."""

NAMES = ["start-up", *GROUPS, "scaling"]
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def command(words):
    done = subprocess.run([sys.executable, "-c", LAUNCHER, sys.executable, *words], capture_output=True, check=True)
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak) * RSS_UNIT


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT


def measured(case, device, runs):
    """The least seconds, the peak memory after set-up and at the end, and the GPU's peak."""
    torch.manual_seed(0)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    with TemporaryDirectory() as folder:
        work, before = case(Room(device, Path(folder))), peak()
        seconds = min(machine.timed(work)[0] for _ in range(runs))
    return seconds, before, peak(), torch.cuda.max_memory_allocated() if device.type == "cuda" else 0


def alone(case, device, runs=1):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measured, case, device, runs).result()


def show_cases(options, device):
    """Returns how many failed."""
    failures = 0
    heading("Group", "Case", "Time, cold", "Peak memory", "Of which set-up", "GPU memory")
    for label, words in picked(COMMANDS, options) if "start-up" in options.only else ():
        seconds, most = command(words)
        row("start-up", f"`{label}`", duration(seconds), memory(most), "", "")
    for group in (name for name in options.only if name in GROUPS):
        for label, case in picked(GROUPS[group], options):
            try:
                seconds, before, most, gpu = alone(case, device)
                row(group, label, duration(seconds), memory(most), memory(before), memory(gpu) if gpu else "")
            except FeintError as error:
                row(group, label, f"refused: {error}", "", "", "")
            except Exception as error:  # the other cases are still worth having
                failures += 1
                row(group, label, f"failed: {error!r}", "", "", "")
    return failures


def show_growth(options, device):
    heading("Ten times the", "feint", "Growth", "Plain model", "Growth", "feint's peak memory")
    for label, cases in picked(GROWTH, options):
        small, large, plain_small, plain_large = (alone(case, device, runs=2) for case in cases)
        cells = [*growth(small[0], large[0]), *growth(plain_small[0], plain_large[0])]
        row(label, *cells, f"{memory(small[2])} to {memory(large[2])}")


def growth(small, large):
    return f"{duration(small)} to {duration(large)}", f"{large / small:.1f}x"


def picked(cases, options):
    return [(label, case) for label, case in cases.items() if options.match in label][: 1 if options.toy else None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=among(NAMES), default=NAMES, help=f"some of {','.join(NAMES)}")
    parser.add_argument("--match", default="", help="only the cases with this text in their name")
    parser.add_argument("--device", help="by default the best at hand")
    parser.add_argument("--toy", action="store_true", help="only the first case of each group")
    options = parser.parse_args()
    device, failures = pick_device(options.device), 0
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check for a GPU leaves it unusable after a fork
    multiprocessing.set_forkserver_preload(["feint.series", "feint.video", "torch._dynamo"])
    print(machine.described(device), end="\n\n")
    if options.only != ["scaling"]:
        failures = show_cases(options, device)
        print()
    if "scaling" in options.only:
        show_growth(options, device)
    sys.exit(f"{failures} case(s) failed." if failures else 0)


if __name__ == "__main__":
    main()
