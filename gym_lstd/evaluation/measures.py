"""What users measure in an episode: events, which happen or do not, and metrics, which are numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.data.episodes import Episode
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.recording import Recording

SUCCESS = "is_success"

Functions: TypeAlias = Mapping[str, Callable[[Episode], object]]

_EXAMPLES = {
    "events": '{"crash": lambda episode: episode.rewards[-1] == -100}',
    "metrics": '{"cost": lambda episode: episode.infos["cost"].sum()}',
}


@dataclass(frozen=True)
class Measures:
    """Functions of an episode, by name."""

    events: Functions = field(default_factory=dict)
    metrics: Functions = field(default_factory=dict)

    @classmethod
    def of(cls, events: Functions | None, metrics: Functions | None) -> "Measures":
        return cls(_checked(events, "events"), _checked(metrics, "metrics"))

    def outcomes(self, episodes: Recording) -> dict[str, BoolArray]:
        """Whether each event happened in each episode. A last info's `is_success` is one, as in SB3."""
        outcomes = {name: column == 1 for name, column in _applied(self.events, episodes, _as_flag).items()}
        if SUCCESS not in outcomes and (successes := episodes.flags(SUCCESS)) is not None:
            outcomes[SUCCESS] = successes
        return outcomes

    def amounts(self, episodes: Recording) -> dict[str, FloatArray]:
        """Each metric of each episode."""
        return _applied(self.metrics, episodes, _as_amount)


def _checked(functions: Functions | None, keyword: str) -> Functions:
    if functions is not None and not (
        isinstance(functions, Mapping) and all(map(callable, functions.values()))
    ):
        raise InvalidInputError(
            f"{keyword} must map names to functions of an episode, such as {_EXAMPLES[keyword]}."
        )
    return {str(name): function for name, function in (functions or {}).items()}


def _applied(
    functions: Functions, episodes: Recording, convert: Callable[[object, str], float]
) -> dict[str, FloatArray]:
    columns = {name: np.zeros(len(episodes)) for name in functions}
    for index, episode in enumerate(episodes if functions else ()):
        for name, function in functions.items():
            try:
                answer = function(episode)
            except KeyError as error:
                keys = ", ".join(map(repr, episode.infos)) or "no keys"
                error.add_note(f"{name!r} asked an episode for this. Its infos have {keys}.")
                raise
            columns[name][index] = convert(answer, name)
    return columns


def _as_flag(answer: object, name: str) -> bool:
    array = np.asarray(False if answer is None or answer is np.ma.masked else answer)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise InvalidInputError(
            f"The event {name!r} gave {answer!r:.60} for an episode. Make it return one True or False, "
            "with any() if it is about some step."
        )
    return bool(array.item())


def _as_amount(answer: object, name: str) -> float:
    if np.ma.is_masked(answer):
        raise InvalidInputError(
            f"The metric {name!r} read a key of the infos where no step reported it. Say what that counts "
            "as, with np.ma.filled(values, 0) for example."
        )
    array = np.asarray(answer)
    if array.size != 1 or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InvalidInputError(
            f"The metric {name!r} gave {answer!r:.60} for an episode. Make it return one finite number, with "
            "sum() or max() if it is about every step."
        )
    return float(array.item())
