"""Rebuilding saved classifiers and monitors."""

from feint.core.store import Builders
from feint.series.models import build_model
from feint.series.monitors.fitting import build_monitor

BUILDERS: Builders = {"classifier": build_model, "monitor": build_monitor}
