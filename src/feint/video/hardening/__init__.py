"""Adversarial training of a detector."""
