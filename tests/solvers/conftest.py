import numpy as np
import pytest


@pytest.fixture
def transitions():
    """A maker of (phi, rewards, next_phi) along a trajectory in which only three features matter."""

    def make(n, p, seed=0):
        rng = np.random.default_rng(seed)
        states = rng.normal(size=(n + 1, p))
        for t in range(n):
            states[t + 1, :3] = 0.7 * states[t, :3] + 0.7 * states[t + 1, :3]
        rewards = states[:-1, :3].sum(axis=1) + 0.3 * rng.normal(size=n)
        states = states * rng.uniform(0.5, 3, p) + rng.normal(size=p)
        return states[:-1].copy(), rewards, states[1:].copy()

    return make
