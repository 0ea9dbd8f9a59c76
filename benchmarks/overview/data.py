"""Collecting, reading and saving rows."""

import numpy as np
import pandas as pd
from stable_baselines3.common.buffers import ReplayBuffer

import gym_lstd
from benchmarks.overview.shared import CHAIN, POLE, QUIET, case, logged, model, points, predicting, stepping
from benchmarks.sb3.bare_loop import balance


@case("`collect`, a function", "steps", (1000, 30_000), "a bare loop")
def collect_function(n):
    return lambda: gym_lstd.collect(POLE, balance, n, **QUIET), stepping(n)


@case("`collect`, PPO", "steps", (1000, 10_000), "a bare `predict` loop")
def collect_model(n):
    return lambda: gym_lstd.collect(POLE, model(), n, **QUIET), predicting(n)


@case("`sample_transitions`", "steps", (400, 10_000), "a bare loop")
def sample(n):
    return lambda: gym_lstd.sample_transitions(CHAIN, None, np.ones(20), n, 0), stepping(
        n, CHAIN, lambda _: 0
    )


@case("`ReplayBuffer.add`", "rows", (1000, 10_000), "SB3's buffer")
def add_rows(n):
    spaces, state, one = (logged(1000).observation_space, logged(1000).action_space), points(1), np.ones(1)

    def ours():
        buffer = gym_lstd.ReplayBuffer(n, *spaces)
        for _ in range(n):
            buffer.add(state[0], 1, 1.0, state[0], False, False)

    def theirs():
        buffer = ReplayBuffer(n, *spaces)
        for _ in range(n):
            buffer.add(state, state, one, one, one, [{}])

    return ours, theirs


@case("`Transitions`: save, load", "rows", (1000, 1_000_000), "`np.savez`, `np.load`")
def save_rows(n):
    batch = logged(n)

    def theirs():
        np.savez("plain.npz", **batch.columns())
        return dict(np.load("plain.npz"))

    return lambda: (batch.save("rows.npz"), gym_lstd.load("rows.npz")), theirs


@case("`read_log`, a DataFrame", "rows", (1000, 300_000), "its columns to NumPy, sorted by episode")
def read_frame(n):
    frame = logged(n).to_frame()
    return lambda: gym_lstd.read_log(frame), lambda: frame.sort_values(["episode", "step"]).to_numpy()


@case("`read_log`, a CSV file", "rows", (1000, 300_000), "`pandas.read_csv`")
def read_file(n):
    logged(n).to_frame().to_csv(path := f"log{n}.csv", index=False)
    return lambda: gym_lstd.read_log(path), lambda: pd.read_csv(path)
