"""Generated hard problems against an independent solve: python -m benchmarks.solver.fuzz [count]"""

import sys
import time
from collections import Counter

import numpy as np
from scipy import sparse

from benchmarks.harness import print_table
from benchmarks.solver.reference import dense_system, textbook
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.solvers import DantzigLSTD, Problem

TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "time_limit": 10}


def gaussian(rng, n, p):
    states = rng.normal(size=(n + 1, p))
    return states[:-1], states[1:]


def repeated(rng, n, p):
    """Duplicate, negated, constant and zero columns."""
    states = rng.normal(size=(n + 1, p))[:, rng.integers(p // 2 + 1, size=p)] * rng.choice([-1, 1, 2], p)
    states[:, rng.integers(p, size=2)] = rng.choice([0, 1, 0.1], 2)
    return states[:-1], states[1:]


def collinear(rng, n, p):
    rank = rng.integers(1, p // 2 + 2)
    states = rng.normal(size=(n + 1, rank)) @ rng.normal(size=(rank, p))
    states += 10 ** -rng.uniform(1, 9) * rng.normal(size=states.shape)
    return states[:-1], states[1:]


def one_hot(rng, n, p):
    """Ties everywhere, and states that are entered but never left, or never seen."""
    states = rng.integers(rng.integers(p // 2 + 1, p + 1), size=n)
    return np.eye(p)[states], np.eye(p)[(states + rng.integers(-1, rng.integers(0, 3), size=n)) % p]


def radial(rng, n, p):
    walk = np.sin(np.cumsum(rng.normal(0, 0.3, n + 1)))
    states = np.exp(-(((walk[:, None] - rng.uniform(-1, 1, p)) / rng.choice([0.1, 0.4, 1.5], p)) ** 2))
    return states[:-1], states[1:]


def off_policy(rng, n, p):
    """Successors that outgrow their states, so that A is far from a P-matrix."""
    states = rng.integers(-2, 3, size=(n, p)).astype(float)
    return states, states @ (rng.integers(-2, 3, size=(p, p)) * (rng.random((p, p)) < 2 / p))


def unevenly_scaled(rng, n, p):
    states = rng.normal(1, 1, size=(n + 1, p)) * 10 ** rng.uniform(-2, 2, p)
    return states[:-1], states[1:]


FAMILIES = (gaussian, repeated, collinear, one_hot, radial, off_policy, unevenly_scaled)


def check(seed):
    """The family of problem `seed`, and how the solver did on it."""
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    n, p = int(10 ** rng.uniform(0.3, 2.4)), int(10 ** rng.uniform(0, 1.9))
    if seed % 50 == 49:
        n, p = rng.integers(40, 120), rng.integers(200, 300)
    phi, next_phi = family(rng, n, p)
    rewards = rng.integers(-1, 2, n) * 1.0 if rng.random() < 0.5 else phi[:, 0] + rng.normal(size=n)
    rewards *= rng.choice([1, 1, 1e-9, 1e7])
    if rng.random() < 0.25:
        phi, next_phi = sparse.csr_array(phi), sparse.csr_array(next_phi)
    terminated = rng.random(n) < rng.choice([0, 0.1])
    arguments = (phi, rewards, next_phi, rng.choice([0, 0.5, 0.9, 0.99]), terminated, *(rng.random(2) < 0.6))
    weights = rng.choice([0, 0.1, 1, 1, 5], p) if rng.random() < 0.2 else np.ones(p)
    A, b, scale = dense_system(*arguments)
    unit = max(np.abs(b).max(), 1e-5 * np.abs(rewards).max() * (abs(phi) @ scale).max()) or 1
    share = rng.choice(
        [0, 1, 1.5, 10 ** -rng.uniform(0, 2), 10 ** -rng.uniform(0, 7)], p=[0.15, 0.02, 0.03, 0.4, 0.4]
    )
    lam, problem = share * np.abs(b).max(), Problem(*arguments)

    reference = textbook(A, b / unit, lam / unit, weights, **TIGHT)
    if reference is not None and np.abs(A @ reference - b / unit).max() > lam / unit + 1e-10:
        reference = None
    try:
        if rng.random() < 0.5:
            fit = DantzigLSTD(lam, weights=weights).fit(problem)
        else:
            fit = (
                DantzigLSTD(weights=weights).path(problem, [lam, *(lam + unit * rng.random(3) ** 4)]).fits[0]
            )
    except InfeasibleError as error:
        below = textbook(A, b / unit, 0.999 * error.min_lam / unit - 2e-7, weights, **TIGHT)
        works = DantzigLSTD(error.min_lam, weights=weights).fit(problem).theta
        least = below is None and np.abs(A @ works - b).max() < error.min_lam + 2e-7 * unit
        return family, "infeasible" if reference is None and least else "wrong"
    except SolverError:
        return family, "both failed" if reference is None else "refused"
    theta = fit.theta / unit
    if np.abs(A @ theta - b / unit).max() > lam / unit + 2e-7:
        return family, "wrong"
    if reference is None:
        return family, "linprog failed"
    # The two sides round A differently, and large multipliers magnify that in the objective.
    tolerance = 1e-6 + min(1e-15 * np.abs(A).max() * np.abs(fit.certificate.dual).sum(), 1e-3)
    cheapest = weights @ np.abs(theta) <= (1 + tolerance) * weights @ np.abs(reference) + 1e-8
    return family, "agrees" if cheapest else "wrong"


def main(seeds):
    counts, slowest = Counter(), 0.0
    for seed in seeds:
        start = time.process_time()
        family, outcome = check(seed)
        counts[family, outcome] += 1
        slowest = max(slowest, time.process_time() - start)
        if outcome in ("wrong", "refused"):
            print(f"seed {seed} ({family.__name__}): {outcome}", flush=True)
    outcomes = ("agrees", "infeasible", "linprog failed", "both failed", "refused", "wrong")
    print_table(("family", *outcomes), [(f.__name__, *(counts[f, o] for o in outcomes)) for f in FAMILIES])
    print(f"Slowest problem, the reference solves included: {slowest:.2f} CPU seconds")


if __name__ == "__main__":
    main(range(100_000, 100_000 + (int(sys.argv[1]) if sys.argv[1:] else 10_000)))
