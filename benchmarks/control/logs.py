"""`lspi` on the logs of the off-policy families, beside their loggers, behaviour cloning and d3rlpy.

    python -m benchmarks.control.logs WORK CHECKPOINTS [--peer PYTHON] [FAMILY ...]

WORK keeps the logs. CHECKPOINTS holds the runs of benchmarks/evaluation/checkpoints.py.
"""

import argparse
import pickle
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.families import FAMILIES, GAMMA, Script, lunar_lander, swing_up
from benchmarks.off_policy.simulators import Simulator
from benchmarks.off_policy.truth import Case

SEED = 1
N_EPISODES, N_SIMULATED = 30, 2000


def good_swings(noise, env, folder):
    return [Script(swing_up(0.5), env.action_space, noise)], []


def good_landings(env, folder):
    return lunar_lander(env, folder)[1][1:2], []


NAMED = {family.name: family for family in FAMILIES}
GOOD_LOGGERS = [  # these leave little to gain, and without noise they show no other action
    replace(NAMED["Pendulum"], name="swing-up", policies=partial(good_swings, 0.15), n_rows=10_000),
    replace(NAMED["Pendulum"], name="noiseless-swing-up", policies=partial(good_swings, 0.0), n_rows=10_000),
    replace(NAMED["LunarLander"], name="noiseless-landing", policies=good_landings, n_rows=30_000),
]


def returns(case, policy):
    count = N_SIMULATED if isinstance(case.env, Simulator) else N_EPISODES
    return case._play(policy, case.family.horizon, count)[1].sum(axis=0)


def cloned(case, log, result):
    """The logger's likeliest action: the first iterate of a run in a model, or else a table's."""
    if result.coding == "imagined":
        return result.history[0].policy
    counts = np.zeros((log.observation_space.n, log.action_space.n))
    np.add.at(counts, (log.observations, log.actions), 1)
    return Script(counts.argmax(axis=1).__getitem__, case.env.action_space)


def peer(python, case, log):
    """The mean return of d3rlpy's policy after each epoch, and its CPU seconds in all."""
    path = case.folder / "peer.npz"
    np.savez(path, **log.columns())
    command = [python, "benchmarks/control/d3rlpy_peer.py", path, path.with_suffix(".pkl")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    epochs, mean, spread, seconds = pickle.loads(path.with_suffix(".pkl").read_bytes())
    space = case.env.action_space

    def rule(layers, state):
        signal = (state.T - mean) / spread
        for weights, bias in layers[:-1]:
            signal = np.maximum(signal @ weights.T + bias, 0)
        outputs = signal @ layers[-1][0].T + layers[-1][1]
        return np.tanh(outputs) * space.high if space.shape else outputs.argmax(axis=1)

    return [returns(case, Script(partial(rule, layers), space)).mean() for layers in epochs], seconds


def row(family, arguments):
    case = Case(family, arguments.work, arguments.checkpoints)
    case._envs = [family.make().unwrapped for _ in range(N_EPISODES)]
    log = case.log(SEED).replace(time_limit=family.horizon)

    def fit():
        result = gym_lstd.lspi(log, GAMMA, seed=SEED, progress=False)
        return result, result.gain

    seconds, (result, gain) = cpu_seconds(fit)
    logger = np.concatenate([returns(case, each) for each in case.loggers])
    if len(case.loggers) > 1:  # they share the rows evenly, so those with short episodes have more of them
        logger = np.bincount(log.episodes, log.rewards)
    ours, clone = returns(case, result.policy), returns(case, cloned(case, log, result))
    gap, error = ours.mean() - logger.mean(), np.sqrt(sum(x.var(ddof=1) / len(x) for x in (ours, logger)))
    verdict = "better" if gap > 2 * error else "worse" if gap < -2 * error else "tied"
    cells = [family.name + "*" * (not family.tuned), logger.mean(), clone.mean(), ours.mean(), verdict]
    cells += [f"{gap:.3g} ± {2 * error:.2g}", "{:.3g} to {:.3g}".format(*gain.interval()), seconds]
    if arguments.peer:
        epochs, peer_seconds = peer(arguments.peer, case, log)
        cells += [max(epochs), peer_seconds]
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work")
    parser.add_argument("checkpoints")
    parser.add_argument("families", nargs="*")
    parser.add_argument("--peer", help="a Python that has d3rlpy, for families with Box observations")
    arguments = parser.parse_intermixed_args()
    header = ["family", "logger", "cloning", "lspi", "verdict", "true gain", "result.gain", "CPU s"]
    header += ["d3rlpy, best epoch", "its CPU s"] * bool(arguments.peer)
    chosen = [each for each in FAMILIES + GOOD_LOGGERS if each.name in (arguments.families or [each.name])]
    print_table(header, (row(family, arguments) for family in chosen))
