"""Standard audits of 100 test series, the paper's protocol, and evasion against monitors of other kinds."""

import io

import numpy as np
import outsiders
import torch
from common import arguments, pairs, row

from feint import series
from feint.series.metrics import SMALL, TrainStats

STEALTHY = ["natural", "natural-blackbox"]


def paper_protocol(model, known, test, std):
    def attack(strength):
        return series.IFGSM(step_size=0.03 * strength * std, steps=10)(model, known.x, known.y).adversarial

    guide = series.fit_discriminator(known, attack, model.name).discriminator
    grid = series.paper_grid("ifgsm+harmonic", std, guides=[guide])
    return series.select(grid, model, test, guide, steps=True).scores.successfulness


def outside(model, known, test, stats, arrays):
    """False alarms, then each stealthy attack's evasion."""
    grid = [series.IFGSM(step_size=size * stats.std, steps=10) for size in (0.03, 0.01, 0.003)]
    tampered = torch.stack([result.adversarial for result in series.Attack.grid(grid, model, known.x, known.y)])
    alarm = outsiders.alarm(known.x / stats.std, tampered / stats.std)
    correct, gap = model(test.x).argmax(1) == test.y, stats.gap(test.x, test.y)
    yield float(alarm(test.x / stats.std).float().mean())
    for x in (torch.from_numpy(arrays[name]) for name in STEALTHY):
        won = (model(x).argmax(1) != test.y) & (stats.relative_size(test.x, x, gap) <= SMALL)
        yield float((won & ~alarm(x / stats.std))[correct].float().mean())


def figures(model, data):
    report = series.audit(model, data, attacks=["pgd", "minimal", "ifgsm", *STEALTHY], limit=100, quiet=True)
    attacks, monitors, test = report.attacks, report.monitors, data.test[torch.tensor(report.test_rows)]
    stats, known = TrainStats(data.train), data.train[data.train.sample(200, torch.Generator().manual_seed(0))]
    arrays = np.load(io.BytesIO(report.attachments["adversarial.npz"]()))
    return {
        "S, harmonic": paper_protocol(model, known, test, stats.std),
        "S, natural": attacks["natural"]["successfulness"],
        "Relative size": attacks["natural"]["relative_size"],
        "False alarms": monitors["false_alarms"],
        **{name: attacks[name]["evasion"] for name in ["ifgsm", *STEALTHY]},
        "Informed": monitors["informed"]["evasion"],
        "Refit AUC": monitors["refit"]["auc"],
        **dict(
            zip(
                ["Outside: false alarms", *(f"Outside: {name}" for name in STEALTHY)],
                outside(model, known, test, stats, arrays),
                strict=True,
            )
        ),
    }, [check["check"] for check in report.diagnostics if not check["passed"]]


def main():
    table = []
    for name, data, model in pairs(arguments(__doc__, ["rescnn", "patchtst"])):
        measured, failed = figures(model, data)
        if not table:
            row("Model", "Data", *measured, "Failed checks")
        table.append(list(measured.values()))
        row(name, data.name, *table[-1], ", ".join(failed))
    row("Mean", "", *np.mean(table, 0).tolist(), "")


if __name__ == "__main__":
    main()
