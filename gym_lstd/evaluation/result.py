"""What `evaluate` returns."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

from gym_lstd import explanations, storage
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.data.episodes import Episode
from gym_lstd.display import Card, Displayed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.recording import Recording
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate
from gym_lstd.inference.distribution import Distribution
from gym_lstd.spaces import Space

_RISK_SHOWN = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Means(Mapping[str, Estimate]):
    """By event or by metric. One that the data cannot tell is not listed, and says why if it is asked for."""

    answers: Mapping[str, Estimate | str]

    def __getitem__(self, name: str) -> Estimate:
        if isinstance(answer := self.answers[name], str):
            raise UnsupportedError(f"{name!r} cannot be told. {answer}")
        return answer

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return (name for name, answer in self.answers.items() if not isinstance(answer, str))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return repr(dict(self.answers))


@dataclass(eq=False, repr=False)
class Evaluation(Displayed):
    """What a policy's episodes pay, how often events happen in them, and how sure that is.

    Attributes:
        mean_return: the mean undiscounted return of an episode, under the horizon.
        average: the plain average of the real whole episodes. Off-policy, or if many episodes are not whole,
            it is the logger's mean return.
        gain: off-policy, the mean return less the logger's; otherwise None.
        events: the share of episodes in which each event happens.
        metrics: the mean of each metric over episodes.
        episodes: the real whole episodes. Of a very long run or stream, only the first part.
        outcomes: on-policy, whether each event happened in each of those.
        method: how the mean return was reached.
        alternatives: what other methods make of it.
        concerns: reasons not to trust the answer, each with its remedy.
        horizon: the most steps of an episode; None if only termination ends one.
        names: of the observation's coordinates, if known.
        settings: what was evaluated and how, as plain values.
    """

    mean_return: Estimate
    average: Estimate | None
    gain: Estimate | None
    events: Means
    distribution: Distribution | str
    episodes: Sequence[Episode]
    outcomes: Mapping[str, BoolArray]
    method: str
    alternatives: Mapping[str, Estimate]
    concerns: list[str]
    horizon: int | None
    names: Sequence[str] | None
    observation_space: Space
    settings: dict[str, object]
    fitted: ValueFunction | Callable[[], ValueFunction] | str
    metrics: Means = field(default_factory=lambda: Means({}))

    @property
    def value(self) -> ValueFunction:
        """The return still to come from any state, `value(observations, steps_left)`. Fitted on first use."""
        if isinstance(self.fitted, str):
            raise UnsupportedError(f"This result was saved without a value function. {self.fitted}")
        if not isinstance(self.fitted, ValueFunction):
            self.fitted = self.fitted()
        return self.fitted

    @property
    def returns(self) -> FloatArray:
        """The return of each of the policy's episodes.

        Off-policy they are imagined, except in one-step logs and under importance weighting. There they are
        the logger's own, without their weights, so read the target's from `quantile` and `cvar`.
        """
        return self._known_distribution().returns

    @property
    def notes(self) -> list[str]:
        """What was repaired or assumed in reading a log, or noticed of an environment."""
        return list(cast(list[str], self.settings["notes"]))

    @property
    def deterministic(self) -> bool:
        """Whether the policy's `predict` was asked for its deterministic action."""
        return bool(self.settings["deterministic"])

    def quantile(self, share: float) -> Estimate:
        """The return that this share of episodes does not exceed."""
        return self._known_distribution().quantile(share)

    def cvar(self, share: float) -> Estimate:
        """The mean return of the worst episodes, this share of them."""
        return self._known_distribution().cvar(share)

    def _known_distribution(self) -> Distribution:
        if isinstance(self.distribution, str):
            raise UnsupportedError(f"Quantiles and CVaR cannot be told. {self.distribution}")
        return self.distribution

    def explain(self, event: explanations.Event = None) -> explanations.Explanation:
        """Short rules for where an event happens. Give its name, a function, or None for low return."""
        explain = partial(
            explanations.explain, outcomes=self.outcomes, names=self.names, space=self.observation_space
        )
        if callable(event):
            return explain(self._own_episodes(), event)
        if event not in self._explained:
            self._explained[event] = explain(self._own_episodes(), event)
        return self._explained[event]

    @cached_property
    def _explained(self) -> dict[str | None, explanations.Explanation]:
        return {}

    def worst(self, n: int = 3, event: explanations.Event = None) -> list[explanations.BadEpisode]:
        """The episodes that paid least, of all or of those with an event, and where each was lost."""
        return explanations.worst_episodes(
            self._own_episodes(), self.value, n=n, event=event, outcomes=self.outcomes, horizon=self.horizon
        )

    def _own_episodes(self) -> list[Episode]:
        if self.settings["off_policy"]:
            raise UnsupportedError(
                "The episodes in a log are the logger's, so they do not show where this policy fails. "
                "Evaluate it in an environment, or explain the logger with evaluate(None, log)."
            )
        return list(self.episodes)

    def save(self, path: storage.FilePath) -> None:
        """Write this to exactly `path`, a .npz that `gym_lstd.load` reads. Infos keep only their numbers."""
        try:
            fitted: ValueFunction | str = self.fitted if isinstance(self.fitted, str) else self.value
        except (UnsupportedError, InvalidInputError) as error:
            fitted = str(error)
        episodes, left_out = self.episodes.shareable() if isinstance(self.episodes, Recording) else ((), [])
        if left_out:
            warnings.warn(
                f"Text and objects in infos may hold secrets, and are not saved: {', '.join(left_out)}. To "
                "keep what one says, measure it with events= or metrics=.",
                stacklevel=2,
            )
        storage.save(replace(self, fitted=fitted, episodes=episodes), path)

    def card(self) -> Card:
        settings = self.settings
        rows = [("mean return", str(self.mean_return))]
        if self.gain is not None:
            rows.append(("gain over the logger", str(self.gain)))
        if self.average is not None and (settings["off_policy"] or self.method != "real episodes"):
            rows.append(
                ("the logger's average" if settings["off_policy"] else "plain average", str(self.average))
            )
        for name, rate in self.events.answers.items():
            rows.append((name, f"not known. {rate}" if isinstance(rate, str) else _as_percent(rate)))
        for name, mean in self.metrics.answers.items():
            rows.append((name, f"not known. {mean}" if isinstance(mean, str) else str(mean)))
        if not isinstance(self.distribution, str):
            rows.append((f"worst {_RISK_SHOWN:.0%} of episodes", str(self.cvar(_RISK_SHOWN))))
        rows.append(("method", self.method))
        cautions = [f"Caution: {concern}" for concern in self.concerns]
        limit = "" if self.horizon is None else f" of at most {self.horizon:,}"
        title = (
            f"{settings['policy']} on {settings['source']}: {settings['n_steps']:,} steps, "
            f"in {settings['n_episodes']:,} episodes{limit}"
        )
        return Card(title[0].upper() + title[1:], rows, notes=[*self.notes, *cautions])


def _as_percent(rate: Estimate) -> str:
    value, low, high = (f"{100 * share:.3g}%" for share in (rate.value, *rate.interval()))
    return f"{value} (95% interval {low} to {high})"
