"""From shards of a policy's own transitions to one answer. Every shard counts alike, whatever its place."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.diagnostics import MAX_UNCOVERED
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions, Fitted, fit_value
from gym_lstd.evaluation.fitting.expansion import expanded
from gym_lstd.evaluation.fitting.sample import Starts, row_units
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.on_policy.extrapolation import checked_value, rough_value
from gym_lstd.evaluation.on_policy.extremes import (
    FEW_EPISODES,
    Course,
    Extremes,
    allow_for_steps,
)
from gym_lstd.evaluation.on_policy.steps import StepWeights, by_renewal, whole_episodes
from gym_lstd.evaluation.on_policy.summaries import summarised
from gym_lstd.evaluation.recording import Recording
from gym_lstd.evaluation.reservoir import Reservoir
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_NEGLIGIBLE = 0.1  # of the standard error
_NOTABLE_SHARE = 0.02
_LONG_RUN = 3  # times the steps that the discount leaves weight on

Control = Callable[[StepWeights, Estimate], Estimate]


@dataclass(eq=False)
class _Shard:
    """What one shard shows. `extrapolated` is the share of its weight that a fitted value supplied."""

    count: int
    start: Estimate | None = None
    course: Course | None = None
    extrapolated: float = 0.0
    sharpened: bool = False
    played: bool = False
    fitted: Fitted | None = None
    concerns: list[str] = field(default_factory=list)
    # Of its whole episodes.
    returns: FloatArray = field(default_factory=lambda: np.zeros(0))
    weights: FloatArray = field(default_factory=lambda: np.zeros(0))
    units: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    outcomes: dict[str, BoolArray] = field(default_factory=dict)
    amounts: dict[str, FloatArray] = field(default_factory=dict)


class Tally:
    """Gathers the shards of one policy. With `measures=None` single episodes are of no interest.

    The values of single states are then what is wanted, and are sharpened, with the help of any more
    `resets`.
    """

    def __init__(
        self,
        estimand: Estimand,
        measures: Measures | None,
        options: FitOptions,
        rng: np.random.Generator,
        policy: Policy | None = None,
    ) -> None:
        self.estimand, self.measures, self.options, self.policy = estimand, measures, options, policy
        self._seed = int(rng.integers(2**63))
        self._shards: list[_Shard] = []
        self.reservoir = Reservoir(np.random.default_rng(self._seed))
        self._episodes: Sequence[Episode] = ()
        self.resets: Batch | None = None

    def add(
        self,
        batch: Transitions,
        units: IntArray | None = None,
        played: Sequence[Episode] | None = None,
        control: Control | None = None,
    ) -> None:
        """Count in a shard whose rows are in order. `played` are its episodes, with their infos and seeds."""
        units, self.estimand = row_units(batch) if units is None else units, self.estimand.for_log(batch)
        shard = self._score(batch, units, control, played=played is not None)
        shard.played = played is not None
        if self.measures is not None and batch.starts.any():
            lasts, shard.weights = whole_episodes(batch, units, self.estimand)
            episodes = Recording.of(batch, lasts, played)
            shard.returns, shard.units = episodes.returns, units[lasts]
            shard.outcomes, shard.amounts = self.measures.outcomes(episodes), self.measures.amounts(episodes)
            self._episodes = self._episodes or episodes
        for earlier in self._shards:
            earlier.fitted = None
        self._shards.append(shard)
        self.reservoir.add(batch, units)

    def fork(self) -> "Tally":
        """A copy that can be added to on its own."""
        twin = copy(self)
        twin._shards, twin.reservoir = list(self._shards), self.reservoir.fork()
        return twin

    def _fit(self, batch: Transitions, units: IntArray, starts: Starts | None) -> Fitted:
        rng = np.random.default_rng(self._seed)
        return fit_value(batch, units, self.estimand, starts, self.options, rng, policy=self.policy)

    def _score(self, batch: Transitions, units: IntArray, control: Control | None, played: bool) -> _Shard:
        estimand, count = self.estimand, int(batch.starts.sum())
        enough = _LONG_RUN * count * estimand.discounted_steps() if count > 1 or estimand.gamma == 1 else 0
        long_runs = not played and count < FEW_EPISODES and len(batch) > enough
        if estimand.start_states is not None or not count or long_runs:
            # Few rows follow a start here, or none, so the answer has to come from the others.
            shard = _Shard(len(batch) if estimand.start_states is not None else count)
            if starts := Starts.of(batch, units, estimand):
                shard.start = self._extrapolate(shard, self._fit(batch, units, starts), 1.0, from_step=0)
                steps_worth = min(estimand.discounted_steps(), len(batch) / (batch.terminated.sum() or 1))
                shard.start, concerns = allow_for_steps(shard.start, batch.rewards, steps_worth)
                shard.concerns += concerns
            return shard

        shard, weights = _Shard(count), StepWeights(batch, units, estimand)
        share, cut = float(weights.left_over.sum()), weights.cut_states()
        beyond = rough_value(batch, estimand, weights.reach)
        shard.start, shard.course = weights.estimate(beyond.value)
        matters = share * beyond.unsupported[0] / 2 > _NEGLIGIBLE * shard.start.standard_error
        if (renewal := by_renewal(batch, units, estimand)) and (
            share > _NOTABLE_SHARE or renewal.standard_error < shard.start.standard_error
        ):
            shard.start = renewal
            return shard
        if cut is not None and (share > _NOTABLE_SHARE or matters):
            beyond = self._extrapolate(shard, self._fit(batch, units, cut), share, weights.reach)
            shard.start, shard.course = weights.estimate(beyond.value)
        shard.start = Estimate.combination([shard.start, replace(beyond, value=0.0)], [1, share])
        if control:
            plain, shard.start = shard.start, control(weights, shard.start)
            shard.sharpened = shard.start.standard_error < plain.standard_error
        return shard

    def _extrapolate(self, shard: _Shard, fitted: Fitted, share: float, from_step: int) -> Estimate:
        """The value of the fit's start states, which carry this share of the answer."""
        shard.fitted, shard.extrapolated = fitted, share
        estimate, bias = checked_value(fitted, self.estimand, from_step)
        if not estimate.is_known and share <= min(
            max(_NOTABLE_SHARE, 1.5 / max(shard.count, 1)), MAX_UNCOVERED
        ):
            # So little rests on it, an episode's worth at most, that it may be like any return seen.
            to_go = np.append(fitted.sample.sum_ahead(fitted.sample.batch.rewards), 0)
            value = float(np.clip(estimate.value, to_go.min(), to_go.max()))
            return replace(Estimate.exactly(value), unsupported=(value - to_go.min(), to_go.max() - value))
        if share >= _NOTABLE_SHARE:
            if not estimate.is_known:
                shard.concerns.append(
                    f"{share:.0%} of the answer would have to be extrapolated, from states that the data "
                    "hardly leaves or never reaches. Collect more or longer episodes."
                )
            elif bias > max(float(estimate.terms @ estimate.terms), (_NOTABLE_SHARE * estimate.value) ** 2):
                shard.concerns.append(
                    f"{share:.0%} of the answer is extrapolated, and the fitted value misses held-out "
                    "rewards: the observation may hide something, or the features be too poor. The interval "
                    "allows for that. More and longer episodes would settle it."
                )
        return estimate

    def answer(self) -> Answer:
        shards = [shard for shard in self._shards if shard.start is not None]
        if not shards:
            return Answer(None, partial(self._value, 1.0), "a fitted value")
        shares = np.array([shard.count for shard in shards]) / sum(shard.count for shard in shards)
        start = Estimate.combination([shard.start for shard in shards if shard.start], shares.tolist())
        concerns = list(max(shards, key=lambda shard: len(shard.concerns)).concerns)
        extrapolated = float(shares @ [shard.extrapolated for shard in shards])
        method = "real episodes" + ", less the luck of their starts or actions" * any(
            s.sharpened for s in shards
        )
        if extrapolated >= _NOTABLE_SHARE:
            method += f", and a fitted value for the last {extrapolated:.0%}"
        answer = Answer(start, partial(self._value, extrapolated), method, concerns)
        if not (courses := [shard.course for shard in shards if shard.course]):
            return replace(answer, method="a fitted value")
        extremes = Extremes.of(Course.joined(courses))
        start = extremes.allow_in(start, sum(shard.count for shard in shards))
        answer = replace(answer, start=start, concerns=[*concerns, *extremes.concerns])
        return answer if self.measures is None else self._with_episodes(answer, shards, shares, extremes)

    def _with_episodes(
        self, answer: Answer, shards: list[_Shard], shares: FloatArray, extremes: Extremes
    ) -> Answer:
        """Add what single whole episodes show."""
        returns, units = (np.concatenate([getattr(s, part) for s in shards]) for part in ("returns", "units"))
        weights = np.concatenate([share * shard.weights for share, shard in zip(shares, shards, strict=True)])
        outcomes = {
            name: np.concatenate([s.outcomes.get(name, np.zeros(len(s.units), np.bool_)) for s in shards])
            for name in dict.fromkeys(name for shard in shards for name in shard.outcomes)
        }
        assert self.measures is not None
        amounts = {
            name: np.concatenate([shard.amounts.get(name, np.zeros(0)) for shard in shards])
            for name in self.measures.metrics
        }
        answer = replace(answer, episodes=self._episodes, outcomes=outcomes)
        if sum(shard.count for shard in shards) - len(returns) > max(
            _NOTABLE_SHARE * len(returns), len(shards)
        ) and not any(shard.played for shard in shards):
            answer = replace(answer, average=answer.start)  # the whole episodes are the short ones
        elif len(returns):
            answer = replace(answer, average=extremes.allow_in(Estimate.of(returns, units), len(returns)))
        if (missing := 1 - weights.sum()) > _NOTABLE_SHARE and missing > 1.5 / (len(returns) + 2):
            refusal = (
                f"The longest {missing:.0%} of episodes are never seen whole, and the others are no fair "
                "sample. Log whole episodes, or pass a shorter horizon."
            )
            rates, means = dict.fromkeys(outcomes, refusal), dict.fromkeys(amounts, refusal)
            return replace(answer, distribution=refusal, events=rates, metrics=means)
        return summarised(answer, returns, weights, units, outcomes, amounts, extremes)

    def _value(self, extrapolated: float) -> ValueFunction:
        """The value function, whose coverage matters only as far as the answer was extrapolated."""
        fitted = self._shards[0].fitted
        if fitted is None:
            batch, units = self.reservoir.contents()
            fitted = self._fit(batch, units, Starts.of(batch, units, self.estimand))
        found = fitted.value.diagnostics
        if extrapolated < 1:
            found = replace(
                found,
                state_coverage=1 - extrapolated * found.uncovered,
                action_coverage=1.0,
                effective_samples=max(found.effective_samples, sum(shard.count for shard in self._shards)),
            )
        value = fitted.value
        if self.measures is None and self.options.left_to_us:
            value = expanded(fitted, self.policy, self.resets, np.random.default_rng(self._seed))
        return replace(value, diagnostics=found)
