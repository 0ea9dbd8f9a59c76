"""The feature matrices of a sample, and cross-validation of an estimator on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, Matrix
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.features.actions import Advantage
from gym_lstd.features.base import FeatureMap, side_by_side
from gym_lstd.progress import progress_bar
from gym_lstd.solvers import DantzigLSTD, Estimator, Fit, Problem
from gym_lstd.solvers.rows import scale_rows

N_FOLDS = 3
FOR_CROWDED = DantzigLSTD(adaptive=True)
_LEAST_GAIN = 0.99


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The features of the value and of the advantage, and the decay of eligibility traces."""

    value: FeatureMap
    advantage: FeatureMap
    trace: float = 0.0


@dataclass(frozen=True, eq=False)
class Validation:
    """Fits to each fold's training side at one lambda, and their errors on the rows held out.

    `errors` are Bellman errors, and `misses` are the squared errors in predicting each row's return.
    """

    lam: float
    fits: list[Fit]
    errors: FloatArray
    misses: FloatArray
    score: float


class Design:
    """Columns for the value, then off-policy for the advantage, whose next features are zero."""

    def __init__(self, sample: Sample, dictionary: Dictionary) -> None:
        self.sample, self.dictionary = sample, dictionary
        batch = sample.batch
        self.features = sample.timed(dictionary.value)
        values = self.features(sample.states)
        self.n_value_features = width = values.shape[1]
        self.phi = values
        if sample.deviations.size:
            states = side_by_side([np.ones((len(batch), 1)), dictionary.advantage(batch.observations)])
            self.phi = side_by_side([values, *(scale_rows(states, way) for way in sample.deviations.T)])
        # A row's next state is mostly the following row's state, whose features are at hand.
        breaks = np.flatnonzero(~batch.continues)
        ends = self.features(spaces.take(sample.next_states, breaks))
        if sparse.issparse(self.phi):
            following = np.arange(1, len(batch) + 1)
            following[breaks] = len(batch) + np.arange(len(breaks))
            self.next_phi = self.widen(sparse.vstack([values, ends], format="csr")[following])
        else:
            del values  # its memory can then serve again
            self.next_phi = np.zeros(self.phi.shape)
            self.next_phi[:-1, :width] = self.phi[1:, :width]
            self.next_phi[breaks, :width] = ends

    def widen(self, values: Matrix) -> Matrix:
        """Value features with zeros for the advantage."""
        shape = values.shape[0], self.phi.shape[1] - values.shape[1]
        if not shape[1]:
            return values
        return side_by_side(
            [values, sparse.csr_array(shape) if sparse.issparse(self.phi) else np.zeros(shape)]
        )

    @property
    def mean_value_features(self) -> FloatArray:
        means = np.asarray(self.phi.mean(axis=0))
        means[self.n_value_features :] = 0
        return means

    def problem(self, trace: float, n_jobs: int | None = None, n_folds: int = N_FOLDS) -> Problem:
        batch = self.sample.batch
        return Problem(
            *(self.phi, batch.rewards, self.next_phi),
            discounts=self.sample.discounts,
            episodes=np.append(0, np.cumsum(~(batch.continues & (self.sample.discounts > 0)))[:-1]),
            trace=trace,
            sample_weight=self.sample.relevance,
            n_folds=n_folds,
            n_jobs=n_jobs,
        )

    def advantage(self, fit: Fit) -> Advantage | None:
        if not self.sample.deviations.any():
            return None
        table = fit.coef[self.n_value_features :].reshape(self.sample.deviations.shape[1], -1).T
        return Advantage(self.dictionary.advantage, table[1:], table[0], self.sample.batch.action_space)

    def values_and_errors(self, fit: Fit, rows: slice = slice(None)) -> FloatArray:
        """The value of each row's next state, and the row's Bellman error."""
        now, later = (matrix[rows] @ fit.coef + fit.intercept for matrix in (self.phi, self.next_phi))
        return np.array([later, self.sample.batch.rewards[rows] + self.sample.discounts[rows] * later - now])

    def validate(
        self, problem: Problem, estimator: Estimator, lams: FloatArray, visits: FloatArray | None = None
    ) -> Iterator[Validation]:
        """Score each of the decreasing `lams` by how well it predicts the returns of held-out episodes.

        Bellman errors summed along a trajectory are its return less the predicted value. Unlike single
        errors, they show a bias at its full size. Off-policy, or without trajectories, they miss a drift of
        the whole value, which the errors weighted by the target's `visits` do show.
        """
        spans = fold_spans(problem)
        for lam, fits in zip(lams, estimator.iter_folds(problem, lams), strict=True):
            values, errors = np.hstack(list(map(self.values_and_errors, fits, spans)))
            misses = self.sample.sum_ahead(errors * self.sample.relevance) ** 2
            # Off-policy, a fit can run far past what the rewards allow and still leave small errors.
            excess = (values - values.clip(*self.sample.value_bounds)) * self.sample.discounts
            drift = 0 if visits is None else visits @ errors
            score = np.sqrt(np.mean(misses + excess**2) + drift**2)
            yield Validation(float(lam), fits, errors, misses, float(score))

    def scan(
        self,
        problem: Problem,
        estimator: Estimator,
        lams: FloatArray,
        visits: FloatArray | None = None,
        progress: bool | None = False,
    ) -> list[Validation]:
        """Validate down the decreasing `lams` until a further decade has not paid, or none is feasible."""
        tried: list[Validation] = []
        with progress_bar("Choosing lambda", len(lams), progress) as bar:
            try:
                for validation in self.validate(problem, estimator, lams, visits):
                    tried.append(validation)
                    bar.update()
                    earlier = [one.score for one in tried if one.lam > 9 * validation.lam]
                    recent = min(one.score for one in tried[len(earlier) :])
                    if len(earlier) > 1 and recent >= _LEAST_GAIN * min(earlier):
                        break
            except (InfeasibleError, SolverError):
                if not tried:
                    raise
        return tried


def is_crowded(n_features: int, n_rows: int) -> bool:
    """Whether there are too many features for the rows to pin them all down."""
    return 4 * n_features > n_rows


def fold_spans(problem: Problem) -> list[slice]:
    """The rows that each fold holds out. They are contiguous, as a batch's episodes are."""
    return [slice(rows[0], rows[-1] + 1) for rows in (fold.test.row_numbers for fold in problem.folds)]
