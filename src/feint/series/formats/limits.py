"""The most that feint reads, checked before memory is taken."""

from feint.core.errors import require

MAX_BYTES = 8 * 2**30
MAX_STEPS = 100_000
MAX_CHANNELS = 2_000
MAX_CLASSES = 1_000


def check_bytes(where: object, size: int) -> None:
    require(
        size <= MAX_BYTES,
        f"{where}: {size / 2**30:,.1f} GiB is past the limit of {MAX_BYTES / 2**30:g} GiB. Use a part of the data.",
    )


def check_shape(where: object, series: int, channels: int, steps: int) -> None:
    """Refuses a padded float32 array (N, C, L) that is past a limit."""
    require(
        steps <= MAX_STEPS,
        f"{where}: {steps:,} steps is past the limit of {MAX_STEPS:,}. Cut the series into windows, or downsample.",
    )
    require(
        channels <= MAX_CHANNELS,
        f"{where}: {channels:,} channels is past the limit of {MAX_CHANNELS:,}. "
        "Keep fewer, and check that the axes are (series, channels, steps).",
    )
    check_bytes(where, 4 * series * channels * steps)


def check_classes(where: object, count: int) -> None:
    require(
        count <= MAX_CLASSES,
        f"{where}: {count:,} classes is past the limit of {MAX_CLASSES:,}. "
        "Check that the labels are classes, not ids or a regression target.",
    )
