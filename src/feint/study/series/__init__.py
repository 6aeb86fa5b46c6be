"""Studies of time-series classifiers."""
