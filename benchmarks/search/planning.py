"""Bandit regret, UCT's convergence, and planning in four rooms: python -m benchmarks.search.planning."""

import gymnasium as gym
import numpy as np

import gym_lstd
from benchmarks.harness import print_table
from gym_lstd.features import OneHot
from gym_lstd.mdp import FiniteMDP
from gym_lstd.search import UCB1, UCB1Tuned, UCTPolicy

GAMMA = 0.9


def regret(marks=(100, 1000, 10_000, 100_000), n_runs=10):
    means = np.array([0.9, 0.6, 0.6, 0.5, 0.3])

    def run(kind, seed):
        bandit = kind(len(means))
        for pull, chance in enumerate(np.random.default_rng(seed).random(marks[-1]).tolist(), 1):
            arm = bandit.select()
            bandit.update(arm, chance < means[arm])
            if pull in marks:
                yield bandit.counts @ (means.max() - means)

    rows = (
        [kind.__name__, *np.mean([list(run(kind, seed)) for seed in range(n_runs)], axis=0)]
        for kind in (UCB1, UCB1Tuned)
    )
    print_table(["regret after", *marks], rows)


class RandomEnv(gym.Env):
    """A model of 6 states and 3 actions, each with 3 outcomes."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(3)

    def __init__(self, seed):
        rng = np.random.default_rng(seed)

        def outcomes():
            return [(p, rng.integers(6), rng.normal(), rng.random() < 0.1) for p in rng.dirichlet([1, 1, 1])]

        self.model = FiniteMDP([[outcomes() for _ in range(3)] for _ in range(6)])


def convergence(budgets=(10, 100, 1000, 10_000, 100_000), gamma=0.7):
    def optimal_share(tuned, n):
        hits = []
        for env in map(RandomEnv, range(100, 120)):
            best = env.model.policy_iteration(gamma).q_values.argmax(axis=1)
            hits += [
                UCTPolicy(env, gamma, n, tuned=tuned, seed=0, progress=False).act(np.arange(6), rng) == best
            ]
        return 100 * np.mean(hits)

    rng = np.random.default_rng(0)
    rules = (("UCB1", False), ("UCB1-tuned", True))
    rows = ([name, *(optimal_share(tuned, n) for n in budgets)] for name, tuned in rules)
    print_table(["optimal actions, %, after", *budgets], rows)


def sweeps(tolerances=(1e-2, 1e-3, 1e-6)):
    def row(name, options):
        model = gym.make("FourRooms-v0", options=options).unwrapped.model
        return name, *(model.value_iteration(GAMMA, tolerance).n_sweeps for tolerance in tolerances)

    print_table(["sweeps to a change below", *tolerances], [row("moves", False), row("with options", True)])


def fitted_value(env, seed):
    """D-LSTD's estimate for the random policy, whose value the rollouts sample."""
    batch, features = gym_lstd.collect(env, None, 20_000, seed=seed), OneHot(env.observation_space)
    phi, next_phi = features(batch.observations), features(batch.next_observations)
    fit = gym_lstd.DantzigLSTD().fit(gym_lstd.Problem(phi, batch.rewards, next_phi, GAMMA, batch.terminated))
    return lambda observations: fit.predict(features(observations))


def returns(budgets=(16, 64, 256, 1024), n_seeds=5, n_searches=8):
    env = gym.make("FourRooms-v0")
    model, states = env.unwrapped.model, np.tile(np.arange(104), n_searches)

    def mean_return(n, value, seed):
        """The exact value of the frequencies with which the search chooses each action."""
        actions = UCTPolicy(env, GAMMA, n, value=value).act(states, np.random.default_rng(seed))
        return model.values(np.eye(4)[actions].reshape(n_searches, 104, 4).mean(axis=0), GAMMA).mean()

    def row(name, values):
        table = np.array(
            [[mean_return(n, value, seed) for n in budgets] for seed, value in enumerate(values)]
        )
        errors = table.std(axis=0, ddof=1) / np.sqrt(n_seeds)
        return name, *(
            f"{mean:.3f} ± {error:.3f}" for mean, error in zip(table.mean(axis=0), errors, strict=True)
        )

    values = [fitted_value(env, seed) for seed in range(100, 100 + n_seeds)]
    print_table(
        ["return with simulations", *budgets], [row("rollouts", [None] * n_seeds), row("D-LSTD", values)]
    )
    print(f"The optimal return is {model.policy_iteration(GAMMA).values.mean():.3f}.\n")


def control(sizes=(1000, 3000, 10_000), seeds=range(100, 105)):
    def mean_return(options, n, seed):
        env = gym.make("FourRooms-v0", options=options)
        result = gym_lstd.lspi(gym_lstd.collect(env, None, n, seed=seed), GAMMA, seed=seed, progress=False)
        actions, _ = result.policy.predict(np.arange(104), deterministic=True)
        return env.unwrapped.model.values(actions, GAMMA).mean()

    rows = (
        [name, *(np.mean([mean_return(options, n, seed) for seed in seeds]) for n in sizes)]
        for name, options in (("moves", False), ("with options", True))
    )
    print_table(["LSPI's return from transitions", *sizes], rows)


if __name__ == "__main__":
    regret()
    convergence()
    sweeps()
    returns()
    control()
