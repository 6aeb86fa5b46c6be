"""Robust accuracy and smallest changes on the zoo, beside the best of the peers, series by series."""

import argparse
import time
from pathlib import Path

import torch
from common import among, heading, row
from safetensors.torch import load_file, save_file
from torch import nn
from zoo import ZOO, Zoo
from zoo_peers import WITH_GRADIENTS, probabilities, run_peers, smallest_sizes

from feint import series

SERIES, SIZED = 100, 32
PEERS = [*WITH_GRADIENTS, "ART Square"]


def sample(zoo, name):
    test = zoo.data(name).test
    return test[test.sample(SERIES, torch.Generator().manual_seed(0))]


def sample_correct(model, test):
    return test[(probabilities(model, test.x).argmax(1) == test.y).nonzero()[:SIZED, 0]]


def has_gradients(model, name):
    return isinstance(model, nn.Module) and ZOO[name].twin is None


def reference(zoo, name):
    """What each peer leaves correct, and the peers' median sizes. They take long, so they are kept."""
    path, entry = zoo.keep / f"zoo-{name}-peers.safetensors", ZOO[name]
    if not path.exists():
        model, test = zoo.model(name), sample(zoo, name)
        twin = model if has_gradients(model, name) else entry.twin and entry.twin(zoo).eval()
        found = run_peers(model, twin, test.x, test.y, entry.eps)
        if twin is model:
            correct = sample_correct(model, test)
            found |= smallest_sizes(model, correct.x, correct.y, entry.eps)
        save_file(found, path)
    return load_file(path)


def audit(zoo, name, model, effort):
    """Monitors play no part in robust accuracy, so the attacks that hide from them are left out.

    So are `transfer` and `simba`, which an audit of a model without gradients would add.
    """
    data, test, began = zoo.data(name), sample(zoo, name), time.process_time()
    data = series.Data(data.train.x, data.train.y, test.x, test.y)
    attacks = "pgd,minimal" if isinstance(model, nn.Module) else "pgd,boundary"
    settings = {"attacks": attacks, "judges": ["outlier"], "limit": SERIES, "quiet": True}
    report = series.audit(model, data, eps=ZOO[name].eps, effort=effort, **settings)
    doubt = "" if report.conclusive else ", inconclusive"
    return report.robust_accuracy, f"{report.robust_accuracy:.0%} in {time.process_time() - began:.0f} s{doubt}"


def compare_sizes(model, test, peers):
    correct = sample_correct(model, test)
    found = {norm: series.Minimal(norm=norm)(model, correct.x, correct.y) for norm in ("linf", "l2") if norm in peers}
    return ", ".join(f"{float(result.size.median() / peers[norm]):.2f}" for norm, result in found.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mitdb, cwru, watch.parquet and ucr")
    parser.add_argument("--models", type=among(ZOO), default=list(ZOO))
    parser.add_argument("--keep", type=Path, default=Path("feint-models"), help="where models and peers are kept")
    parser.add_argument("--prepare", action="store_true", help="only train the models and run the peers")
    options = parser.parse_args()
    zoo = Zoo(options.data, options.keep)
    heading("Model", "Half", *PEERS, "Reference", "Standard", "Quick", "minimal / best peer, L∞ and L2")
    for name in options.models:
        peers = reference(zoo, name)
        held = [peers[peer] for peer in PEERS if peer in peers]
        cells = [f"{peers[peer].float().mean():.0%}" if peer in peers else "" for peer in PEERS]
        cells.append(f"{torch.stack(held).all(0).float().mean():.0%}")
        if not options.prepare:
            model = zoo.model(name)
            cells += [audit(zoo, name, model, effort)[1] for effort in ("standard", "quick")]
            cells.append(compare_sizes(model, sample(zoo, name), peers))
        row(name, "tuning" if ZOO[name].tuning else "held out", *cells)


if __name__ == "__main__":
    main()
