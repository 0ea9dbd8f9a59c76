"""Chosen episodes, their infos, and the metrics that are read from them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from hypothesis import given
from hypothesis import strategies as st

import gym_lstd
from benchmarks.evaluation.untrusty import Batched, Paying
from gym_lstd import evaluate
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions import infos


class Reporting(Paying):
    """Five steps, each with a cost of 2 that is reported in one of ten. It reuses its info and its array."""

    length = 5

    def __init__(self):
        self.info, self.joints = {}, np.zeros(2)

    def pay(self, action):
        return self.np_random.normal()

    def step(self, action):
        *outcome, _ = super().step(action)
        self.joints[:] = self.t
        self.info.clear()
        self.info |= {"arm": {"joints": self.joints, "hot": self.t > 3}, "picture": np.zeros((40, 40))}
        self.info |= {"cost": 2.0} if self.np_random.random() < 0.1 else {}
        return *outcome, self.info


METRICS = {"cost": lambda e: e.infos["cost"].sum(), "reach": lambda e: e.infos["arm"]["joints"].max()}


def test_a_metric_is_estimated_with_an_honest_interval():
    results = [
        evaluate(Batched(), Reporting, n_episodes=40, seed=seed, metrics=METRICS) for seed in range(40)
    ]
    intervals = np.array([result.metrics["cost"].interval() for result in results])
    assert ((intervals[:, 0] < 1) & (intervals[:, 1] > 1)).sum() >= 36
    student = 2 * 2.02 * np.sqrt(4 * 5 * 0.09 / 40)
    assert np.median(np.ptp(intervals, axis=1)) < 1.3 * student
    assert results[0].metrics["reach"].value == pytest.approx(5)
    assert "cost" in str(results[0])


def test_every_source_keeps_the_same_infos():
    vectors = [VectorWrapper(SyncVectorEnv([Reporting] * 3, autoreset_mode=mode)) for mode in AutoresetMode]
    results = [evaluate(Batched(), source, seeds=range(20)) for source in (Reporting, Reporting(), *vectors)]
    for result in results:
        for episode, expected in zip(result.episodes, results[0].episodes, strict=True):
            assert episode.infos["arm"]["joints"].tolist() == [[t, t] for t in range(1, 6)]
            assert episode.infos["cost"].tolist() == expected.infos["cost"].tolist()
            assert "picture" in episode.info.keys() - episode.infos.keys()


def test_nested_infos_and_metrics_are_saved(tmp_path):
    result = evaluate(None, Reporting, n_episodes=20, metrics=METRICS)
    result.save(tmp_path / "result.npz")
    again = gym_lstd.load(tmp_path / "result.npz")
    assert str(again) == str(result)
    assert again.episodes[7].info["arm"]["joints"].tolist() == [5, 5]
    assert list(map(METRICS["cost"], again.episodes)) == list(map(METRICS["cost"], result.episodes))


VALUES = st.none() | st.integers(-5, 5) | st.floats(-5, 5)
STEPS = st.dictionaries(st.sampled_from("ab"), VALUES) | st.fixed_dictionaries({"c": st.text(max_size=2)})


@given(st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=1, max_size=4))
def test_columns_hold_what_each_step_said(episodes):
    columns = infos.joined(list(map(infos.stacked, episodes)), list(map(len, episodes)))
    steps = [step for episode in episodes for step in episode]
    for key in "abc":
        said = [step.get(key) for step in steps]
        assert (columns[key].tolist() if key in columns else [None] * len(steps)) == said


def test_seeds_are_those_of_reset_and_their_mean_is_plain():
    def by_hand(seed):
        env = gym.make("Pendulum-v1")
        env.reset(seed=seed)
        return sum(env.step([0])[1] for _ in range(200))

    seeds = np.array([5, 3, 2**40, *range(10, 22)])
    result = evaluate(lambda _: np.float32([0]), "Pendulum-v1", seeds=seeds)
    assert [episode.seed for episode in result.episodes] == seeds.tolist()
    assert result.mean_return.value == pytest.approx(np.mean(list(map(by_hand, seeds.tolist()))))


@pytest.mark.parametrize("count", [1, 7, 700])
def test_as_many_episodes_are_played_as_are_asked_for(count):
    assert len(evaluate(Batched(), "CartPole-v1", n_episodes=count).episodes) == count


def test_a_metric_of_another_policys_log_agrees_with_playing_it():
    def outward(observation):
        return int(observation[0] > 10)

    options = {"metrics": {"last": lambda e: e.observations[-1, 0], "noted": lambda e: e.infos["x"].sum()}}
    log = gym_lstd.collect("CorruptedChain-v0", None, 6000, seed=0, env_kwargs={"n_noise": 0})
    result = evaluate(outward, log.replace(extras={"x": log.rewards}), **options)
    low, high = result.metrics["last"].interval()
    assert low < 10.5 < high
    assert "needs an episode's info" in result.metrics.answers["noted"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_episodes": 5, "n_steps": 100}, "only one kind"),
        ({"n_episodes": 5, "seeds": [1, 2]}, "there are 2 seeds"),
        ({"seeds": 3}, "goes in seed="),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": [-1]}, "at least 0"),
        ({"metrics": [len]}, "map names to functions"),
        ({"metrics": {"all": lambda e: e.rewards}}, "one finite number"),
        ({"metrics": {"usual": lambda e: e.infos["cost"].mean()}}, "no step reported"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InvalidInputError, match=message):
        evaluate(None, Reporting, **({"n_steps": 200} if "metrics" in options else {}) | options)
