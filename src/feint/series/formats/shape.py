"""What is known of new series before they are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feint.core.errors import require
from feint.series.formats.limits import check_shape
from feint.series.formats.records import Array, Records, Values, lengths_of


@dataclass(frozen=True)
class Shape:
    """The channels and steps that a monitor was fitted on, where known. A reader that is given one needs no labels."""

    channels: int | None = None
    length: int | None = None
    signal: Mapping[str, Any] = field(default_factory=dict)
    """The `rate`, `channels` and `units` of its training data, as far as they are known."""

    def as_batch(self, x: Values) -> Values:
        """`x`, or a list of it if it is one series: (L,), or (C, L) where there are several channels."""
        try:
            sizes = np.shape(x)  # type: ignore[arg-type]
        except (ValueError, TypeError, RuntimeError):  # series of unequal lengths, or tensors that NumPy can't see
            return x
        flat = len(sizes) == 1 and sizes[0] > 0 and np.ndim(next(iter(x))) == 0  # type: ignore[arg-type]
        return [x] if flat or (len(sizes) == 2 and sizes[0] == self.channels != 1) else x  # type: ignore[return-value]

    def pad_to_fit(self, records: Records, advice: str) -> Array:
        """The series, padded with NaN to this length, or an error with the `advice` if they don't fit."""
        count, channels, steps = records.x.shape
        longest, length = int(lengths_of(records.x).max()), self.length or steps
        if steps == self.channels != channels:
            advice = "If the axes are (series, steps, channels), swap the last two."
        require(
            self.channels in (None, channels),
            f"{records.source}: the monitor takes series of {self.channels} channel{'s' * (self.channels != 1)}, "
            f"but these have {channels}. {advice}",
        )
        require(
            longest <= length,
            f"{records.source}: the monitor takes up to {length} steps, but the longest series has {longest}. "
            f"Cut the series into windows of {length}. {advice}",
        )
        check_shape(records.source, count, channels, length)
        if longest == steps == length:
            return records.x
        return np.pad(records.x[..., :longest], ((0, 0), (0, 0), (0, length - longest)), constant_values=np.nan)
