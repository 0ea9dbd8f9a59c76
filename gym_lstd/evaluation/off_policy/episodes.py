"""A target's events, metrics and risk: from weighted real episodes, or else from imagined ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.errors import GymLSTDError
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.diagnostics import TRUSTED_UNCOVERED
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.off_policy.methods import Result
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES, Extremes
from gym_lstd.evaluation.on_policy.steps import whole_episodes
from gym_lstd.evaluation.on_policy.summaries import summarised
from gym_lstd.evaluation.recording import Recording
from gym_lstd.inference import Estimate, units_of
from gym_lstd.inference.distribution import Distribution
from gym_lstd.models.imagination import Imagined
from gym_lstd.transitions import Ending, Transitions

_MOST_EPISODES = 4000
_CHANCE = 3.0  # standard errors
_SLACK = 0.02
_FEW_RETURNS = 10
_NEEDS_INFO = "It needs an episode's info, which a model lacks. Define it on observations or rewards."
_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_BLUR = 0.1  # in standard deviations of a return


def with_episodes(
    answer: Answer,
    result: Result,
    logger: Answer,
    log: Transitions,
    units: IntArray,
    estimand: Estimand,
    measures: Measures,
) -> Answer:
    """The answer with its events, metrics and distribution, or with why each cannot be told."""
    assert result.start is not None
    if result.diagnostics.uncovered > TRUSTED_UNCOVERED or not result.start.is_known:
        refusal = "The target's episodes leave the data. Log data closer to the target."
    elif result.episode_weights is not None:
        lasts, shares = whole_episodes(log, units, estimand)
        weights, episodes = shares * result.episode_weights[lasts].clip(0), Recording.of(log, lasts, None)
        kept, returns = weights > 0, episodes.returns
        outcomes, amounts = (
            {name: column[kept] for name, column in each.items()}
            for each in (measures.outcomes(episodes), measures.amounts(episodes))
        )
        return summarised(
            answer,
            returns[kept],
            weights[kept],
            units[lasts][kept],
            outcomes,
            amounts,
            Extremes.of_values(returns),
        )
    elif result.imagine is None:
        refusal = f"The answer comes from {result.method}, which does not say how single episodes go."
    elif isinstance(logger.distribution, str) or len(logger.episodes) < FEW_EPISODES:
        refusal = "The log has too few whole episodes to test the model's on. Log more."
    else:
        imagined = _ImaginedEpisodes(log, *result.imagine(), logger, result)
        events = {
            name: imagined.rate(name, Measures({name: event})) for name, event in measures.events.items()
        }
        metrics = {
            name: imagined.mean(name, Measures({}, {name: metric}))
            for name, metric in measures.metrics.items()
        }
        return replace(
            answer, events=events, metrics=metrics, distribution=imagined.distribution(logger.distribution)
        )
    return replace(
        answer,
        events=dict.fromkeys(measures.events, refusal),
        metrics=dict.fromkeys(measures.metrics, refusal),
        distribution=refusal,
    )


@dataclass(frozen=True, eq=False)
class _ImaginedEpisodes:
    """The target's, which count only where the logger's imagined ones are like its real ones."""

    log: Transitions
    target: Imagined
    replayed: Imagined
    logger: Answer
    result: Result

    @property
    def _start(self) -> Estimate:
        assert self.result.start is not None
        return self.result.start

    @property
    def _count(self) -> float:
        """How many real episodes of the target the weighted rows are worth."""
        return float(
            np.clip(
                self.result.diagnostics.effective_samples / self.target.visits.sum(),
                2,
                len(self.logger.episodes),
            )
        )

    def _measured(self, measure: Callable[[Recording], FloatArray | BoolArray]) -> list[FloatArray] | None:
        try:
            return [measure(each).astype(np.float64) for each in self._recordings]
        except (KeyError, GymLSTDError):
            return None

    def rate(self, name: str, measures: Measures) -> Estimate | str:
        """How often an event happens, or why that cannot be told."""
        if isinstance(real := self.logger.events[name], str):
            return real
        if (found := self._measured(lambda episodes: measures.outcomes(episodes)[name])) is None:
            return _NEEDS_INFO
        happened, replayed = found
        if not _agree(real.value, len(self.logger.episodes), float(replayed.mean()), len(replayed)):
            return (
                f"It happens in {real.value:.0%} of the logged episodes, and in {replayed.mean():.0%} of the "
                "model's imitations of them. Run the policy to measure it."
            )
        return self._corrected_mean(happened, span=1.0).as_rate()

    def mean(self, name: str, measures: Measures) -> Estimate | str:
        """The mean of a metric, or why it cannot be told."""
        if isinstance(real := self.logger.metrics[name], str):
            return real
        if (found := self._measured(lambda episodes: measures.amounts(episodes)[name])) is None:
            return _NEEDS_INFO
        amounts, replayed = found
        miss = real - Estimate.of(replayed, units_of(replayed, count=len(replayed)))
        if abs(miss.value) > _CHANCE * miss.standard_error + 1e-9 * abs(real.value):
            return (
                f"It averages {real.value:.4g} in the logged episodes, and {replayed.mean():.4g} in the "
                "model's imitations of them. Run the policy to measure it."
            )
        return self._corrected_mean(amounts, float(np.ptp(np.append(amounts, replayed))))

    def _corrected_mean(self, values: FloatArray, span: float) -> Estimate:
        """What is linear in the return takes its score. The rest is known as from `_count` episodes."""
        returns = _drawn_returns(self.target)[_chosen(self.target)]
        centred = returns - returns.mean()
        slope = float(centred @ values / (centred @ centred or 1))
        variance = (values - slope * centred).var() * (1 / self._count + 1 / len(values))
        rest = replace(
            Estimate.exactly(float(values.mean() - slope * returns.mean())), fit_variance=float(variance)
        )
        mean = Estimate.combination([rest, replace(self._start, unsupported=(0.0, 0.0))], [1, slope])
        return replace(mean, freedom=min(mean.freedom, self._count - 1)).give_or_take(
            self.result.diagnostics.uncovered * span
        )

    def distribution(self, real: Distribution) -> Distribution | str:
        """That of the target's returns, or why it cannot be told."""
        replayed, blur = (
            _drawn_returns(self.replayed),
            _BLUR * real.returns.std() + 1e-3 * abs(real.returns.mean()),
        )
        for edge in np.quantile(real.returns, _SHARES):
            share = float(real.weights @ (real.returns <= edge))
            nearest = float(
                np.clip(share, np.mean(replayed <= edge - blur), np.mean(replayed <= edge + blur))
            )
            if not _agree(share, real.count, nearest, len(replayed)):
                return (
                    "The model does not reproduce how the returns of the logged episodes are spread. Run the "
                    "policy to measure its risk."
                )
        returns, error = _drawn_returns(self.target)[_chosen(self.target)], self._start.standard_error
        if abs(shift := self._start.value - returns.mean()) > _CHANCE * returns.std() / np.sqrt(len(returns)):
            if len(np.unique(returns)) < _FEW_RETURNS and abs(shift) > _BLUR * returns.std():
                return "Held-out rows correct the model's mean return, but not the chance of each return."
            returns = returns + shift * (len(np.unique(returns)) >= _FEW_RETURNS)
        count = float(np.clip(returns.var() / (error**2 or 1), 2, len(self.logger.episodes)))
        weights, units = np.full(len(returns), 1 / len(returns)), units_of(returns, count=len(returns))
        # Where no logged reward has the other sign, nor has a return, unless the model itself says so.
        bounds = (
            real.bounds[0] if real.bounds[0] == 0 <= returns.min() else -np.inf,
            real.bounds[1] if real.bounds[1] == 0 >= returns.max() else np.inf,
        )
        return Distribution(returns, weights, units, count, _CHANCE * error, _CHANCE * error, bounds)

    @cached_property
    def _recordings(self) -> list[Recording]:
        return [self._recording(imagined) for imagined in (self.target, self.replayed)]

    def _recording(self, imagined: Imagined) -> Recording:
        rows = imagined.rows[_chosen(imagined)[imagined.rows.episodes]]
        batch = Transitions(
            *(rows.observations, rows.actions, rows.rewards, rows.next_observations, rows.terminated),
            starts=rows.times == 0,
            endings=np.select(
                [rows.terminated, rows.lasts], [Ending.TERMINAL, Ending.TIME_LIMIT], Ending.NONE
            ),
            observation_space=self.log.observation_space,
            action_space=self.log.action_space,
        )
        return Recording(batch, np.flatnonzero(rows.lasts))


def _chosen(imagined: Imagined) -> BoolArray:
    return np.asarray(np.random.default_rng(0).permutation(len(imagined.origins)) < _MOST_EPISODES)


def _drawn_returns(imagined: Imagined) -> FloatArray:
    return np.bincount(imagined.rows.episodes, imagined.rows.rewards).astype(np.float64)


def _agree(real: float, n_real: float, imagined: float, n_imagined: float) -> bool:
    """Whether two shares are as close as chance leaves them. The arcsine makes their noise even."""
    gap = 2 * abs(np.arcsin(np.sqrt(min(real, 1))) - np.arcsin(np.sqrt(imagined)))
    return bool(gap <= _CHANCE * np.sqrt(1 / n_real + 1 / n_imagined) + 2 * _SLACK)
