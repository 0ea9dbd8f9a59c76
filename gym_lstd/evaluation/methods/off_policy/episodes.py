"""Events and risk, read from imagined episodes where the logger's own show that these can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import GymLSTDError
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.intervals import Estimate, units_of
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined
from gym_lstd.evaluation.recording import Recording
from gym_lstd.evaluation.risk import Distribution
from gym_lstd.transitions import Ending, Transitions

_MOST_EPISODES = 4000
_CHANCE = 3.0  # standard errors
_SLACK = 0.02
_FEW_RETURNS = 10
_NEEDS_INFO = "It needs an episode's info, which a model lacks. Define it on observations or rewards."
_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_BLUR = 0.1  # in standard deviations of a return


@dataclass(frozen=True, eq=False)
class Stories:
    """Imagined episodes of the target and of the logger, and what the real ones of the logger show.

    Attributes:
        start: the target's mean return.
        uncovered: the share of it that rests on steps unlike the log's.
    """

    log: Transitions
    target: Imagined
    replayed: Imagined
    logger: Answer
    start: Estimate
    uncovered: float

    @property
    def _count(self) -> float:
        """How many real episodes of the target the answer is worth."""
        return float(min(self.start.freedom + 1, len(self.logger.episodes)))

    def rate(self, name: str, event: Callable[[Episode], object]) -> Estimate | str:
        """How often an event happens, or why that cannot be told."""
        real = self.logger.events[name]
        if isinstance(real, str):
            return real
        try:
            happened, replayed = (Measures({name: event}).outcomes(each)[name] for each in self._episodes)
        except (KeyError, GymLSTDError):
            return _NEEDS_INFO
        if not _agree(real.value, len(self.logger.episodes), float(replayed.mean()), len(replayed)):
            return (
                f"It happens in {real.value:.0%} of the logged episodes, and in {replayed.mean():.0%} of the "
                "model's imitations of them. Run the policy to measure it."
            )
        return self._imagined_mean(happened.astype(np.float64), span=1.0).as_rate()

    def mean(self, name: str, metric: Callable[[Episode], object]) -> Estimate | str:
        """The mean of a metric, or why it cannot be told."""
        real = self.logger.metrics[name]
        if isinstance(real, str):
            return real
        try:
            amounts, replayed = (Measures({}, {name: metric}).amounts(each)[name] for each in self._episodes)
        except (KeyError, GymLSTDError):
            return _NEEDS_INFO
        miss = real - Estimate.of(replayed, units_of(replayed, count=len(replayed)))
        if abs(miss.value) > _CHANCE * miss.standard_error + 1e-9 * abs(real.value):
            return (
                f"It averages {real.value:.4g} in the logged episodes, and {replayed.mean():.4g} in the "
                "model's imitations of them. Run the policy to measure it."
            )
        return self._imagined_mean(amounts, float(np.ptp(np.append(amounts, replayed))))

    def _imagined_mean(self, values: FloatArray, span: float) -> Estimate:
        """Steps unlike the log's may move it by their share of `span`."""
        members = self.target.members[self._chosen(self.target)]
        means = np.bincount(members, values) / np.bincount(members).clip(1)
        doubt = values.var() * (1 / self._count + 1 / len(values)) + (self.uncovered * span) ** 2
        estimate = Estimate.exactly(
            float(values.mean()), doubt + (means.var(ddof=1) if len(means) > 1 else 0.0)
        )
        return replace(estimate, freedom=self._count - 1)

    def distribution(self) -> Distribution | str:
        """That of the target's returns, or why it cannot be told."""
        real = self.logger.distribution
        if isinstance(real, str):
            return real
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
        returns = _drawn_returns(self.target)[self._chosen(self.target)]
        error = self.start.standard_error
        if abs(shift := self.start.value - returns.mean()) > 3 * returns.std() / np.sqrt(len(returns)):
            if len(np.unique(returns)) < _FEW_RETURNS and abs(shift) > _BLUR * returns.std():
                return "Held-out rows correct the model's mean return, but not the chance of each return."
            returns = returns + shift * (len(np.unique(returns)) >= _FEW_RETURNS)
        count = float(np.clip(returns.var() / (error**2 or 1), 2, self._count))
        weights, units = np.full(len(returns), 1 / len(returns)), units_of(returns, count=len(returns))
        return Distribution(returns, weights, units, count, below=3 * error, above=3 * error)

    @staticmethod
    def _chosen(imagined: Imagined) -> BoolArray:
        return np.asarray(np.random.default_rng(0).permutation(len(imagined.origins)) < _MOST_EPISODES)

    @cached_property
    def _episodes(self) -> tuple[Recording, Recording]:
        return self._recording(self.target), self._recording(self.replayed)

    def _recording(self, imagined: Imagined) -> Recording:
        rows = imagined.rows[self._chosen(imagined)[imagined.rows.episodes]]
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


def _drawn_returns(imagined: Imagined) -> FloatArray:
    return np.bincount(imagined.rows.episodes, imagined.rows.rewards).astype(np.float64)


def _agree(real: float, n_real: float, imagined: float, n_imagined: float) -> bool:
    """Whether two shares are as close as chance leaves them. The arcsine makes their noise even."""
    gap = 2 * abs(np.arcsin(np.sqrt(min(real, 1))) - np.arcsin(np.sqrt(imagined)))
    return bool(gap <= _CHANCE * np.sqrt(1 / n_real + 1 / n_imagined) + 2 * _SLACK)
