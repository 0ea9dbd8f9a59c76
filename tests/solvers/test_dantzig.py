import _thread
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks.solver import fuzz
from benchmarks.solver.problems import chain, rbfs, taxi
from benchmarks.solver.reference import dense_system, textbook
from gym_lstd.errors import InfeasibleError, InvalidInputError, SolverError, UnsupportedError
from gym_lstd.solvers import DantzigLSTD, Problem, solve_dantzig
from gym_lstd.solvers.dantzig import highs, tableau, working_set
from gym_lstd.solvers.dantzig.programme import EMPTY_BASIS, Programme
from gym_lstd.solvers.operators import Operator


def norm(theta):
    return np.abs(theta).sum()


def assert_optimal(A, b, fit, tolerance=1e-6):
    """Weak duality, on a matrix that the library has not touched."""
    dual = fit.certificate.dual
    assert norm(fit.theta) > 0
    assert np.abs(b - A @ fit.theta).max() <= fit.lam + 1e-8 * np.abs(b).max()
    assert np.abs(dual @ A).max() <= 1 + tolerance
    assert b @ dual - fit.lam * norm(dual) >= (1 - tolerance) * norm(fit.theta)


@pytest.mark.parametrize("highs_only", [False, True])
@pytest.mark.parametrize(("n", "p"), [(40, 8), (300, 40), (60, 200)])
def test_fit_is_highs_optimum_and_agrees_with_linprog(n, p, highs_only):
    arguments = chain(n, p)
    A, b, scale = dense_system(*arguments)
    fit = DantzigLSTD(0.02, highs_only=highs_only).fit(Problem(*arguments))
    assert fit.certificate.solver == "highs"
    assert norm(fit.theta) == pytest.approx(norm(textbook(A, b, 0.02)), rel=1e-7)
    assert fit.certificate.objective == pytest.approx(norm(fit.theta))
    assert fit.residual == pytest.approx(0.02)
    assert_allclose(fit.coef, scale * fit.theta)
    assert_optimal(A, b, fit)


def test_highs_confirms_a_large_ill_conditioned_basis():
    arguments = rbfs("CartPole-v1", 2000, 300)
    fit = DantzigLSTD(1e-4).fit(Problem(*arguments))
    assert len(fit.support) > highs.FACTORED_FROM
    assert fit.certificate.solver == "highs"
    assert_optimal(*dense_system(*arguments)[:2], fit)


def test_gamma_zero_on_orthonormal_features_is_soft_thresholding():
    rng = np.random.default_rng(0)
    x, y = np.linalg.qr(rng.normal(size=(50, 30)))[0] * 50**0.5, rng.normal(size=50)
    fit = DantzigLSTD(0.1).fit(Problem(x, y, rng.normal(size=x.shape), 0, standardize=False, intercept=False))
    assert 0 < len(fit.support) < 30
    assert_allclose(fit.coef, x.T @ y / 50 - np.clip(x.T @ y / 50, -0.1, 0.1), atol=1e-12)


@pytest.mark.parametrize(
    ("make", "lowest"),
    [(lambda: rbfs("Pendulum-v1", 2000, 300), 1e-6), (lambda: chain(100, 3000), 1e-3)],
    ids=["correlated", "wide"],
)
def test_the_simplex_method_finishes_hard_paths_unaided(make, lowest):
    arguments = make()
    A, b, _ = dense_system(*arguments)
    for fit in DantzigLSTD().path(Problem(*arguments), np.abs(b).max() * np.geomspace(0.5, lowest, 7)).fits:
        assert fit.certificate.solver == "simplex"
        assert_optimal(A, b, fit, 1e-4)


def test_a_crowd_of_columns_sends_the_search_back_to_its_last_basis(monkeypatch):
    returns, go_back = [], working_set.WorkingSet._go_back
    monkeypatch.setattr(working_set.WorkingSet, "_go_back", lambda *a: returns.append(go_back(*a)))
    arguments = rbfs("Pendulum-v1", 1200, 1200)
    A, b, _ = dense_system(*arguments)
    for fit in DantzigLSTD().path(Problem(*arguments), np.abs(b).max() * np.array([0.5, 0.01])).fits:
        assert fit.certificate.solver == "simplex"
        assert_optimal(A, b, fit)
    assert returns


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_array.toarray], ids=["sparse", "dense"])
def test_large_one_hot_problems(kind):
    phi, rewards, next_phi, *rest = taxi(4000)
    seen = np.unique(phi.indices)[:700]
    arguments = (kind(phi[:, seen]), rewards, kind(next_phi[:, seen]), *rest)
    A, b, _ = dense_system(*arguments)
    problem = Problem(*arguments)
    assert sparse.issparse(problem.A.core)
    for fit in DantzigLSTD().path(problem, [0.1, 1e-3, 0]).fits:
        assert_optimal(A, b, fit)


def test_a_slice_of_the_generated_problems():
    outcomes = {seed: fuzz.check(seed)[1] for seed in range(5000, 5210)}
    assert not [seed for seed, outcome in outcomes.items() if outcome == "wrong"]
    assert list(outcomes.values()).count("agrees") > 190


@given(seed=st.integers(0, 10**6), m=st.integers(1, 40), p=st.integers(1, 40), share=st.floats(0, 1.2))
def test_bare_programmes_of_any_shape(seed, m, p, share):
    rng = np.random.default_rng(seed)
    A, weights = rng.integers(-2, 3, (m, p)).astype(float), rng.integers(1, 4, p)
    b = A @ rng.integers(-1, 2, p)
    lam = share * np.abs(b).max()
    theta = solve_dantzig(sparse.csr_array(A) if seed % 2 else A, b, lam, weights).theta
    assert np.abs(A @ theta - b).max() <= lam + 1e-7
    assert weights @ np.abs(theta) == pytest.approx(weights @ np.abs(textbook(A, b, lam, weights)), abs=1e-6)


def test_the_transposed_programme(transitions):
    problem = Problem(*transitions(40, 60), 0.9)
    target = problem.A.rows(np.array([0]))[0]
    expected = textbook(problem.A.toarray().T, target + 0.05, 0.2)
    assert norm(solve_dantzig(problem.A.T, target + 0.05, 0.2).theta) == pytest.approx(norm(expected))


@pytest.mark.parametrize("factor", [1e-9, 1e7])
@pytest.mark.parametrize("lam", [None, 0.03])
def test_scaled_rewards_give_the_scaled_answer(factor, lam):
    phi, rewards, next_phi, gamma = chain(100, 60)
    plain = DantzigLSTD(lam).fit(Problem(phi, rewards, next_phi, gamma))
    scaled = DantzigLSTD(lam and lam * factor).fit(Problem(phi, rewards * factor, next_phi, gamma))
    assert len(plain.support)
    assert_allclose(scaled.coef / factor, plain.coef, atol=1e-9)


@pytest.mark.parametrize("p", [8, 50])
def test_weights_left_out_and_unpenalized_features(transitions, p):
    problem = Problem(*transitions(80, p), 0.9)
    A, weights = problem.A.toarray(), np.random.default_rng(0).uniform(0.2, 3, p)
    weights[0] = np.inf
    estimator = DantzigLSTD(0.9, weights=weights, unpenalized=[1, 5])
    fit = estimator.fit(problem)
    assert fit.theta[0] == 0
    assert_allclose(problem.residual(fit.theta)[[1, 5]], 0, atol=1e-10)
    bounds = np.full(p, 0.9)
    weights[[1, 5]] = bounds[[1, 5]] = 0
    expected = textbook(A[:, 1:], problem.b, bounds, weights[1:])
    assert weights[1:] @ np.abs(fit.theta[1:]) == pytest.approx(weights[1:] @ np.abs(expected))
    top = estimator.lam_max(problem)
    at_top, below = DantzigLSTD(unpenalized=[1, 5]).path(problem, [1.0001 * top, 0.99 * top]).fits
    assert list(at_top.support) == [1, 5]
    assert len(below.support) > 2


@pytest.mark.parametrize("highs_only", [False, True])
def test_warm_starts_change_the_work_and_not_the_answer(transitions, monkeypatch, highs_only):
    phi, rewards, next_phi = transitions(100, 150)
    estimator, problem = DantzigLSTD(0.02, highs_only=highs_only), Problem(phi, rewards, next_phi, 0.9)
    near = estimator.fit(Problem(phi, rewards, next_phi, 0.899))
    far = estimator.fit(Problem(*transitions(100, 150, seed=1), 0.5))
    pivots, run = [], tableau.dual_simplex
    monkeypatch.setattr(tableau, "dual_simplex", lambda *a: pivots.append((out := run(*a))[0]) or out)
    work = []
    for start in None, near, far:
        assert_optimal(problem.A.toarray(), problem.b, estimator.fit(problem, warm_start=start))
        work.append(sum(pivots))
        pivots.clear()
    assert work == [0, 0, 0] if highs_only else work[1] < work[0] / 5


def test_a_warm_start_whose_basis_has_become_singular(transitions):
    phi, rewards, next_phi = transitions(100, 30)
    start = DantzigLSTD(0.01).fit(Problem(phi, rewards, next_phi, 0.9))
    phi[:, 10:] = next_phi[:, 10:] = 1
    problem = Problem(phi, rewards, next_phi, 0.9)
    assert_optimal(problem.A.toarray(), problem.b, DantzigLSTD(0.01).fit(problem, start))


def test_highs_takes_over_when_the_simplex_method_stalls(transitions, monkeypatch):
    monkeypatch.setattr(tableau, "BATCHES_PER_VARIABLE", 0)
    problem = Problem(*transitions(100, 40), 0.9)
    for fit in DantzigLSTD().path(problem, [0.1, 0.01]).fits:
        assert fit.certificate.solver == "highs"
        assert_optimal(problem.A.toarray(), problem.b, fit)


def test_a_wrong_point_is_never_returned(transitions, monkeypatch):
    point = Programme.point
    monkeypatch.setattr(Programme, "point", lambda self, theta, dual: point(self, theta, 0 * dual))
    with pytest.raises(SolverError, match="check of optimality"):
        DantzigLSTD(0.1).fit(Problem(*transitions(100, 20), 0.9))


@pytest.mark.parametrize(
    ("theta", "dual", "optimal"),
    [
        ([1, 0], [1, 0], True),
        ([0.99, 0], [1, 0], False),
        ([1.01, 0], [1, 0], False),
        ([1.5, 0], [1.5, 0], False),
    ],
    ids=["optimal", "infeasible", "gap", "dual infeasible"],
)
def test_each_part_of_the_certificate(theta, dual, optimal):
    programme = Programme(Operator.of(np.eye(2)), np.array([1.0, 0.2]), np.ones(2), np.ones(2))
    point = programme.point(np.array(theta) / 2, np.array(dual, dtype=float))
    assert (programme.certify(point, np.full(2, 0.5), "test", EMPTY_BASIS) is not None) == optimal


def test_work_cut_into_slices_reaches_the_same_optimum(transitions, monkeypatch):
    monkeypatch.setattr(highs, "QUICK_SECONDS", 1e-4)
    monkeypatch.setattr(tableau, "ENTRIES_PER_SLICE", 0)
    monkeypatch.setattr(tableau, "MAX_DRIFT", -1)  # refactorise whenever allowed
    problem = Problem(*transitions(100, 120), 0.9)
    for highs_only, solver in (False, "simplex"), (True, "highs"):
        fit = DantzigLSTD(highs_only=highs_only).path(problem, [0.02, 0.005]).fits[1]
        assert fit.certificate.solver == solver
        assert_optimal(problem.A.toarray(), problem.b, fit)


def test_ctrl_c_does_not_wait_for_highs(transitions, monkeypatch, request):
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    released, outcomes = threading.Event(), []

    def deaf_run(model):
        assert threading.current_thread() is not threading.main_thread()
        _thread.interrupt_main()
        outcomes.append(released.wait(10))

    monkeypatch.setattr(highs, "QUICK_ENTRIES", 0)
    monkeypatch.setattr(highs.highspy.Highs, "run", deaf_run)
    with pytest.raises(KeyboardInterrupt):
        DantzigLSTD(0.01, highs_only=True).fit(Problem(*transitions(50, 20), 0.9))
    assert not outcomes
    released.set()


@pytest.mark.parametrize("padding", [0, 30])
def test_infeasible_lambda_names_the_least_that_works(padding):
    A, b = np.eye(2 + padding), np.append([1.0, 5 / 3], np.ones(padding))
    A[:2, :2] = 1
    with pytest.raises(InfeasibleError, match=r"0\.333334") as caught:
        solve_dantzig(A, b, 0.1)
    assert solve_dantzig(A, b, caught.value.min_lam).theta[:2].sum() == pytest.approx(4 / 3, rel=1e-5)


def test_constant_and_duplicate_columns_change_no_prediction(transitions):
    phi, rewards, next_phi = transitions(100, 10)

    def padded(m):
        return np.column_stack([m, m, np.full(100, 0.1), np.zeros(100)])

    for lam in 0, 0.05:
        plain = DantzigLSTD(lam).fit(Problem(phi, rewards, next_phi, 0.9))
        fit = DantzigLSTD(lam).fit(Problem(padded(phi), rewards, padded(next_phi), 0.9))
        assert_allclose(fit.predict(padded(phi)), plain.predict(phi), atol=1e-7)


@pytest.mark.parametrize("reward", [0, 1, 0.1])
@pytest.mark.parametrize("lam", [None, 0, 0.1])
def test_constant_rewards_give_a_constant_value(transitions, reward, lam):
    phi, _, next_phi = transitions(50, 80)
    fit = DantzigLSTD(lam).fit(Problem(phi, np.full(50, reward), next_phi, 0.9))
    assert not len(fit.support)
    assert fit.intercept == pytest.approx(10 * reward)


def test_gamma_one_needs_a_terminated_transition():
    steps, terminated = np.eye(11), np.arange(10) == 9
    rows = steps[:-1], np.ones(10), steps[1:], 1.0
    assert_allclose(DantzigLSTD(0).fit(Problem(*rows, terminated)).predict(steps[:-1]), np.arange(10, 0, -1))
    assert DantzigLSTD().fit(Problem(*rows, terminated)).curve is not None
    for lam in None, 0.1:
        with pytest.raises(UnsupportedError, match="gamma = 1"):
            DantzigLSTD(lam).fit(Problem(*rows))


def test_too_large_a_support_is_refused(transitions, monkeypatch):
    monkeypatch.setattr(working_set, "MAX_SUPPORT", 20)
    with pytest.raises(UnsupportedError, match="larger lam"):
        DantzigLSTD(1e-3).fit(Problem(*transitions(100, 400), 0.9))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda problem: DantzigLSTD(-1), "lam is -1"),
        (lambda problem: DantzigLSTD(np.nan), "lam is nan"),
        (lambda problem: DantzigLSTD(criterion="J2"), "J1 or J2"),
        (lambda problem: DantzigLSTD(0.1).fit(np.ones((3, 3))), "Expected a Problem"),
        (lambda problem: DantzigLSTD(0.1).fit(problem, np.ones(4)), "warm_start"),
        (lambda problem: DantzigLSTD(0.1, weights=[1, 1]).fit(problem), "4 numbers"),
        (lambda problem: DantzigLSTD(0.1, weights=[1, 1, -1, 1]).fit(problem), "from 0 up"),
        (lambda problem: DantzigLSTD(0.1, unpenalized=[4]).fit(problem), "below 4"),
        (lambda problem: DantzigLSTD().path(problem, []), "empty"),
        (lambda problem: next(DantzigLSTD().iter_path(problem, [0.1, 0.2])), "decrease"),
        (lambda problem: DantzigLSTD(0.1).fit(problem).predict(np.ones((2, 3))), "3 features"),
        (lambda problem: DantzigLSTD(0.1).fit(problem).predict([[1, 1, 1, np.nan]]), "NaN"),
        (lambda problem: solve_dantzig([[np.inf]], [1], 0.1), "A holds NaN"),
        (lambda problem: solve_dantzig(np.eye(2), [1], 0.1), "b has shape"),
    ],
)
def test_bad_arguments_are_named(transitions, call, message):
    with pytest.raises(InvalidInputError, match=message):
        call(Problem(*transitions(20, 4), 0.9))


def test_fits_repeat_and_survive_pickling(transitions):
    rows = transitions(60, 100)
    first, second = (DantzigLSTD(0.05).fit(Problem(*rows, 0.9)) for _ in range(2))
    assert_array_equal(pickle.loads(pickle.dumps(first)).predict(rows[0]), second.predict(rows[0]))


def test_the_solvers_import_beside_scipys_own_highs_and_without_scikit_learn():
    code = (
        "import sys, scipy.optimize; scipy.optimize.linprog([1]); import gym_lstd.solvers as s;"
        "assert abs(s.solve_dantzig([[1]], [2], 0.5).theta[0] - 1.5) < 1e-9;"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
