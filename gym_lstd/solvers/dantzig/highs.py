"""HiGHS on a working set of the programme's rows and columns."""

from threading import Event, Thread
from time import sleep
from typing import Any, TypeAlias

import highspy
import numpy as np
from scipy import linalg, sparse

from gym_lstd.checks import BoolArray, FloatArray, IntArray, Matrix, is_sparse
from gym_lstd.errors import SolverError
from gym_lstd.solvers.dantzig.programme import Basis, Point, Programme, Ray
from gym_lstd.solvers.operators import Operator

Model: TypeAlias = Any  # highspy's stubs lack several of its methods
Status, Position = highspy.HighsModelStatus, highspy.HighsBasisStatus
OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-8,
    "dual_feasibility_tolerance": 1e-8,
}
MAGNIFY = 100.0  # HiGHS's tolerances are absolute; at this size they are well inside the certificate's
QUICK_SECONDS = 0.2
QUICK_ENTRIES = 100_000  # a larger model can overrun a time limit by seconds, while it factorises
PIVOTS_PER_VARIABLE = 100
FACTORED_FROM = 150
POSITIONS = np.array([Position.kLower, Position.kBasic, Position.kUpper], dtype=object)


class Highs:
    """The model has a ranged row per row of the working set, and a column for each sign of a coefficient.

    Free columns and equations follow them. These carry the rank-one term, so that a sparse A stays sparse.
    """

    name = "highs"

    def __init__(self, programme: Programme, basis: Basis, max_pivots: int | None = None) -> None:
        self._programme, self._basis, self._max_pivots = programme, basis, max_pivots
        self._sets = [basis.rows, basis.columns]
        self._model: Model | None = None

    def basis(self) -> Basis:
        return self._basis

    def spare(self, transposed: bool) -> IntArray:
        """The rows (or columns) of A in the working set but not in the basis."""
        basic = self._basis.columns if transposed else self._basis.rows
        return np.setdiff1d(self._sets[transposed], basic, assume_unique=True)

    def exchange(self, transposed: bool, leaving: IntArray, entering: IntArray) -> None:
        """Drop spare rows (or columns) of A from the working set, and add others."""
        self._sets[transposed] = np.append(np.setdiff1d(self._sets[transposed], leaving), entering)
        self.refactorise()

    def refactorise(self) -> None:
        self._model = None

    def optimise(self, bounds: FloatArray, point: Point) -> Point | Ray:
        """Solve on the working set, from the last basis."""
        programme, (rows, columns) = self._programme, self._sets
        theta, dual = np.zeros_like(point.theta), np.zeros_like(point.dual)
        b, bound = MAGNIFY * programme.b[rows], MAGNIFY * bounds[rows]
        model, self._model = self._model or self._build(), None
        _check(model.changeRowsBounds(len(rows), np.arange(len(rows)), b - bound, b + bound))
        status = _run(
            model, self._max_pivots or PIVOTS_PER_VARIABLE * (model.getNumRow() + model.getNumCol())
        )
        if status == Status.kInfeasible:
            dual[rows] = model.getDualRay()[2][: len(rows)]
            if dual.any():
                return Ray(dual)
        if status != Status.kOptimal:
            raise SolverError(f"HiGHS ended with the status '{model.modelStatusToString(status)}'.")
        solution = model.getSolution()
        halves = np.reshape(solution.col_value[: 2 * len(columns)], (2, -1))
        theta[columns] = (halves[0] - halves[1]) / MAGNIFY
        dual[rows] = solution.row_dual[: len(rows)]
        self._model, self._basis = (
            model,
            self._read_basis(model, np.array(solution.row_value[: len(rows)]) < b),
        )
        return programme.point(theta, dual)

    def start(self, bounds: FloatArray, point: Point) -> Point:
        """The optimum on the first basis alone, which shows what rows and columns a warm start lacks."""
        outcome = self.optimise(bounds, point)
        return outcome if isinstance(outcome, Point) else point

    def _matrix(self) -> Matrix:
        """`[[M, u], [v, I]]`, such that the working set's block of A is `M - u @ v`."""
        A, (rows, columns) = self._programme.A, self._sets
        least = FACTORED_FROM * (10 if is_sparse(A.core) else 1)
        if not least <= len(self._basis.rows) == len(rows) == len(columns) or is_very_sparse(A):
            return A.bordered(rows, columns)
        # HiGHS is slow to factorise a dense basis, and deaf meanwhile. In this form it is triangular already.
        lower, upper = linalg.lu(A.block(rows, columns), permute_l=True)
        sizes = np.sqrt(np.abs(upper).max(axis=1)) + 1e-100
        lower, upper = sparse.csc_array(-lower * sizes), sparse.csc_array(upper / sizes[:, None])
        return sparse.block_array([[None, lower], [upper, sparse.eye_array(len(rows))]], format="csc")

    def _build(self) -> Model:
        programme, (rows, columns), matrix = self._programme, self._sets, self._matrix()
        m, n, border = matrix.shape[0], len(columns), matrix.shape[0] - len(rows)
        if is_sparse(matrix):
            starts, index, entries = matrix.indptr, matrix.indices, matrix.data
        else:
            starts, index, entries = (
                np.arange(0, matrix.size + 1, m),
                np.arange(matrix.size) % m,
                matrix.ravel("F"),
            )
        model = highspy.Highs()
        for option in OPTIONS.items():
            _check(model.setOptionValue(*option))
        _check(model.addRows(m, np.zeros(m), np.zeros(m), 0, [], [], []))
        weights = programme.weights[columns]
        for first, costs, sign, least in (
            (0, weights, 1, 0),
            (0, weights, -1, 0),
            (n, np.zeros(border), 1, -np.inf),
        ):
            count, own = len(costs), slice(starts[first], starts[first + len(costs)])
            bounds = np.full(count, least, dtype=np.float64), np.full(count, np.inf)
            data = starts[first : first + count] - own.start, index[own], sign * entries[own]
            _check(model.addCols(count, costs, *bounds, own.stop - own.start, *data))

        row_signs, column_signs = (np.zeros(size, dtype=np.int64) for size in programme.A.shape)
        row_signs[self._basis.rows] = self._basis.row_signs
        column_signs[self._basis.columns] = self._basis.column_signs
        basic = np.concatenate([column_signs[columns] > 0, column_signs[columns] < 0, np.ones(border)])
        start = highspy.HighsBasis()
        start.col_status = list(POSITIONS[basic.astype(np.int64)])
        start.row_status = list(POSITIONS[np.append(1 - row_signs[rows], np.zeros(border, np.int64))])
        start.valid, start.alien = True, len(self._basis.rows) != len(self._basis.columns)
        _check(model.setBasis(start))
        return model

    def _read_basis(self, model: Model, below: BoolArray) -> Basis:
        rows, columns = self._sets
        basic = model.getBasicVariables()[1]
        tight = np.delete(np.arange(len(rows)), -1 - basic[(basic < 0) & (basic >= -len(rows))])
        halves, used = np.divmod(basic[(basic >= 0) & (basic < 2 * len(columns))], max(len(columns), 1))
        return Basis(rows[tight], np.where(below[tight], 1.0, -1.0), columns[used], 1.0 - 2 * halves)


def is_very_sparse(A: Operator) -> bool:
    """Whether HiGHS's sparse factors beat a dense table, as they do on large one-hot problems."""
    return bool(is_sparse(A.core) and A.shape[1] > 600 and A.core.nnz < 16 * A.shape[1])


def _run(model: highspy.Highs, budget: int) -> highspy.HighsModelStatus:
    """HiGHS does not hear Ctrl-C, so only a quick run is made in the caller's thread."""
    _check(model.setOptionValue("simplex_iteration_limit", budget))
    if model.getNumNz() < QUICK_ENTRIES:
        _check(model.setOptionValue("time_limit", model.getRunTime() + QUICK_SECONDS))
        model.run()
        if model.getModelStatus() != Status.kTimeLimit:
            return model.getModelStatus()
    _check(model.setOptionValue("time_limit", np.inf))
    _run_in_thread(model)
    return model.getModelStatus()


def _run_in_thread(model: Model) -> None:
    """Ctrl-C ends the wait at once, and HiGHS stops at its next pivot, on a model that nobody keeps."""
    abandoned = Event()
    model.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
    # Not a daemon: a process that ends while HiGHS runs is aborted.
    worker = Thread(target=model.run)
    try:
        worker.start()
        while worker.is_alive():
            sleep(0.002)
    finally:
        abandoned.set()
    model.cbSimplexInterrupt.clear()


def _check(status: highspy.HighsStatus) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the model.")
