"""The dictionary's regressions and weights, against the functions that made the data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from gym_lstd import Transitions, collect
from gym_lstd.models.cross_fit import cross_fit
from gym_lstd.models.known import Known
from gym_lstd.models.sparse import regression
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import LINEAR, Factor
from gym_lstd.models.weights import fit_weights


def test_a_product_of_hinges_is_found_among_idle_columns():
    rng = np.random.default_rng(0)
    x, fresh = rng.normal(size=(2, 100, 3000))

    def truth(x):
        return 2 * x[0].clip(0) * (x[1] > 0) - x[2]

    fit = fit_sparse(Grid.of(x), truth(x) + rng.normal(size=3000))
    assert fit.terms.columns == {0, 1, 2}
    assert np.std(fit(fresh) - truth(fresh)) < 0.25


def test_noise_earns_hardly_a_term():
    rng = np.random.default_rng(0)
    sizes = [
        len(fit_sparse(Grid.of(rng.normal(size=(10, 500))), rng.standard_t(3, 500)).terms) for _ in range(20)
    ]
    assert sum(sizes) <= 22


def test_the_dantzig_step_meets_its_conditions_in_an_orthogonal_design():
    coef = np.array([5, 3, 0.05, -0.2])
    found = regression._adaptive_dantzig(100 * np.eye(4), coef, lam=1.0)
    np.testing.assert_allclose(found[1:], coef[1:] * (1 - 1 / (100 * coef[1:] ** 2)).clip(0), atol=1e-9)
    assert found[0] == 5


def test_a_chance_that_is_zero_for_one_kind():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.integers(2, size=8000), rng.normal(size=8000)])
    chances = x[0] * expit(x[1] - 2)
    fit = fit_sparse(Grid.of(x), 1.0 * (rng.random(8000) < chances), logistic=True)
    assert np.abs(fit(x) - chances).mean() < 0.015


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), shift=st.floats(-0.7, 0.7))
def test_weights_balance_what_they_are_told_to_and_find_the_rest(seed, shift):
    logged, visits = np.random.default_rng(seed).normal(size=(2, 3, 8000))
    visits += [[shift], [1.5], [0]]
    weights = (
        fit_weights(
            Grid.of(np.hstack([logged, visits])), np.full(8000, 1 / 8000), [(Factor(0, LINEAR),)], 8000
        )(logged)
        / 8000
    )
    assert weights.sum() == pytest.approx(1)
    assert logged[0] @ weights == pytest.approx(visits[0].mean(), abs=0.02)
    assert logged[1] @ weights > 0.3


def test_a_wall_does_not_shift_the_mean_step():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=8000)
    later = (x - 1 + rng.normal(size=8000)).clip(0)
    log = Transitions(x, np.zeros(8000, int), later, later, None, episodes=np.arange(8000))
    model = cross_fit(log, Known(), rng).models[0]
    drawn = model(np.tile(x, 10), np.zeros(80_000, int), rng).next_observations
    assert drawn.min() == 0
    assert drawn.mean() == pytest.approx(later.mean(), abs=0.012)


def test_a_network_is_chosen_for_a_robot_and_not_for_a_noisy_trade():
    from benchmarks.off_policy.trades.tuned import Dosing

    rng = np.random.default_rng(0)
    assert cross_fit(collect("Acrobot-v1", None, 2000, 0), Known(), rng).is_network
    assert not cross_fit(Dosing().log(0, 0.3), Known(), rng).is_network


def test_a_rare_reward_is_not_taken_for_an_exact_one():
    from benchmarks.off_policy.misleading import one_step
    from benchmarks.off_policy.one_step import mailing

    rng = np.random.default_rng(0)
    assert not cross_fit(one_step(*mailing(rng, 20_000)[:3]), Known(), rng).is_network


def test_a_network_is_not_chosen_for_fitting_a_hidden_cause():
    from benchmarks.off_policy.misleading import episodes

    rng = np.random.default_rng(0)
    x, u = rng.uniform(-2, 2, (300, 11, 2)), rng.integers(2, size=(300, 10))
    a = rng.random(u.shape) < np.where(u, 0.85, 0.15)
    rewards = 3 * np.sin(3 * x[:, :-1].prod(axis=2)) - 3 * u
    log = episodes(x, 1 * a, rewards, action_probabilities=np.where(a == u, 0.85, 0.15))
    assert not cross_fit(log, Known(), rng).is_network
    assert cross_fit(log.replace(action_probabilities=None), Known(), rng).is_network


def test_a_column_of_a_few_prices_stays_on_them():
    rng = np.random.default_rng(0)
    prices = rng.choice([0.99, 1.49, 2.5], 3001)
    log = Transitions(prices[:-1], np.zeros(3000, int), prices[:-1] > 1, prices[1:], None)
    drawn = cross_fit(log, Known(), rng).models[0](log.observations, log.actions, rng).next_observations
    assert set(drawn) == set(prices)


def test_a_reward_that_turns_on_the_gap_between_two_close_columns():
    from benchmarks.off_policy.misleading import one_step

    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1)) + 0.1 * rng.normal(size=(4000, 2))
    log = one_step(x, np.zeros(4000, int), (x[:, 0] < x[:, 1]) + rng.normal(size=4000))
    paid = cross_fit(log, Known(), rng).models[0].mean_step(log.observations, log.actions)[1]
    assert np.std(paid - (x[:, 0] < x[:, 1])) < 0.2
