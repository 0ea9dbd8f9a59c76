"""The Dantzig-LSTD estimator."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.solvers.adaptive import Blend
from gym_lstd.solvers.dantzig.programme import Basis, Programme, as_weights
from gym_lstd.solvers.dantzig.solver import Solver
from gym_lstd.solvers.estimator import Estimator, check_arguments
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.results import Fit, Solution


@dataclass(frozen=True, eq=False)
class DantzigLSTD(Estimator):
    """Minimise `|theta|_1` subject to `|b - A theta|_inf <= lam`.

    Equation 3 of Geist, Scherrer, Lazaric and Ghavamzadeh, "A Dantzig Selector Approach to Temporal
    Difference Learning" (2012). Every fit carries a `Certificate` of optimality.

    Args:
        lam: the bound on the residual; None chooses it from the data.
        adaptive: our extension, not in the paper, which reweights, prunes and refits. Its fits carry no
            certificate. See `gym_lstd.solvers.adaptive`.
        weights: a weight on each standardised `|theta_j|`, from 0 up. Infinity leaves the feature out.
        unpenalized: features, by number, that cost nothing and whose equations hold exactly.
        highs_only: solve with HiGHS alone, without the parametric simplex. Same answer, slower.
        criterion, n_jobs: as for every `Estimator`.
    """

    adaptive: bool = False
    _: KW_ONLY
    weights: ArrayLike | None = None
    unpenalized: ArrayLike = ()
    highs_only: bool = False

    def fit(self, problem: Problem, warm_start: Fit | None = None) -> Fit:
        if self.adaptive:
            check_arguments(problem, warm_start)
            return self._blend(problem).fit(warm_start)
        return super().fit(problem, warm_start)

    def lam_max(self, problem: Problem) -> float:
        free = self.unpenalized_features(problem)
        theta = np.zeros(problem.n_features)
        theta[free] = np.linalg.lstsq(problem.A.block(free, free), problem.b[free])[0]
        return float(np.abs(problem.residual(theta)).max())

    def solve_path(self, problem: Problem, lams: FloatArray, start: Fit | None = None) -> Iterator[Solution]:
        if self.adaptive:
            return self._blend(problem).solve_path(lams, start)
        return map(self._solver(problem, start).propose, lams)

    def solve(self, problem: Problem, lam: float, start: Fit | None = None) -> Solution:
        return self._solver(problem, start).solve(lam)

    def _blend(self, problem: Problem) -> Blend:
        def plain(weights: FloatArray, unpenalized: IntArray) -> DantzigLSTD:
            return replace(self, adaptive=False, weights=weights, unpenalized=unpenalized)

        weights = as_weights(self.weights, problem.n_features)
        return Blend(problem, plain, weights, self.unpenalized_features(problem))

    def _solver(self, problem: Problem, start: Fit | None) -> Solver:
        weights, widths = as_weights(self.weights, problem.n_features), np.ones(problem.n_features)
        free = self.unpenalized_features(problem)
        weights[free] = widths[free] = 0
        basis = start.state if start is not None and isinstance(start.state, Basis) else None
        return Solver(Programme(problem.A, problem.b, weights, widths), basis, self.highs_only)

    def unpenalized_features(self, problem: Problem) -> IntArray:
        """The numbers of the unpenalised features."""
        try:
            chosen = np.atleast_1d(self.unpenalized)
            return np.unique(np.arange(problem.n_features)[chosen if chosen.size else []])
        except IndexError as error:
            raise InvalidInputError(
                f"unpenalized is {self.unpenalized!r}. Pass feature numbers below {problem.n_features}."
            ) from error
