"""Predictions of an episode's luck, each from a fit that has not seen that episode."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import GymLSTDError
from gym_lstd.evaluation.fitting.design import Design, Dictionary, fold_spans
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.on_policy.steps import StepWeights
from gym_lstd.features import Compose, Concatenate, FeatureMap, Flatten, Function, Polynomial
from gym_lstd.features.auto import Bumps, table_or_coordinates
from gym_lstd.inference import Estimate
from gym_lstd.models import fit_model, roll_out
from gym_lstd.models.conditional import MODERATE
from gym_lstd.policies import FunctionPolicy, Policy
from gym_lstd.solvers import Fit, RidgeLSTD
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Ending, Transitions

_ROWS_FITTED, _NUMBERS_FITTED = 30_000, 2_000_000
_FOLDS = 8
_MODEL_FOLDS = 2
_RIDGES = np.array([1, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])
_TRACE = 0.8
_VALUE_BUMPS, _ACTION_BUMPS = 80, 20
_ROWS_PER_BUMP = 40
_MOST_PRODUCTS = 80
_FEW_COORDINATES, _MOST_COORDINATES = 16, 2000
_LARGEST_TABLE = 600
_MOST_ACTION_COLUMNS = 300
_FEWEST_MODEL_ROWS = 4000
_IMAGINED_PER_EPISODE = 16
_NUMBERS_IMAGINED = 3_000_000  # at once
_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Forecast:
    """A number for each episode.

    Attributes:
        wobble: the variance that it owes to the fits' own error.
        trust: how much of it to subtract where the episodes are too few to say.
        at: the same for other start states. None for a sum of action terms, whose mean is zero.
        most_starts: how many of those are affordable.
        guide: a cheaper forecast, which can stand in for it on the others.
    """

    held_out: FloatArray
    wobble: float
    trust: float
    at: Callable[[Batch], FloatArray] | None = None
    most_starts: int | None = None
    guide: "Forecast | None" = None

    def mean_over(self, resets: Batch, seeds: IntArray) -> Estimate:
        assert self.at is not None
        some = slice(self.most_starts)
        values = self.at(spaces.take(resets, some))
        if self.guide is None or self.guide.at is None:
            return Estimate.of(values, seeds[some])
        guided = self.guide.at(resets)
        slope = np.cov(self.held_out, self.guide.held_out)[0, 1] / self.guide.held_out.var(ddof=1)
        return Estimate.of(values - slope * guided[some], seeds[some]) + Estimate.of(slope * guided, seeds)


@dataclass(frozen=True, eq=False)
class _CrossFit:
    """Ridge fits that each leave out one fold of the first episodes. Their mean serves all later ones."""

    design: Design
    folds: IntArray
    coefs: FloatArray
    mean: Fit

    @classmethod
    def of(cls, sample: Sample, dictionary: Dictionary) -> "_CrossFit | None":
        design, starts = Design(sample, dictionary), sample.batch.starts
        try:
            problem = design.problem(dictionary.trace, n_folds=int(np.clip(starts.sum() // 4, 3, _FOLDS)))
            fits = min(design.scan(problem, RidgeLSTD(), _RIDGES), key=lambda one: one.score).fits
        except GymLSTDError:
            return None
        spans = fold_spans(problem)
        if len(spans) < 2 or not all(starts[span.start] for span in spans):
            return None  # an episode so long that it was split would be scored by a fit that has seen it
        sizes = [span.stop - span.start for span in spans]
        if sum(sizes) < len(starts):
            return None
        folds, coefs = np.repeat(np.arange(len(fits)), sizes), np.array([fit.coef for fit in fits])
        return cls(design, folds, coefs, replace(fits[0], coef=coefs[folds[starts]].mean(axis=0)))

    def values(self, starts: Batch) -> FloatArray:
        """The mean fit's value of start states, up to a constant."""
        horizon, values = self.design.sample.horizon, np.empty(spaces.batch_length(starts))
        for rows in np.array_split(np.arange(len(values)), len(values) // _ROWS_FITTED + 1):
            some = spaces.take(starts, rows)
            states = some if horizon is None else (some, np.full(len(rows), horizon))
            values[rows] = self.design.features(states) @ self.mean.coef[: self.design.n_value_features]
        return values

    def of_starts(self, starts: Batch) -> Forecast:
        rows, width = np.flatnonzero(self.design.sample.batch.starts), self.design.n_value_features
        by_fold = self.design.phi[rows][:, :width] @ self.coefs[:, :width].T
        # The folds' fits differ in level, which says nothing about any one start.
        by_fold -= by_fold.mean(axis=0)
        departures = by_fold[np.arange(len(rows)), self.folds[rows]]
        values = self.values(starts)
        values[: len(rows)] = departures + values[: len(rows)].mean()
        return Forecast(values, _jackknife(by_fold), trust=0.5, at=self.values)  # two such are made

    def of_actions(self, later: Iterable[Sample], weights: StepWeights) -> Forecast:
        """Each episode's sum of its actions' values less their means over the policy's actions."""
        width, advantage = self.design.n_value_features, self.design.advantage(self.mean)
        by_fold = self.design.phi[:, width:] @ self.coefs[:, width:].T
        terms = [by_fold[np.arange(len(self.folds)), self.folds]]
        for sample in later:
            batch = sample.batch
            if advantage and sample.target:
                terms.append(advantage(batch.observations, batch.actions, sample.target))
            else:
                terms.append(np.zeros(len(batch)))
        scale, firsts = weights.count * weights.weights, np.flatnonzero(weights.batch.starts)
        wobble = _jackknife(
            np.add.reduceat(scale[: len(by_fold), np.newaxis] * by_fold, firsts[firsts < len(by_fold)])
        )
        return Forecast(np.add.reduceat(scale * np.concatenate(terms), firsts), wobble, trust=1.0)


def _jackknife(by_fold: FloatArray) -> float:
    """The mean variance of some predictions, from a column of them for each fold left out."""
    return float((by_fold.shape[1] - 1) * by_fold.var(axis=1).mean())


class Forecaster:
    """Makes forecasts of the `scores` of a batch's episodes. Use it with the global generators seeded."""

    def __init__(
        self, weights: StepWeights, scores: FloatArray, policy: Policy, rng: np.random.Generator
    ) -> None:
        self.weights, self.scores, self.policy, self.rng = weights, scores, policy, rng
        self.batch, self.estimand = weights.batch, weights.estimand
        self.starts = spaces.take(self.batch.observations, self.batch.starts)
        self.starts_vary = bool(spaces.label_rows(self.starts).any())
        some = self.batch[:200]
        self.can_ask = not policy.remembers(
            some.observations, some.masks if policy.needs_masks else None, rng
        )
        self.has_critic = self.can_ask and policy.critic(some.observations, rng) is not None
        self._size = spaces.item_size(some.observations)
        parts = np.flatnonzero(self.batch.starts)[self.batch.episodes] // min(
            _ROWS_FITTED, max(_NUMBERS_FITTED // self._size, 2000)
        )
        self._parts = np.split(np.arange(len(parts)), np.flatnonzero(np.diff(parts)) + 1)

    def quick(self) -> list[Forecast]:
        """From ridge fits on few features, of values and of whole returns, and from the policy's critic."""
        forecasts = self._by_value() if self.starts_vary or self._takes_chances() else []
        if self.starts_vary:
            forecasts += self._by_start()
        if self.starts_vary and self.has_critic:
            forecasts.append(Forecast(self._critic(self.starts), 0.0, trust=0.0, at=self._critic))
        return forecasts

    def _takes_chances(self) -> bool:
        return self.can_ask and not isinstance(self.policy, FunctionPolicy)

    def _critic(self, observations: Batch) -> FloatArray:
        return np.asarray(self.policy.critic(observations, self.rng))

    def _dictionary(self, batch: Transitions) -> Dictionary | None:
        if self._size > _MOST_COORDINATES:
            return None
        found: FeatureMap = Flatten(batch.observation_space)
        if spaces.is_discrete(batch.observation_space) or self._size > _FEW_COORDINATES:
            found = table_or_coordinates(batch)
        if not isinstance(found, Flatten):
            return Dictionary(found, found) if len(found.names) <= _LARGEST_TABLE else None
        bumps, width = Bumps(found, batch.observations, self.rng), len(found.names)
        parts = [bumps.few(int(np.clip(len(batch) // _ROWS_PER_BUMP, 4, _VALUE_BUMPS)))]
        if width * (width + 3) / 2 <= min(len(batch) / 8, _MOST_PRODUCTS):
            parts.insert(0, Compose(found, Polynomial(width, 2)))
        if self.has_critic:
            parts.insert(0, Function(self._critic, ["critic"]))
        advantage = bumps.few(int(np.clip(len(batch) // (5 * _ROWS_PER_BUMP), 4, _ACTION_BUMPS)))
        return Dictionary(Concatenate(parts), advantage, _TRACE)

    def _sample(self, rows: IntArray, with_actions: bool) -> Sample:
        batch = self.batch if len(rows) == len(self.batch) else self.batch[rows]
        target = self.policy if with_actions else None
        return Sample.of(batch, self.weights.units[rows], self.estimand, target, self.rng, own=True)

    def _by_start(self) -> list[Forecast]:
        """Each episode as one step, from its start to its whole return."""
        count = min(len(self.scores), len(self._parts[0]))
        starts, space = spaces.take(self.starts, slice(count)), self.batch.observation_space
        batch = Transitions(
            *(starts, np.zeros(count, np.int64), self.scores[:count], starts, None),
            endings=np.full(count, Ending.TERMINAL),
            starts=np.ones(count),
            observation_space=space,
        )
        dictionary = self._dictionary(batch)
        fits = dictionary and _CrossFit.of(Sample(batch, batch.episodes, gamma=1.0), dictionary)
        return [fits.of_starts(self.starts)] if fits else []

    def _by_value(self) -> list[Forecast]:
        first, *later = self._parts
        sample = self._sample(first, self._takes_chances())
        dictionary = self._dictionary(sample.batch) if self.starts_vary or sample.target else None
        if dictionary and sample.deviations.shape[1] * len(dictionary.advantage.names) > _MOST_ACTION_COLUMNS:
            sample = replace(sample, target=None)
        if not (fits := dictionary and _CrossFit.of(sample, dictionary)):
            return []
        forecasts = [fits.of_starts(self.starts)] if self.starts_vary else []
        if sample.deviations.any():
            samples = (self._sample(rows, with_actions=True) for rows in later)
            forecasts.append(fits.of_actions(samples, self.weights))
        return forecasts

    def by_model(self, guide: Forecast | None) -> list[Forecast]:
        """From episodes imagined with a learned model, where there is the data for one."""
        batch, count = self.batch, self.weights.count
        if not self.can_ask or len(batch) < _FEWEST_MODEL_ROWS or spaces.is_discrete(batch.observation_space):
            return []
        fitted = batch[self._parts[0]]
        models = [
            fit_model(fitted[fitted.episodes % _MODEL_FOLDS != k], self.rng, MODERATE)
            for k in range(_MODEL_FOLDS)
        ]
        gamma = self.estimand.gamma
        n_steps = int(min(self.weights.reach, np.inf if gamma == 1 else 4 / (1 - gamma)))

        def at(observations: Batch) -> FloatArray:
            """Each start goes to the next model in turn, as each episode went to the next fold."""
            total = spaces.batch_length(observations)
            returns, at_once = np.empty(total), max(_NUMBERS_IMAGINED // ((self._size + 8) * n_steps), 1)
            order = np.argsort(np.arange(total) % _MODEL_FOLDS, kind="stable")
            for rows in np.split(order, range(at_once, total, at_once)):
                starts, members = spaces.take(observations, rows), rows % _MODEL_FOLDS
                returns[rows] = roll_out(models, self.policy, starts, n_steps, self.rng, members).returns(
                    gamma
                )
            return returns

        held_out = np.mean([at(self.starts) for _ in range(_REPEATS)], axis=0)
        return [
            Forecast(
                held_out,
                float(np.var(self.scores - held_out)) / 2,
                0.0,
                at,
                _IMAGINED_PER_EPISODE * count,
                guide,
            )
        ]
