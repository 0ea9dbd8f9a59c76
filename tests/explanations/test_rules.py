"""Rules name the planted cause, their rates are honest, and chance yields none."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.explanations.planted import TUNED, Task, at_random
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import InvalidInputError
from gym_lstd.explanations import Rate, explain
from gym_lstd.explanations.conditions import ladders
from gym_lstd.explanations.coordinates import Coordinate
from gym_lstd.explanations.evidence import p_value
from gym_lstd.explanations.search import BoxSearch, States


def episode(observations, failed, n_steps=None):
    n_steps = n_steps or len(observations) - 1
    return Episode(observations, np.zeros(n_steps, int), np.full(n_steps, -float(failed) / n_steps), failed)


def crash(episode):
    return episode.terminated


@pytest.mark.parametrize(
    ("task", "where"),
    [("start, corner of 3, noisy", "start"), ("path, corner of 3, fails 10 steps on", "path")],
)
def test_the_top_rule_names_the_planted_coordinates(task, where):
    episodes, _, planted = TUNED[task].episodes(10_000, seed=500)
    names = [f"c{i}" for i in range(50)]
    rule = explain(episodes, crash, names=names).rules[0]
    assert set(rule.coordinates) == {names[i] for i in planted}
    assert rule.where == where
    assert rule.warning == {"start": 20, "path": 10}[where]


def test_the_stated_rate_is_the_planted_one_and_holds_on_fresh_episodes():
    task = Task(lambda a, b: (a > 0) & (b > 0), 2, 2, 0.5, at_start=True, bite=0.6)
    episodes, failed, _ = task.episodes(12_000, seed=1)
    rule = explain(episodes[:2000], crash).rules[0]
    low, high = rule.rate.interval()
    assert low < 0.6 < high < low + 0.2
    assert low < failed[2000:][rule.matches(episodes[2000:])].mean() < high


@pytest.mark.parametrize("kind", ["coin", "early", "long"])
def test_failure_at_random_gives_no_rule(kind):
    runs = [at_random(kind, 15, seed, n_steps=1500) for seed in range(10)]
    found = [explain(episodes, "fall", outcomes={"fall": failed}) for episodes, failed in runs]
    assert sum("Nothing was found" in str(one) and not one.rules for one in found) >= 9


def test_the_rule_names_the_early_cause_and_not_the_crash_itself():
    rng, episodes = np.random.default_rng(0), []
    for _ in range(200):
        wind, failed = np.zeros(41), rng.random() < 0.3
        wind[5:10] = rng.normal(2.5 * failed)
        tilt = np.where(failed & (np.arange(41) > 37), 5, rng.normal(size=41))
        episodes.append(episode(np.column_stack([wind, tilt]), failed))
    rules = explain(episodes, crash, names=["wind", "tilt"]).rules
    assert [(rule.coordinates, rule.warning) for rule in rules] == [(("wind",), 35), (("tilt",), 2)]


def test_thirty_episodes_show_a_strong_rule():
    starts = np.random.default_rng(0).normal(size=(30, 4))
    episodes = [episode(np.tile(start, (6, 1)), start[2] > 0.3) for start in starts]
    (rule,) = explain(episodes).rules
    assert (rule.where, rule.coordinates) == ("start", ("obs[2]",))


def test_two_causes_give_two_rules():
    starts = np.random.default_rng(0).uniform(size=(600, 5))
    episodes = [episode(np.tile(x, (2, 1)), x[0] > 0.8 or x[3] < 0.1) for x in starts]
    explanation = explain(episodes, crash)
    assert [rule.coordinates for rule in explanation.rules] == [("obs[0]",), ("obs[3]",)]
    assert np.mean(explanation.matches(episodes) == explanation.failed) > 0.97


def test_a_discrete_state_is_named():
    walks = np.random.default_rng(0).integers(3, 19, size=(200, 7))
    episodes = [episode(walk, 11 in walk[:-1]) for walk in walks]
    rule = explain(episodes, crash, space=gym.spaces.Discrete(16, start=3), names=["cell"]).rules[0]
    assert str(rule).startswith("At some step, cell is 11: crash in 100% of episodes (")
    assert rule.holds([10, 11, 99]).tolist() == [False, True, False]
    assert rule.first_steps(
        [episode(np.array([3, 4, 11, 5]), True), episode(np.array([3, 11]), True)]
    ).tolist() == [2, -1]


def test_a_category_is_named_by_its_label():
    starts = np.eye(3)[np.arange(90) % 3]
    episodes = [episode(np.tile(start, (2, 1)), start[1] == 1) for start in starts]
    explanation = explain(episodes, crash, names=["site=north", "site=south", "site=west"])
    assert explanation.rules[0].region == "site is south"


def test_a_dict_is_read_by_key_and_its_image_is_left_out():
    rng = np.random.default_rng(0)
    parts = {
        "camera": gym.spaces.Box(0, 255, (16, 16, 3), np.uint8),
        "gear": gym.spaces.Discrete(4),
        "speed": gym.spaces.Box(0, 9, (1,)),
    }
    episodes = []
    for gear, speed in zip(rng.integers(4, size=400), rng.uniform(0, 9, 400), strict=True):
        seen = {
            "speed": np.full((2, 1), speed),
            "gear": np.full(2, gear),
            "camera": np.zeros((2, 16, 16, 3), np.uint8),
        }
        episodes.append(episode(seen, gear == 1 and speed > 4, n_steps=1))
    explanation = explain(episodes, crash, space=gym.spaces.Dict(parts))
    gear, speed = explanation.rules[0].conditions
    assert (gear.index, gear.relation, gear.threshold) == (768, "is", 1)
    assert speed.coordinate == "speed"
    assert speed.threshold == pytest.approx(4, abs=0.3)
    assert "image" in explanation.notes[0]


@pytest.mark.parametrize(
    ("shape", "n_failed", "words"),
    [
        ((3,), 0, "no episode"),
        ((3,), 20, "every episode"),
        ((3,), 2, "Too few"),
        ((3,), 9, "Nothing"),
        ((32, 32, 3), 9, "Replay"),
    ],
)
def test_it_says_why_there_is_no_rule(shape, n_failed, words):
    explanation = explain([episode(np.zeros((3, *shape), np.uint8), i < n_failed) for i in range(20)], crash)
    assert explanation.rules == ()
    assert words in explanation.summary


@pytest.mark.parametrize(
    ("returns", "n_low"),
    [([0] * 14 + [1] * 6, 14), (range(20), 5), ([0.1 + 0.2, 0.3] * 10, 0), ([1e-9, 2e-9], 1)],
)
def test_a_low_return_is_the_lower_group_or_the_lowest_quarter(returns, n_low):
    episodes = [Episode(np.zeros((2, 1)), np.zeros(1), np.array([float(r)]), False) for r in returns]
    assert explain(episodes).n_failed == n_low


def test_events_are_named_negated_or_refused():
    episodes, outcomes = [episode(np.zeros((2, 1)), False)] * 3, {"is_success": np.array([1, 0, 1])}
    assert explain(episodes, "not is_success", outcomes=outcomes).failed.tolist() == [False, True, False]
    with pytest.raises(InvalidInputError, match="is_success"):
        explain(episodes, "crash", outcomes=outcomes)
    with pytest.raises(InvalidInputError, match="one name for each"):
        explain(episodes, names=["a", "b"])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_the_test_and_the_interval_agree_with_scipy(seed):
    matched, failed = np.random.default_rng(seed).random((2, 25)) < 0.4
    table = [[np.sum(a & b) for b in (failed, ~failed)] for a in (matched, ~matched)]
    ours = p_value(matched - 1, np.ones(25, int), failed, np.zeros(25, int))
    assert ours == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)
    assert Rate.of(failed).interval(0.9) == pytest.approx(
        stats.binomtest(failed.sum(), 25).proportion_ci(0.9)
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from([1e-7, 1, 1e6]))
def test_the_search_scores_its_box_as_the_printed_conditions_act(seed, scale):
    rng = np.random.default_rng(seed)
    table, failed = scale * rng.normal(size=(120, 2)).round(1), np.arange(40) < 15
    coordinates = [Coordinate("x", i, 0, i, discrete=False) for i in range(2)]
    states = States(ladders(table, coordinates), np.arange(120) // 3, np.arange(120) % 3)
    found = BoxSearch(states, np.ones(120, bool), failed).best()
    matched = (
        np.all([c.holds(table[:, c.index]) for c in found.conditions], axis=0).reshape(40, 3).any(axis=1)
    )
    counts = [[np.sum(a & b) for b in (failed, ~failed)] for a in (matched, ~matched)]
    g_test = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    assert found.gain == pytest.approx(g_test.statistic / 2)
