"""On-policy tasks. Each gives, for a seed, our estimate and the returns that a plain average would use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.special import expit

import gym_lstd
from benchmarks.evaluation.checkpoints import RUNS, checkpoints
from benchmarks.evaluation.hidden import Hidden
from benchmarks.off_policy.families import Script, swing_up
from benchmarks.off_policy.simulators import Inventory, Queues
from gym_lstd.data.inputs import resolve
from gym_lstd.evaluation.budget import Budget
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.evaluator import Evaluator
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.inference import Estimate
from gym_lstd.mdp import FiniteMDP, TablePolicy
from gym_lstd.policies import Policy, sample_actions

RANDOM_CARTPOLE = 12.69  # at gamma 0.95


class Run(NamedTuple):
    """Our estimate, and returns for a plain average: of the same episodes, or else of as many steps."""

    estimate: Estimate
    returns: np.ndarray | None = None
    same_episodes: bool = False


@dataclass(frozen=True)
class Task:
    """`run(seed, folder)` gives a `Run`. With no `truth`, the runs are pooled for one."""

    name: str
    run: Callable
    truth: Callable | None = None
    tuned: bool = True


class Wobbly(Policy):
    """Keeps the pole up for a while, as a half-trained model does."""

    def probabilities(self, observations, masks=None):
        right = expit(6 * observations[:, 2] + observations[:, 3], dtype=float)
        return np.column_stack([1 - right, right])

    def act(self, observations, rng, masks=None):
        return sample_actions(self.probabilities(observations), rng)


def registered(name, make, time_limit):
    gym.register(f"{name}-v0", make, max_episode_steps=time_limit)
    return f"{name}-v0"


def returns_of(policy, source, **options):
    def run(seed, folder):
        result = gym_lstd.evaluate(policy, source, seed=seed, progress=False, **options)
        return Run(result.mean_return, result.returns, same_episodes=True)

    return run


def model(name, index, deterministic, tuned=True):
    @cache
    def loaded(folder):
        return resolve(checkpoints(folder, name)[index], RUNS[name][1], deterministic=deterministic)

    def run(seed, folder):
        return returns_of(*loaded(folder))(seed, folder)

    manner = "deterministic" if deterministic else "sampling"
    return Task(f"{RUNS[name][1].split('-')[0]}, {RUNS[name][0].__name__}, {manner}", run, tuned=tuned)


def start_value(policy, source, gamma, n_steps=None, seed=0, env_kwargs=None):
    """`estimate_value(...).start`, without the time for a value function unless that rests on one."""
    evaluator = Evaluator(source, seed, FitOptions(progress=False), env_kwargs=env_kwargs)
    return evaluator.find(evaluator.subject(policy), Estimand(gamma), None, Budget(n_steps)).answer.start


def value_of(policy, source, gamma, n_steps, beside_plain=False, env_kwargs=None):
    """Plain returns are those of the whole episodes in as many other steps, under the time limit."""

    def run(seed, folder):
        start = start_value(policy, source, gamma, n_steps, seed, env_kwargs)
        if not beside_plain:
            return Run(start)
        batch = gym_lstd.collect(source, policy, n_steps, seed, env_kwargs=env_kwargs)
        whole = batch.endings[~batch.continues] != gym_lstd.transitions.Ending.STOPPED
        return Run(start, np.bincount(batch.episodes, gamma**batch.steps * batch.rewards)[whole])

    return run


def finite(name, env_id, gamma, n_steps, choose, beside_plain=True, tuned=True, **kwargs):
    env = gym.make(env_id, **kwargs)
    mdp = FiniteMDP.from_env(env)
    policy = choose(env.unwrapped, mdp, gamma)
    run = value_of(policy, env_id, gamma, n_steps, beside_plain, env_kwargs=kwargs)
    return Task(name, run, lambda: mdp.start @ mdp.values(policy, gamma), tuned)


def optimal(env, mdp, gamma):
    return TablePolicy(mdp.policy_iteration(gamma).policy)


def uniform(env, mdp, gamma):
    return TablePolicy(np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions))


def long_run(policy, env_id, gamma, n_episodes, n_steps, width=500):
    """The mean discounted return of plain episodes, played past the time limit."""

    def truth():
        envs = gym.make_vec(env_id, width, max_episode_steps=n_steps)
        rng, totals = np.random.default_rng(0), []
        for first in range(0, n_episodes, width):
            observations, running, total = envs.reset(seed=10**7 + first)[0], np.ones(width), np.zeros(width)
            for step in range(n_steps):
                observations, rewards, terminated, _, _ = envs.step(policy.act(observations, rng))
                total += running * gamma**step * rewards
                running *= ~terminated
            totals.append(total)
        return np.mean(totals)

    return truth


def faulty_log(spoil, env_id, policy, gamma, n_steps):
    def run(seed, folder):
        batch = gym_lstd.collect(env_id, policy, n_steps, seed, progress=False)
        columns = list(batch.columns().values())[:6]
        log = gym_lstd.Transitions(*spoil(columns, np.random.default_rng(seed)))
        return Run(start_value(None, log, gamma))

    return run


def lose_rows(columns, rng):
    kept = rng.random(len(columns[2])) > 0.05
    return [column[kept] for column in columns]


def next_from_next_row(columns, rng):
    return [*columns[:3], np.roll(columns[0], -1, axis=0), *columns[4:]]


def keep_resets(columns, rng):
    """As a vector environment in next-step mode gives them: a row from each last state to the next start."""
    ends = np.flatnonzero(columns[4][:-1])
    extra = [columns[3][ends], 0, 0, columns[0][ends + 1], False, False]
    return [np.insert(column, ends + 1, row, axis=0) for column, row in zip(columns, extra, strict=True)]


def one_step(seed, folder):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(200, 1))
    rewards = states[:, 0] + 0.3 * rng.normal(size=200)
    log = gym_lstd.Transitions(states, np.zeros(200, int), rewards, states, np.ones(200))
    solver = gym_lstd.DantzigLSTD(0.5)
    return Run(gym_lstd.estimate_value(None, log, 0.9, features=np.array, solver=solver).start, rewards)


def without_velocities():
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1").unwrapped, lambda x: x[::2], space)


def reach(state):
    cos1, cos2, sin1, sin2, _, _, speed1, speed2, dx, dy = state
    outer = 0.11 * np.array([cos1 * cos2 - sin1 * sin2, sin1 * cos2 + cos1 * sin2])
    pulls = [arm[1] * dx - arm[0] * dy for arm in (outer + 0.1 * np.array([cos1, sin1]), outer)]
    return 10 * np.column_stack(pulls) - 0.02 * np.column_stack([speed1, speed2])


def script(rule, env_id, noise=0.0):
    return Script(rule, gym.make(env_id).action_space, noise)


def hidden(name, rule, time_limit):
    return registered(name, lambda: Hidden(rule), time_limit)


def tasks():
    swing, arm = script(swing_up(0.5), "Pendulum-v1"), script(reach, "Reacher-v5")
    inventory, queues = registered("Inventory", Inventory, 30), registered("Queues", Queues, 100)
    falls = hidden("Falls", lambda step, rng: (1, step == 20 and rng.random() < 0.03), 500)
    heavy = hidden("Heavy", lambda step, rng: (rng.lognormal(0, 3), step == 20), None)
    late = hidden("Late", lambda step, rng: (rng.normal(step == 20, 0.1), False), 15)
    clock = hidden("Clock", lambda step, rng: (rng.normal(1, 0.5), step == 100), 200)
    blurred = registered("Blurred", without_velocities, 500)
    swung = long_run(swing, "Pendulum-v1", 0.99, 40_000, 120)
    reached = cache(long_run(arm, "Reacher-v5", 0.99, 1000, 500, width=10))
    return [
        model("pendulum", 19, True),
        model("pendulum", 19, False),
        model("reacher", 19, True),
        model("lander", 19, True),
        model("lander", 19, False),
        model("hopper", 14, True),
        model("hopper", 14, False),
        model("cartpole", 9, False),
        model("acrobot", 19, False),
        model("pusher", 19, False, tuned=False),
        model("swimmer", 19, True, tuned=False),
        Task(
            "MountainCar, a script",
            returns_of(script(lambda x: 2 * (x[1] >= 0), "MountainCar-v0"), "MountainCar-v0"),
            tuned=False,
        ),
        Task(
            "inventory, a rule",
            returns_of(script(lambda x: (16 - x[0] - x[1]).clip(0, 15), inventory), inventory, n_steps=3000),
            tuned=False,
        ),
        Task(
            "queues, a noisy rule",
            returns_of(script(lambda x: x[:3].argmax(axis=0), queues, 0.2), queues, n_steps=5000),
            tuned=False,
        ),
        Task(
            "InvertedDoublePendulum, random",
            returns_of(None, "InvertedDoublePendulum-v5", n_steps=1000),
            tuned=False,
        ),
        Task("a fall in 3% of episodes", returns_of(None, falls), lambda: 500 - 0.03 * 480),
        Task("lognormal rewards, sigma 3", returns_of(None, heavy, n_steps=4000), lambda: 20 * np.exp(4.5)),
        finite("corrupted chain", "CorruptedChain-v0", 0.9, 5000, lambda env, *_: env.policy(), n_noise=20),
        finite("FrozenLake", "FrozenLake-v1", 0.99, 10_000, optimal),
        finite("Taxi", "Taxi-v4", 0.99, 10_000, optimal),
        Task("Pendulum, a script", value_of(swing, "Pendulum-v1", 0.99, 5000, beside_plain=True), swung),
        Task(
            "CartPole, a stochastic script",
            value_of(Wobbly(), "CartPole-v1", 0.99, 5000, beside_plain=True),
            long_run(Wobbly(), "CartPole-v1", 0.99, 200_000, 600),
        ),
        finite("Taxi, random, gamma 0.999", "Taxi-v4", 0.999, 10_000, uniform, beside_plain=False),
        finite("slippery CliffWalking", "CliffWalkingSlippery-v1", 0.99, 5000, optimal, False, tuned=False),
        Task("ends at step 100, no clock", value_of(None, clock, 0.99, 5000), lambda: 100 * (1 - 0.99**100)),
        Task("pays at step 20, past a limit of 15", value_of(None, late, 0.9, 5000), lambda: 0.9**19),
        Task("CartPole without velocities", value_of(None, blurred, 0.95, 3000), lambda: RANDOM_CARTPOLE),
        Task(
            "Reacher, a controller, past its limit",
            value_of(arm, "Reacher-v5", 0.99, 5000),
            reached,
        ),
        Task(
            "log: Reacher, cut at its limit",
            faulty_log(lambda columns, rng: columns, "Reacher-v5", arm, 0.99, 5000),
            reached,
        ),
        Task(
            "log: 5% of rows lost",
            faulty_log(lose_rows, "CartPole-v1", None, 0.95, 5000),
            lambda: RANDOM_CARTPOLE,
        ),
        Task(
            "log: reset rows kept",
            faulty_log(keep_resets, "CartPole-v1", None, 0.95, 5000),
            lambda: RANDOM_CARTPOLE,
        ),
        Task(
            "log: next state from the next row",
            faulty_log(next_from_next_row, "Pendulum-v1", swing, 0.99, 4000),
            swung,
        ),
        Task("log: one-step episodes, a poor fit", one_step, lambda: 0.0),
    ]
