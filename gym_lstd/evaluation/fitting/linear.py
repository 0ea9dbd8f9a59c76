"""Evaluation with a linear value function, on one sample or on a stream of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray
from gym_lstd.errors import InfeasibleError
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.fitting.correction import row_weights
from gym_lstd.evaluation.fitting.coverage import Neighbourhoods
from gym_lstd.evaluation.fitting.design import (
    FOR_CROWDED,
    Design,
    Dictionary,
    Validation,
    fold_spans,
    is_crowded,
)
from gym_lstd.evaluation.fitting.findings import Findings
from gym_lstd.evaluation.fitting.sample import Sample, Starts
from gym_lstd.evaluation.scores import effective_samples
from gym_lstd.evaluation.state_errors import POOL, StateErrors, locator
from gym_lstd.features import Compose
from gym_lstd.features.base import dense, scale_columns
from gym_lstd.features.radial import spread
from gym_lstd.inference import Estimate
from gym_lstd.models.columns import as_matrix
from gym_lstd.solvers import Curve, DantzigLSTD, Estimator, Fit, Problem
from gym_lstd.spaces import Batch

_STARTS_AT_ONCE = 10_000
_MOST_ENTRIES = 5_000_000
_NEGATIVE_WEIGHTS = 0.1, 0.5  # the share that noise explains, and the most that there can be


@dataclass(frozen=True)
class _Share:
    """What one sample's Bellman errors say about the start value."""

    rows: int
    correction: Estimate
    effective_samples: float
    negative_weight: float
    bounds: tuple[float, float]


def _default_solver(problem: Problem) -> DantzigLSTD:
    # Features that change slowly along a trajectory cost less, and noise more.
    return DantzigLSTD(weights=np.sqrt(problem.difference_variance) + 1e-6)


def _grid(problem: Problem) -> FloatArray:
    """Steps of half a decade, but finer near the top where features outnumber rows and the best is sharp."""
    crowded = is_crowded(problem.n_features, problem.n_samples)
    decades = np.concatenate([np.arange(0, 1.5, 0.125 if crowded else 1.5), np.arange(1.5, 7.1, 0.5)])
    top = np.abs(problem.b).max()
    return top * 10**-decades if top else np.zeros(1)


class LinearEvaluation:
    """A fit to the first sample, which also settles lambda and supplies the errors of later samples."""

    def __init__(
        self,
        sample: Sample,
        dictionary: Dictionary,
        solver: Estimator | None,
        n_jobs: int | None,
        progress: bool | None,
    ) -> None:
        self.design, self.solver, self.n_jobs = Design(sample, dictionary), solver, n_jobs
        self.problem = problem = self.design.problem(dictionary.trace, n_jobs)
        if solver is None:
            estimator = replace(_default_solver(problem), n_jobs=n_jobs)
            visits = None
            if not (sample.on_policy and sample.has_trajectories):
                visits = row_weights(self.design, problem, self.design.mean_value_features, np.zeros(0, int))
            tried = self.design.scan(problem, estimator, _grid(problem), visits, progress)
            curve = Curve(np.array([one.lam for one in tried]), np.array([one.score for one in tried]))
            best = int(np.argmin(curve.scores))
            self.validation = tried[best]
            # The whole sample has more rows than a fold, and so bears the next smaller lambda.
            lam = tried[min(best + 1, len(tried) - 1)].lam
            self.fit = replace(replace(estimator, lam=lam).fit(problem), curve=curve)
        else:
            self.fit = solver.fit(problem)
            self.validation = self._validate(solver, self.fit.lam)

    def _validate(self, solver: Estimator, lam: float) -> Validation:
        try:
            return next(self.design.validate(self.problem, solver, np.array([lam])))
        except InfeasibleError as error:  # a fold can need a larger lambda than the whole sample
            return self._validate(solver, 1.1 * error.min_lam)

    def findings(self, starts: Starts | None, later: Iterable[Sample], rng: np.random.Generator) -> Findings:
        """The value fitted to all samples, and its mean over `starts`."""
        design = self.design
        if starts is None:
            mean_features, values = design.mean_value_features, np.zeros(0)
        else:
            mean_features, values = self._start_values(starts)
        shares = [self._share(design, self.problem, mean_features, 0.0, self.validation.errors)]
        # Later samples correct the fit to the whole first one, which differs a little from the folds' fits.
        shift = (
            0.0
            if starts is None
            else float(mean_features @ self.fit.coef + self.fit.intercept - starts.weights @ values)
        )

        def summarise(sample: Sample) -> Problem:
            # A function, so that each sample's matrices are freed before the next is collected.
            more = Design(sample, design.dictionary)
            problem = more.problem(design.dictionary.trace, self.n_jobs)
            errors = more.values_and_errors(self.fit)[1]
            shares.append(self._share(more, problem, mean_features, shift, errors))
            return problem.summary()

        fit = self._refit(chain([self.problem], map(summarise, later)))
        parts = np.array([share.rows for share in shares]) / sum(share.rows for share in shares)
        diagnostics = Diagnostics(
            float(np.sqrt(np.mean(self.validation.errors**2))),
            *self._coverage(None if starts is None else starts.observations, shares[0].negative_weight, rng),
            sum(share.effective_samples for share in shares),
            blind=not design.sample.on_policy
            and len({bound for share in shares for bound in share.bounds}) == 1,
        )
        start = None
        if starts is not None:
            start = Estimate.combination(
                [share.correction for share in shares], parts.tolist()
            ) + starts.mean(values)
            start = diagnostics.limit(
                start, diagnostics.uncovered * float(np.ptp(fit.predict(design.phi))) / 2
            )
        return Findings(
            features=design.features,
            coef=fit.coef[: design.n_value_features],
            intercept=fit.intercept,
            advantage=design.advantage(fit),
            diagnostics=diagnostics,
            sample=design.sample,
            errors=self.validation.errors,
            state_errors=self._state_errors(start, rng.spawn(1)[0]),
            held_out=self._held_out_values(),
            start=start,
            lam=fit.lam,
            residual=fit.residual,
            trace=design.dictionary.trace,
            curve=fit.curve,
        )

    def _held_out_values(self) -> FloatArray:
        phi, width = self.design.phi, self.design.n_value_features
        pairs = zip(self.validation.fits, fold_spans(self.problem), strict=True)
        return np.concatenate(
            [phi[rows][:, :width] @ fit.coef[:width] + fit.intercept for fit, rows in pairs]
        )

    def _state_errors(self, start: Estimate | None, rng: np.random.Generator) -> StateErrors:
        sample = self.design.sample
        misses = sample.sum_ahead(self.validation.errors * sample.relevance)
        floor = sample.weighted_sum(np.full(len(misses), 1 / len(misses)), misses).standard_error ** 2
        if start is not None and not sample.on_policy:
            floor += start.standard_error**2
        rows = rng.permutation(len(misses))
        if sample.steps_left is not None:  # a value errs most where most steps are left
            rows = rows[sample.steps_left[rows] >= np.median(sample.steps_left)]
        rows = rows[
            : min(POOL, _MOST_ENTRIES // as_matrix(spaces.take(sample.batch.observations, [0])).size + 2)
        ]
        observations = spaces.take(sample.batch.observations, rows)
        encoder = locator(self.design.dictionary.value, observations)
        return StateErrors.of_misses(encoder, observations, misses[rows], sample.groups[rows], floor)

    def _start_values(self, starts: Starts) -> tuple[FloatArray, FloatArray]:
        """The mean features of the starts, and the value of each by a fit that has not seen its episode."""
        design, fits, count = self.design, self.validation.fits, len(starts.units)
        mean_features, values = np.zeros(design.phi.shape[1]), np.empty((len(fits), count))
        for first in range(0, count, _STARTS_AT_ONCE):
            rows = slice(first, first + _STARTS_AT_ONCE)
            phi = design.widen(design.features(spaces.take(starts.states, rows)))
            mean_features += starts.weights[rows] @ phi
            values[:, rows] = [fit.predict(phi) for fit in fits]
        held_out = values.mean(axis=0)
        for fold, span in zip(values, fold_spans(self.problem), strict=True):
            inside = np.isin(starts.units, design.sample.units[span])
            held_out[inside] = fold[inside]
        return mean_features, held_out

    def _share(
        self, design: Design, problem: Problem, mean_features: FloatArray, shift: float, errors: FloatArray
    ) -> _Share:
        weights = row_weights(design, problem, mean_features, self.fit.support)
        correction = design.sample.weighted_sum(weights, errors)
        return _Share(
            rows=len(weights),
            correction=replace(correction, value=correction.value + shift),
            effective_samples=effective_samples(weights),
            negative_weight=float(-weights[weights < 0].sum() / np.abs(weights).sum()),
            bounds=design.sample.value_bounds,
        )

    def _refit(self, problems: Iterator[Problem]) -> Fit:
        first, second = next(problems), next(problems, None)
        if second is None:
            return self.fit
        merged = Problem.merge(chain([first, second], problems))
        if self.solver is not None and self.solver is not FOR_CROWDED:  # it needs rows, which are not kept
            return self.solver.fit(merged)
        # The noise in A and b, which lambda must cover, falls with the root of the number of rows.
        lam = self.fit.lam * np.sqrt(first.n_samples / merged.n_samples)
        return replace(replace(_default_solver(merged), lam=lam).fit(merged), curve=self.fit.curve)

    def _coverage(
        self, starts: Batch | None, negative_weight: float, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Judged in the coordinates that the features are built on, or else in the features themselves."""
        features, sample = self.design.dictionary.value, self.design.sample
        reached = 1.0
        if isinstance(features, Compose):
            if not sample.on_policy:
                # Visits cannot be negative. Local features make them so to reach states beyond the data.
                reached = float(np.interp(negative_weight, _NEGATIVE_WEIGHTS, [1, 0]))
            features = features.inner
            points = features(sample.batch.observations)
            scale = 1 / spread(dense(points))
        else:
            points = features(sample.batch.observations)
            scale = self.problem.scale[: points.shape[1]]
        near = Neighbourhoods(sample, scale_columns(points, scale), rng)
        queries = None if starts is None else scale_columns(features(starts), scale)
        return reached * near.state_coverage(queries), near.action_coverage()
