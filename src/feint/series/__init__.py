"""Time-series classifiers: data, models, attacks, monitors and the audit."""
