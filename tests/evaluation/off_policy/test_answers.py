"""Off-policy answers through the public functions, against closed forms and long runs."""

import numpy as np
import pytest
from scipy import stats

import gym_lstd
from gym_lstd import Transitions, collect, estimate_value, evaluate
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Policy


class Rule(Policy):
    def __init__(self, rule):
        self.rule = rule

    def act(self, observations, rng, masks=None):
        return self.rule(observations)


def assert_right(estimate, truth, width):
    low, high = estimate.interval()
    assert low <= truth <= high
    assert 0 < high - low < width


def one_step(contexts, actions, rewards, **columns):
    return Transitions(contexts, actions, rewards, contexts, np.ones(len(rewards)), **columns)


def episodes(step, starts, logger, length, **columns):
    """A log of equally long episodes. `step(states, actions)` gives the next states and the rewards."""
    states, rows = starts, []
    for _ in range(length):
        actions = logger(states)
        later, rewards = step(states, actions)
        rows.append((states, actions, rewards, later))
        states = later
    arrays = (np.concatenate(np.stack(part, axis=1)) for part in zip(*rows, strict=True))
    return Transitions(*arrays, None, np.tile(np.arange(length) == length - 1, len(starts)), **columns)


@pytest.mark.parametrize(
    ("draw", "reward", "truth", "width"),
    [
        (lambda rng: rng.uniform(-1, 1, (2000, 1)), lambda a: np.abs(a[:, 0]) < 0.1, 1, 0.4),
        (lambda rng: rng.uniform(-1, 1, (2000, 1)), lambda a: -np.abs(a[:, 0]), 0, 0.1),
        (lambda rng: rng.normal(size=(2000, 3)), lambda a: -(a**2).sum(axis=1), 0, 0.6),
    ],
)
def test_the_best_continuous_action_in_one_step(draw, reward, truth, width):
    actions = draw(np.random.default_rng(0))
    log = one_step(np.zeros((len(actions), 1)), actions, reward(actions))
    result = evaluate(Rule(lambda x: np.zeros((len(x), actions.shape[1]))), log)
    assert_right(result.mean_return, truth, width)
    assert_right(result.gain, truth - log.rewards.mean(), 2 * width)


def test_rare_clicks_with_propensities():
    rng = np.random.default_rng(0)
    segments, chances = rng.integers(6, size=(8000, 3)), np.linspace(1, 3, 20) / 40
    items = rng.choice(20, 8000, p=chances)
    clicks = rng.random(8000) < np.where(items == segments[:, 0], 0.15, 0.01)
    log = one_step(np.eye(6)[segments].reshape(8000, -1), items, clicks, action_probabilities=chances[items])
    good, blind = gym_lstd.rank({"blind": lambda x: 19, "good": lambda x: x[:6].argmax()}, log)
    assert (good.name, good.evaluation.method) == ("good", "importance weighting")
    assert_right(good.mean_return, 0.15, 0.12)
    assert_right(blind.mean_return, 0.01, 0.03)


def test_logged_probabilities_keep_a_hidden_cause_from_misleading_any_method():
    rng = np.random.default_rng(0)
    keen = rng.random(4000) < 0.5
    chances = np.where(keen, 0.8, 0.2)
    treated = rng.random(4000) < chances
    given = {"action_probabilities": np.where(treated, chances, 1 - chances)}
    result = evaluate(lambda _: 1, one_step(np.zeros(4000, int), treated * 1, keen, **given))
    assert_right(result.mean_return, 0.5, 0.15)
    assert {round(each.value, 1) for each in result.alternatives.values()} == {0.5}


@pytest.fixture(scope="module")
def walk():
    """x' = x + a + N(0, 0.2^2), paying x, for five steps. The target's a is 0.2, so its return is normal."""
    rng = np.random.default_rng(0)

    def step(x, a):
        return x + a + 0.2 * rng.normal(size=x.shape), x[:, 0]

    log = episodes(step, 0.3 * rng.normal(size=(600, 1)), lambda x: 0.4 * rng.normal(size=x.shape), 5)
    events = {"far": lambda e: e.observations[-1, 0] > 1.5, "noted": lambda e: e.info.get("noted", False)}
    log = log.replace(extras={"noted": log.next_observations[:, 0] > 0})
    return evaluate(Rule(lambda x: np.full_like(x, 0.2)), log, events=events)


def test_mean_gain_events_and_risk(walk):
    returns = stats.norm(2, np.sqrt(25 * 0.3**2 + 30 * 0.2**2))
    assert_right(walk.mean_return, 2, 0.7)
    assert_right(walk.gain, 2, 0.8)
    assert_right(walk.events["far"], stats.norm(1, np.sqrt(0.3**2 + 5 * 0.2**2)).sf(1.5), 0.2)
    assert_right(walk.quantile(0.2), returns.ppf(0.2), 1.5)
    with pytest.raises(UnsupportedError, match="noted"):
        walk.events["noted"]


def test_states_and_actions_have_values_and_intervals_that_survive_saving(walk, tmp_path):
    x = np.linspace(-0.5, 0.5, 5)[:, None]
    np.testing.assert_allclose(walk.value(x + 0.5, steps_left=3), 3 * x[:, 0] + 2.1, atol=0.25)
    np.testing.assert_allclose(walk.value.q(x, np.full(5, -0.2)), 5 * x[:, 0] + 0.4, atol=0.4)
    low, high = walk.value.interval_at(x)
    assert ((low < 5 * x[:, 0] + 2) & (5 * x[:, 0] + 2 < high) & (high - low < 3)).all()
    assert walk.value.interval_at([[30.0]]) == (-np.inf, np.inf)
    walk.value.save(tmp_path / "value.npz")
    np.testing.assert_array_equal(gym_lstd.load(tmp_path / "value.npz").interval_at(x), (low, high))


def test_a_rule_without_its_exploration_on_acrobot():
    rng = np.random.default_rng(0)
    log = collect(
        "Acrobot-v1", lambda x: rng.integers(3) if rng.random() < 0.4 else 2 * (x[5] > 0), 5000, seed=0
    )
    target = Rule(lambda x: 2 * (x[:, 5] > 0))
    truth = evaluate(target, "Acrobot-v1", n_steps=8000, horizon=150).average.value
    assert_right(evaluate(target, log, horizon=150).mean_return, truth, 45)


def test_a_hidden_clock_joins_the_state():
    rng = np.random.default_rng(0)
    actions, states = rng.integers(2, size=2000), np.zeros(2000, int)
    log = Transitions(states, actions, 1.0 + 0.1 * actions, states, np.arange(2000) % 20 == 19)
    value = estimate_value(lambda _: 1, log, gamma=0.9)
    assert_right(value.start, 11 * (1 - 0.9**20), 0.1)
    assert "the step" in str(value.settings["notes"])


def test_masks_durations_and_unknown_final_states():
    # Waiting takes three steps and pays 1. Working takes one, pays 5, and is legal only where x > 0.
    rng, n = np.random.default_rng(0), 2000
    x = rng.uniform(-1, 1, n + 1)
    legal = np.column_stack([np.ones(n + 1, bool), x > 0])
    work, ends = legal[:-1, 1] & (rng.random(n) < 0.5), np.arange(n) % 20 == 19
    log = Transitions(
        *(x[:-1], work * 1, np.where(work, 5, 1), np.where(ends, x[:-1], x[1:]), None, ends),
        durations=np.where(work, 1, 3),
        masks=legal[:-1],
        next_known=~ends,
    )

    class Eager(Policy):
        needs_masks = True

        def act(self, observations, rng, masks=None):
            return masks[:, 1] * 1

    assert_right(estimate_value(Eager(), log, gamma=0.8).start, 3 / (1 - (0.8 + 0.8**3) / 2), 2.5)


@pytest.mark.parametrize("off_policy", [False, True])
def test_a_tables_intervals_for_single_states_cover_at_their_rate(off_policy):
    rng, covered = np.random.default_rng(0), []
    for _ in range(15):
        states, actions = rng.integers(6, size=1501), rng.integers(1 + off_policy, size=1500)
        log = Transitions(
            states[:-1], actions, states[:-1] + actions + rng.normal(size=1500), states[1:], None
        )
        low, high = estimate_value(Rule(lambda s: 0 * s), log, gamma=0.5).interval_at(np.arange(6))
        covered.append((low < np.arange(6) + 2.5) & (np.arange(6) + 2.5 < high))
        assert (high - low < 1).all()
    assert np.mean(covered) > 0.88


def test_intervals_for_single_states_on_policy(drift):
    value, x = (
        estimate_value(lambda x: -0.2 * x, drift(), gamma=0.8, n_steps=3000),
        np.linspace(-1.5, 1.5, 30),
    )
    (low, high), truth = value.interval_at(x), drift().unwrapped.value(x, 0.2, 0.8)
    assert np.mean((low < truth) & (truth < high)) > 0.9
    assert np.median(high - low) < 0.6


def test_hidden_velocities_are_read_from_the_step_before():
    log = collect("CartPole-v1", None, 2000, seed=0)
    log = Transitions(
        log.observations[:, ::2], log.actions, log.rewards, log.next_observations[:, ::2], log.terminated
    )
    truth = estimate_value(lambda x: int(x[2] > 0), "CartPole-v1", gamma=0.95, n_steps=2000).start_value
    value = estimate_value(Rule(lambda x: (x[:, 1] > 0) * 1), log, gamma=0.95)
    assert_right(value.start, truth, 25)
    assert "earlier observations" in str(value.settings["notes"])


def test_a_model_fills_the_gaps_in_a_table_whose_states_count_something():
    rng = np.random.default_rng(0)

    def step(stock, orders):
        sold = np.minimum(stock + orders, rng.poisson(4, len(stock)))
        return np.minimum(stock + orders - sold, 12), 5 * sold - 3 * orders

    def logger(stock):
        return np.where(rng.random(len(stock)) < 0.3, rng.integers(7, size=len(stock)), (4 - stock).clip(0))

    target = Rule(lambda stock: (7 - stock).clip(0, 6))
    truth = episodes(step, np.full(2000, 3), target.rule, 30).rewards.mean() * 30
    results = [evaluate(target, episodes(step, np.full(100, 3), logger, 30)) for _ in range(5)]
    low, high = np.transpose([result.mean_return.interval() for result in results])
    assert ((low < truth) & (truth < high)).sum() >= 4
    assert (high - low < 80).all()
    assert {result.method for result in results} == {"a learned model"}


def test_a_target_that_never_fails_has_the_same_value_everywhere_it_goes():
    log = collect("CartPole-v1", None, 4000, seed=0)
    value = estimate_value(Rule(lambda x: 1 * (x @ [0.1, 0.5, 10, 2] > 0)), log, gamma=0.95)
    assert_right(value.start, 20, 3)
