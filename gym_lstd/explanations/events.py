"""Which episodes count as failures."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, as_flags
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import InvalidInputError

Event: TypeAlias = str | Callable[[Episode], object] | None

_LOW_SHARE = 0.25
_TWO_GROUPS = 0.8  # a split explains 0.64 of the variance of a normal law, and 0.75 of a uniform one


def failures(
    episodes: Sequence[Episode], event: Event, outcomes: Mapping[str, BoolArray]
) -> tuple[str, BoolArray]:
    """The event in words, and whether it happened in each episode."""
    if event is None:
        return _low_returns(np.array([episode.total_reward for episode in episodes]))
    if callable(event):
        name = getattr(event, "__name__", "")
        flags = as_flags([event(episode) for episode in episodes], "What event returns", len(episodes))
        return name if name.isidentifier() else "the event", flags
    if isinstance(event, str):
        name = event if event in outcomes else event.removeprefix("not ")
        if name in outcomes:
            happened = as_flags(outcomes[name], name, len(episodes))
            return (name, happened) if name == event else (f"no {name.removeprefix('is_')}", ~happened)
    known = (
        f"one of {list(outcomes)}, with 'not ' before it for its opposite"
        if outcomes
        else "a name from events="
    )
    raise InvalidInputError(
        f"There is no event {event!r}. Pass {known}; a function of an episode; or nothing, for a low return."
    )


def _low_returns(returns: FloatArray) -> tuple[str, BoolArray]:
    """The lower group where the returns fall in two, and otherwise about the lowest quarter."""
    ordered, n = np.sort(returns), len(returns)
    # The same rewards summed in another order differ by rounding alone.
    sizes = 1 + np.flatnonzero(np.diff(ordered) > 1e-9 * np.abs(ordered).max(initial=0))
    if not len(sizes):
        return "a low return", np.zeros(n, dtype=np.bool_)
    explained = np.cumsum(ordered - ordered.mean())[sizes - 1] ** 2 / (sizes * (n - sizes) * ordered.var())
    two_groups = explained.max() > _TWO_GROUPS
    size = sizes[explained.argmax() if two_groups else np.abs(sizes - _LOW_SHARE * n).argmin()]
    low, high = ordered[size - 1 : size + 1].tolist()
    threshold = round((low + high) / 2, int(np.ceil(-np.log10((high - low) / 2)))) + 0.0
    return f"a return below {threshold:.12g}", returns < threshold
