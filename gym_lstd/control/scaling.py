"""The weight that each state feature gets in the penalty."""

import numpy as np

from gym_lstd.checks import FloatArray, Matrix
from gym_lstd.features.base import column_spread, dense

_SLOWEST = 0.02


def feature_scale(phi: Matrix, next_phi: Matrix, probes: Matrix) -> FloatArray:
    """A factor per feature that makes broad, slowly changing features cheap. The largest spread becomes 1.

    Unit variance would do the opposite: it inflates a bump that the data barely touch, whose value is
    then wild wherever an improved policy goes. `probes` are features of states between the logged ones.
    """
    parts = (phi, next_phi, probes)
    highest = np.max([dense(part.max(axis=0)).ravel() for part in parts], axis=0)
    ranges = highest - np.min([dense(part.min(axis=0)).ravel() for part in parts], axis=0)
    spread = column_spread(phi)
    varies = spread > 1e-12 * np.abs(highest)
    if not varies.any():
        return np.zeros(len(spread))
    speed = np.divide(column_spread(phi - next_phi), spread, out=np.ones_like(spread), where=varies)
    scale = np.divide(1, ranges * speed.clip(_SLOWEST), out=np.zeros_like(spread), where=varies)
    return np.asarray(scale / (scale * spread).max())
