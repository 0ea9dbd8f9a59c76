"""The LARS-TD and ridge paths against scikit-learn and a loop of solves, in CPU seconds on one thread."""

import numpy as np
from sklearn.linear_model import lars_path

from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.solvers import LassoTD, Problem, RidgeLSTD


def make_rows(n, p):
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(n, p)) + 0.3 * rng.normal(size=(n, 1))
    rewards = phi[:, :10] @ rng.normal(size=10) + rng.normal(size=n)
    return phi, rewards, 0.5 * phi + rng.normal(size=(n, p))


def lars_row(n, p):
    phi, rewards, next_phi = make_rows(n, p)
    lam = 1e-3 * np.abs(rewards @ phi).max() / n

    def ours():
        return LassoTD(lam).knots(Problem(phi, rewards, next_phi, 0, standardize=False, intercept=False))

    def theirs(gram):
        return lars_path(phi, rewards, Gram=gram, method="lasso", alpha_min=lam, max_iter=10_000)

    our_time, knots = cpu_seconds(ours, 3)
    their_time, (_, _, coefs) = min(
        (cpu_seconds(lambda gram=gram: theirs(gram), 3) for gram in (None, p <= 2000 or None)),
        key=lambda timed: timed[0],
    )
    np.testing.assert_allclose(knots.coefs[-1], coefs[:, -1], atol=1e-6)
    return "LARS-TD, gamma 0", n, p, "`lars_path`", our_time, their_time, their_time / our_time


def ridge_row(n, p):
    phi, rewards, next_phi = make_rows(n, p)
    lams = np.geomspace(1e-4, 10, 40)

    def ours():
        problem = Problem(phi, rewards, next_phi, 0.9, standardize=False, intercept=False)
        return RidgeLSTD().path(problem, lams).coefs

    def theirs():
        A, b = phi.T @ (phi - 0.9 * next_phi) / n, rewards @ phi / n
        return [np.linalg.solve(A + lam * np.eye(p), b) for lam in lams]

    (our_time, coefs), (their_time, reference) = cpu_seconds(ours, 3), cpu_seconds(theirs)
    np.testing.assert_allclose(coefs, reference, atol=1e-6)
    return "ridge, 40 lambdas", n, p, "`np.linalg.solve`", our_time, their_time, their_time / our_time


if __name__ == "__main__":
    jobs = [(lars_row, size) for size in [(100, 50), (400, 805), (5000, 500), (400, 8000)]]
    jobs += [(ridge_row, size) for size in [(400, 805), (5000, 600)]]
    print_table(
        ["job", "n", "p", "peer", "ours, s", "peer, s", "times faster"], (row(*size) for row, size in jobs)
    )
