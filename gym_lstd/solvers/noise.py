"""The sampling noise of the residual `b - A theta`, on a few features or along a few directions."""

import numpy as np
from scipy import sparse

from gym_lstd.checks import FloatArray, IntArray, Matrix, is_sparse
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.rows import Rows, scale_rows

_POOLED_SHARE = 0.5


class RowNoise:
    """The noise as each row's own Bellman error shows it, for some columns made from the features.

    Sparse columns stay sparse: the constant feature is carried beside them and eliminated at the end.

    Args:
        phi, next_phi: the columns, in standardised units, for all of `problem.rows`.
    """

    def __init__(self, problem: Problem, phi: Matrix, next_phi: Matrix) -> None:
        rows, index = problem.rows, problem.row_numbers
        episodes = None if rows.episodes is None else rows.episodes[index]
        own = Rows(
            phi[index],
            rows.rewards[index],
            next_phi[index],
            rows.discounts[index],
            rows.weights[index],
            episodes,
            rows.trace,
        )
        centred = problem.intercept and not is_sparse(phi)
        f = own.factors(range(len(index)), own.phi.mean(axis=0) if centred else np.zeros(phi.shape[1]))
        self._factors, self._weight = f, f.weights.sum()
        # Dividing by infinity leaves out a constant that is absent, or that has no finite value.
        self._constant = (f.z0 @ f.d0 if problem.intercept else 0) or np.inf

    @classmethod
    def of_features(cls, problem: Problem, features: IntArray) -> "RowNoise":
        scale = sparse.diags_array(problem.scale[features])
        return cls(
            problem, *(side[:, features] @ scale for side in (problem.rows.phi, problem.rows.next_phi))
        )

    @classmethod
    def along(cls, problem: Problem, thetas: FloatArray) -> "RowNoise":
        coefs = (problem.scale * thetas).T
        return cls(problem, problem.rows.phi @ coefs, problem.rows.next_phi @ coefs)

    def covariance(self, columns: IntArray, theta: FloatArray) -> FloatArray:
        """Of the residual on these columns, when they have the coefficients `theta` and the others none."""
        f = self._factors
        errors = f.rewards - f.d[:, columns] @ theta
        errors = (errors - f.d0 * (f.z0 @ errors / self._constant)) / self._weight
        z = f.z[:, columns]
        terms, constant_terms, means = scale_rows(z, errors), f.z0 * errors, f.d0 @ z / self._constant
        if is_sparse(terms):
            cross = np.outer(means, constant_terms @ terms - means * (constant_terms @ constant_terms) / 2)
            return np.asarray((terms.T @ terms).toarray() - cross - cross.T)
        terms = terms - np.outer(constant_terms, means)
        return np.asarray(terms.T @ terms)


class FoldNoise:
    """The same for a merged problem, from how the residual differs between its folds.

    So few folds say little about any one feature. Their covariance is therefore averaged with one that has
    a single level of noise, pooled over all features, and the correlations that A suggests.
    """

    def __init__(self, problem: Problem, features: IntArray) -> None:
        self._problem, self._features = problem, features
        block = problem.A.block(features, features)
        values, vectors = np.linalg.eigh(block + block.T)
        shape = (vectors * np.abs(values)) @ vectors.T
        sizes = np.sqrt(problem.variance[features] / np.maximum(shape.diagonal(), np.finfo(float).eps))
        self._shape = shape * np.outer(sizes, sizes)

    def covariance(self, columns: IntArray, theta: FloatArray) -> FloatArray:
        problem, features = self._problem, self._features[columns]
        whole = np.zeros(problem.n_features)
        whole[features] = theta
        residuals = np.array([fold.test.residual(whole) for fold in problem.folds])
        deviations = (residuals - residuals.mean(axis=0)) / np.sqrt(
            len(residuals) * max(len(residuals) - 1, 1)
        )
        level = np.sum(deviations**2) / (problem.variance.sum() or 1)
        own = deviations[:, features]
        pooled = level * self._shape[np.ix_(columns, columns)]
        return np.asarray(_POOLED_SHARE * pooled + (1 - _POOLED_SHARE) * own.T @ own)
