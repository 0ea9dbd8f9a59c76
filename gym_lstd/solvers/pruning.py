"""Backward elimination for LSTD: drop features until every coefficient left stands out from its noise."""

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.solvers.noise import FoldNoise, RowNoise
from gym_lstd.solvers.problem import Problem

_SMALLEST_PIVOT = 1e-8


def prune(problem: Problem, features: IntArray, thresholds: FloatArray) -> tuple[IntArray, FloatArray]:
    """Those of `features` whose squared t-statistics reach their thresholds, and LSTD's solution on them.

    LSTD is a regression with the features as instruments, so its covariance is that regression's sandwich,
    which lets the noise differ from state to state.
    """
    n, A, b = problem.n_samples, problem.A.block(features, features), problem.b[features]
    noise = RowNoise.of_features(problem, features) if problem.has_rows else FoldNoise(problem, features)
    kept = _independent(A, np.sqrt(problem.variance[features]))[: n // 2]
    while len(kept):
        inverse = np.asarray(np.linalg.inv(A[np.ix_(kept, kept)]), dtype=np.float64)
        theta = inverse @ b[kept]
        covariance = inverse @ noise.covariance(kept, theta) @ inverse.T * (n / (n - len(kept)))
        # Dropping many columns changes the residuals, which must then be measured again.
        survivors = _eliminate(inverse, theta, covariance, thresholds[kept], max(n // 40, 1))
        if survivors.all():
            return features[kept], theta
        kept = kept[survivors]
    return kept, np.zeros(0)


def _independent(A: FloatArray, sizes: FloatArray) -> IntArray:
    """Columns on which A is regular, found by elimination with the largest pivot first."""
    sizes = np.where(sizes > 0, sizes, 1)
    rest, chosen = A / np.outer(sizes, sizes), []
    for _ in sizes:
        best = int(np.abs(rest.diagonal()).argmax())
        if abs(rest[best, best]) < _SMALLEST_PIVOT:
            break
        rest -= np.outer(rest[:, best], rest[best] / rest[best, best])
        chosen.append(best)
    return np.array(chosen, dtype=np.int64)


def _eliminate(
    inverse: FloatArray, theta: FloatArray, covariance: FloatArray, thresholds: FloatArray, most: int
) -> BoolArray:
    """Drop up to `most` columns, weakest first, updating the solution and its covariance by rank one."""
    alive = np.ones(len(theta), dtype=np.bool_)
    for _ in range(most):
        needed = thresholds * covariance.diagonal()
        failing = np.flatnonzero(alive & (theta**2 < needed))
        if not len(failing):
            break
        j = failing[np.argmin(theta[failing] ** 2 / needed[failing])]
        shift = inverse[:, j] / inverse[j, j]
        theta, inverse = theta - shift * theta[j], inverse - np.outer(shift, inverse[j])
        covariance = covariance - np.outer(shift, covariance[j])
        covariance -= np.outer(covariance[:, j], shift)
        alive[j] = False
    return alive
