"""Intervals on one scale, for a page to draw as bars beside their names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd.evaluation import Estimate
from gym_lstd.summary.trust import is_supported


@dataclass(frozen=True)
class Bar:
    """Places from 0 to 100."""

    low: float
    value: float
    high: float


def interval_bars(estimates: Sequence[Estimate | None], level: float) -> list[Bar | None]:
    """A bar for each estimate that has an interval."""
    points = np.full((len(estimates), 3), np.nan)
    for row, estimate in zip(points, estimates, strict=True):
        if estimate is not None and is_supported(estimate):
            row[[0, 2]], row[1] = estimate.interval(level), estimate.value
    known = np.isfinite(points).all(axis=1)
    if known.any():
        points = 100 * (points - points[known].min()) / (np.ptp(points[known]) or 1)
    return [Bar(*row) if drawn else None for row, drawn in zip(points.round(2).tolist(), known, strict=True)]
