"""One run of the corrupted chain: its data, and the exact error of a value function."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from gym_lstd.checks import FloatArray, Seed
from gym_lstd.data import collect, sample_transitions
from gym_lstd.features import ChainFeatures
from gym_lstd.solvers import Fit, Problem

GAMMA = 0.9  # the paper gives none; Table 2 reproduces with this one


@dataclass(frozen=True, eq=False)
class ChainTask:
    """A problem, with the bumps, true value and weight in the error of each position."""

    problem: Problem
    bumps: FloatArray
    values: FloatArray
    shares: FloatArray

    def error(self, fit: Fit) -> float:
        """The mean squared error of a fit, over positions and over the noise."""
        return float(self.errors(fit.coef[None], np.array([fit.intercept]))[0])

    def errors(self, coefs: FloatArray, intercepts: FloatArray) -> FloatArray:
        """The same for many rows of coefficients."""
        signal, noise = np.hsplit(coefs, [self.bumps.shape[1]])
        gaps = signal @ self.bumps.T + intercepts[:, None] - self.values
        # Independent standard normal noise adds its squared coefficients, so no test states are needed.
        return np.asarray(gaps**2 @ self.shares + (noise**2).sum(axis=1))


def chain_task(
    seed: Seed,
    n_noise: int = 800,
    n_samples: int = 400,
    alpha: float | None = None,
    noise_correlation: float = 0.0,
) -> ChainTask:
    """Data for evaluating the optimal policy (Geist et al., 2012, section 5.2).

    Without `alpha`, trajectories of 20 steps start uniformly, and every position counts equally in the error.
    With it, states are drawn from the stationary distribution of the policy that errs with probability
    `alpha`, which also weighs the error.
    """
    env = gymnasium.make("CorruptedChain-v0", n_noise=n_noise, noise_correlation=noise_correlation)
    chain: Any = env.unwrapped
    policy = chain.policy()
    if alpha is None:
        shares = chain.model.start
        batch = collect(env, policy, n_samples, seed, progress=False)
    else:
        shares = chain.stationary_distribution(alpha)
        batch = sample_transitions(env, policy, shares, n_samples, seed)
    features = ChainFeatures(chain.length, n_noise)
    phi, next_phi = features(batch.observations), features(batch.next_observations)
    return ChainTask(
        Problem(phi, batch.rewards, next_phi, GAMMA, episodes=batch.episodes),
        ChainFeatures(chain.length, 0)(np.arange(1.0, chain.length + 1)[:, None]),
        chain.model.values(policy, GAMMA),
        shares,
    )
