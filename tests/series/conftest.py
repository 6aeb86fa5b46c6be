from functools import partial

import pytest

from feint import series
from feint.series.monitors.neural import Discriminator


@pytest.fixture
def audit(monkeypatch):
    """Quick audits whose networks hardly train, for the tests that aren't about how well monitors do."""
    learn = Discriminator.learn
    monkeypatch.setattr(Discriminator, "learn", lambda self, *given, updates=0: learn(self, *given, updates=4))
    return partial(series.audit, effort="quick", quiet=True, judges=["roughness", "outlier"], limit=24)
