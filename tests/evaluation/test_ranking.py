import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gym_lstd
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.ranking.race import Race
from gym_lstd.ranking.standings import Standings


class Shop(gym.Env):
    """Five steps on average, each paying the action, the episode's luck and some noise. It counts steps."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-9, 9, (1,))

    def __init__(self, luck=3.0, noise=0.3):
        self.luck, self.noise, self.n_steps = luck, noise, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.left = np.float32([self.np_random.normal()]), self.np_random.integers(3, 8)
        return self.state.copy(), {}

    def step(self, action):
        self.n_steps, self.left = self.n_steps + 1, self.left - 1
        noise = self.np_random.normal(size=99)[int(abs(action[0]) * 10)]
        reward = action[0] + self.luck * self.state[0] + self.noise * noise
        return self.state.copy(), reward, bool(self.left == 0), False, {}


def constant(action):
    return lambda _: np.float32([action])


def shop(**options):
    return gym.wrappers.TimeLimit(Shop(**options), 7)


def test_steps_go_to_the_contenders_and_the_intervals_hold_the_truth():
    actions = {"bad": -3, "best": 2, "poor": 0, "close": 1.9, "twin": 2}
    env = shop()
    ranking = gym_lstd.rank({name: constant(action) for name, action in actions.items()}, env, budget=3000)
    assert [one.name for one in ranking] == ["best", "twin", "close", "poor", "bad"]
    assert 2900 < ranking.n_steps == env.unwrapped.n_steps <= 3000
    assert (ranking[0].behind, ranking[1].behind.value) == (None, 0)
    assert [one.tied for one in ranking if one.name != "close"] == [True, True, False, False]
    assert len(ranking[0].evaluation.episodes) > 4 * len(ranking[-1].evaluation.episodes)
    for one in ranking[1:]:
        low, high = one.mean_return.interval()
        assert low < 5 * actions[one.name] < high
        low, high = one.behind.interval()
        assert low < 5 * (2 - actions[one.name]) < high
        assert one.behind.value == pytest.approx(ranking[0].mean_return.value - one.mean_return.value)
        assert one.evaluation.episodes[0].seed == ranking[0].evaluation.episodes[0].seed
    assert "tied" in str(ranking)
    assert ranking[0].value(np.zeros((1, 1))).shape == (1,)


DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "paired": lambda rng, shape: rng.normal(size=shape) + 5 * rng.normal(size=shape[1]),
    "rare crashes": lambda rng, shape: rng.normal(size=shape) - 20 * (rng.random(shape) < 0.15) + 3,
    "coin": lambda rng, shape: (rng.random(shape) < 0.5) - 0.5,
}


@pytest.mark.parametrize("kind", DRAWS)
def test_a_race_finds_no_gap_among_equals(kind):
    false_gaps = misses = 0
    for seed in range(40):
        table = DRAWS[kind](np.random.default_rng(seed), (12, 400))
        race = Race(
            [1] * 12, 400, lambda wave, t=table: {i: (t[i, r], np.ones(len(r))) for i, r in wave.items()}
        )
        race.run()
        standings = Standings(list(race.returns.values()))
        unseen = [(own.std() / (len(own) + 1),) * 2 for own in race.returns.values()]
        (_, best, _), *others = standings.in_order(np.arange(400), unseen)
        false_gaps += any(behind.interval()[0] > 0 for _, _, behind in others)
        misses += best.interval()[0] > 0
    assert false_gaps <= 3
    assert misses <= 3


@given(st.integers(2, 6), st.integers(1, 30), st.integers(1, 400), st.integers(0, 99))
def test_a_race_never_passes_its_budget(size, limit, budget, seed):
    rng, spent = np.random.default_rng(seed), []

    def play(wave):
        lengths = {index: rng.integers(1, limit + 1, len(places)) for index, places in wave.items()}
        spent.extend(map(sum, lengths.values()))
        return {index: (rng.normal(size=len(own)), own) for index, own in lengths.items()}

    Race([limit] * size, budget, play).run()
    assert budget - limit < sum(spent) <= budget


def test_compare_finds_no_gap_among_many_equals():
    policies = [constant(0.01 + 0.1 * place) for place in range(27)]
    env = gym.wrappers.TransformReward(shop(luck=0, noise=1e6), lambda reward: reward / 1e6)
    ranking = gym_lstd.compare(
        policies, env, 0.5, n_steps=150, seed=1, features=lambda x: np.ones((len(x), 1))
    )
    assert all(one.tied for one in ranking)
    assert ranking[-1].behind.value > 2 * ranking[-1].behind.standard_error


def broken(observation):
    raise RuntimeError("out of order")


def late_to_break(observation):
    return np.float32([np.nan if observation[0] > 1.5 else 5])


@pytest.mark.parametrize("order", [gym_lstd.rank, lambda *given: gym_lstd.compare(*given[:2], 0.5, 300)])
def test_a_policy_that_fails_is_named_and_the_others_stand(order):
    policies = {"a": broken, "b": constant(0), "c": 3, "d": constant(1), "e": late_to_break}
    with pytest.warns(UserWarning, match="failed: c, a, e"):
        ranking = order(policies, shop(), 2000)
    assert [one.name for one in ranking[:2]] == ["d", "b"]
    errors = {one.name: one.error for one in ranking if not one.tied and one.error}
    assert errors["a"] == "RuntimeError: out of order"
    assert "not a policy" in errors["c"]
    assert "NaN" in errors["e"]
    assert "out of order" in str(ranking)


def test_a_policy_that_never_finishes_leaves_the_others_their_steps():
    def along_the_edge(state):
        return 0 if state == 36 else 2 if state == 35 else 1

    with pytest.warns(UserWarning, match="had not ended"):
        best, stuck = gym_lstd.rank({"stuck": lambda _: 3, "edge": along_the_edge}, "CliffWalking-v1", 1000)
    assert (best.mean_return.value, stuck.name) == (-13, "stuck")
    best, stuck = gym_lstd.rank([lambda _: 3, along_the_edge], "CliffWalking-v1", 1000, horizon=20)
    assert stuck.behind.value == 7


def test_workers_change_nothing():
    policies = [None, lambda x: int(x[2] > 0), lambda x: int(x[3] > 0), broken]
    with pytest.warns(UserWarning, match="out of order"):
        one, two = (gym_lstd.rank(policies, "CartPole-v1", 3000, horizon=100, n_jobs=jobs) for jobs in (1, 2))
    assert str(one) == str(two)


def test_policies_are_ranked_on_a_log():
    def along(direction):
        return lambda _: direction

    log = gym_lstd.collect("CorruptedChain-v0", None, 3000, seed=0, env_kwargs={"n_noise": 0})
    policies = {"left": along(0), "outward": lambda x: int(x[0] > 10), "logger": None}
    best, *others = gym_lstd.rank(policies, log)
    assert best.name == "outward"
    assert best.evaluation.gain.value > 0
    assert all(one.behind.value > 0 for one in others)
    with pytest.raises(InvalidInputError, match="budget applies"):
        gym_lstd.rank(policies, log, budget=1000)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (([None], "CartPole-v1"), InvalidInputError, "fewer than two"),
        ((broken, "CartPole-v1"), InvalidInputError, "Pass a list"),
        (("no/such/folder", "CartPole-v1"), InvalidInputError, "no models in"),
        (([None, None], "Nothing-v0"), InvalidInputError, "Cannot make"),
        (([None] * 9, "Pendulum-v1", 1000), InvalidInputError, "at least 1,800"),
        (([broken, broken], "CartPole-v1"), UnsupportedError, "Every policy failed.*out of order"),
    ],
)
def test_bad_arguments(arguments, kind, message):
    with pytest.raises(kind, match=message):
        gym_lstd.rank(*arguments)
