"""A log that is written as a table comes back as it was."""

import gzip

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import gym_lstd
from gym_lstd import read_log
from tests.data.tables import truth


def awkward_log():
    labels = ["=1+1", "007", "@home", "true", "'quoted'", "plain"]
    table = pd.DataFrame({"episode": np.arange(60) // 7, "=x": np.arange(60) / 3, "kind": labels * 10})
    table = table.assign(
        action=labels[::-1] * 10, reward=-1.5, propensity=0.25, mask=[[1] * 6] * 60, note="-a"
    )
    return read_log(table, observation=["=x", "kind"])


@pytest.mark.parametrize("name", ["log.csv", "log.tsv.gz", "log.parquet", "log.npz", None])
@pytest.mark.parametrize(
    "make",
    [
        truth,
        awkward_log,
        lambda: truth()[np.arange(len(truth())) % 9 != 4].replace(
            steps=None, starts=None, episodes=None, endings=None
        ),
        lambda: gym_lstd.collect("Pendulum-v1", None, 300, seed=0),
        lambda: gym_lstd.collect("FrozenLake-v1", None, 300, seed=0),
    ],
)
def test_a_log_comes_back_as_it_was_written(tmp_path, make, name):
    log = make()
    if name:
        log.save(tmp_path / name)
    again = read_log(tmp_path / name if name else log.to_frame())
    for key, column in log.columns().items():
        np.testing.assert_equal(again.columns()[key], column, err_msg=key)
    assert (again.categories, again.action_labels) == (log.categories, log.action_labels)
    assert again.names == log.names or log.names is None


def test_parquet_keeps_the_spaces(tmp_path):
    log = gym_lstd.collect("Blackjack-v1", None, 100, seed=0)
    log.save(tmp_path / "log.parquet")
    again = read_log(tmp_path / "log.parquet")
    assert again.observation_space == gym.make("Blackjack-v1").observation_space
    np.testing.assert_equal(again.observations, log.observations)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    awkward_log().save(tmp_path / "log.csv.gz")
    text = gzip.decompress((tmp_path / "log.csv.gz").read_bytes()).decode()
    assert not any(f'"{risky}' in text for risky in ("=", "@", "-", "007", "true"))
