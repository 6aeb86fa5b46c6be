"""Recordings through the commands: names, units and times reach the reports and the monitors."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import feint
from feint import FeintError, series

MODEL = "def load():\n    return lambda x: 8 * x[:, 0].mean(1) - 4\n"
CUT = "--window 200ms --time t --label state"


def recording(steps=4000, seed=0):
    """100 Hz. The voltage is 1 mV higher in every other two seconds, under three names."""
    random, high = np.random.default_rng(seed), np.arange(steps) // 200 % 2
    clock = pd.Timestamp("2026-03-01 12:00") + pd.to_timedelta(10 * np.arange(steps), "ms")
    values = {"lead (mV)": high + 0.02 * random.normal(size=steps), "sway (g)": 9 + random.normal(size=steps)}
    state = np.where(high, np.where(np.arange(steps) // 400 % 2, "run", "jog"), "rest")
    return pd.DataFrame({"t": clock, **values, "state": state})


def load():
    return series.load(recording(), window="200ms", time="t", label="state", relabel={"a": "rest", "b": "run,jog"})


def test_an_audit_speaks_in_the_recordings_names_units_and_times(run):
    recording().to_csv("log.csv", index=False)
    Path("level.py").write_text(MODEL)
    classes = "--relabel idle=rest --relabel moving=run --relabel moving=jog"
    line = f"series audit log.csv {CUT} {classes} --model level.py:load"
    limits = "--eps 0.6,0.1 --only-channels lead --only-steps 0:180ms --attacks pgd --judge outlier --effort quick"
    status, out, _ = run(f"{line} {limits} --out out")
    report, arrays = json.loads(Path("out/report.json").read_text()), np.load("out/adversarial.npz")
    assert status == 0 and "0.6 mV and 0.1 g (by channel)" in report["verdict"] and "idle" in out
    assert report["signal"] == {"rate": 100, "channels": ["lead", "sway"], "units": ["mV", "g"]}
    assert list(report["classes"]) == ["idle", "moving"] and report["robust_accuracy"] == 0
    assert (arrays["pgd"] != arrays["clean"]).any(0).tolist() == [[True] * 18 + [False] * 2, [False] * 20]


def test_check_says_when_the_alarm_went_off_and_matches_channels_by_name(run):
    feint.save(series.fit_monitor("outlier", load().train, false_alarms=0.01), "monitor.safetensors")
    new = recording(1000, seed=1).assign(spare=1.5)[["t", "spare", "sway (g)", "lead (mV)"]]
    new.loc[640:739, "lead (mV)"] += np.resize([0.5, -0.5], 100)
    new.to_csv("new.csv", index=False)
    line = "series check new.csv --monitor monitor.safetensors --window 200ms --time t"
    assert "12:00:06.4" in run(line)[1].partition("The longest:")[2].partition("for 5 windows")[0]
    alarms = [row["when"] for row in json.loads(run(f"{line} --json")[1])["series"] if row["alarm"]]
    assert {640, 660, 680, 700, 720} <= {when["start"] for when in alarms} and len(alarms) <= 8
    assert all(when["seconds"] == pytest.approx(when["start"] / 100) for when in alarms)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"lead (mV)": "other (mV)"}), "fitted on lead, sway"),
        (lambda table: table.rename(columns={"lead (mV)": "lead (V)"}), "in V, but the monitor takes mV"),
        (lambda table: table[::2], "50 Hz, but the monitor's is 100"),
    ],
)
def test_a_monitor_refuses_another_kind_of_signal(change, message):
    monitor = series.fit_monitor("outlier", load().train)
    with pytest.raises(FeintError, match=message):
        series.check(change(recording(400)), monitor, window=20, time="t", label="state", quiet=True)


def test_the_leakage_check_finds_windows_that_the_user_cut_with_overlap():
    signal = torch.randn(2000, generator=torch.Generator().manual_seed(0))
    x = signal.unfold(0, 64, 4)[:120]
    data = series.Data(x, (x.mean(1) > 0).long())
    options = {"attacks": "pgd", "judges": ["outlier"], "effort": "quick", "quiet": True}
    report = series.audit(lambda x: x.mean((1, 2)), data, **options)
    (check,) = (check for check in report.diagnostics if check["check"] == "leakage")
    assert not check["passed"] and f"{len(data.test)} of the {len(data.test)}" in check["message"]


def test_a_study_cuts_recordings(run):
    recording().to_csv("log.csv", index=False)
    Path("level.py").write_text(MODEL)
    Path("study.toml").write_text(
        'kind = "series"\nmodels = ["level.py:load"]\nattacks = ["pgd"]\njudges = ["outlier"]\neffort = "quick"\n'
        'data = [{ path = "log.csv", window = "200ms", time = "t", label = "state", channels = ["lead"], '
        'relabel = { idle = ["rest"], moving = ["run", "jog"] } }]\n'
    )
    with ThreadPoolExecutor(1) as pool:
        assert feint.study.run("study.toml", "out", executor=pool, quiet=True).results[0]["clean_accuracy"] == 1
