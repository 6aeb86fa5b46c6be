"""feint beside Foolbox, ART and plain loops, on the same models, data and device. Run it on a quiet machine."""

import argparse
from pathlib import Path

import machine
import series_rows
import torch
import video_rows
from common import among, count
from plan import CPU, FULL, GPU, TOY, Plan
from race import show_heading
from stock import NAMES, Stock

from feint import FeintError
from feint.core.engine import pick_device

SERIES = ("pgd", "prepared", "freezer", "foreign", "robust", "curve", "grid", "simba")
ROWS = {name: getattr(series_rows, name) for name in SERIES}
ROWS |= {"noise": video_rows.noise, "hardening": video_rows.hardening}
METHOD = """The sides take turns. Warm is the median of {} run(s), and cold is the run before them. The peer is the
faster library at its best batch size, found in short trials before its cold run, with its best success over the step
sizes tried. feint's rate counts the plain model's products and convolutions, forward and back to the input."""


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=among(ROWS), default=list(ROWS), help=f"some of {','.join(ROWS)}")
    parser.add_argument("--models", type=among(NAMES), help=f"to prepare or to time: some of {','.join(NAMES)}")
    parser.add_argument("--device", help="by default the best at hand")
    parser.add_argument("--repeats", type=count, default=5, help="warm runs of each side")
    parser.add_argument("--limit", type=count, help="the most test series in a row")
    parser.add_argument("--ucr", type=Path, help="a folder that holds FreezerRegularTrain")
    parser.add_argument("--keep", type=Path, default=Path("feint-models"), help="where trained models are kept")
    parser.add_argument("--prepare", action="store_true", help="only make the models")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--full", action="store_true", help="reduce no row, which takes hours on a CPU")
    size.add_argument("--toy", action="store_true", help="check that it runs: the figures mean nothing")
    return parser.parse_args()


def planned(options):
    device = pick_device(options.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # ART and the clock use the current one
    stock = Stock(
        options.keep / "toy" if options.toy else options.keep, device, options.ucr, 1 if options.toy else None
    )
    absent = {"paper": device.type == "cpu", "freezer": not stock.has_freezer}
    models = options.models or [name for name in NAMES if not absent.get(name)]
    sizes = TOY if options.toy else FULL if options.full else GPU if device.type == "cuda" else CPU
    return Plan(stock, sizes, models, options.repeats, options.limit)


def prepare(plan):
    if "freezer" in plan.models and not plan.stock.has_freezer:
        raise FeintError("freezer needs --ucr, a folder that holds FreezerRegularTrain.")
    for name in plan.models:
        plan.stock.model(name)
        print(f"{name} is in {plan.stock.folder}", flush=True)


def measure(plan, rows):
    device = plan.stock.device
    print(machine.described(device, "foolbox", "adversarial-robustness-toolbox"), machine.limits(device), sep="\n")
    print(METHOD.format(plan.repeats), end="\n\n")
    show_heading()
    for name in rows:
        for line in ROWS[name](plan):
            line.show(device)


def main():
    options = arguments()
    try:
        plan = planned(options)
        prepare(plan) if options.prepare else measure(plan, options.rows)
    except FeintError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
