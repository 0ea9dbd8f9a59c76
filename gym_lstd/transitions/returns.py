"""Sums along rows that follow one another."""

import numpy as np
from scipy.linalg import lapack

from gym_lstd.checks import BoolArray, FloatArray


def discounted_sums(values: FloatArray, links: FloatArray, ahead: bool = True) -> FloatArray:
    """Solve s[t] = values[t] + links[t] s[t + 1], or its transpose, as a bidiagonal system."""
    band = np.array([np.append(0, -links[:-1]), np.ones(len(links))])
    sums = lapack.dtbtrs(band, values.reshape(len(links), -1), trans="N" if ahead else "T")[0]
    return np.asarray(sums).reshape(values.shape)


def lambda_returns(
    rewards: FloatArray, discounts: FloatArray, lasts: BoolArray, later: FloatArray, decay: float
) -> FloatArray:
    """G[t] = r[t] + discount[t] ((1 - decay) later[t] + decay G[t + 1]), after Sutton (1988).

    `later` is the value of each next state. It stands in for all that follows one of the `lasts`.
    """
    onward = decay * discounts * ~lasts
    return discounted_sums(rewards + (discounts - onward) * later, onward)
