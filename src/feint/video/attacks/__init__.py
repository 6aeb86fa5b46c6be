"""Attacks on detectors: a perturbation, an objective and a scope."""
