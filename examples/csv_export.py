"""Audit a classifier of a sensor export, with the limits that a real attacker would have."""

import numpy as np
import pandas as pd

from feint import series

# A stand-in for your export: a row for each reading, and a rattle in the faulty runs.
random, time = np.random.default_rng(0), np.arange(48)
runs = [
    pd.DataFrame(
        {
            "run": run,
            "machine": f"pump {run // 10}",
            "second": time,
            "state": "normal" if run % 3 else "fault",
            "pressure": (2000 + 80 * np.sin(time / 7 + random.uniform(0, 1))).round(),
            "vibration": (random.normal(0, 0.05, 48) + (0 if run % 3 else 0.1) * np.sin(time)).round(2),
        }
    )
    for run in range(80)
]
pd.concat(runs).to_csv("export.csv", index=False)

data = series.load("export.csv", id="run", time="second", label="state", group="machine")
report = series.audit(
    "patchtst",
    data,
    target="normal",  # make a fault look normal,
    mask=series.mask(data.test.x, channels=[1]),  # through the vibration sensor alone,
    eps=0.05,  # by at most this much,
    quantum=[1, 0.01],  # in the steps that each sensor reports
    effort="quick",
)
print(report)
