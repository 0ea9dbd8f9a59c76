"""The one form of every answer.

    score = first value + sum over the episode's rows of weight * (reward + next value - this value)

The mean score is right if either the values or the weights are, and its bias is the product of their errors
(Kallus and Uehara, 2022). A table, a linear fit, a model, importance weighting and real returns differ only
in where those two parts come from.
"""

from dataclasses import replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.inference import Estimate
from gym_lstd.inference.estimate import sums_by


def weighted_sum(weights: FloatArray, errors: FloatArray, units: IntArray) -> Estimate:
    """`weights @ errors`, where only rows of one unit depend on each other."""
    (names, terms), energy = sums_by(units, weights * errors), sums_by(units, weights**2)[1]
    # Where a few units carry most of the weight, the variance is known only as well as from those few.
    count = energy.sum() ** 2 / (energy @ energy) if energy.any() else len(names)
    return Estimate.of_terms(float(weights @ errors), terms, names, max(count - 1, 1))


def correction(weights: FloatArray, errors: FloatArray, units: IntArray, rewards: FloatArray) -> Estimate:
    """The second part of the score.

    A step unlike any seen would come with a usual weight, and be as far off as any error, or half the
    rewards' range.
    """
    usual = float(weights @ weights / (np.abs(weights).sum() or 1))
    down, up = np.maximum([-errors.min(), errors.max()], np.ptp(rewards) / 2)
    return replace(weighted_sum(weights, errors, units), unseen=(usual * float(down), usual * float(up)))


def effective_samples(weights: FloatArray) -> float:
    """How many equally weighted rows these are worth (Kish, 1965)."""
    sizes = np.abs(weights) / (np.abs(weights).max() or 1)
    return float(sizes.sum() ** 2 / (sizes @ sizes or 1))
