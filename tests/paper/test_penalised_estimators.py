import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge, lars_path

from gym_lstd.errors import InvalidInputError
from gym_lstd.solvers import L1LSTD, L1PBR, L21LSTD, L22LSTD, LSTD, DantzigLSTD, LassoTD, Problem, RidgeLSTD

ESTIMATORS = [RidgeLSTD(), L22LSTD(projection_lam=0), L1PBR(), L21LSTD(projection_lam=0), L1LSTD(), LassoTD()]
SHAPES = [(60, 12), (25, 40)]


def name(estimator):
    return type(estimator).__name__


def assert_subgradient(theta, pull, lam):
    assert theta.any()
    assert np.abs(pull).max() <= lam * (1 + 1e-6)
    np.testing.assert_allclose(pull[theta != 0], lam * np.sign(theta[theta != 0]), rtol=1e-6)


@pytest.mark.parametrize(("n", "p"), SHAPES)
@given(seed=st.integers(0, 10_000))
def test_optimality_conditions_from_the_papers_objectives(make_rows, n, p, seed):
    phi, rewards, next_phi = make_rows(n, p, seed)
    problem = Problem(phi, rewards, next_phi, 0.6, standardize=False, intercept=False)
    A, b, lam = phi.T @ (phi - 0.6 * next_phi) / n, phi.T @ rewards / n, 0.1

    theta = L1LSTD(lam).fit(problem).coef
    assert_subgradient(theta, 2 * A.T @ (b - A @ theta), lam)

    def pull(theta, ridge):
        smoother = phi @ np.linalg.pinv(phi.T @ phi + n * ridge * np.eye(p), 1e-12) @ phi.T
        design = phi - 0.6 * smoother @ next_phi
        return design.T @ (smoother @ rewards - design @ theta) / n

    theta = L1PBR(lam).fit(problem).coef
    assert_subgradient(theta, pull(theta, 0), lam)
    theta = L21LSTD(lam, projection_lam=0.3).fit(problem).coef
    assert_subgradient(theta, pull(theta, 0.3), lam)
    theta = L22LSTD(lam, projection_lam=0.3).fit(problem).coef
    np.testing.assert_allclose(pull(theta, 0.3), lam * theta, atol=1e-9)


@pytest.mark.parametrize(("n", "p"), [*SHAPES, (300, 200)])
def test_proposition_2_and_the_lasso_td_fixed_point(make_rows, n, p):
    phi, rewards, next_phi = make_rows(n, p)
    problem = Problem(phi, rewards, next_phi, 0.5, standardize=False, intercept=False)
    for fit in LassoTD().path(problem, [0.01, 0.1, 0.5]).fits:
        regression = Lasso(fit.lam, fit_intercept=False, tol=1e-13, max_iter=100_000)
        regression.fit(phi, rewards + 0.5 * next_phi @ fit.coef)
        np.testing.assert_allclose(regression.coef_, fit.coef, atol=1e-6)
        assert fit.residual == pytest.approx(fit.lam)
        assert np.abs(DantzigLSTD(fit.lam).fit(problem).coef).sum() <= np.abs(fit.coef).sum() + 1e-7


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("estimator", [LassoTD(0.1), L1PBR(0.1), L21LSTD(0.1, 0), L22LSTD(0.1, 0)], ids=name)
def test_without_discount_they_are_scikit_learns_regressions(make_rows, estimator, n, p):
    phi, rewards, next_phi = make_rows(n, p)
    weights = np.random.default_rng(0).uniform(0.5, 2, n)
    fit = estimator.fit(Problem(phi + 3, rewards, next_phi, 0, standardize=False, sample_weight=weights))
    ridge = isinstance(estimator, L22LSTD)
    reference = Ridge(0.1 * weights.sum()) if ridge else Lasso(0.1, tol=1e-13, max_iter=100_000)
    reference.fit(phi + 3, rewards, sample_weight=weights)
    assert fit.coef.any()
    np.testing.assert_allclose(fit.coef, reference.coef_, atol=1e-7)
    assert fit.intercept == pytest.approx(reference.intercept_)


def test_lars_td_without_discount_has_the_knots_of_lars(make_rows):
    phi, rewards, next_phi = make_rows(100, 150)
    problem = Problem(phi, rewards, next_phi, 0, standardize=False, intercept=False)
    knots = LassoTD(0.002).knots(problem)
    lams, _, coefs = lars_path(phi, rewards, method="lasso", alpha_min=0.002)
    assert not knots.broken
    np.testing.assert_allclose(knots.lams, lams, rtol=1e-7)
    np.testing.assert_allclose(knots.coefs, coefs.T, atol=1e-7)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, DantzigLSTD()], ids=name)
def test_paths_end_at_lstd(make_rows, estimator):
    problem = Problem(*make_rows(80, 8), 0.9, np.arange(80) % 9 == 0)
    path, reference = estimator.path(problem, [0, 1e-8]), LSTD().fit(problem)
    np.testing.assert_allclose(path.coefs, [reference.coef] * 2, atol=1e-5)
    np.testing.assert_allclose(path.intercepts, reference.intercept, atol=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_awkward_columns_and_rewards(make_rows, estimator):
    states = np.arange(120) % 6
    table = np.column_stack([np.eye(6), np.eye(6)[:, :2], np.ones(6)])
    phi, next_phi, rewards = table[states], table[(states + 1) % 6], 1e-7 * (states == 0)
    values = 1e-7 * 0.5 ** (-np.arange(6) % 6) / (1 - 0.5**6)
    for to_matrix in (np.asarray, sparse.csr_array):
        fit = estimator.fit(Problem(to_matrix(phi), rewards, to_matrix(next_phi), 0.5))
        np.testing.assert_allclose(fit.predict(table), values, rtol=0.01)
    assert not estimator.fit(Problem(phi, 0 * rewards, next_phi, 0.5)).coef.any()
    constant = estimator.fit(Problem(np.ones((9, 2)), np.ones(9), np.ones((9, 2)), 0.9))
    assert constant.intercept == pytest.approx(10)


@given(st.integers(0, 10_000))
def test_a_warm_start_from_anywhere_reaches_the_same_fixed_point(make_rows, seed):
    problem = Problem(*make_rows(60, 20, seed), 0.5)
    other = RidgeLSTD(1).fit(Problem(*make_rows(60, 20, seed + 1), 0.9))
    cold = LassoTD(0.05).fit(problem)
    np.testing.assert_allclose(LassoTD(0.05).fit(problem, warm_start=other).coef, cold.coef, atol=1e-8)


def test_a_warm_start_finds_the_second_fixed_point_where_there_are_several():
    problem = Problem([[1.0]], [1], [[4.0]], 0.5, standardize=False, intercept=False)
    assert LassoTD(2).fit(problem).coef[0] == 0
    assert LassoTD(2).fit(problem, warm_start=LSTD().fit(problem)).coef[0] == pytest.approx(-3)


def test_a_search_that_the_break_cuts_short_warns():
    phi = np.tile([1.0, 2.0], 10)
    problem = Problem(phi, 1 - phi, np.full(20, 2.0), 0.9, standardize=False, intercept=False)
    with pytest.warns(RuntimeWarning, match="not a P-matrix"):
        LassoTD().fit(problem)


def test_a_negative_projection_penalty_is_refused():
    with pytest.raises(InvalidInputError, match="projection_lam"):
        L22LSTD(projection_lam=-1)


@pytest.mark.parametrize("estimator", [L1LSTD(), L1PBR(), L21LSTD()], ids=name)
def test_a_lasso_goes_far_down_among_overlapping_bumps(estimator):
    rng = np.random.default_rng(3)
    bumps = np.exp(-((rng.random((31, 1)) - np.linspace(0, 1, 60)) ** 2) / 0.02)
    problem = Problem(bumps[:-1], bumps[:-1, 10] + 0.1 * rng.normal(size=30), bumps[1:], 0.9)
    X, y = estimator.design(problem)
    for fit in estimator.path(problem, estimator.lam_max(problem) * np.logspace(-1, -7, 7)).fits:
        assert np.abs((y - X @ fit.theta) @ X).max() == pytest.approx(fit.lam, rel=1e-2)


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("ridge", [0, 0.05])
def test_wide_designs_with_an_intercept_are_those_of_the_gram_matrix(make_rows, ridge, repeats):
    phi, rewards, next_phi = make_rows(24, 40)
    phi = np.tile(phi[: 24 // repeats], (repeats, 1))
    problem = Problem(phi, rewards, next_phi, 0.8, np.arange(24) % 5 == 0, sample_weight=np.arange(1, 25))
    gram, A = problem.gram.toarray(), problem.A.toarray() + ridge * np.eye(40)
    inverse = np.linalg.pinv(gram + ridge * np.eye(40), 1e-10)
    X, y = L21LSTD(projection_lam=ridge).design(problem)
    np.testing.assert_allclose(X.T @ X, A.T @ inverse @ gram @ inverse @ A, atol=1e-8)
    np.testing.assert_allclose(y @ X, problem.b @ inverse @ gram @ inverse @ A, atol=1e-8)
