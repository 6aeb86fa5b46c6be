"""Runs jobs on an executor."""
