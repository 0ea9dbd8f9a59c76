"""Control variates make the mean return sharper, and never move it."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from gym_lstd import evaluate


class Glide(gym.Env):
    """x' = 0.9 x + action, paying -x^2, from a start that a secret may move."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-10, 10, (1,), np.float64)

    def __init__(self, secret=0.0, spread=1.0):
        self.secret, self.spread = secret, spread

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.offset = self.np_random.normal(0, (self.spread, self.secret))
        return np.array([self.x]), {}

    def step(self, action):
        reward = -((self.x + self.offset) ** 2)
        self.x = 0.9 * self.x + action[0]
        return np.array([self.x]), reward, False, False, {}


def glide(**options):
    return gym.wrappers.TimeLimit(Glide(**options), 10)


def exact(spread=1.0, secret=0.0, noise=0.0):
    squares = 0.81 ** np.arange(10)
    return -(spread**2 * squares.sum() + 10 * secret**2 + noise**2 * (1 - squares).sum() / 0.19)


def sampler(noise):
    def predict(observations, deterministic=False):
        return np.random.normal(0, noise, observations.shape), None  # noqa: NPY002

    return SimpleNamespace(predict=predict)


@pytest.mark.parametrize(
    ("policy", "options", "truth", "gain"),
    [
        (lambda x: [0.0], {}, exact(), 8),
        (lambda x: [0.0], {"secret": 0.3}, exact(secret=0.3), 1.5),
        (sampler(0.3), {"spread": 0.0}, exact(spread=0, noise=0.3), 2.5),
    ],
    ids=["starts", "starts that hide part of the state", "actions"],
)
def test_errors_shrink_without_a_bias(policy, options, truth, gain):
    results = [evaluate(policy, glide(**options), 600, seed, deterministic=False) for seed in range(16)]
    ours, plain = np.transpose([(one.mean_return.value, one.average.value) for one in results]) - truth
    assert np.mean(plain**2) > gain * np.mean(ours**2)
    assert abs(ours.mean()) < 3 * ours.std() / 4
    intervals = [result.mean_return.interval() for result in results]
    assert sum(low <= truth <= high for low, high in intervals) >= 14


def test_nothing_is_subtracted_where_nothing_predicts_the_return():
    result = evaluate(lambda x: [0.0], glide(secret=1.0, spread=1e-3), 600)
    assert result.mean_return.interval() == pytest.approx(result.average.interval())


def test_a_policy_with_memory_gets_no_action_terms():
    class Stubborn:
        """Repeats one random push all episode. Asked afresh in each state, it would seem to average none."""

        def reset(self):
            self.push = np.random.normal(0, 0.3)  # noqa: NPY002

        def predict(self, observation):
            return np.full(observation.shape, self.push)

    policy = Stubborn()
    policy.reset()
    result = evaluate(policy, glide(spread=0.0), 3000, deterministic=False)
    low, high = result.mean_return.interval(0.99)
    assert low < -0.09 * np.sum(((1 - 0.9 ** np.arange(10)) / 0.1) ** 2) < high


def test_a_long_run_is_sharpened_throughout(monkeypatch):
    monkeypatch.setattr("gym_lstd.evaluation.on_policy.forecasts._ROWS_FITTED", 500)
    result = evaluate(sampler(0.3), glide(), 2000, deterministic=False)
    low, high = result.mean_return.interval(0.99)
    assert low < exact(noise=0.3) < high
    assert result.mean_return.standard_error < result.average.standard_error / 2


def test_a_learned_model_predicts_what_a_small_dictionary_cannot():
    def swing(state):
        cos, sin, speed = state
        pump = 0.5 * (15 * (1 - cos) - speed**2 / 2) * np.sign(speed)
        return [np.clip(-10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else pump, -2, 2)]

    result = evaluate(swing, "Pendulum-v1", 4000, horizon=40)
    assert result.mean_return.standard_error < result.average.standard_error / 4
    assert abs(result.mean_return.value - result.average.value) < 3 * result.average.standard_error
