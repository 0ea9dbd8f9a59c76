"""CPU time of `evaluate` over the time that `evaluate_policy` needs for an interval as narrow.

    python -m benchmarks.evaluation.speed FOLDER

FOLDER holds the checkpoints, which are trained if missing. The peer gets Student's interval.
"""

import sys
from functools import partial

import numpy as np
import torch
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import gym_lstd
from benchmarks.evaluation.checkpoints import RUNS, checkpoints
from benchmarks.harness import cpu_seconds, print_table

CASES = [
    ("pendulum", 19, True),
    ("reacher", 19, True),
    ("lander", 19, True),
    ("lander", 19, False),
    ("hopper", 14, True),
    ("hopper", 14, False),
    ("cartpole", 9, False),
    ("acrobot", 19, False),
    ("pusher", 19, False),
]
SEEDS = range(3)
PEER_STEPS = 3000


def seconds_a_step(model, env_id, n_envs, deterministic, length):
    # With its default render mode, LunarLander would simulate its exhaust too.
    env = make_vec_env(env_id, n_envs, seed=0, env_kwargs={"render_mode": None})
    count = n_envs * max(round(PEER_STEPS / length / n_envs), 3)
    play = partial(evaluate_policy, model, env, count, deterministic, return_episode_rewards=True)
    seconds, (_, lengths) = cpu_seconds(play)
    return seconds / sum(lengths)


def episodes_for_as_narrow(result):
    counts = np.arange(2, 200_000)
    widths = 2 * stats.t.ppf(0.975, counts - 1) * result.returns.std(ddof=1) / np.sqrt(counts)
    return counts[np.argmax(widths <= np.ptp(result.mean_return.interval()))]


def measure(folder, run, index, deterministic):
    algorithm, env_id = RUNS[run][:2]
    model = algorithm.load(checkpoints(folder, run)[index], device="cpu")
    evaluate = partial(gym_lstd.evaluate, model, env_id, deterministic=deterministic, progress=False)
    times, results = zip(*(cpu_seconds(partial(evaluate, seed=seed)) for seed in SEEDS), strict=True)
    length = np.mean([len(episode) for result in results for episode in result.episodes])
    needed = np.mean([episodes_for_as_narrow(result) for result in results])
    peers = [needed * length * seconds_a_step(model, env_id, n, deterministic, length) for n in (1, 8)]
    ours = float(np.median(times))
    return f"{env_id}, {'deterministic' if deterministic else 'sampling'}", ours, *(ours / t for t in peers)


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["task", "our CPU s for 10,000 steps", "over one environment", "over eight"]
    print_table(header, (measure(sys.argv[1], *case) for case in CASES))
