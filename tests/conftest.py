import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as the command line does, before torch loads
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "FEINT_TEST_DATA" not in os.environ:
        pytest.skip("FEINT_TEST_DATA doesn't name a folder of real data")
    return Path(os.environ["FEINT_TEST_DATA"])
