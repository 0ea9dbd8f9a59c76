from dataclasses import replace

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import gym_lstd
from gym_lstd import report
from gym_lstd.control import GrowingResult, Round
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation import CriticAudit
from gym_lstd.features import Flatten, Function
from gym_lstd.report.value_plots import telling_dims
from gym_lstd.solvers import LSTD, RidgeLSTD

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-1, 1, (300, 4))
REWARDS = 3 * POINTS[:, 2] - 2 * POINTS[:, 0]  # with gamma = 0, the value itself


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def value():
    batch = gym_lstd.Transitions(POINTS, np.zeros(300, int), REWARDS, POINTS, np.ones(300))
    features = Function(np.asarray, ["$a^{$", "b", "c", "d"])
    return gym_lstd.estimate_value(None, batch, 0.0, features=features, solver=LSTD())


def test_the_value_is_drawn_along_the_coordinate_that_matters_most(value, ax):
    assert report.plot_value(value, ax=ax) is ax
    assert ax.get_xlabel() == "obs[2]"
    assert np.polyfit(*ax.lines[0].get_data(), 1)[0] == pytest.approx(3)


def test_two_coordinates_are_not_transposed(value, ax):
    heights = report.plot_value(value, (0, 2), ax).collections[0].get_array()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("obs[0]", "obs[2]")
    # Between 40 points from -1 to 1.
    assert (heights[20, 21:] - heights[20, 20:-1]).mean() == pytest.approx(-2 * 2 / 39, rel=0.03)
    assert (heights[21, 20] - heights[20, 20]) == pytest.approx(3 * 2 / 39, rel=0.03)


def test_a_tuple_of_discrete_parts_is_drawn_at_its_own_states(ax):
    space = gym.make("Blackjack-v1").observation_space
    value = gym_lstd.estimate_value(
        None, "Blackjack-v1", 1.0, 500, features=Flatten(space), solver=RidgeLSTD(0.1)
    )
    x, y = report.plot_value(value, 1, ax).lines[0].get_data()
    assert (ax.get_xlabel(), x.tolist()) == ("obs[1]", list(range(1, 11)))
    assert np.ptp(y) > 0


def test_features_are_ranked_and_their_names_stay_text(value, ax):
    report.plot_features(value, ax, top=2).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", r"\$a^{\$"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([3, 2] * POINTS[:, [2, 0]].std(axis=0))


def test_the_path_and_the_curve():
    problem = gym_lstd.Problem(POINTS, REWARDS + RNG.normal(size=300), POINTS, 0.0)
    path = RidgeLSTD().path(problem, [0.1, 0, 10])
    ax = report.plot_path(path, names="abcd", top=2)
    assert [line.get_label() for line in ax.lines] == ["c", "a"]
    assert ax.lines[0].get_xydata()[1].tolist() == [0.1, path.fits[0].theta[2]]
    assert len(ax.collections[0].get_segments()) == 2
    plt.close(ax.figure)

    fit = RidgeLSTD().fit(problem)
    curve, used = report.plot_curve(fit, Figure().add_subplot()).lines
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == used.get_xdata()[0] == fit.lam


def test_the_audit(value, ax):
    report.plot_audit(CriticAudit(value, POINTS, REWARDS, REWARDS + 2, REWARDS, 0.0, ""), ax)
    assert [dots.get_label() for dots in ax.collections] == ["critic, RMSE 2", "estimate, RMSE 0"]
    assert np.allclose(ax.collections[0].get_offsets() @ [1, -1], 2)


def test_coordinates_go_by_their_names(value, ax):
    named = replace(value, names=["x", "y", "$speed", "spin"])
    report.plot_value(named, ("x", 2), ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", r"\$speed")
    curve = report.plot_dependence(named.dependence()[1], Figure().add_subplot())
    assert (curve.get_xlabel(), np.polyfit(*curve.lines[0].get_data(), 1)[0]) == (
        "x",
        pytest.approx(-2, rel=0.01),
    )


def test_the_returns_and_the_worst_episodes(ax):
    result = gym_lstd.evaluate(None, "CartPole-v1", 1000, events={"short": lambda episode: len(episode) < 15})
    every, short = (steps.get_data() for steps in report.plot_returns(result, ax, event="short").patches[:2])
    assert every.values.sum() == pytest.approx(100)
    assert short.values.sum() == pytest.approx(100 * (result.returns < 15).mean())
    assert set(every.edges % 1) == {0.5}
    outlook = report.plot_episodes(result.worst(1), Figure().add_subplot()).lines[0]
    assert outlook.get_xydata()[-1].tolist() == [result.returns.min()] * 2


def test_lspi_progress(ax):
    result = gym_lstd.lspi(gym_lstd.collect("FrozenLake-v1", None, 3000, seed=0), 0.9, seed=0)
    report.plot_lspi(result, ax)
    assert ax.lines[0].get_ydata().tolist() == [step.mean_value for step in result.history]
    grown = GrowingResult(result.policy, (Round(10, 1.0, result), Round(30, 2.0, result)), None)
    assert report.plot_lspi(grown, ax).lines[-1].get_xydata().tolist() == [[10, 1], [30, 2]]


def test_wrong_arguments(value, ax):
    for dims in (4, (1, 1), (0, 1, 2), "x"):
        with pytest.raises(InvalidInputError, match="dims"):
            report.plot_value(value, dims, ax)
    with pytest.raises(InvalidInputError, match="audit_critic"):
        report.plot_audit(value, ax)
    with pytest.raises(UnsupportedError, match="No lambda was searched"):
        report.plot_curve(gym_lstd.estimate_value(None, "FrozenLake-v1", 0.9, 100), ax)


def test_a_coordinate_that_only_goes_with_the_value_is_not_shown(value):
    assert telling_dims(value) == [2, 0]
    echo = POINTS.copy()
    echo[:, 0], echo[:, 1] = 0, POINTS[:, 2] + POINTS[:, 1] / 2
    assert telling_dims(replace(value, examples=echo)) == [2]
