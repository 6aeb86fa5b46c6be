"""Studies of multi-frame detectors."""
