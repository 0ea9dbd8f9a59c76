"""Models of one step, against the processes that made their logs."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from gym_lstd import Transitions, collect
from gym_lstd.models import QUICK, LearnedModel, TabularModel, fit_model, roll_out
from gym_lstd.models.cells import Cells
from gym_lstd.models.labels import Packing, find_labels
from gym_lstd.models.logger import LoggerModel
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron
from gym_lstd.models.shape import Shape
from gym_lstd.models.variables import Variables
from gym_lstd.policies import FunctionPolicy, RandomPolicy


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_gradients_match_finite_differences(rng):
    network = Perceptron.random([3, 8, 8, 2], rng)
    network.layers[-1][:] = rng.normal(size=(8, 2))
    inputs, rows = rng.standard_normal((20, 3), np.float32), np.arange(20)
    loss = Squares(rng.standard_normal((20, 2), np.float32))
    for layer, gradient in zip(network.layers, network.gradients(inputs, rows, loss), strict=True):
        step, totals = 1e-3 * rng.standard_normal(layer.shape, np.float32), []
        for sign in 1, -2:
            layer += sign * step
            totals.append(loss.total(network(inputs), rows))
        layer += step
        assert (totals[0] - totals[1]) / 4 == pytest.approx(np.vdot(gradient, step), rel=0.02)


@pytest.mark.parametrize("levels", [2, 1000])
def test_points_fall_in_cells_of_their_own_kind_even_when_many_are_equal(levels, rng):
    points = rng.integers(levels, size=(1024, 1)).astype(np.float32) / levels
    cells = Cells(points, 8, rng)
    neighbours = cells.draw(cells.of(points, rng), rng)
    assert np.abs(points[neighbours] - points).mean() < 0.01
    assert len(np.unique(neighbours)) > 500


def test_noise_keeps_its_size_skew_and_ties(rng):
    def step(x):
        luck = rng.exponential(size=len(x)) - 1
        return 0.5 * x + 0.3 * (1 + (x > 0)) * luck, x + luck

    x = rng.uniform(-2, 2, 6000)
    later, rewards = step(x)
    model = LearnedModel(Transitions(x, np.zeros(6000, int), rewards, later, None), rng, QUICK)
    for place, spread in (-1, 0.3), (1, 0.6):
        outcome = model(place + rng.uniform(-0.5, 0.5, 4000), np.zeros(4000, int), rng)
        assert outcome.next_observations.mean() == pytest.approx(place / 2, abs=0.06)
        assert outcome.mean_rewards.mean() == pytest.approx(place, abs=0.1)
        outcome = model(np.linspace(place - 0.1, place + 0.1, 4000), np.zeros(4000, int), rng)
        assert outcome.next_observations.std() == pytest.approx(spread, rel=0.25)
        assert np.median(outcome.next_observations) < outcome.next_observations.mean()
        assert np.corrcoef(outcome.next_observations, outcome.rewards)[0, 1] > 0.9


def test_dict_observations_with_labels_counts_and_distractors(rng):
    def observe(n):
        return {"mode": rng.integers(3, size=n), "stock": rng.integers(20, size=(n, 1)) * 1.0} | {
            "noise": rng.normal(size=(n, 12))
        }

    now, later, orders = observe(3000), observe(3000), rng.integers(2, size=3000)
    later["mode"] = (now["mode"] + orders) % 3
    later["stock"] = (now["stock"] + now["mode"][:, None] - 1).clip(0, 19)
    space = Dict(mode=Discrete(3), stock=Box(0, 19, (1,), float), noise=Box(-9, 9, (12,), float))
    log = Transitions(now, orders, now["stock"][:, 0] * now["mode"], later, None, observation_space=space)
    model = LearnedModel(log, rng, QUICK)
    outcome = model(log.observations, orders, rng)
    assert model.state.columns.tolist() == [0, 1]
    assert np.mean(outcome.next_observations["mode"] == later["mode"]) > 0.99
    assert np.mean(outcome.next_observations["stock"] == later["stock"]) > 0.95
    assert outcome.next_observations["noise"].std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("final_states", ["kept", "zeroed"])
def test_episodes_end_when_the_real_ones_do(final_states, rng):
    log = collect("CartPole-v1", None, 3000, seed=0)
    if final_states == "zeroed":
        log = log.replace(next_observations=log.next_observations * ~log.terminated[:, None])
    starts = np.tile(log.observations[log.starts], (10, 1))
    rollouts = roll_out(fit_model(log, rng, QUICK), RandomPolicy(log.action_space), starts, 500, rng)
    assert rollouts.returns().mean() == pytest.approx(22.2, abs=1.5)


def test_an_action_that_was_never_tried_is_novel(rng):
    log = collect("Pendulum-v1", lambda x: -0.2 * x[2:], 1000, seed=0)
    model = LearnedModel(log, rng, QUICK)
    assert np.mean(model.novelty(log.observations, log.actions) <= 1) > 0.98
    assert model.novelty(log.observations, log.actions + 0.5).min() > 2
    logger = LoggerModel(log, Variables(log))
    assert np.abs(logger.act(log.observations, rng) - log.actions).max() < 0.01
    assert not logger.never_takes(log.observations, log.actions).any()
    assert logger.never_takes(log.observations, log.actions + 0.5).all()


def test_a_table_repeats_logged_steps_with_their_durations(rng):
    states = np.tile([0, 1, 2], 20)
    log = Transitions(states, 0 * states, 1.0 + states, (states + 1) % 3, None, durations=1 + states)
    model = fit_model(log, rng)
    assert isinstance(model, TabularModel)
    assert model.novelty(np.array([0, 0]), np.array([0, 1])).tolist() == [0, np.inf]
    rollouts = roll_out(model, FunctionPolicy(lambda _: 0, log.action_space), np.array([0, 2]), 6, rng)
    assert rollouts.times.tolist() == [0, 1, 3, 0, 3, 4]
    assert rollouts.returns(0.5).tolist() == [1 + 2 / 2 + 3 / 8, 3 + 1 / 8 + 2 / 16]


def test_redundant_coordinates_are_put_back_in_step(rng):
    def observe():
        angle, length = rng.uniform(-3, 3, 400), rng.uniform(1, 2, 400)
        return np.column_stack([np.cos(angle), np.sin(angle), length, length * np.cos(angle)])

    shape = Shape(observe(), observe(), np.full(4, -np.inf), np.full(4, np.inf))
    np.testing.assert_allclose(
        shape.impose(np.array([[0.66, 0.88, 1.5, 0]])), [[0.6, 0.8, 1.5, 0.9]], atol=1e-3
    )


def test_counts_are_told_from_labels(rng):
    causes = rng.integers(10, size=(2000, 3)).astype(float)
    effects = (
        np.minimum(causes[:, 0], 6)
        + 3 * rng.normal(size=10)[causes[:, 1].astype(int)]
        + rng.normal(size=2000)
    )
    assert find_labels(causes, np.ones(3, bool), effects[:, None]).tolist() == [False, True, True]


def test_runs_of_indicators_pack_into_labels(rng):
    days, flags = rng.integers(3, size=50), rng.integers(2, size=50)
    matrix = np.column_stack([flags, np.eye(3)[days], rng.normal(size=50), np.eye(2)[flags]])
    packing = Packing(matrix)
    np.testing.assert_array_equal(packing.pack(matrix), np.column_stack([flags, days, matrix[:, 4], flags]))
    np.testing.assert_array_equal(packing.unpack(packing.pack(matrix)), matrix)
