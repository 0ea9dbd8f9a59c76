import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gym_lstd.errors import InvalidInputError
from gym_lstd.paper import chain_task
from gym_lstd.solvers import L1LSTD, LSTD, DantzigLSTD, Problem, ResidualBound
from gym_lstd.solvers.noise import RowNoise
from gym_lstd.solvers.pruning import prune

ADAPTIVE = DantzigLSTD(adaptive=True)


@pytest.mark.parametrize("setting", [{}, {"alpha": 0.3}, {"noise_correlation": 0.9}])
def test_adaptive_beats_plain_on_the_chain(setting):
    tasks = [chain_task(seed, n_noise=60, n_samples=200, **setting) for seed in range(2)]
    adaptive, plain = (sum(t.error(e.fit(t.problem)) for t in tasks) for e in (ADAPTIVE, DantzigLSTD()))
    assert adaptive < plain


def test_adaptive_finds_fast_features_among_slow_irrelevant_ones():
    rng = np.random.default_rng(0)
    phi, rho = rng.normal(size=(600, 80)), np.where(np.arange(80) < 2, 0, 0.8)
    next_phi = rho * phi + np.sqrt(1 - rho**2) * rng.normal(size=phi.shape)
    fit = ADAPTIVE.fit(Problem(phi, phi[:, 0] - phi[:, 1], next_phi, 0.9))
    np.testing.assert_allclose(fit.coef[:2], [1, -1], atol=0.15)
    assert np.linalg.norm(fit.coef[2:]) < 0.5


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{}, {"standardize": False, "intercept": False}, {"trace": 0.5}])
def test_adaptive_is_exact_on_a_deterministic_table_with_terminations(to_matrix, settings):
    states = np.arange(200) % 10
    table = np.column_stack([np.eye(10), np.eye(10)[:, :2], np.ones(10)])
    rows = to_matrix(table[states]), states == 9, to_matrix(table[(states + 1) % 10])
    fit = ADAPTIVE.fit(Problem(*rows, 0.9, states == 9, episodes=np.arange(200) // 10, **settings))
    np.testing.assert_allclose(fit.predict(table), 0.9 ** np.arange(9, -1, -1), atol=1e-3)


def test_fit_path_and_workers_agree_and_zero_is_lstd(make_rows):
    problem = Problem(*make_rows(150, 20), 0.8)
    fit = ADAPTIVE.fit(problem)
    path = ADAPTIVE.path(problem, [0, fit.lam])
    np.testing.assert_allclose(path.coefs, [LSTD().fit(problem).coef, fit.coef], atol=1e-6)
    np.testing.assert_array_equal(DantzigLSTD(adaptive=True, n_jobs=2).fit(problem).coef, fit.coef)


def test_adaptive_ignores_the_units_of_features_and_rewards(make_rows):
    phi, rewards, next_phi = make_rows(150, 20)
    units = np.geomspace(1e-4, 1e4, 20)
    scaled = ADAPTIVE.fit(Problem(phi * units + 5, 1e-6 * rewards, next_phi * units + 5, 0.8))
    reference = ADAPTIVE.fit(Problem(phi, rewards, next_phi, 0.8))
    np.testing.assert_allclose(scaled.coef * units * 1e6, reference.coef, atol=1e-6)


def test_adaptive_honours_excluded_and_unpenalized_features(make_rows):
    weights = np.append(np.inf, np.ones(19))
    fit = DantzigLSTD(10, True, weights=weights, unpenalized=[7]).fit(Problem(*make_rows(150, 20), 0.8))
    assert fit.coef[0] == 0
    assert fit.coef[[1, 7]].all()


def test_adaptive_on_degenerate_data(make_rows):
    phi, rewards, next_phi = make_rows(40, 5)
    assert not ADAPTIVE.fit(Problem(phi, 0 * rewards, next_phi, 0.9)).coef.any()
    assert ADAPTIVE.fit(Problem(phi, np.ones(40), next_phi, 0.9)).predict(phi) == pytest.approx(10)
    assert ADAPTIVE.fit(Problem(0 * phi, np.ones(40), 0 * phi, 0.9)).intercept == pytest.approx(10)
    assert np.isfinite(ADAPTIVE.fit(Problem(phi[:3], rewards[:3], next_phi[:3], 0.9)).coef).all()
    for n in (3, 40):
        merged = Problem(0 * phi[:n], np.ones(n), 0 * phi[:n], 0.9).summary()
        assert ADAPTIVE.fit(merged).intercept == pytest.approx(10)


def test_adaptive_beats_plain_on_a_merged_problem():
    tasks = [chain_task(seed, n_noise=60, n_samples=200) for seed in range(3)]
    adaptive, plain = (
        sum(t.error(e.fit(t.problem.summary())) for t in tasks) for e in (ADAPTIVE, DantzigLSTD())
    )
    assert adaptive < plain


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{}, {"intercept": False}, {"trace": 0.5}])
def test_the_noise_of_the_residual_is_that_of_the_dense_factors(make_rows, to_matrix, settings):
    phi, rewards, next_phi = make_rows(90, 6)
    rows = to_matrix(phi + 2), rewards, to_matrix(next_phi + 2)
    ends, weights = np.arange(90) % 9 == 8, np.linspace(0.5, 2, 90)
    whole = Problem(*rows, 0.8, ends, episodes=np.arange(90) // 9, sample_weight=weights, **settings)
    problem, features, theta = whole.folds[1].train, np.array([4, 0, 3]), np.array([0.5, -1.0])
    z, d, r = problem.factors()
    terms = z[:, [0, 3]] * (r - d[:, [0, 3]] @ theta)[:, None]
    covariance = RowNoise.of_features(problem, features).covariance(np.array([1, 2]), theta)
    np.testing.assert_allclose(covariance, terms.T @ terms)


@given(st.integers(0, 10_000))
def test_pruning_leaves_lstd_with_significant_coefficients(make_rows, seed):
    problem = Problem(*make_rows(200, 15, seed), 0.5)
    kept, theta = prune(problem, np.arange(15), np.full(15, 9.0))
    z, d, r = problem.factors()
    assert {0, 1} <= set(kept)
    z, d = z[:, kept], d[:, kept]
    np.testing.assert_allclose(z.T @ d @ theta, z.T @ r, atol=1e-10)
    influence = np.linalg.solve(z.T @ d, z.T * (r - d @ theta))
    assert (theta**2 >= 9 * (influence**2).sum(axis=1)).all()


@pytest.mark.parametrize(("kind", "norm"), [(L1LSTD, 2), (DantzigLSTD, np.inf)])
def test_equation_7_minimises_its_bound_and_needs_no_folds(make_rows, kind, norm):
    problem = Problem(*make_rows(300, 30), 0.5)
    fit = kind(criterion=ResidualBound(norm, penalty=0.15)).fit(problem)
    A, path = problem.A.toarray(), kind().path(problem, kind().grid(problem))
    scores = [np.linalg.norm(A @ f.theta - problem.b, norm) + 0.15 * np.abs(f.theta).sum() for f in path.fits]
    assert 0 < np.argmin(scores) < len(scores) - 1
    assert fit.lam == path.lams[np.argmin(scores)]

    task = chain_task(0, n_noise=40)
    assert task.error(kind(criterion=ResidualBound(norm)).fit(task.problem)) < 0.15 * task.values.var()


def test_equation_7_refuses_bad_settings():
    with pytest.raises(InvalidInputError, match="norm"):
        ResidualBound(1)
    with pytest.raises(InvalidInputError, match="penalty"):
        ResidualBound(penalty=-1)
