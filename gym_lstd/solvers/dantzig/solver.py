"""Certified solutions of the Dantzig programme: the simplex method proposes, and a check or HiGHS decides."""

from contextlib import suppress
from decimal import ROUND_CEILING, Context
from itertools import product
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, as_vector
from gym_lstd.errors import InfeasibleError, InvalidInputError, SolverError
from gym_lstd.solvers.dantzig.highs import Highs, is_very_sparse
from gym_lstd.solvers.dantzig.programme import EMPTY_BASIS, MAX_VIOLATION, Basis, Programme, as_weights
from gym_lstd.solvers.dantzig.tableau import Tableau
from gym_lstd.solvers.dantzig.working_set import Engine, NoSolution, WorkingSet
from gym_lstd.solvers.operators import Operator
from gym_lstd.solvers.results import Solution
from gym_lstd.solvers.rows import MatrixLike, as_lam, as_matrix, require_finite_matrix

TINY = 16  # up to this size HiGHS needs no proposal
CONFIRMING_PIVOTS = 100  # from a certified basis, more than this is HiGHS chasing rounding errors
TOO_SINGULAR = (
    "No answer passed the check of optimality: A is too close to singular for so small a lambda. "
    "Pass a larger one, or drop nearly identical features."
)


def solve_dantzig(
    A: MatrixLike | Operator, b: ArrayLike, lam: float, weights: ArrayLike | None = None
) -> Solution:
    """Minimise `weights @ |theta|` subject to `|b - A theta|_inf <= lam`, with a certificate.

    `A` is a dense or sparse matrix of any shape, or an `Operator` such as `problem.A` or `problem.A.T`.
    """
    if not isinstance(A, Operator):
        matrix = as_matrix(A, "A").astype(np.float64, copy=False)
        require_finite_matrix(matrix, "A")
        if 0 in matrix.shape:
            raise InvalidInputError(f"A has shape {matrix.shape}. Pass at least one row and one column.")
        A = Operator.of(matrix)
    m, p = A.shape
    return Solver(Programme(A, as_vector(b, "b", m), as_weights(weights, p), np.ones(m))).solve(as_lam(lam))


def propose_dantzig(A: FloatArray, b: FloatArray, lam: float, widths: FloatArray | None = None) -> FloatArray:
    """For the library's own small programmes: a certified theta, without HiGHS's second opinion."""
    widths = np.ones(len(b)) if widths is None else widths
    return Solver(Programme(Operator.of(A), b, np.ones(A.shape[1]), widths)).propose(lam).theta


class Solver:
    """Solves one programme at a series of lambdas, each from the basis of the last."""

    def __init__(self, programme: Programme, start: Basis | None = None, highs_only: bool = False) -> None:
        self._programme = programme
        self._kinds: list[type[Engine]] = [Highs] if highs_only else [Tableau, Highs]
        if max(programme.A.shape) <= TINY or is_very_sparse(programme.A):
            self._kinds.reverse()
        self._basis = start if start is not None and _fits(start, programme) else EMPTY_BASIS
        self._search: WorkingSet | None = None

    def solve(self, lam: float) -> Solution:
        """HiGHS's optimum, started from the proposed basis; the proposal itself if that fails the check."""
        proposal = self.propose(lam)
        if proposal.certificate and proposal.certificate.solver != Highs.name:
            with suppress(SolverError):
                highs = Highs(self._programme, cast(Basis, proposal.state), CONFIRMING_PIVOTS)
                return WorkingSet(self._programme, highs).confirm(lam * self._programme.widths)
        return proposal

    def propose(self, lam: float) -> Solution:
        """A certified solution, from the simplex method if it reaches one and else from HiGHS."""
        # Below the tolerance on residuals a singular A is all noise, so going there is an optional last step.
        bounds = lam * self._programme.widths
        loose = self._loosen(bounds)
        try:
            solution = self._reach(loose)
        except NoSolution as proof:
            raise InfeasibleError(lam, self._least_feasible(proof.lam)) from None
        if self._search and (loose > bounds).any():
            search, self._search = self._search, None
            with suppress(SolverError, NoSolution):
                return search.run(bounds)
        return solution

    def _loosen(self, bounds: FloatArray) -> FloatArray:
        return np.where(self._programme.widths > 0, np.maximum(bounds, MAX_VIOLATION / 2), 0.0)

    def _reach(self, bounds: FloatArray) -> Solution:
        """Try each engine from the last basis, and then from none."""
        starts = [self._basis, EMPTY_BASIS] if len(self._basis.rows) else [EMPTY_BASIS]
        for kind, start in product(self._kinds, starts):
            search, self._search = self._search, None
            with suppress(SolverError):
                if search is None or not isinstance(search.engine, kind):
                    search = WorkingSet(self._programme, kind(self._programme, start))
                solution = search.run(bounds)
                self._search, self._basis = search, cast(Basis, solution.state)
                return solution
        raise SolverError(TOO_SINGULAR)

    def _least_feasible(self, lam: float) -> float:
        """Raise lambda from one proven bound to the next, rounded up to print, until a solution exists."""
        for _ in range(100):
            if lam == np.inf:
                raise InvalidInputError(
                    "The equations of the unpenalized features conflict. Leave fewer of them unpenalized."
                )
            lam = float(Context(prec=6, rounding=ROUND_CEILING).create_decimal(lam * (1 + 1e-9)))
            self._basis = EMPTY_BASIS  # as the caller's next attempt will start
            try:
                self._reach(self._loosen(lam * self._programme.widths))
                return lam
            except NoSolution as proof:
                lam = proof.lam
        raise SolverError(TOO_SINGULAR)


def _fits(basis: Basis, programme: Programme) -> bool:
    return len(basis.rows) == len(basis.columns) and bool((programme.weights[basis.columns] < np.inf).all())
