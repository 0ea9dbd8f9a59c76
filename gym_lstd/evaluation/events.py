"""Events: things that either happen in an episode or do not."""

from collections.abc import Mapping

import numpy as np

from gym_lstd.checks import BoolArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.answer import Events
from gym_lstd.evaluation.recording import Recording

SUCCESS = "is_success"


def checked_events(events: Events | None) -> Events:
    if events is not None and not (isinstance(events, Mapping) and all(map(callable, events.values()))):
        raise InvalidInputError(
            "events must map names to functions of an episode, such as "
            '{"crash": lambda episode: episode.rewards[-1] == -100}.'
        )
    return {str(name): event for name, event in (events or {}).items()}


def outcomes_of(episodes: Recording, events: Events) -> dict[str, BoolArray]:
    """Whether each event happened in each episode. A last info's `is_success` is one, as in SB3."""
    outcomes = {name: np.zeros(len(episodes), np.bool_) for name in events}
    for index, episode in enumerate(episodes if events else ()):
        for name, event in events.items():
            outcomes[name][index] = _as_flag(event(episode), name)
    if SUCCESS not in outcomes and (successes := episodes.flags(SUCCESS)) is not None:
        outcomes[SUCCESS] = successes
    return outcomes


def _as_flag(answer: object, name: str) -> bool:
    array = np.asarray(False if answer is None else answer)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise InvalidInputError(
            f"The event {name!r} gave {answer!r:.60} for an episode. Make it return one True or False, "
            "with any() if it is about some step."
        )
    return bool(array.item())
