"""A known log, and the tables that hold it."""

from functools import cache

import numpy as np
import pandas as pd

import gym_lstd
from gym_lstd.transitions import Ending


@cache
def truth():
    log = gym_lstd.collect("CartPole-v1", None, 1500, seed=0, env_kwargs={"max_episode_steps": 25})
    stopped = log.episodes[log.endings == Ending.STOPPED]
    log = log[~np.isin(log.episodes, stopped)]
    timed_out = log.steps == 24  # a lone flag cannot show a fall on the very last step
    return log.replace(terminated=log.terminated & ~timed_out, truncated=timed_out, endings=None)


def frame(*names):
    log = truth()
    columns = {
        "episode": log.episodes,
        "t": log.steps,
        "obs": list(log.observations.astype(float)),
        "action": log.actions.astype(float),
        "reward": log.rewards,
        "next_obs": list(log.next_observations.astype(float)),
        "done": ~log.continues,
        "terminated": log.terminated,
        "truncated": log.truncated,
    }
    return pd.DataFrame({name: columns[name] for name in ("obs", "action", "reward", *names)})


def assert_same(log, expected=None, next_known=True):
    expected = expected or truth()
    for name in ("observations", "actions", "rewards", "steps", "endings", "terminated", "time_limit"):
        np.testing.assert_allclose(getattr(log, name), getattr(expected, name), atol=1e-6, err_msg=name)
    assert log.action_space == expected.action_space
    assert (log.next_known == (expected.continues | next_known)).all()
    known = log.next_known
    np.testing.assert_allclose(log.next_observations[known], expected.next_observations[known], atol=1e-4)


WRITERS = {
    "log.csv": lambda table, path: table.to_csv(path),
    "log.tsv.gz": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "log.csv.bz2": lambda table, path: table.to_csv(path, index=False),
    "log.csv.zip": lambda table, path: table.to_csv(path, index=False),
    "log.csv.xz": lambda table, path: table.to_csv(path, index=False),
    "log.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "log.json": lambda table, path: table.to_json(path, orient="records", indent=1),
    "columns.json": lambda table, path: table.to_json(path),
    "log.parquet": lambda table, path: table.to_parquet(path),
    "parted": lambda table, path: table.to_parquet(path, partition_cols=["t"]),
}
