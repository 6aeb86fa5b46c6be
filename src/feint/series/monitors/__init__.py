"""Monitors: what would notice an attack."""
