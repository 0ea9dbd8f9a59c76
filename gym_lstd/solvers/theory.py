"""The analysis of Geist et al. (2012), computed exactly on a finite model.

Every function takes a `FiniteMDP`, a policy, `phi` with one row of features per state, gamma, and the
distribution that states are drawn from, which is the policy's stationary one by default.
"""

import math
import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, as_count, as_vector, is_sparse, require_finite
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.mdp import FiniteMDP, FinitePolicy, as_distribution
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.rows import MatrixLike, as_matrix


@dataclass(frozen=True, eq=False)
class ErrorDecomposition:
    """Two vectors over states that sum to `V - phi @ theta`.

    Attributes:
        approximation: what the features cost, which is the error of LSTD with unlimited data.
        estimation: what the residual `b - A theta` adds.
    """

    approximation: FloatArray
    estimation: FloatArray


def asymptotic_problem(
    model: FiniteMDP,
    policy: FinitePolicy,
    phi: MatrixLike,
    gamma: float,
    distribution: ArrayLike | None = None,
    *,
    standardize: bool = False,
    intercept: bool = False,
) -> Problem:
    """The limit of unlimited data: `A = phi.T D (I - gamma P) phi` and `b = phi.T D R`.

    Its rows are states, not samples, so give an estimator its `lam` instead of cross-validating.
    """
    phi = as_matrix(phi, "phi")
    if phi.shape[0] != model.n_states:
        raise InvalidInputError(f"phi has {phi.shape[0]} rows. Pass one for each of {model.n_states} states.")
    phi = phi.toarray() if is_sparse(phi) else phi.astype(np.float64)
    require_finite(phi, "phi")
    if distribution is None:
        distribution = model.stationary_distribution(policy)
    discounted, rewards = model.reward_process(policy, gamma)
    discounts = np.minimum(discounted.sum(axis=1), 1)
    return Problem(
        phi,
        rewards,
        (discounted @ phi) / np.where(discounts > 0, discounts, 1)[:, None],
        standardize=standardize,
        intercept=intercept,
        discounts=discounts,
        sample_weight=as_distribution(distribution, "distribution", model.n_states),
    )


def residual_bound(
    model: FiniteMDP,
    policy: FinitePolicy,
    phi: MatrixLike,
    gamma: float,
    distribution: ArrayLike | None = None,
    *,
    n_samples: int,
    delta: float = 0.05,
) -> float:
    """Theorem 1: with probability `1 - delta`, some lambda keeps the true `|A theta - b|_inf` below this.

    It is `2 (|theta*|_1 (1 + gamma) B + r_max) B sqrt(4 log(8 p / delta) / n)` with `B = max |phi|`,
    for n independent transitions, no standardisation and no intercept.
    """
    if not (isinstance(delta, numbers.Real) and 0 < delta < 1):
        raise InvalidInputError(f"delta is {delta!r}. Pass a probability between 0 and 1, such as 0.05.")
    problem = asymptotic_problem(model, policy, phi, gamma, distribution)
    norm = np.abs(_solve(problem.A.toarray(), problem.b, "A")).sum()
    largest = np.abs(problem.rows.phi).max()
    rate = math.sqrt(4 / as_count(n_samples, "n_samples") * math.log(8 * problem.n_features / delta))
    return float(2 * (norm * (1 + gamma) * largest + model.max_reward) * largest * rate)


def error_decomposition(
    model: FiniteMDP,
    policy: FinitePolicy,
    phi: MatrixLike,
    gamma: float,
    distribution: ArrayLike | None = None,
    *,
    theta: ArrayLike,
) -> ErrorDecomposition:
    """Theorem 3: `V - phi theta = (I - gamma Pi P)^-1 ((V - Pi V) + phi M^-1 (b - A theta))`.

    The paper prints `A theta - b`; its proof gives the sign used here.
    """
    problem = asymptotic_problem(model, policy, phi, gamma, distribution)
    phi, A, gram = problem.rows.phi, problem.A.toarray(), problem.gram.toarray()
    weighted = phi.T * problem.rows.weights
    discounted, _ = model.reward_process(policy, gamma)

    def propagate(errors: FloatArray) -> FloatArray:
        """Apply `(I - gamma Pi P)^-1`, through Woodbury's identity."""
        return np.asarray(errors + phi @ _solve(A, weighted @ (discounted @ errors), "A"))

    def expand(moments: FloatArray) -> FloatArray:
        return np.asarray(phi @ _solve(gram, moments, "The Gram matrix"))

    values = model.values(policy, gamma)
    residual = problem.residual(as_vector(theta, "theta", problem.n_features))
    return ErrorDecomposition(propagate(values - expand(weighted @ values)), propagate(expand(residual)))


def _solve(matrix: FloatArray, target: FloatArray, name: str) -> FloatArray:
    solution, _, rank, _ = np.linalg.lstsq(matrix, target)
    if rank < len(matrix):
        raise UnsupportedError(
            f"{name} is singular, and the theorem assumes it is not. "
            "Drop features that are redundant on the states that the distribution reaches."
        )
    return np.asarray(solution)
