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
