"""Places numbers along the axes of a chart."""

import math
from typing import NamedTuple

_MOST_TICKS = 7


class Tick(NamedTuple):
    px: float
    text: str


def _tick_text(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:g}"


class Scale(NamedTuple):
    """Values from `low` to `high` lie from `first_px` to `last_px`."""

    low: float
    high: float
    first_px: float
    last_px: float
    logarithmic: bool = False

    def px(self, value: float) -> float:
        if self.logarithmic:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(self.first_px + share * (self.last_px - self.first_px), 1)

    def ticks(self) -> list[Tick]:
        if self.logarithmic and self.high > 12 * self.low:
            values = self._round_multiples()
        else:
            values = self._even_steps()
        return [Tick(self.px(x), _tick_text(x)) for x in values if self.low <= x <= self.high]

    def _round_multiples(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        factors = (1, 2, 5) if self.high < 1000 * self.low else (1,)
        return [factor * 10.0**power for power in powers for factor in factors]

    def _even_steps(self) -> list[float]:
        least_step = (self.high - self.low) / _MOST_TICKS
        decade = 10.0 ** math.floor(math.log10(least_step))
        step = next(x * decade for x in (1, 2, 5, 10, 20) if x * decade >= least_step)
        first = math.ceil(self.low / step)
        return [step * number for number in range(first, first + _MOST_TICKS + 1)]
