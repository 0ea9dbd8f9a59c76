import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks.solver.reference import dense_system
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.solvers import DantzigLSTD, Problem, moments
from gym_lstd.solvers.sample import SINGLE_PRECISION_ROWS

SHAPES = {"small": (60, 7, np.asarray), "tall": (5000, 70, np.asarray), "wide": (30, 80, np.asarray)}
SHAPES["sparse"] = (60, 7, sparse.csr_matrix)
each_shape = pytest.mark.parametrize(("n", "p", "kind"), SHAPES.values(), ids=SHAPES)


def assert_same_system(one, other, atol=1e-11):
    assert_allclose(one.A.toarray(), other.A.toarray(), atol=atol)
    assert_allclose(one.b, other.b, atol=atol)
    assert_allclose(one.difference_variance, other.difference_variance, atol=atol)
    theta = np.ones(one.n_features)
    assert one.unscale(theta)[1] == pytest.approx(other.unscale(theta)[1], abs=1e4 * atol)


@each_shape
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_system_matches_the_textbook(transitions, n, p, kind, standardize, intercept):
    phi, rewards, next_phi = transitions(n, p)
    arguments = (kind(phi), rewards, kind(next_phi), 0.9, np.arange(n) % 7 == 0, standardize, intercept)
    problem, (A, b, scale), vector = Problem(*arguments), dense_system(*arguments), np.arange(p) / p
    assert_allclose(problem.A.toarray(), A, atol=1e-11)
    assert_allclose(problem.scale, scale)
    assert_allclose(problem.residual(vector), b - A @ vector, atol=1e-10)
    assert_allclose(problem.A.T @ vector, vector @ A, atol=1e-10)
    assert_allclose(problem.A.rows(np.array([3, 1])), A[[3, 1]], atol=1e-11)
    z, d, r = problem.factors()
    assert_allclose(z.T @ np.column_stack([d, r]), np.column_stack([A, b]), atol=1e-11)
    x, next_x = ((m - intercept * phi.mean(axis=0)) * scale for m in (phi, next_phi))
    assert_allclose(problem.gram.toarray(), x.T @ x / n, atol=1e-11)
    assert_allclose(problem.variance, (x**2).mean(axis=0))
    assert_allclose(problem.difference_variance, (x - 0.9 * ~arguments[4][:, None] * next_x).var(axis=0))


@each_shape
def test_traces_match_a_plain_loop_over_interleaved_episodes(transitions, monkeypatch, n, p, kind):
    monkeypatch.setattr(moments, "CHUNK_ROWS", n // 11)
    phi, rewards, next_phi = transitions(n, p)
    rng = np.random.default_rng(1)
    episodes, discounts, weights = (
        rng.choice(["a", "b", "c"], n),
        rng.choice([0, 0.8, 0.9, 1], n),
        rng.random(n),
    )
    x, next_x = np.column_stack([phi, np.ones(n)]), np.column_stack([next_phi, np.ones(n)])
    z, carried = np.zeros_like(x), {}
    for t, episode in enumerate(episodes):
        z[t] = weights[t] * x[t] + carried.get(episode, 0)
        carried[episode] = 0.8 * discounts[t] * z[t]
    M = z.T @ np.column_stack([x - discounts[:, None] * next_x, rewards]) / weights.sum()
    schur = M[:p] - np.outer(M[:p, p], M[p]) / M[p, p]
    options = {"discounts": discounts, "episodes": episodes, "trace": 0.8, "sample_weight": weights}
    problem = Problem(kind(phi), rewards, kind(next_phi), standardize=False, **options)
    for built in problem, problem.summary():
        assert_allclose(built.A.toarray(), schur[:, :p], atol=1e-10)
        assert_allclose(built.b, schur[:, -1], atol=1e-10)


@pytest.mark.parametrize("terminal_share", [0, 0.2])
def test_zero_lambda_is_lstd_with_a_constant_feature(transitions, terminal_share):
    phi, rewards, next_phi = transitions(200, 20)
    terminated = np.random.default_rng(0).random(200) < terminal_share
    x, next_x = (np.column_stack([m, np.ones(200)]) for m in (phi, next_phi))
    lstd = np.linalg.solve(x.T @ (x - 0.9 * ~terminated[:, None] * next_x), x.T @ rewards)
    fit = DantzigLSTD(0).fit(Problem(phi, rewards, next_phi, 0.9, terminated))
    assert_allclose([*fit.coef, fit.intercept], lstd, atol=1e-10)


def test_weights_count_as_repeated_rows(transitions):
    rows, counts = transitions(40, 5), np.arange(40) % 3
    repeated = Problem(*(np.repeat(m, counts, axis=0) for m in rows), 0.9)
    assert_same_system(Problem(*rows, 0.9, sample_weight=counts / 7), repeated)


def test_a_large_offset_costs_no_accuracy(transitions):
    phi, rewards, next_phi = transitions(100, 5)
    moved, still = Problem(phi + 1e8, rewards, next_phi + 1e8, 0.9), Problem(phi, rewards, next_phi, 0.9)
    assert_allclose(moved.A.toarray(), still.A.toarray(), atol=1e-7)


@each_shape
def test_folds_are_the_problems_of_their_rows(transitions, n, p, kind):
    phi, rewards, next_phi = transitions(n, p)
    episodes = np.arange(n) // 4
    problem = Problem(kind(phi), rewards, kind(next_phi), 0.9, standardize=False, episodes=episodes)
    assert_array_equal(np.concatenate([fold.test.row_numbers for fold in problem.folds]), np.arange(n))
    for fold in problem.folds:
        assert not set(episodes[fold.train.row_numbers]) & set(episodes[fold.test.row_numbers])
        for side in fold.train, fold.test:
            rows = side.row_numbers
            assert_same_system(
                side, Problem(phi[rows], rewards[rows], next_phi[rows], 0.9, standardize=False)
            )


def test_one_long_episode_is_cut_into_blocks(transitions):
    problem = Problem(*transitions(100, 3), 0.9, episodes=np.arange(100) > 2, n_folds=4)
    assert [fold.test.n_samples for fold in problem.folds] == [25] * 4


@given(cuts=st.sets(st.integers(1, 59), max_size=5), sparse_chunks=st.sets(st.integers(0, 5)))
def test_merged_chunks_equal_the_whole(cuts, sparse_chunks):
    rng = np.random.default_rng(0)
    phi, rewards, next_phi = rng.normal(2, 1, (60, 6)), rng.normal(size=60), rng.normal(2, 1, (60, 6))
    terminated, chunks = rng.random(60) < 0.2, []
    for k, rows in enumerate(np.split(np.arange(60), sorted(cuts))):
        kind = sparse.csr_array if k in sparse_chunks else np.asarray
        chunks.append(Problem(kind(phi[rows]), rewards[rows], next_phi[rows], 0.9, terminated[rows]))
    merged = Problem.merge(iter(chunks))
    assert merged.n_samples == 60 == sum(fold.test.n_samples for fold in merged.folds)
    assert_same_system(merged, Problem(phi, rewards, next_phi, 0.9, terminated))


def test_a_summary_keeps_no_rows_and_fits_the_same(transitions):
    problem = Problem(*transitions(20_000, 5), 0.9)
    sent = pickle.dumps(problem.summary())
    assert len(sent) < 20_000
    assert_allclose(DantzigLSTD().fit(pickle.loads(sent)).coef, DantzigLSTD().fit(problem).coef)
    with pytest.raises(UnsupportedError, match="rows"):
        problem.summary().factors()


def test_merge_refuses_nothing_and_mismatches(transitions):
    with pytest.raises(InvalidInputError, match="no data"):
        Problem.merge([])
    with pytest.raises(InvalidInputError, match="same features"):
        Problem.merge(Problem(*transitions(20, p), 0.9) for p in (4, 5))


@each_shape
@pytest.mark.parametrize("every", [1, 10])
def test_with_next_equals_a_new_problem(transitions, n, p, kind, every):
    phi, rewards, next_phi = transitions(n, p)
    other = next_phi.copy()
    other[::every] *= 0.5
    problem = Problem(kind(phi), rewards, kind(next_phi), 0.9)
    before = problem.folds[0].train.A.toarray()
    updated, fresh = problem.with_next(kind(other)), Problem(phi, rewards, other, 0.9)
    assert_same_system(updated, fresh)
    assert_same_system(updated.folds[1].train, fresh.folds[1].train)
    assert_array_equal(problem.folds[0].train.A.toarray(), before)
    settings = {"terminated": np.arange(n) % 7 == 0, "sample_weight": 1 + np.arange(n) % 3}
    repaid = Problem(kind(phi), rewards, kind(next_phi), 0.9, **settings).with_next(kind(other), rewards**2)
    fresh = Problem(phi, rewards**2, other, 0.9, **settings)
    assert_same_system(repaid, fresh)
    assert_allclose(repaid.difference_variance, fresh.difference_variance)


def test_with_next_accepts_the_old_array_overwritten(transitions):
    phi, rewards, next_phi = transitions(5000, 70)
    problem = Problem(phi, rewards, next_phi, 0.9)
    next_phi[:10] = 0
    assert_same_system(problem.with_next(next_phi), Problem(phi, rewards, next_phi, 0.9))


def test_workers_do_not_change_the_result(transitions):
    rows = transitions(5000, 70)
    one, two = (DantzigLSTD(n_jobs=k).fit(Problem(*rows, 0.9, n_jobs=k)) for k in (1, 2))
    assert_array_equal(one.coef, two.coef)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_tall_float32_is_not_copied_and_agrees_with_float64():
    rng, n = np.random.default_rng(0), SINGLE_PRECISION_ROWS
    phi, next_phi = rng.random((2, n, 50), dtype=np.float32)
    rewards = phi[:, 0] + 0.0
    assert peak_bytes(lambda: Problem(phi, rewards, next_phi, 0.9)) < phi.nbytes / 2
    double = Problem(phi.astype(float), rewards, next_phi, 0.9)
    assert_same_system(Problem(phi, rewards, next_phi, 0.9), double, atol=2e-6)


def test_wide_and_sparse_problems_never_form_a_dense_matrix(transitions):
    p = 20_000
    wide = transitions(40, p)
    one_hot = sparse.eye_array(p, format="csr")
    hot = one_hot, np.arange(p) % 5000 == 0, one_hot[np.arange(p) // 2]
    DantzigLSTD(0.5).fit(Problem(*transitions(40, 30), 0.9))  # loads the compiled loops
    for rows in wide, hot:
        problem = Problem(*rows, 0.9)
        estimator = DantzigLSTD(0.7 * np.abs(problem.b).max())
        assert len(estimator.fit(problem).support)
        assert peak_bytes(lambda: estimator.fit(Problem(*rows, 0.9))) < 8 * p * p / 100  # noqa: B023


def test_input_as_users_hold_it(transitions):
    phi, rewards, next_phi = transitions(30, 4)
    flags = np.arange(30) % 5 == 0
    clean = Problem(phi, rewards, next_phi, 0.9, flags)
    assert_same_system(Problem(pd.DataFrame(phi), rewards[:, None], next_phi.tolist(), 0.9, 1 * flags), clean)
    assert_same_system(Problem(sparse.coo_matrix(phi), pd.Series(rewards), next_phi, 0.9, flags), clean)
    single = Problem(phi[:, 0], rewards, next_phi[:, 0], 0.9)
    assert_same_system(single, Problem(phi[:, :1], rewards, next_phi[:, :1], 0.9))
    for dtype in bool, np.uint8, np.float16:
        x, y = (phi > 0).astype(dtype), (next_phi > 0).astype(dtype)
        assert_same_system(
            Problem(x, rewards, y, 0.9), Problem(x.astype(float), rewards, y.astype(float), 0.9)
        )


def spoiled(value):
    matrix = np.ones((6, 2))
    matrix[4, 1] = value
    return matrix


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"phi": spoiled(np.nan)}, "phi holds NaN or infinity, first at row 4"),
        ({"next_phi": spoiled(np.inf)}, "next_phi holds NaN or infinity, first at row 4"),
        ({"phi": sparse.csr_array(spoiled(np.nan))}, "phi holds NaN or infinity, first at row 4"),
        ({"phi": spoiled(1e200)}, "overflow"),
        ({"phi": spoiled(1) * 1j}, "real numbers"),
        ({"rewards": spoiled(np.nan)[:, 1]}, "rewards holds NaN"),
        ({"rewards": np.ones(5)}, "rewards has shape"),
        ({"next_phi": np.ones((6, 3))}, "same features"),
        ({"phi": np.ones((6, 2, 2))}, "Pass a matrix"),
        ({"phi": np.ones((0, 2)), "next_phi": np.ones((0, 2))}, "at least one transition"),
        ({"gamma": 1.1}, "from 0 to 1"),
        ({"gamma": None}, "gamma is required"),
        ({"discounts": np.ones(6)}, "Pass one of them"),
        ({"gamma": None, "discounts": np.full(6, 2)}, "outside"),
        ({"terminated": np.full(6, 0.5)}, "0 and 1"),
        ({"sample_weight": np.zeros(6)}, "all zero"),
        ({"episodes": [1, 2]}, "one episode id"),
        ({"trace": 0.5}, "episodes="),
        ({"trace": 2, "episodes": np.ones(6)}, "from 0 to 1"),
        ({"n_folds": 1}, "at least 2"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"phi": spoiled(2), "rewards": np.ones(6), "next_phi": spoiled(3), "gamma": 0.9}
    with pytest.raises(InvalidInputError, match=message):
        Problem(**good | change)


@each_shape
def test_chunks_may_share_a_buffer(transitions, n, p, kind):
    chunks, buffers, problems = [transitions(n, p, seed) for seed in range(2)], transitions(n, p), []
    for chunk in chunks:
        for buffer, values in zip(buffers, chunk, strict=True):
            buffer[:] = values
        problems.append(Problem(kind(buffers[0]), *buffers[1:], 0.9))
    assert_same_system(Problem.merge(problems), Problem(*map(np.concatenate, zip(*chunks, strict=True)), 0.9))
