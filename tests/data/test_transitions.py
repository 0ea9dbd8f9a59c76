import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gym_lstd
from gym_lstd import ReplayBuffer, Transitions
from gym_lstd.errors import InvalidInputError

COLUMNS = {
    "observations": [0, 1, 0, 2, 5],
    "actions": [0, 1, 0, 1, 1],
    "rewards": [1, 2, 3, 4, 5],
    "next_observations": [1, 2, 2, 3, 7],
    "terminated": [0, 1, 0, 0, 0],
    "truncated": [0, 1, 0, 1, 0],
}


@pytest.mark.parametrize(
    "hold", [list, np.array, pd.Series, pd.DataFrame, lambda column: np.array(column)[:, None]]
)
def test_columns_as_users_hold_them(hold):
    batch = Transitions(**{name: hold(column) for name, column in COLUMNS.items()})
    assert batch.observation_space == gym.spaces.Discrete(8)
    assert batch.observations.tolist() == COLUMNS["observations"]
    assert batch.episodes.tolist() == [0, 0, 1, 1, 2]
    assert batch.starts.tolist() == [1, 0, 1, 0, 1]
    assert batch.discounts(0.5).tolist() == [0.5, 0, 0.5, 0.5, 0.5]


def test_an_option_is_discounted_by_its_length():
    batch = Transitions(**COLUMNS, durations=[3, 2, 1, 1, 2])
    assert batch.discounts(0.5).tolist() == [0.125, 0, 0.5, 0.5, 0.25]


def test_lists_of_dicts_and_columns_of_vectors():
    states = [{"b": [0.0, i], "a": i} for i in range(3)]
    batch = Transitions(states[:2], pd.Series([np.ones(2), np.ones(2)]), [0, 0], states[1:], [0, 0])
    assert batch.next_observations["b"].tolist() == [[0, 1], [0, 2]]
    assert batch.actions.shape == (2, 2)
    assert batch.continues.tolist() == [True, False]


def test_shuffled_rows_have_no_starts():
    batch = gym_lstd.collect("CartPole-v1", None, 300, seed=0)
    columns = {name: getattr(batch, name) for name in COLUMNS}
    order = np.random.default_rng(0).permutation(300)
    assert Transitions(**columns).starts.sum() > 5
    assert not Transitions(**{name: column[order] for name, column in columns.items()}).starts.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": []}, "no transitions"),
        ({"rewards": [1, 2, np.inf, 4, 5]}, "rewards holds NaN or infinity, first at row 2"),
        ({"observations": [0, np.nan, 0, 2, 5]}, "observations holds NaN"),
        ({"actions": [0, 1]}, "actions has 2 rows"),
        ({"terminated": [0, 2, 0, 0, 0]}, "0 and 1"),
        ({"next_observations": np.zeros((5, 2))}, "differ in shape"),
        ({"observations": list("abcde")}, "real numbers"),
        ({"observation_space": gym.spaces.Discrete(8, start=1)}, "not in Discrete"),
    ],
)
def test_bad_columns(change, message):
    with pytest.raises(InvalidInputError, match=message):
        Transitions(**COLUMNS | change)


@given(capacity=st.integers(1, 12), sizes=st.lists(st.integers(1, 15), min_size=1, max_size=5))
def test_a_ring_keeps_the_newest_rows_in_order(capacity, sizes):
    buffer = ReplayBuffer(capacity, gym.spaces.Discrete(100), gym.spaces.Discrete(1), ring=True)
    for steps in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]):
        if len(steps) == 1:
            buffer.add(steps[0], 0, steps[0], steps[0] + 1, False)
        else:
            buffer.extend(Transitions(steps, steps * 0, steps, steps + 1, None))
    assert buffer.transitions().rewards.tolist() == list(range(sum(sizes)))[-capacity:]


def test_a_bad_step_leaves_a_ring_whole():
    buffer = ReplayBuffer(1, gym.spaces.Discrete(9), gym.spaces.Discrete(2), ring=True)
    buffer.add(3, 1, 0.5, 4, False)
    with pytest.raises(InvalidInputError, match="does not fit"):
        buffer.add(7, [0, 1], 0.5, 8, False)
    assert buffer.transitions().observations.tolist() == [3]


def test_a_full_buffer_refuses_and_loses_nothing():
    batch = Transitions(**COLUMNS)
    buffer = ReplayBuffer(7, batch.observation_space, batch.action_space)
    buffer.extend(batch)
    with pytest.raises(InvalidInputError, match="ring=True"):
        buffer.extend(batch)
    assert buffer.transitions().rewards.tolist() == COLUMNS["rewards"]
