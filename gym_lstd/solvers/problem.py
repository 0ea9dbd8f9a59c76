"""The linear system of LSTD, standardised, with its folds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import FloatArray, IntArray, as_count, as_vector, is_sparse
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.solvers.moments import Moments
from gym_lstd.solvers.operators import Operator, as_units
from gym_lstd.solvers.rows import (
    MatrixLike,
    Rows,
    as_discounts,
    as_episodes,
    as_feature_pair,
    as_sample_weight,
    as_trace,
    require_finite_matrix,
    scale_rows,
)
from gym_lstd.solvers.sample import Sample


class Problem:
    """Transitions as the system `A theta = b` that every estimator here regularises.

    `A = z.T @ (phi - discount * next_phi) / n` and `b = z.T @ rewards / n`, where z is phi or its
    eligibility trace. `A` and `b` are in standardised units with the intercept eliminated; `unscale` turns a
    solution back into the units of `phi`. The matrices are not copied, so leave them unchanged.

    Args:
        phi, next_phi: features of each state and of its successor, (n, p), dense or SciPy sparse.
        rewards: one per transition.
        gamma: the discount factor.
        terminated: true where nothing follows the transition. Leave it false at a time limit.
        standardize: give each feature unit variance (unit mean square without an intercept).
        intercept: fit an unpenalised constant, by a Schur complement. Constant features then get no weight.
        discounts: a discount per transition, in place of `gamma`, such as `gamma ** steps` for options.
        episodes: an id per row. An episode's rows are in time order, and may be interleaved with others.
        trace: the decay of eligibility traces, which restart with each episode. Needs `episodes`.
        sample_weight: a weight per row.
        n_folds: folds for cross-validation: contiguous blocks, cut between episodes where possible.
        n_jobs: joblib workers that sum the folds.

    Attributes:
        n_samples, n_features: n and p.
        A: an `Operator`, (p, p).
        b: (p,).
        scale: `coef = scale * theta`. It is zero for a feature that carries no information.
    """

    def __init__(
        self,
        phi: MatrixLike,
        rewards: ArrayLike,
        next_phi: MatrixLike,
        gamma: float | None = None,
        terminated: ArrayLike | None = None,
        standardize: bool = True,
        intercept: bool = True,
        *,
        discounts: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
        trace: float = 0.0,
        sample_weight: ArrayLike | None = None,
        n_folds: int = 5,
        n_jobs: int | None = None,
    ) -> None:
        phi, next_phi = as_feature_pair(phi, next_phi)
        n = phi.shape[0]
        episodes = as_episodes(episodes, n)
        rows = Rows(
            phi,
            as_vector(rewards, "rewards", n),
            next_phi,
            as_discounts(gamma, discounts, terminated, n),
            as_sample_weight(sample_weight, n),
            episodes,
            as_trace(trace, episodes),
        )
        self.standardize, self.intercept, self._n_jobs = bool(standardize), bool(intercept), n_jobs
        runs = rows.cut(as_count(n_folds, "n_folds", 2, 1000))
        self._hold(Sample.read(rows, runs, self.intercept, n_jobs))

    @property
    def n_samples(self) -> int:
        return sum(map(len, self._sample.runs))

    @property
    def n_features(self) -> int:
        return len(self.b)

    @property
    def has_rows(self) -> bool:
        """False for a merged problem, which holds only sums."""
        return self._sample.rows is not None

    @property
    def rows(self) -> Rows:
        """The checked input, all of it even in a fold: see `row_numbers`."""
        if self._sample.rows is None:
            raise UnsupportedError(
                "This needs the rows, which a merged problem lacks. Build one Problem from all rows."
            )
        return self._sample.rows

    def with_next(self, next_phi: MatrixLike, rewards: ArrayLike | None = None) -> "Problem":
        """The same transitions with other successor features, and perhaps rewards, as policy iteration needs.

        On tall data the cost is in proportion to the number of successors that differ.
        """
        old = self.rows
        phi, next_phi = as_feature_pair(old.phi, next_phi)
        rewards = old.rewards if rewards is None else as_vector(rewards, "rewards", len(old.rewards))
        new = replace(old, phi=phi, next_phi=next_phi, rewards=rewards)
        return self._like(self._sample.with_successors(old, new, self.intercept, self._n_jobs))

    def summary(self) -> "Problem":
        """This problem without its rows: the sums of each fold, small enough to send between machines."""
        return Problem.merge([self])

    @staticmethod
    def merge(problems: Iterable["Problem"]) -> "Problem":
        """One problem from chunks or shards of data, keeping no rows. Fold k joins fold k of each.

        Pass a generator to stream: `Problem.merge(Problem(phi, r, next_phi, 0.99) for ... in chunks)`.
        """
        problems = iter(problems)
        first = next(problems, None)
        if not isinstance(first, Problem):
            raise InvalidInputError("There is no data to merge. Pass one or more Problems.")

        def sample_of(problem: Problem) -> Sample:
            if not isinstance(problem, Problem) or problem._settings != first._settings:
                raise InvalidInputError(
                    f"Cannot merge {problem!r:.200} into {first}. "
                    "Build every chunk with the same features and settings."
                )
            return problem._sample

        return first._like(Sample.merge(map(sample_of, chain([first], problems))))

    def residual(self, theta: FloatArray) -> FloatArray:
        """`b - A theta`."""
        return self.b - self.A @ theta

    def unscale(self, theta: FloatArray) -> tuple[FloatArray, float]:
        """The coefficients and the intercept, in the units of `phi`, of a standardised solution."""
        coef, sums = self.scale * theta, self._sums
        if not self.intercept:
            return coef, 0.0
        self._require_finite_values()
        return coef, float((sums.z0_r - sums.z0_d @ coef) / sums.z0_d0 - sums.shift @ coef)

    @cached_property
    def folds(self) -> list["Fold"]:
        """The splits for cross-validation. They share this problem's data and `scale`."""
        self._require_finite_values()
        used = [k for k, part in enumerate(self._sample.parts) if part.weight > 0]
        if len(used) < 2:
            raise UnsupportedError("There are too few transitions to choose lambda. Pass more, or give lam.")
        whole, folds = self._like(self._sample, self), []  # a twin, so that no cycle keeps the data alive
        for k in used:
            train, test = self._sample.subset([j for j in used if j != k]), self._sample.subset([k])
            # With gamma = 1, a training side has values only if it holds a terminated transition.
            if train.sums.z0_d0 or not self.intercept:
                folds.append(Fold(self._like(train, self), self._like(test, self), whole))
        return folds

    @property
    def row_numbers(self) -> IntArray:
        """The rows of `phi` that this problem holds; of use for the two sides of a fold."""
        order = self.rows.order
        return np.concatenate([order[run.start : run.stop] for run in self._sample.runs])

    @property
    def variance(self) -> FloatArray:
        """The variance of each standardised feature; its mean square if there is no intercept."""
        return self._spread(self._sums) * self.scale**2

    @cached_property
    def difference_variance(self) -> FloatArray:
        """The variance of `phi_j - discount * next_phi_j` for each standardised (centred) feature."""
        sums = self._sums
        mean = sums.x / sums.weight if self.intercept else 0.0
        first = (sums.d - mean * sums.d0) / sums.weight
        second = (sums.dd - 2 * mean * sums.d_d0 + mean**2 * sums.d0_d0) / sums.weight
        variance: FloatArray = np.maximum(second - first**2, 0) * self.scale**2
        return variance

    @cached_property
    def gram(self) -> Operator:
        """The second moments of the standardised features, centred if there is an intercept."""
        rows = self.rows
        static = replace(rows, next_phi=rows.phi, discounts=np.zeros_like(rows.discounts), trace=0.0)
        return self._system(Sample.read(static, self._sample.runs, self.intercept, self._n_jobs).sums)[0]

    def factors(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Dense `(z, d, r)`, one row per transition, with `A = z.T @ d` and `b = z.T @ r`.

        The intercept is eliminated from all three, so `r - d @ theta` is the Bellman error over `sqrt(n)`.
        """
        rows, sums, stop = self.rows, self._sums, 0
        z, d, r = np.empty((self.n_samples, len(self.b))), np.empty((self.n_samples, len(self.b))), []
        scale = self.scale / np.sqrt(sums.weight)
        constant = (self.intercept and sums.z0_d0) or np.inf  # dividing by infinity leaves it out
        for run in self._sample.runs:
            f, own = rows.factors(run, sums.shift), slice(stop, stop := stop + len(run))
            # Each side takes half of a row's weight, except that a trace has mixed the weights already.
            root = np.ones(len(run)) if rows.trace else np.sqrt(f.weights)
            inverse = np.divide(1, root, out=np.zeros_like(root), where=root > 0)
            for out, side, of_constant, means, shares in (
                (z[own], f.z, f.z0, sums.z_d0, inverse),
                (d[own], f.d, f.d0, sums.z0_d, root),
            ):
                np.outer(of_constant, -means / constant, out=out)
                out += side.toarray() if is_sparse(side) else side
                np.multiply(scale_rows(out, shares), scale, out=out)
            r.append((f.rewards - f.d0 * (sums.z0_r / constant)) * root)
        return z, d, np.concatenate(r) / np.sqrt(sums.weight)

    def __repr__(self) -> str:
        return f"Problem(n_samples={self.n_samples}, {self._settings})"

    @property
    def _settings(self) -> str:
        return f"n_features={self.n_features}, standardize={self.standardize}, intercept={self.intercept}"

    def _like(self, sample: Sample, units_of: "Problem | None" = None) -> "Problem":
        """A problem with these settings, on another sample."""
        problem = object.__new__(Problem)
        problem.standardize, problem.intercept, problem._n_jobs = (
            self.standardize,
            self.intercept,
            self._n_jobs,
        )
        problem._hold(sample, units_of)
        return problem

    def _hold(self, sample: Sample, units_of: "Problem | None" = None) -> None:
        self._sample, self._sums = sample, sample.sums
        self.scale: FloatArray
        self._units: list[FloatArray]
        self.scale, self._units = (
            self._standardise() if units_of is None else (units_of.scale, units_of._units)
        )
        self.A, self.b = self._system(sample.sums)

    def _require_finite_values(self) -> None:
        if self.intercept and not self._sums.z0_d0:
            raise UnsupportedError(
                "With gamma = 1 and no terminated transition, values are not finite. "
                "Pass gamma < 1, or data in which episodes terminate."
            )

    def _spread(self, sums: Moments) -> FloatArray:
        return np.maximum(sums.xx / sums.weight - self.intercept * (sums.x / sums.weight) ** 2, 0)

    def _standardise(self) -> tuple[FloatArray, list[FloatArray]]:
        """The scale of each feature, and the sizes to expect of the rows and the columns of A."""
        sums = self._sums
        if not np.isfinite([sums.xx, sums.dd, sums.z_r + sums.rr]).all():
            require_finite_matrix(self.rows.phi, "phi")
            require_finite_matrix(self.rows.next_phi, "next_phi")
            raise InvalidInputError("Sums of the features or rewards overflow. Scale them down.")
        square, spread = sums.xx / sums.weight, self._spread(sums)
        # A feature is constant if it varies by no more than rounding, or far less than it does in next_phi.
        change = np.abs(sums.dd) / sums.weight
        informative = spread > 1e-12 * (square + change) + (1e-15 * sums.shift) ** 2
        if self.standardize:
            scale = informative / np.sqrt(np.where(informative, spread, 1))
        else:
            scale = np.where(informative | (not self.intercept), 1.0, 0.0)
        sizes = scale * np.sqrt([spread * informative, np.maximum(spread, change)])
        return scale, [as_units(size) for size in sizes]

    def _system(self, sums: Moments) -> tuple[Operator, FloatArray]:
        left = sums.z_d0 / sums.z0_d0 if self.intercept and sums.z0_d0 else np.zeros_like(self.scale)
        row_scale = self.scale / sums.weight
        b: FloatArray = sums.z_r - left * sums.z0_r
        if (np.abs(b) <= 1e-13 * np.sqrt(np.abs(sums.xx)) * np.sqrt(abs(sums.rr))).all():
            b = np.zeros_like(b)  # the intercept explains the rewards, and this is only rounding
        return Operator(sums.z_d, left, sums.z0_d, row_scale, self.scale, *self._units), row_scale * b


@dataclass(frozen=True, eq=False)
class Fold:
    """One split. A `theta` has the same units in all three problems."""

    train: Problem
    test: Problem
    whole: Problem
