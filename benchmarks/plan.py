"""How much work each row of the speed table does."""

from dataclasses import dataclass, field

import torch
from stock import Stock


@dataclass(frozen=True)
class Sizes:
    """`series` caps the test series of a model or a row. `slow_repeats` caps the repeats of the longest rows."""

    series: dict[str, int] = field(default_factory=dict)
    steps: int = 50
    queries: int = 2000
    noise_steps: tuple[int, int] = (5, 25)
    updates: int = 120
    slow_repeats: int | None = None


FULL = Sizes()
GPU = Sizes(queries=500, noise_steps=(5, 15), updates=90, slow_repeats=1)
CPU = Sizes(
    {"others": 48, "freezer": 32, "curve": 32, "grid": 8, "simba": 64},
    queries=500,
    noise_steps=(2, 10),
    updates=12,
    slow_repeats=2,
)
TOY = Sizes(dict.fromkeys(["rescnn", *CPU.series], 2), steps=2, queries=4, noise_steps=(1, 2), updates=1)


@dataclass(frozen=True, eq=False)
class Plan:
    stock: Stock
    sizes: Sizes
    models: list[str]
    repeats: int
    limit: int | None

    def chosen(self, names):
        return [name for name in names if name in self.models]

    def test(self, name, cap):
        """A model's test series and labels on the device, and a note if they aren't all."""
        whole = self.stock.data(name).test
        most = min(filter(None, [len(whole), self.limit, self.sizes.series.get(cap)]))
        part = whole[whole.sample(most, torch.Generator().manual_seed(0))]
        note = f"{most} of {len(whole):,} series" if most < len(whole) else ""
        return part.x.to(self.stock.device), part.y.to(self.stock.device), note

    def slow(self):
        """The repeats for a long row, and a note if they are fewer."""
        repeats = min(self.repeats, self.sizes.slow_repeats or self.repeats)
        return repeats, f"{repeats} warm run(s)" if repeats < self.repeats else ""
