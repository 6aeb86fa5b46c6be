"""The paper's six data sets, and models trained on them once."""

import argparse
from pathlib import Path

import feint
from feint import series

SETS = ["Coffee", "GunPoint", "GunPointMaleVersusFemale", "PowerCons", "FreezerRegularTrain", "Strawberry"]


def arguments(description, models, sets=SETS):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("ucr", type=Path, help="the folder that holds the UCR sets")
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--keep", type=Path, default=Path("feint-models"), help="where trained models are kept")
    return parser.parse_args()


def pairs(options):
    """Each data set with each model, trained at standard effort with seed 0."""
    for name in options.models:
        for source in options.sets:
            data, path = series.load(options.ucr / source), options.keep / f"{source}-{name}.safetensors"
            if not path.exists():
                series.train(name, data.train, out=path, quiet=True)
            yield name, data, feint.load(path)


def row(*cells):
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def among(choices):
    """An argument type: some of the `choices`, with commas between."""

    def parse(text):
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} isn't one of {', '.join(choices)}")
        return text.split(",")

    return parse


def count(text):
    """An argument type: 1 or more."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def memory(size):
    return f"{size / 2**30:.2f} GiB"
