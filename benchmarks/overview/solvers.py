"""The estimators on feature matrices."""

from functools import cache

import gymnasium as gym
import numpy as np
from sklearn.linear_model import LassoCV, lasso_path

import gym_lstd
from benchmarks.overview.shared import CHAIN, QUIET, case
from gym_lstd import features, solvers


@cache
def chain_matrices(p):
    chain, basis = gym.make(CHAIN, n_noise=p - 5), features.ChainFeatures(n_noise=p - 5)
    batch = gym_lstd.collect(chain, chain.unwrapped.policy(), 400, **QUIET)
    return basis(batch.observations), batch.rewards, basis(batch.next_observations)


@case("`Problem` and `LSTD`, p = 200", "rows", (1000, 100_000), "two NumPy products and a solve")
def least_squares(n):
    rows = np.random.default_rng(0).standard_normal((n + 1, 200))
    phi, rewards, later = rows[:-1], rows[:-1, 0].copy(), rows[1:]
    return (
        lambda: solvers.LSTD().fit(gym_lstd.Problem(phi, rewards, later, 0.9)),
        lambda: np.linalg.solve(phi.T @ (phi - 0.9 * later), phi.T @ rewards),
    )


def path(p, estimator):
    phi, rewards, later = chain_matrices(p)

    def ours():
        problem = gym_lstd.Problem(phi, rewards, later, 0.9)
        return estimator.path(problem, estimator.lam_max(problem) * np.logspace(0, -1, 10))

    return ours, lambda: lasso_path(
        (phi - phi.mean(0)) / phi.std(0), rewards - rewards.mean(), eps=0.1, alphas=10
    )


for name in ("DantzigLSTD", "RidgeLSTD", "LassoTD", "L1LSTD", "L1PBR", "L21LSTD", "L22LSTD"):
    case(
        f"`{name}.path`, 10 lambdas",
        "features",
        (105, 1005),
        "scikit-learn's `lasso_path`",
        getattr(solvers, name)(),
    )(path)


@case("`DantzigLSTD.fit`, adaptive", "features", (105, 1005), "scikit-learn's `LassoCV`", True)
@case("`DantzigLSTD.fit`", "features", (105, 1005), "scikit-learn's `LassoCV`", False)
def choose_lambda(p, adaptive):
    phi, rewards, later = chain_matrices(p)
    return (
        lambda: gym_lstd.DantzigLSTD(adaptive=adaptive).fit(gym_lstd.Problem(phi, rewards, later, 0.9)),
        lambda: LassoCV(alphas=20, eps=0.01).fit(phi / phi.std(0), rewards),
    )


@case("`DantzigLSTD.fit`, adaptive, on tiles", "rows", (2000, 20_000), "the plain fit at that lambda")
def adapt_sparse(n):
    batch = gym_lstd.collect("MountainCar-v0", lambda state: 2 * int(state[1] > 0), n, **QUIET)
    tiles = features.TileCoding([-1.2, -0.07], [0.6, 0.07])
    rows = tiles(batch.observations), batch.rewards, tiles(batch.next_observations), 0.99, batch.terminated

    def fit(adaptive):
        return lambda: gym_lstd.DantzigLSTD(1e-3, adaptive).fit(gym_lstd.Problem(*rows))

    return fit(True), fit(False)
