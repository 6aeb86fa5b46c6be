"""Audit models that read data over time."""
