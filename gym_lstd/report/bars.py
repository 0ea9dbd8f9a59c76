"""Intervals on one scale, for a page to draw as bars beside their names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd.inference import Estimate
from gym_lstd.summary.trust import is_supported


@dataclass(frozen=True)
class Bar:
    """Places from 0 to 100. A bar that `runs_off` goes on past an end of the scale."""

    low: float
    value: float
    high: float
    runs_off: bool


def visible_range(estimates: Sequence[Estimate], level: float) -> tuple[float, float]:
    """A scale for all the values, the first interval and the usual ones, which a vast one cannot flatten."""
    values = np.array([estimate.value for estimate in estimates])
    ends = np.array([estimate.interval(level) for estimate in estimates if is_supported(estimate)])
    if not len(ends):
        return float(values.min()), float(values.max())
    margin = max(np.ptp(values) / 4, np.quantile(np.ptp(ends, axis=1), 0.25), np.ptp(ends[0]))
    low = np.clip(ends.min(), values.min() - margin, values.min())
    return float(low), float(np.clip(ends.max(), values.max(), values.max() + margin))


def interval_bars(estimates: Sequence[Estimate], level: float) -> list[Bar | None]:
    """A bar for each estimate that has an interval."""
    drawn = [estimate for estimate in estimates if is_supported(estimate)]
    left, right = visible_range(drawn, level) if drawn else (0, 1)

    def bar(estimate: Estimate) -> Bar:
        low, high = estimate.interval(level)
        places = 100 * (np.array([low, estimate.value, high]) - left) / (right - left or 1)
        low_place, place, high_place = places.clip(0, 100).round(1).tolist()
        return Bar(low_place, place, high_place, runs_off=low < left or high > right)

    return [bar(estimate) if is_supported(estimate) else None for estimate in estimates]
