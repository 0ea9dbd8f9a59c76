"""The arithmetic of estimates, against textbook intervals and simulated coverage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.on_policy.extremes import Extremes
from gym_lstd.inference import Estimate, independent_claims
from gym_lstd.inference.distribution import Distribution


def mean_of(scores):
    return Estimate.of(np.asarray(scores, float), np.arange(len(scores)))


def distribution(returns):
    n = len(returns)
    return Distribution(returns, np.full(n, 1 / n), np.arange(n), n, returns.std(), returns.std())


@settings(max_examples=40, derandomize=True)
@given(seed=st.integers(0, 1000), n=st.integers(2, 500), level=st.sampled_from([0.5, 0.9, 0.95, 0.99]))
def test_light_tails_give_students_interval_or_little_more(seed, n, level):
    scores = np.random.default_rng(seed).uniform(size=n)
    student, ours = stats.ttest_1samp(scores, 0).confidence_interval(level), mean_of(scores).interval(level)
    assert 1 <= np.ptp(ours) / np.ptp(student) <= 1.1
    assert ours[0] < scores.mean() < ours[1]


@pytest.mark.parametrize("count", [0, 1, 5, 100, 199])
def test_a_rate_has_about_wilsons_interval(count):
    ours = mean_of(np.arange(200) < count).as_rate().interval()
    assert ours == pytest.approx(tuple(stats.binomtest(count, 200).proportion_ci(method="wilson")), abs=0.012)


def test_skewed_scores_are_covered_where_students_interval_fails():
    samples = np.random.default_rng(0).lognormal(0, 1.3, (600, 60))
    ours = np.array([mean_of(scores).interval() for scores in samples]).T
    student = stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    truth = np.exp(1.3**2 / 2)
    covered = [np.mean((low <= truth) & (truth <= high)) for low, high in (ours, student)]
    assert covered[0] > 0.9 > covered[1]


def test_shared_episodes_cancel_and_others_add():
    first, extra = np.random.default_rng(0).normal(size=(2, 100))
    a, b = mean_of(first), mean_of(first + 0.1 * extra)
    assert (b - a).standard_error == pytest.approx(stats.sem(0.1 * extra))
    apart = Estimate.of(extra, np.arange(100, 200))
    assert (a - apart).standard_error == pytest.approx(np.hypot(stats.sem(first), stats.sem(extra)))
    assert (a - apart).interval() == pytest.approx(-np.array((apart - a).interval())[::-1])


def test_one_episode_gives_no_interval():
    assert mean_of([3.0]).interval() == (-np.inf, np.inf)


def test_a_quantile_has_the_interval_of_the_order_statistics():
    returns = np.random.default_rng(0).permutation(200) + 1.0
    estimate = distribution(returns).quantile(0.25)
    exact = stats.quantile_test(returns, p=0.25).confidence_interval()
    assert estimate.value == 50
    assert estimate.interval() == pytest.approx(tuple(exact), abs=1)


@pytest.mark.parametrize(("n", "widest"), [(30, 4), (1000, 0.45)])
def test_cvar_covers_the_closed_form(n, widest):
    truth = -stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05
    samples = np.random.default_rng(0).normal(size=(25, n))
    low, high = np.transpose([distribution(returns).cvar(0.05).interval() for returns in samples])
    assert np.sum((low <= truth) & (truth <= high)) >= 23
    assert np.median(high - low) < widest


def test_cvar_of_everything_is_the_mean():
    returns = np.arange(10.0) ** 2
    assert distribution(returns).cvar(1).value == pytest.approx(returns.mean())
    assert distribution(returns).cvar(0.25).value == pytest.approx((0 + 1 + 4 / 2) / 2.5)


@pytest.mark.parametrize("bad", [0, 5, "95%", np.nan])
def test_levels_and_shares_are_checked(bad):
    with pytest.raises(InvalidInputError, match="between 0 and 1"):
        mean_of([1, 2]).interval(bad)
    with pytest.raises(InvalidInputError, match="above 0 and up to 1"):
        distribution(np.arange(5.0)).quantile(bad)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000))
def test_an_interval_is_continuous_in_its_scores(seed):
    scores, ends = np.random.default_rng(seed).lognormal(size=20), []
    for scores[0] in np.arange(0, 12, 0.05):
        ends.append(Extremes.of_values(scores).allow_in(mean_of(scores), 20).interval())
    assert np.abs(np.diff(ends, axis=0)).max() < 0.05 / 3


def test_estimates_that_err_together_make_fewer_claims():
    draws = np.random.default_rng(0).normal(size=(6, 2000))
    assert independent_claims([mean_of(row) for row in draws]) == pytest.approx(5.9, abs=0.5)
    assert independent_claims([mean_of(draws[0] + 0.01 * row) for row in draws]) < 1.15
