"""Adversarial training of a classifier, and the monitor that goes with the result."""
