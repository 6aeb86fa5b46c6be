"""The most that feint reads, checked before memory is taken."""

from feint.core.errors import FeintError

MAX_BYTES = 8 * 2**30
MAX_STEPS = 100_000
MAX_CHANNELS = 2_000
MAX_CLASSES = 1_000


class LimitError(FeintError):
    """Input past a limit."""


def check_bytes(where: object, size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(
            f"{where}: {size / 2**30:,.1f} GiB is past the limit of {MAX_BYTES / 2**30:g} GiB. Use a part of the data."
        )


def check_shape(where: object, series: int, channels: int, steps: int) -> None:
    """Refuses a padded float32 array (N, C, L) that is past a limit."""
    _check(where, steps, MAX_STEPS, "steps", "Cut the series into windows, or downsample them.")
    _check(where, channels, MAX_CHANNELS, "channels", "Keep fewer, or check the axes: (series, channels, steps).")
    check_bytes(where, 4 * series * channels * steps)


def check_classes(where: object, count: int) -> None:
    _check(where, count, MAX_CLASSES, "classes", "Check that the labels are classes, not ids or a regression target.")


def _check(where: object, count: int, limit: int, unit: str, advice: str) -> None:
    if count > limit:
        raise LimitError(f"{where}: {count:,} {unit} is past the limit of {limit:,}. {advice}")
