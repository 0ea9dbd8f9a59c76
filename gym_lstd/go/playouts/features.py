"""The features of a move in a playout. Its odds are the exponential of the sum of their weights.

Each kind has a range of indices. Saved priors hold them, so a new kind goes at the end.
"""

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray
from gym_lstd.go.rings import IS_EYE, N_RINGS, UP_TO_MIRROR, UP_TO_SYMMETRY

_KINDS = {
    "the ring around the move": N_RINGS,
    "the ring read from the last move, which is beside the move or on a diagonal": 2 * N_RINGS,
    "a capture: whether the chain is near the last move, whether it could run, and its size": 2 * 2 * 4,
    "running from atari: whether the last move gave it, the liberties gained, and the size": 2 * 3 * 4,
    "a capture that helps a chain: its liberties and size": 3 * 4,
    "atari on the last move: the liberties that it would get here and at its other one, and its size": 18,
    "extending a chain that the last move pressed: its liberties before and after, and its size": 2 * 3 * 2,
    "pressing a neighbour of that chain: the liberties of both, and those that it would get here": 2 * 2 * 2,
    "the vital point of an eye space: its size, and whether the last move is short of liberties": 4 * 2,
    "self-atari: the size, whether it gives atari, and whether an approach is possible": 6 * 2 * 2,
    "a pass": 1,
    "a move that is ruled out, which has no weight": 1,
}
(
    SHAPE,
    REPLY,
    CAPTURE,
    ESCAPE,
    RESCUE,
    ATTACK,
    EXTEND,
    COUNTER,
    VITAL,
    SELF_ATARI,
    PASSING,
    RULED_OUT,
    N_FEATURES,
) = np.cumsum([0, *_KINDS.values()]).tolist()
KIND = np.repeat(np.arange(len(_KINDS)), list(_KINDS.values()))
N_TACTICS = SELF_ATARI - CAPTURE
LARGEST_WEIGHT = 14.0

# Features that are the same under rotation and reflection share the weight of the first of them.
SHARED = np.arange(N_FEATURES)
SHARED[SHAPE:REPLY] = UP_TO_SYMMETRY
SHARED[REPLY:CAPTURE] = np.add.outer([REPLY, REPLY + N_RINGS], UP_TO_MIRROR).ravel()


def bounded(weights: FloatArray) -> FloatArray:
    """Weights within the range that playouts can use. Self-atari is found by rejection, so it cannot gain."""
    weights = weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
    weights[SELF_ATARI:PASSING] = weights[SELF_ATARI:PASSING].clip(max=0)
    return weights


def as_gains(weights: FloatArray) -> NDArray[np.float32]:
    """The factor by which each feature multiplies the odds. A move into one's own eye has none."""
    gains: NDArray[np.float32] = np.exp(bounded(weights), dtype=np.float32)[SHARED]
    gains[SHAPE:REPLY][IS_EYE] = 0
    return gains
