from functools import partial

import pytest

from feint import series


@pytest.fixture
def audit(hasty_monitors):
    return partial(series.audit, effort="quick", quiet=True, judges=["roughness", "outlier"], limit=24)
