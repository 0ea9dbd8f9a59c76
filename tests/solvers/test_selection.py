from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.solver.reference import dense_system, textbook
from gym_lstd.errors import InfeasibleError, UnsupportedError
from gym_lstd.solvers import J1, J2, CrossValidation, DantzigLSTD, Estimator, Problem, Solution
from gym_lstd.solvers.estimator import GRID
from gym_lstd.solvers.selection import search


@pytest.mark.parametrize("criterion", [J1, J2], ids=["J1", "J2"])
def test_criteria_follow_the_papers_equations(transitions, criterion):
    rows, options = transitions(50, 12), (0.9, None, False, False)
    fit = DantzigLSTD(criterion=criterion).fit(Problem(*rows, *options))
    scores = []
    for held_out in np.arange(50) // 10 == np.arange(5)[:, None]:
        theta = textbook(*dense_system(*(m[~held_out] for m in rows), *options)[:2], fit.lam)
        A, b, _ = dense_system(*(m[held_out] if criterion is J1 else m for m in rows), *options)
        scores.append(np.abs(A @ theta - b).max())
    assert fit.curve.scores.min() == pytest.approx(np.mean(scores))
    assert fit.lam == fit.curve.best_lam


def test_the_default_fit_finds_a_sparse_value_and_stops_early(transitions):
    fit = DantzigLSTD().fit(Problem(*transitions(200, 300), 0.9))
    assert set(np.argsort(-np.abs(fit.theta))[:3]) == {0, 1, 2}
    assert fit.curve.lams[-1] > fit.lam / 10


def test_the_grid_goes_all_the_way_down_on_noiseless_data():
    states = np.eye(6)[np.arange(601) % 6]
    fit = DantzigLSTD().fit(Problem(states[:-1], states[:-1, 0], states[1:], 0.99))
    assert_allclose(fit.predict(np.eye(6)), 0.99 ** (-np.arange(6) % 6) / (1 - 0.99**6), rtol=1e-6)


@pytest.mark.parametrize(
    ("score", "best", "most_read"),
    [
        (lambda lam: lam + 0.01 / lam, 0.1, 13),
        (lambda lam: lam, GRID[-1], len(GRID)),
        (lambda lam: max(lam, 0.1), 0.1, 19),
        (lambda lam: 0.5 if 0.2 < lam < 0.25 else lam + 0.0001 / lam, 0.01, 17),
        (lambda lam: np.nan if lam > 0.5 else lam + 0.01 / lam - 1, 0.1, 15),
    ],
    ids=["turns up", "keeps falling", "levels off", "one bump", "undefined and negative"],
)
def test_the_search_stops_once_going_lower_cannot_pay(score, best, most_read):
    curve = search(GRID, map(score, GRID))
    assert curve.best_lam == pytest.approx(best)
    assert len(curve.lams) <= most_read


def test_the_search_ends_where_a_fold_has_no_solution():
    def scores():
        yield from (3.0, 2.0)
        raise InfeasibleError(GRID[2], GRID[1])

    assert search(GRID, scores()).best_lam == GRID[1]


def test_paths_keep_the_callers_order(transitions):
    problem, lams = Problem(*transitions(60, 30), 0.9), [0.05, 10, 0.2, 0.05]
    path = DantzigLSTD().path(problem, lams)
    assert list(path.lams) == lams
    fits = [DantzigLSTD(lam).fit(problem) for lam in lams]
    assert_allclose(path.coefs, [fit.coef for fit in fits], atol=1e-9)
    assert_allclose(path.intercepts, [fit.intercept for fit in fits], atol=1e-8)


def test_a_new_estimator_needs_only_its_path_and_is_read_lazily(transitions):
    solved = []

    @dataclass(frozen=True)
    class Shrunk(Estimator):
        def lam_max(self, problem):
            return 1.0

        def solve_path(self, problem, lams, start=None):
            for lam in lams:
                solved.append(lam)
                yield Solution((1 - lam) * np.linalg.solve(problem.A.toarray(), problem.b))

    problem = Problem(*transitions(100, 4), 0.9)
    fit = Shrunk(criterion=CrossValidation(lambda fold, fit: 1 + abs(fit.lam - 0.1))).fit(problem)
    assert fit.lam == pytest.approx(0.1)
    assert_allclose(fit.coef, 0.9 * DantzigLSTD(0).fit(problem).coef)
    assert len(solved) == 5 * len(fit.curve.lams) + 1 < 5 * len(GRID)


def test_one_transition_cannot_choose_lambda():
    with pytest.raises(UnsupportedError, match="give lam"):
        DantzigLSTD().fit(Problem([[1.0]], [1], [[0.5]], 0.9))
