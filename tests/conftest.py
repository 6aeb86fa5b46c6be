import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as the command line does, before torch loads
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
