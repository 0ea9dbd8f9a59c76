"""What had finished comes back with the exception that ended a run."""

import os
from contextlib import closing, suppress
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv

import gym_lstd
from benchmarks.evaluation.untrusty import Batched, Paying
from gym_lstd.errors import InvalidInputError

FAULTS = {"error": OSError, "Ctrl-C": KeyboardInterrupt, "NaN": InvalidInputError}


def failing(fault, at, until=np.inf):
    """Makes environments that pay the action and noise, and fail between these steps of them all."""
    taken = [0]

    class Failing(Paying):
        def pay(self, action):
            taken[0] += 1
            if not at <= taken[0] <= until:
                return self.np_random.normal(action)
            if fault == "death":
                os._exit(1)
            if fault == "NaN":
                return np.nan
            raise FAULTS[fault]("the simulator fell over")

    return lambda: gym.wrappers.TimeLimit(Failing(), 20)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("policy", [Batched(), lambda _: 0])
def test_evaluate_and_collect(fault, policy, tmp_path):
    with pytest.raises(FAULTS[fault]) as caught:
        gym_lstd.evaluate(policy, failing(fault, 1800), 2000, metrics={"length": len})
    result = caught.value.partial
    assert 1580 <= sum(map(len, result.episodes)) <= result.settings["n_steps"] < 1800
    assert result.mean_return.interval(0.999)[0] < 0 < result.mean_return.interval(0.999)[1]
    assert result.metrics["length"].value == pytest.approx(20)
    assert "was ended by" in result.concerns[0]
    result.save(tmp_path / "result.npz")

    with pytest.raises(FAULTS[fault]) as caught:
        gym_lstd.collect(failing(fault, 1800), policy, 2000, seed=0)
    assert 1700 < len(caught.value.partial) < 1800


def test_episodes_in_progress_count_so_that_the_long_ones_are_not_lost():
    class Lasting(Paying):
        taken = 0

        def begin(self):
            self.length = 100 if self.np_random.random() < 0.2 else 2

        def pay(self, action):
            Lasting.taken += 1
            if Lasting.taken == 1500:
                raise OSError
            return 1.0

    gaps = []
    for seed in range(30):
        Lasting.taken = 0
        with pytest.raises(OSError, match="partial") as caught:
            gym_lstd.evaluate(Batched(), lambda: gym.wrappers.TimeLimit(Lasting(), 100), 20_000, seed)
        gaps.append([caught.value.partial.mean_return.value, caught.value.partial.returns.mean()])
    ours, finished_only = np.mean(gaps, axis=0) - (0.2 * 100 + 0.8 * 2)
    assert abs(ours) < 2 < -finished_only


def test_an_event_that_fails_does_not_cost_the_episodes():
    with pytest.raises(KeyError, match="Its infos have no keys") as caught:
        gym_lstd.evaluate(None, "CartPole-v1", n_episodes=30, events={"typo": lambda e: e.infos["cots"]})
    assert len(caught.value.partial.episodes) == 30


def test_with_nothing_finished_it_is_none():
    for run in (
        partial(gym_lstd.evaluate, None),
        gym_lstd.collect,
        partial(gym_lstd.growing_lspi, gamma=0.9),
    ):
        with pytest.raises(OSError, match="fell over") as caught:
            run(failing("error", 1))
        assert caught.value.partial is None


class DiesOnce(Paying):
    """Kills its process at the reset with one seed."""

    def reset(self, *, seed=None, options=None):
        if seed == 95:
            os._exit(1)
        return super().reset(seed=seed)

    def pay(self, action):
        return self.np_random.normal()


def test_a_dead_worker():
    with pytest.raises(Exception, match="worker") as caught:
        gym_lstd.evaluate(lambda _: 0, DiesOnce, seeds=range(100), n_jobs=2)
    assert 45 <= len(caught.value.partial.episodes) < 95
    vector = AsyncVectorEnv([DiesOnce] * 2, context="fork")
    with pytest.raises((EOFError, ConnectionError)) as caught:
        gym_lstd.evaluate(Batched(), vector, seeds=range(100))
    assert len(caught.value.partial.episodes) >= 94
    with suppress(EOFError, ConnectionError), closing(vector):
        vector.close(terminate=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_growing_lspi(fault):
    with pytest.raises(FAULTS[fault]) as caught:
        gym_lstd.growing_lspi(failing(fault, 1200)(), 0.5, 2000, seed=0, features=np.array)
    grown = caught.value.partial
    assert ([one.n_steps for one in grown.history], len(grown.batch)) == ([500, 1000], 1199)
    assert grown.policy.predict([3.0])[0] == 1


POLICIES = {"worse": lambda _: 0, "better": lambda _: 1}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("at", [1800, 1970])
def test_rank(fault, at):
    with pytest.raises(FAULTS[fault]) as caught:
        gym_lstd.rank(POLICIES, failing(fault, at), 2000)
    ranking = caught.value.partial
    assert [one.name for one in ranking] == ["better", "worse"]
    assert sum(one.evaluation.settings["n_steps"] for one in ranking) >= 1680
    assert not ranking.complete
    assert "best" not in str(ranking)


@pytest.mark.parametrize("fault", ["error", "NaN"])
@pytest.mark.parametrize("at", [30, 900, 1000, 1100])
def test_a_passing_error_costs_no_policy_its_place(fault, at):
    ranking = gym_lstd.rank(POLICIES, failing(fault, at, until=at), 2000)
    assert [(one.name, one.error) for one in ranking] == [("better", None), ("worse", None)]
    assert ranking.complete
    assert "did not come again" in str(ranking)


def test_with_a_failed_member_none_is_called_best():
    calls = iter(range(300))
    with pytest.warns(UserWarning, match="failed: better"):
        ranking = gym_lstd.rank(
            POLICIES | {"better": lambda _: 1 + 0 * next(calls)}, failing("", np.inf)(), 2000
        )
    assert "best" not in str(ranking)
    assert ranking[-1].evaluation.mean_return.value > ranking[0].mean_return.value
