"""Predictions of an episode's luck, each from a fit that has not seen that episode."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import GymLSTDError
from gym_lstd.evaluation.fitting.design import Design, Dictionary, fold_spans
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.methods.on_policy.steps import StepWeights
from gym_lstd.features import Concatenate, FeatureMap, Flatten, Function
from gym_lstd.features.auto import Bumps, table_or_coordinates
from gym_lstd.models import fit_model, roll_out
from gym_lstd.models.conditional import MODERATE
from gym_lstd.policies import FunctionPolicy, Policy
from gym_lstd.solvers import RidgeLSTD
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_ROWS_FITTED = 30_000
_FOLDS = 6
_MODEL_FOLDS = 2
_RIDGES = np.array([1e-2, 1e-3, 1e-4, 1e-5])
_TRACE = 0.8
_VALUE_BUMPS, _ACTION_BUMPS = 80, 20
_FEW_COORDINATES, _MOST_COORDINATES = 16, 2000
_LARGEST_TABLE = 600
_MOST_ACTION_COLUMNS = 300
_FEWEST_MODEL_ROWS = 4000
_IMAGINED_PER_EPISODE = 16
_IMAGINED_AT_ONCE = 400_000
EFFORT = MODERATE
_REPEATS = 3


@dataclass(frozen=True, eq=False)
class Forecast:
    """A number for each episode.

    Attributes:
        at: the same for other start states. None for a sum of action terms, whose mean is zero.
        most_starts: how many of those are affordable.
        guide: a cheaper forecast, which can stand in for it on the others.
    """

    held_out: FloatArray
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


class Forecaster:
    """Makes forecasts for the episodes of a batch. Use it with the global generators seeded."""

    def __init__(self, weights: StepWeights, policy: Policy, rng: np.random.Generator) -> None:
        self.weights, self.policy, self.rng = weights, policy, rng
        self.batch, self.estimand = weights.batch, weights.estimand
        self.starts = spaces.take(self.batch.observations, self.batch.starts)
        self.starts_vary = bool(spaces.label_rows(self.starts).any())
        some = self.batch[:200]
        self.can_ask = not policy.remembers(
            some.observations, some.masks if policy.needs_masks else None, rng
        )
        self.has_critic = self.can_ask and policy.critic(some.observations, rng) is not None
        parts = np.flatnonzero(self.batch.starts)[self.batch.episodes] // _ROWS_FITTED
        self._parts = np.split(np.arange(len(parts)), np.flatnonzero(np.diff(parts)) + 1)

    def quick(self) -> list[Forecast]:
        """From the policy's critic, and from a ridge fit of values and action values on few features."""
        forecasts = self._by_value() if self.starts_vary or self._takes_chances() else []
        if self.starts_vary and self.has_critic:
            forecasts.append(Forecast(self._critic(self.starts), self._critic))
        return forecasts

    def _takes_chances(self) -> bool:
        return self.can_ask and not isinstance(self.policy, FunctionPolicy)

    def _critic(self, observations: Batch) -> FloatArray:
        return np.asarray(self.policy.critic(observations, self.rng))

    def _dictionary(self, batch: Transitions) -> Dictionary | None:
        size = sum(array[0].size for array in spaces.leaves(batch.observations))
        if size > _MOST_COORDINATES:
            return None
        found: FeatureMap = Flatten(batch.observation_space)
        if spaces.is_discrete(batch.observation_space) or size > _FEW_COORDINATES:
            found = table_or_coordinates(batch)
        if not isinstance(found, Flatten):
            return Dictionary(found, found) if len(found.names) <= _LARGEST_TABLE else None
        bumps = Bumps(found, batch.observations, self.rng)
        value = bumps.few(_VALUE_BUMPS)
        if self.has_critic:
            value = Concatenate([Function(self._critic, ["critic"]), value])
        return Dictionary(value, bumps.few(_ACTION_BUMPS), _TRACE)

    def _sample(self, rows: IntArray, with_actions: bool) -> Sample:
        batch = self.batch if len(rows) == len(self.batch) else self.batch[rows]
        target = self.policy if with_actions else None
        return Sample.of(batch, self.weights.units[rows], self.estimand, target, self.rng, own=True)

    def _by_value(self) -> list[Forecast]:
        """Folds of the first episodes are fitted. The mean of those fits serves any later ones."""
        first, *later = self._parts
        sample = self._sample(first, self._takes_chances())
        dictionary = self._dictionary(sample.batch) if self.starts_vary or sample.target else None
        if dictionary is None:
            return []
        if sample.deviations.shape[1] * len(dictionary.advantage.names) > _MOST_ACTION_COLUMNS:
            sample = replace(sample, target=None)
        design = Design(sample, dictionary)
        try:
            problem = design.problem(dictionary.trace)
            fits = min(design.scan(problem, RidgeLSTD(), _RIDGES), key=lambda one: one.score).fits
        except GymLSTDError:
            return []
        spans = fold_spans(problem)
        if not all(sample.batch.starts[span.start] for span in spans):
            return []  # an episode so long that it was split would be scored by a fit that has seen it
        folds = np.repeat(np.arange(len(fits)), [span.stop - span.start for span in spans])
        coefs, width = np.array([fit.coef for fit in fits]), design.n_value_features
        starts = np.flatnonzero(sample.batch.starts)
        coef = coefs[folds[starts]].mean(axis=0)

        def at(observations: Batch) -> FloatArray:
            horizon, values = self.estimand.horizon, np.empty(spaces.batch_length(observations))
            for rows in np.array_split(np.arange(len(values)), len(values) // _ROWS_FITTED + 1):
                some = spaces.take(observations, rows)
                states = some if horizon is None else (some, np.full(len(rows), horizon))
                values[rows] = design.features(states) @ coef[:width]
            return values

        forecasts = []
        if self.starts_vary:
            # The folds' fits differ in level, which says nothing about any one start.
            by_fold = design.phi[starts][:, :width] @ coefs[:, :width].T
            departures = (by_fold - by_fold.mean(axis=0))[np.arange(len(starts)), folds[starts]]
            values = at(self.starts)
            values[: len(starts)] = departures + values[: len(starts)].mean()
            forecasts.append(Forecast(values, at))
        if advantage := design.advantage(replace(fits[0], coef=coef)):
            terms = [(design.phi[:, width:] @ coefs[:, width:].T)[np.arange(len(folds)), folds]]
            for more in (self._sample(rows, with_actions=True) for rows in later):
                moments, batch = more.target, more.batch
                terms.append(
                    advantage(batch.observations, batch.actions, moments) if moments else np.zeros(len(batch))
                )
            luck = np.bincount(self.batch.episodes, self.weights.weights * np.concatenate(terms))
            forecasts.append(Forecast(self.weights.count * luck.astype(np.float64)))
        return forecasts

    def by_model(self, guide: Forecast | None) -> list[Forecast]:
        """From episodes imagined with a learned model, where there is the data for one."""
        batch, count = self.batch, self.weights.count
        if not self.can_ask or len(batch) < _FEWEST_MODEL_ROWS or spaces.is_discrete(batch.observation_space):
            return []
        fitted = batch[self._parts[0]]
        models = [
            fit_model(fitted[fitted.episodes % _MODEL_FOLDS != k], self.rng, EFFORT)
            for k in range(_MODEL_FOLDS)
        ]
        gamma = self.estimand.gamma
        n_steps = int(min(self.weights.reach, np.inf if gamma == 1 else 4 / (1 - gamma)))

        def at(observations: Batch) -> FloatArray:
            """Each start goes to the next model in turn, as each episode went to the next fold."""
            total = spaces.batch_length(observations)
            returns, at_once = np.empty(total), max(_IMAGINED_AT_ONCE // n_steps, 1)
            order = np.argsort(np.arange(total) % _MODEL_FOLDS, kind="stable")
            for rows in np.split(order, range(at_once, total, at_once)):
                starts, members = spaces.take(observations, rows), rows % _MODEL_FOLDS
                returns[rows] = roll_out(models, self.policy, starts, n_steps, self.rng, members).returns(
                    gamma
                )
            return returns

        held_out = np.mean([at(self.starts) for _ in range(_REPEATS)], axis=0)
        return [Forecast(held_out, at, _IMAGINED_PER_EPISODE * count, guide)]
