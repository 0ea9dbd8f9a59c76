"""How good LSPI's policies are, with D-LSTD and with ridge on the same data.

    python -m benchmarks.control.quality [chain] [pendulum] [mountain-car] [cartpole] [acrobot-ppo]

The defaults were tuned on seeds below 20.
"""

import sys
from functools import partial

import gymnasium as gym
import numpy as np

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.features import RBF
from gym_lstd.solvers import LSTD, DantzigLSTD, RidgeLSTD

FIRST_SEED = 100
SOLVERS = {"D-LSTD": DantzigLSTD(), "ridge": RidgeLSTD()}


def episode_totals(env_id, predict, n_episodes, seed):
    """The return, length and terminated flag of each of some episodes, run side by side."""
    envs = gym.make_vec(env_id, n_episodes)
    observations, _ = envs.reset(seed=1000 * seed)
    returns, lengths = np.zeros((2, n_episodes))
    running, ended = np.ones(n_episodes, bool), np.zeros(n_episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = envs.step(predict(observations)[0])
        returns += rewards * running
        lengths += running
        ended |= terminated & running
        running &= ~(terminated | truncated)
    return returns, lengths, ended


def compare(title, n_seeds, make_batch, gamma, measure, methods):
    """One row per method. `measure(policy, seed)` gives a figure and whether it meets the goal."""

    def row(name, options):
        figures, successes, seconds = [], 0, []
        for seed in range(FIRST_SEED, FIRST_SEED + n_seeds):
            fit = partial(gym_lstd.lspi, make_batch(seed), gamma, seed=seed, progress=False, **options)
            elapsed, result = cpu_seconds(fit)
            figure, success = measure(result.policy, seed)
            figures.append(figure)
            successes += success
            seconds.append(elapsed)
        spread = f"{min(figures):.4g} to {max(figures):.4g}"
        return name, f"{successes} of {n_seeds}", f"{np.mean(figures):.4g}", spread, float(np.median(seconds))

    print_table((title, "seeds", "mean", "range", "CPU s per fit"), (row(*each) for each in methods.items()))


def both(**options):
    return {name: {"solver": solver, **options} for name, solver in SOLVERS.items()}


def chain():
    model = gym.make("CorruptedChain-v0").unwrapped.model
    optimum = model.policy_iteration(0.9).values.mean()
    observations = np.random.default_rng(0).standard_normal((20 * 100, 801))
    observations[:, 0] = np.arange(1, 21).repeat(100)

    def measure(policy, seed):
        probabilities = policy.probabilities(observations).reshape(20, 100, 2).mean(axis=1)
        share = model.values(probabilities, 0.9).mean() / optimum
        return share, share >= 0.95

    make_batch = partial(gym_lstd.collect, "CorruptedChain-v0", None, 1000)
    compare("chain: share of the optimal value", 20, make_batch, 0.9, measure, both())


def random_pendulum_episodes(n_episodes, seed):
    batch = gym_lstd.collect("BalancePendulum-v0", None, 12 * n_episodes, seed, progress=False)
    return batch[batch.episodes < n_episodes]


def pendulum():
    def measure(policy, seed):
        steps = episode_totals("BalancePendulum-v0", policy.predict, 10, seed)[1].mean()
        return steps, steps >= 2850

    basis = gym.make("BalancePendulum-v0").unwrapped.features()
    classic = {"LSTD": {"solver": LSTD()}, "ridge": {"solver": RidgeLSTD()}}
    classic = {f"{name}, their basis": {**options, "features": basis} for name, options in classic.items()}
    for n_episodes, methods in ((300, both()), (1000, classic)):
        make_batch = partial(random_pendulum_episodes, n_episodes)
        compare(f"pendulum, {n_episodes} episodes: steps", 20, make_batch, 0.95, measure, methods)


def short_mountain_car_episodes(seed):
    """Fifty random episodes of up to ten steps, from uniform states."""
    env, rng, rows = gym.make("MountainCar-v0").unwrapped, np.random.default_rng(seed), []
    for _ in range(50):
        env.state = observation = rng.uniform(env.low, env.high)
        for step, action in enumerate(rng.integers(3, size=10)):
            next_observation, reward, terminated, _, _ = env.step(action)
            rows.append((observation, action, reward, next_observation, terminated, step == 9))
            observation = next_observation
            if terminated:
                break
    columns = map(np.array, zip(*rows, strict=True))
    return gym_lstd.Transitions(*columns, observation_space=env.observation_space)


def mountain_car():
    def measure(policy, seed):
        _, lengths, reached = episode_totals("MountainCar-v0", policy.predict, 10, seed)
        return lengths.mean(), reached.all()

    space = gym.make("MountainCar-v0").observation_space
    methods = both(features=RBF.grid(space.low, space.high, (2, 4, 8, 16, 32)))
    compare("MountainCar: steps", 20, short_mountain_car_episodes, 0.99, measure, methods)


def cartpole():
    def measure(policy, seed):
        mean = episode_totals("CartPole-v1", policy.predict, 50, seed)[0].mean()
        return mean, mean >= 475

    make_batch = partial(gym_lstd.collect, "CartPole-v1", None, 5000)
    compare("CartPole: return", 10, make_batch, 0.99, measure, both())


def swings_up(predict, seed):
    return episode_totals("Acrobot-v1", predict, 20, seed)[0].mean() >= -100


def ppo_steps(tuned, seed, limit=60_000):
    """With SB3's defaults, or with the settings that rl-zoo3 tuned for Acrobot."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = make_vec_env("Acrobot-v1", 16 if tuned else 1, seed)
    env = VecNormalize(env) if tuned else env
    settings = {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4} if tuned else {}
    model = PPO("MlpPolicy", env, seed=seed, **settings)

    def predict(observations):
        return model.predict(env.normalize_obs(observations) if tuned else observations, deterministic=True)

    while model.num_timesteps < limit:
        model.learn(1, reset_num_timesteps=False)
        if swings_up(predict, seed):
            return model.num_timesteps
    return np.inf


def steps_table(learners):
    def row(name, learn):
        seconds, steps = cpu_seconds(lambda: [learn(FIRST_SEED + seed) for seed in range(3)])
        return name, f"{np.median(steps):.0f}", ", ".join(map(str, steps)), seconds / len(steps)

    header = ("Acrobot: steps to a return of -100", "median", "by seed", "CPU s per seed")
    print_table(header, (row(*each) for each in learners.items()))


def acrobot_ppo():
    steps_table({"PPO, defaults": partial(ppo_steps, False), "PPO, rl-zoo3": partial(ppo_steps, True)})


if __name__ == "__main__":
    tasks = (chain, pendulum, mountain_car, cartpole, acrobot_ppo)
    by_name = {task.__name__.replace("_", "-"): task for task in tasks}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
