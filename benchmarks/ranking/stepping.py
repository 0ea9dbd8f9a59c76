"""The CPU time of a step of `Runner`, over that of `evaluate_policy`, and of `act` on a large batch.

python -m benchmarks.ranking.stepping CHECKPOINTS
"""

import sys
from functools import partial

import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.evaluation.checkpoints import RUNS, checkpoints
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.data.inputs import resolve
from gym_lstd.data.runner import Runner

BATCH_ROWS = 200_000


def theirs(model, env_id, n_envs):
    # With the render mode that make_vec_env sets by default, LunarLander simulates its exhaust.
    env = make_vec_env(env_id, n_envs, seed=0, env_kwargs={"render_mode": None})
    seconds, (_, lengths) = cpu_seconds(partial(evaluate_policy, model, env, 8, return_episode_rewards=True))
    return seconds / sum(lengths)


def ours(policy, source, at_once):
    with Runner(source, policy, np.random.default_rng(0), progress=False) as runner:
        runner.play(range(at_once), limits=1)  # makes the environments
        groups = np.arange(8).reshape(-1, at_once)
        seconds, played = cpu_seconds(lambda: [one for seeds in groups for one in runner.play(seeds)])
    return seconds / sum(map(len, played)), played[0].observations


def row(folder, run):
    algorithm, env_id = RUNS[run][:2]
    model = algorithm.load(checkpoints(folder, run)[-1])
    policy, source = resolve(model, env_id, deterministic=True)
    (alone, _), (together, seen) = ours(policy, source, 1), ours(policy, source, 8)
    one, eight = theirs(model, env_id, 1), theirs(model, env_id, 8)
    states = np.resize(seen, (BATCH_ROWS, seen.shape[1]))
    acting, _ = cpu_seconds(partial(policy.act, states, np.random.default_rng(0)), repeats=2)
    predicting, _ = cpu_seconds(partial(model.predict, states, deterministic=True), repeats=2)
    return [
        f"{algorithm.__name__}, {env_id}",
        alone / one,
        together / one,
        together / eight,
        acting / predicting,
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["model", "1 against 1", "8 against 1", "8 against 8", "a batch, against predict"]
    print_table(header, (row(sys.argv[1], run) for run in ("cartpole", "pendulum", "lander", "hopper")))
