import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as the command line does, before torch loads
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # as feint does, before onnxruntime loads
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_data():
    if "FEINT_TEST_DATA" not in os.environ:
        pytest.skip("FEINT_TEST_DATA doesn't name a folder of real data")
    return Path(os.environ["FEINT_TEST_DATA"])


@pytest.fixture
def hasty_monitors(monkeypatch):
    """The networks that an audit fits for itself hardly train, for the tests that aren't about how well they do."""
    from feint.series.auditing import monitoring  # torch must load after the settings above
    from feint.series.monitors.neural import Discriminator

    learn, train = Discriminator.learn, monitoring.train
    monkeypatch.setattr(monitoring, "train", lambda *given, **settings: train(*given, **settings | {"updates": 20}))
    monkeypatch.setattr(Discriminator, "learn", lambda self, *given, updates=0: learn(self, *given, updates=4))
