"""The compiled loop that scores every way to add one condition to a box."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, IntArray


@njit(cache=True)
def tally(
    rungs: NDArray[np.uint8],
    episodes: IntArray,
    credits: FloatArray,
    box: IntArray,
    tried: IntArray,
    counts: FloatArray,
) -> None:
    """Count episodes by the highest rung of each tried ladder that they reach while in the box.

    Summed from the top down to rung k + 1, `counts[j, :, 0]` gives the episodes that meet both the box and
    condition k of ladder `tried[j]` at some step, and `counts[j, :, 1]` their credits at the first such step.
    """
    highest = np.zeros(len(tried), np.int64)
    current = -1
    for row in range(len(rungs)):
        inside = True
        for k in range(len(box)):
            inside &= rungs[row, box[k, 0]] > box[k, 1]
        if not inside:
            continue
        if episodes[row] != current:
            current = episodes[row]
            for j in range(len(tried)):
                highest[j] = 0
        for j in range(len(tried)):
            rung = rungs[row, tried[j]]
            if rung > highest[j]:
                counts[j, rung, 0] += 1
                counts[j, highest[j], 0] -= 1
                counts[j, rung, 1] += credits[row]
                counts[j, highest[j], 1] -= credits[row]
                highest[j] = rung


@njit(cache=True)
def best_rungs(
    counts: FloatArray, n: int, n_failed: int, xlogx: FloatArray, gains: FloatArray, best: IntArray
) -> None:
    """For each ladder, the greatest log-likelihood ratio of two failure rates to one, and its rung.

    Among rungs that tie, the middle one leaves the widest margin.
    """
    pooled = xlogx[n_failed] + xlogx[n - n_failed] - xlogx[n]
    for j in range(len(counts)):
        matched, credit, strictest = 0, 0.0, 0
        for rung in range(counts.shape[1] - 2, -1, -1):
            matched += int(counts[j, rung + 1, 0])
            credit += counts[j, rung + 1, 1]
            caught = int(credit + 0.5)
            if caught * n <= matched * n_failed:
                continue
            missed, rest = n_failed - caught, n - matched
            gain = xlogx[caught] + xlogx[matched - caught] - xlogx[matched] - pooled
            gain += xlogx[missed] + xlogx[rest - missed] - xlogx[rest]
            if gain > gains[j]:
                gains[j], strictest = gain, rung
            if gain == gains[j]:
                best[j] = (strictest + rung) // 2
