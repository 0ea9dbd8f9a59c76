"""Removing the bias that shrinkage and imperfect features leave in the start value.

For any value function, the true start value is its mean over start states plus the discounted sum of the
Bellman errors that the target would meet. Weights on the rows estimate that sum. They satisfy
`weights @ (phi - discount * next_phi) = mean start features`, the system of LSTD transposed, so an error in
the coefficients cancels. What bias remains is the product of the errors in the weights and in the value.
Where features are too many for that, the Dantzig programme meets it to within lambda.
"""

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation.fitting.design import Design, is_crowded
from gym_lstd.solvers import Problem
from gym_lstd.solvers.dantzig import propose_dantzig

_MOST_BALANCED = 1500
_ROWS_PER_BALANCED = 4
_LAMBDA, _IN_USE = 0.2, 0.05
_RIDGE = 0.01  # times features per row: exact balance on many features would make the weights erratic


def row_weights(
    design: Design, problem: Problem, start_features: FloatArray, support: IntArray
) -> FloatArray:
    """How often the target meets each row, discounted, from starts with these mean features."""
    sample, trace = design.sample, problem.rows.trace
    batch, discounts, stops = sample.batch, sample.discounts, 1 - sample.discounts
    constant = sample.sum_behind(sample.relevance, trace)

    def with_right_total(weights: FloatArray) -> FloatArray:
        return np.asarray(weights + constant * (1 - weights @ stops) / (constant @ stops))

    weights = with_right_total(np.zeros(len(batch)))
    gap = problem.scale * (start_features - weights @ design.phi + (weights * discounts) @ design.next_phi)
    priority = np.abs(gap)
    priority[support] = np.inf
    chosen = np.argsort(-priority)[: max(min(len(batch) // _ROWS_PER_BALANCED, _MOST_BALANCED), 1)]
    multipliers = np.zeros(len(gap))
    system = problem.A.block(chosen, chosen) + _RIDGE * len(chosen) / len(batch) * np.eye(len(chosen))
    if is_crowded(len(gap), len(batch)):
        # A share of the noise in a feature's imbalance, and next to none for those that the value uses.
        lam = _LAMBDA * np.sqrt(2 * np.log(len(gap)) / len(batch)) * weights.sum()
        found = propose_dantzig(
            np.ascontiguousarray(system.T), gap[chosen], lam, np.where(np.isin(chosen, support), _IN_USE, 1)
        )
    else:
        found = np.asarray(np.linalg.solve(system.T, gap[chosen]), np.float64)
    multipliers[chosen] = found / sample.relevance.sum()
    return with_right_total(
        weights + sample.sum_behind(sample.relevance * (design.phi @ (problem.scale * multipliers)), trace)
    )
