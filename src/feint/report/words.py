"""Numbers and lists as reports write them."""

from collections.abc import Sequence


def percent(share: float | None) -> str:
    """Never rounds to all or none what isn't."""
    if share is None:
        return "–"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.01), 0.99):.0%}"


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3g}"


def abridge(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def duration(seconds: float) -> str:
    return f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
