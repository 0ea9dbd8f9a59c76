"""`DantzigLSTD(adaptive=True)`: our extension, which is not in the paper.

A feature that changes slowly along a transition barely shows in `b - A theta`, yet needs a large coefficient,
so the plain l1 norm shrinks it hardest and fills the gap with noise. This estimator blends two remedies:

- the weighted fit: D-LSTD at lambda, each `|theta_j|` weighted by how fast its feature changes;
- the sparse fit: LSTD, with no shrinkage, on those features that D-LSTD proposes and a t-test confirms,
  averaged over the folds and the whole data.

The first suits a value that is spread over many features, the second one that rests on a few. Held-out
Bellman errors set the blend.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from joblib import Parallel, delayed

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.solvers.estimator import Estimator, make_fit
from gym_lstd.solvers.noise import RowNoise
from gym_lstd.solvers.problem import Problem
from gym_lstd.solvers.pruning import prune
from gym_lstd.solvers.results import Fit, Solution

PlainEstimator: TypeAlias = Callable[[FloatArray, IntArray], Estimator]
"""Gives D-LSTD with these weights and these unpenalised features."""

_SLOWEST_SPEED = 1e-4  # a feature that never changes must still cost something
_PROPOSALS = 32  # per round from the Dantzig path, beside as many of the slowest features
_PROPOSAL_GRID = 0.7 ** np.arange(1, 20)
_MAX_PROPOSED = 256  # thousands of features can enter in one step of that grid
_MAX_ROUNDS = 5
_MAX_KEPT = 64  # past this the value is not sparse, and the weighted fit takes over
_OUTLIER_DISTANCE = 3


class Blend:
    """What does not depend on lambda: the weighted estimator, and the sparse fits."""

    def __init__(self, problem: Problem, plain: PlainEstimator, weights: FloatArray, free: IntArray) -> None:
        usable = problem.variance > 0
        speeds = problem.difference_variance / np.where(usable, problem.variance, 1)
        self._problem, self._plain = problem, plain
        self._weights = np.where(usable, np.maximum(speeds, _SLOWEST_SPEED) * weights, np.inf)
        self._weighted = plain(self._weights, free)
        # The k-th slowest feature is tested as if it were the best of k. Where slowness means nothing,
        # that costs little more than testing each as the best of p.
        ranks = np.searchsorted(np.sort(self._weights), self._weights * (1 + 1e-9), side="right")
        self._thresholds = np.where(np.isfinite(self._weights), 2 + 2 * np.log(ranks), np.inf)
        self._thresholds[free] = 0

        self._sparse = self._sparse_fit(problem)
        self._sparse_by_fold: list[FloatArray] = []
        if np.count_nonzero(self._sparse) <= _MAX_KEPT:
            jobs = (delayed(self._sparse_fit)(fold.train) for fold in problem.folds)
            self._sparse_by_fold = list(Parallel(self._weighted.n_jobs, require="sharedmem")(jobs))
            self._sparse = _trimmed_mean(problem, np.array([self._sparse, *self._sparse_by_fold]))

    def fit(self, warm_start: Fit | None) -> Fit:
        """The blend at the weighted estimator's lambda, or at the one that its criterion chooses."""
        weighted = self._weighted.fit(self._problem, warm_start)
        solution = next(self._along(np.array([weighted.lam]), iter([weighted])))
        return replace(make_fit(self._problem, weighted.lam, solution), curve=weighted.curve)

    def solve_path(self, lams: FloatArray, start: Fit | None) -> Iterator[Solution]:
        """Yield the blend at each of the decreasing `lams`."""
        return self._along(lams, self._weighted.iter_path(self._problem, lams, start))

    def _along(self, lams: FloatArray, weighted_fits: Iterator[Fit]) -> Iterator[Solution]:
        folds, share = self._weighted.iter_folds(self._problem, lams[lams > 0]), 1.0
        for fit in weighted_fits:
            if fit.lam == 0:
                share = 1.0
            elif self._sparse_by_fold:
                # A fold can run out of solutions before the whole data does; the last share then stands.
                with suppress(InfeasibleError, SolverError, StopIteration):
                    share = self._share(next(folds))
            yield Solution((1 - share) * self._sparse + share * fit.theta, state=fit.state)

    def _share(self, weighted_fits: list[Fit]) -> float:
        """How far to go from the sparse fit to the weighted one: held-out LSTD on that one direction."""
        pulls, noise, stiffness = [], 0.0, 0.0
        for fold, sparse, fit in zip(self._problem.folds, self._sparse_by_fold, weighted_fits, strict=True):
            step = fit.theta - sparse
            pulls.append(step @ fold.test.residual(sparse))
            stiffness += float(step @ (fold.test.A @ step))
            if fold.test.has_rows:
                both = RowNoise.along(fold.test, np.array([sparse, step]))
                noise += both.covariance(np.arange(2), np.array([1.0, 0.0]))[1, 1]
        if not self._problem.has_rows and len(pulls) > 1:
            noise = len(pulls) * float(np.var(pulls, ddof=1))
        pull = sum(pulls)
        if pull <= 0 or stiffness <= 0:
            return 0.0
        # James-Stein shrinkage: a pull within one standard error of zero moves nothing.
        return float(np.clip((pull - noise / pull) / stiffness, 0, 1))

    def _sparse_fit(self, problem: Problem) -> FloatArray:
        """Let D-LSTD propose features for what those kept leave unexplained, prune, and repeat."""
        thresholds = self._thresholds
        slowest = np.argsort(thresholds, kind="stable")[: _PROPOSALS + np.count_nonzero(thresholds == 0)]
        standing = slowest[np.isfinite(thresholds[slowest])]
        theta, seen = np.zeros(problem.n_features), set()
        for _ in range(_MAX_ROUNDS):
            kept = np.flatnonzero(theta)
            if tuple(kept) in seen or len(kept) > _MAX_KEPT:
                break
            seen.add(tuple(kept))
            candidates = np.union1d(_propose(self._plain(self._weights, kept), problem, theta), standing)
            if not len(candidates):
                break
            survivors, values = prune(problem, candidates, thresholds[candidates])
            theta = np.zeros(problem.n_features)
            theta[survivors] = values
        return theta


def _propose(estimator: Estimator, problem: Problem, theta: FloatArray) -> IntArray:
    """The support a little way down the path that starts at theta."""
    enough = np.count_nonzero(theta) + _PROPOSALS
    with suppress(InfeasibleError, SolverError):
        for fit in estimator.iter_path(problem, np.abs(problem.residual(theta)).max() * _PROPOSAL_GRID):
            theta = fit.theta
            if np.count_nonzero(theta) >= enough:
                break
    support = np.flatnonzero(theta)
    return support[np.argsort(-np.abs(theta[support]))[:_MAX_PROPOSED]]


def _trimmed_mean(problem: Problem, thetas: FloatArray) -> FloatArray:
    """The mean of those fits whose values lie near the most central one's; a fold's LSTD can be wild."""
    if problem.has_rows:
        values = (problem.rows.phi @ (problem.scale * thetas).T)[problem.row_numbers].T
        values = values - problem.intercept * values.mean(axis=1, keepdims=True)
    else:
        values = thetas * np.sqrt(problem.variance)
    distances = np.array([np.linalg.norm(values - row, axis=1) for row in values])
    from_centre = distances[distances.sum(axis=1).argmin()]
    return np.asarray(thetas[from_centre <= _OUTLIER_DISTANCE * np.median(from_centre)].mean(axis=0))
