import numpy as np
import pytest
from scipy.signal import lfilter

import gym_lstd
from gym_lstd.features import auto_features
from gym_lstd.features.auto import screened_coordinates
from gym_lstd.features.base import dense
from gym_lstd.features.screening import relevant_dimensions


def noise(persistence, n, d, seed=0):
    return lfilter([1], [1, -persistence], np.random.default_rng(seed).normal(size=(n + 1, d)), axis=0)


@pytest.mark.parametrize("persistence", [0, 0.9, 0.999])
def test_independent_dimensions_are_dropped_however_slow(persistence):
    batch, extra = gym_lstd.collect("CartPole-v1", None, 3000, seed=0), noise(persistence, 3000, 40)
    now, later = np.hstack([batch.observations, extra[:-1]]), np.hstack([batch.next_observations, extra[1:]])
    assert relevant_dimensions(now, later, batch.terminated[:, None] * 1.0).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (lambda x: x[:, 3] ** 2, [3]),
        (lambda x: 10 * x[:, 3] + 0.1 * x[:, 9], [3, 9]),
        (lambda x: x[:, 3] * x[:, 7] > 0, [3, 7]),
    ],
)
def test_white_dimensions_that_drive_the_reward_are_kept(reward, expected):
    x = noise(0, 3000, 30)
    assert relevant_dimensions(x[:-1], x[1:], reward(x[:-1])[:, None] * 1.0).tolist() == expected


def test_a_dimension_that_acts_two_steps_before_the_reward_is_kept():
    x = noise(0, 2000, 20)
    x[1:, 5] = x[:-1, 11]
    x[1:, 2] = x[:-1, 5]
    assert relevant_dimensions(x[:-1], x[1:], x[:-1, 2:3]).tolist() == [2, 5, 11]


def test_a_dimension_that_only_decides_which_action_pays_is_kept():
    x, actions = noise(0, 2000, 30), np.random.default_rng(1).integers(2, size=2000)
    rewards = x[:-1, 4] + (2 * actions - 1) * np.tanh(x[:-1, 9])
    batch = gym_lstd.Transitions(x[:-1], actions, rewards, x[1:], np.ones(2000))
    assert screened_coordinates(batch).columns == [4, 9]


def test_auto_features_ignore_the_chains_noise():
    batch = gym_lstd.collect("CorruptedChain-v0", None, 400, seed=0)
    features, changed = auto_features(batch), batch.observations.copy()
    changed[:, 1:] = 0
    np.testing.assert_array_equal(dense(features(changed)), dense(features(batch.observations)))
    assert np.linalg.matrix_rank(dense(features(changed))) > 10


@pytest.mark.parametrize("seed", range(5))
def test_several_slow_dimensions_do_not_hide_each_other(seed):
    rng, x = np.random.default_rng(seed), noise(0, 4000, 12, seed)
    x[:, :9] += np.repeat(rng.normal(size=(41, 9)), 100, axis=0)[:4001]
    x[:, 0] = np.repeat(rng.normal(size=41), 100)[:4001]
    rewards = x[:-1, :9].sum(axis=1) + np.random.default_rng(seed + 9).normal(size=4000)
    assert relevant_dimensions(x[:-1], x[1:], rewards[:, None]).tolist() == list(range(9))


def test_a_slow_dimension_shows_once_the_kept_ones_are_taken_out_of_it():
    def is_kept(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(4001, 12))
        x[:, :9] = 0.2 * x[:, :9] + np.repeat(rng.normal(size=(41, 9)), 101, axis=0)[:4001]
        x[:, 0] = np.repeat(rng.normal(size=41), 101)[:4001]
        rewards = x[:-1, 1:9].sum(axis=1) + np.abs(x[:-1, 0]) + 0.3 * rng.normal(size=4000)
        return 0 in relevant_dimensions(x[:-1], x[1:], rewards[:, None])

    assert sum(map(is_kept, range(10))) >= 7
