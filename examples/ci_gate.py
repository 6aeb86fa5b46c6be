"""Fail a build when any class can be fooled too easily.

From the command line: feint series audit GunPoint --model model.safetensors --eps 0.005 --fail-under 0.6
"""

import sys

from feint import series

data = series.load("GunPoint")
model = series.train("patchtst", data.train, effort="quick")
report = series.audit(model, data, eps=0.005, fail_under=0.6, attacks=["pgd", "minimal"], effort="quick", quiet=True)
print(report.verdict, *report.gate["failures"], sep="\n")
sys.exit(0 if report.gate["passed"] else 1)
