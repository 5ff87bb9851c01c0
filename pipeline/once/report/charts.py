"""The geometry of a line chart. The page draws it as SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

# The edges of the plot, in a picture of 400 by 232.
LEFT, RIGHT = 46, 388
TOP, BOTTOM = 10, 196
Curve = Mapping[str, float]  # by epoch, which JSON keeps as text


@dataclass(frozen=True)
class Chart:
    """A line chart in the picture's coordinates: each line's points, and the place of each tick label."""

    lines: dict[str, list[tuple[float, float]]]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]


def line_chart(curves: Mapping[str, Curve]) -> Chart:
    epochs = [int(epoch) for curve in curves.values() for epoch in curve]
    values = [value for curve in curves.values() for value in curve.values()]
    xs = _ticks(min(epochs), max(epochs), least=1)
    ys = _ticks(min(values), max(values), least=1e-3)

    def x(epoch: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (epoch - xs[0]) / (xs[-1] - xs[0]), 1)

    def y(value: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * (value - ys[0]) / (ys[-1] - ys[0]), 1)

    lines = {
        name: [(x(int(epoch)), y(value)) for epoch, value in curve.items()] for name, curve in curves.items()
    }
    return Chart(lines, {f"{tick:g}": x(tick) for tick in xs}, {f"{tick:g}": y(tick) for tick in ys})


def _ticks(low: float, high: float, *, least: float) -> list[float]:
    """Two to seven round numbers that span the range."""
    rough = max((high - low) / 5, least)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [round(n * step, 10) for n in range(first, max(first + 1, math.ceil(high / step)) + 1)]
