"""Rebuilding saved detectors."""

from feint.core.store import Builders
from feint.video.models.temporal import TemporalDetector

BUILDERS: Builders = {"detector": TemporalDetector}
