"""From whatever a log says of its episodes to each row's episode, step and ending."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, IntArray

_CHANCE = 1e-3


class Ending(IntEnum):
    """Why the following row does not carry on from a row."""

    NONE = 0
    TERMINAL = 1
    TIME_LIMIT = 2
    STOPPED = 3
    """The recording stopped, or lost rows, while the episode went on."""


@dataclass(frozen=True, eq=False)
class Marks:
    """What is known of the episodes, with one entry per row. None is unknown."""

    terminated: BoolArray
    truncated: BoolArray
    starts: BoolArray | None = None
    episodes: IntArray | None = None
    steps: IntArray | None = None
    endings: IntArray | None = None
    time_limit: int | None = None
    environments: IntArray | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """The episode, step and ending of each row, and the time limit that they show."""

    episodes: IntArray
    steps: IntArray
    endings: NDArray[np.int8]
    time_limit: int | None


def known_ends(marks: Marks) -> BoolArray:
    """The rows that a start follows, by a flag or because another environment's rows begin."""
    ended = marks.terminated | marks.truncated
    return ended if marks.environments is None else ended | np.append(changes(marks.environments)[1:], False)


def lay_out(joined: BoolArray, marks: Marks) -> Layout:
    """Complete marks that tell the starts. `joined` is where a row stops at the next one's observation."""
    starts = _starts(marks)
    continues = _continues(joined, starts, marks)
    steps = marks.steps
    if steps is None:
        behind = rows_behind(continues)
        steps = np.where(starts[np.arange(len(starts)) - behind], behind, -1)
    if marks.episodes is None:
        begins = np.append(True, ~continues[:-1])
    else:
        begins = changes(marks.episodes) | starts | after(marks.terminated | marks.truncated)

    endings = np.zeros(len(starts), np.int8) if marks.endings is None else marks.endings.astype(np.int8)
    endings[endings == Ending.TERMINAL] = Ending.NONE
    endings[marks.terminated] = Ending.TERMINAL
    unexplained = ~continues & (endings == Ending.NONE)
    limit = marks.time_limit or _time_limit(steps, endings, unexplained, marks.truncated)
    timed_out = steps + 1 == limit if limit else np.zeros_like(starts)
    # Where the steps are unknown, a flag that a start follows is taken at its word.
    timed_out[:-1] |= (marks.truncated & (steps < 0))[:-1] & starts[1:]
    endings[unexplained] = np.where(timed_out[unexplained], Ending.TIME_LIMIT, Ending.STOPPED)
    return Layout(np.cumsum(begins) - 1, steps, endings, limit)


def _starts(marks: Marks) -> BoolArray:
    if marks.steps is not None:
        return np.asarray(marks.steps == 0)
    if marks.starts is not None:
        return marks.starts
    assert marks.episodes is not None
    runs = np.flatnonzero(changes(marks.episodes))
    starts = after(marks.terminated | marks.truncated)
    starts[runs] = False  # a label that comes back carries its episode on
    starts[runs[np.unique(marks.episodes[runs], return_index=True)[1]]] = True
    return starts


def _continues(joined: BoolArray, starts: BoolArray, marks: Marks) -> BoolArray:
    linked = joined[:-1]
    if marks.steps is not None:
        step, following = marks.steps[:-1], marks.steps[1:]
        counted = (following == step + 1) & (linked | (marks.episodes is not None))
        linked = np.where(step < 0, linked & (following < 0), counted)
    if marks.episodes is not None:
        linked = linked & ~changes(marks.episodes)[1:]
    continues = np.append(linked & ~starts[1:], False) & ~(marks.terminated | marks.truncated)
    return np.asarray(continues if marks.endings is None else continues & (marks.endings == Ending.NONE))


def _time_limit(
    steps: IntArray, endings: NDArray[np.int8], unexplained: BoolArray, truncated: BoolArray
) -> int | None:
    longest = int(steps.max()) + 1
    if len(stated := steps[(endings == Ending.TIME_LIMIT) & (steps >= 0)]):
        return longest if (stated + 1 == longest).all() else None
    cuts = np.flatnonzero(unexplained & (steps >= 0))
    flagged = cuts[truncated[cuts] & (cuts < len(steps) - 1)]
    if len(flagged) and (steps[flagged] + 1 == longest).all():
        return longest
    limit = shared_length(steps[cuts] + 1, last_is_open=bool(unexplained[-1] and steps[-1] >= 0))
    return limit if limit == longest else None


def shared_length(lengths: IntArray, last_is_open: bool = False) -> int | None:
    """The greatest of these lengths, if more episodes have it than chance would explain.

    `last_is_open` says that the last episode may be short only because the log stops.
    """
    if len(lengths) < 2:
        return None
    longest = int(lengths.max())
    count = int((lengths == longest).sum())
    if count > 1 and (lengths[: -1 if last_is_open else None] == longest).all():
        return longest
    window = min(max(longest // 5, 3), longest - 1)
    if count < 2 or not window:
        return None
    from scipy.special import gammainc

    expected = ((lengths >= longest - window).sum() - count + 0.5) / window
    return longest if gammainc(count, expected) < _CHANCE else None  # the Poisson tail


def changes(labels: NDArray[np.generic]) -> BoolArray:
    """Where a run of equal labels begins."""
    return np.append(True, labels[1:] != labels[:-1])


def after(flags: BoolArray) -> BoolArray:
    """The first row, and each that follows a flag."""
    return np.append(True, flags[:-1])


def rows_behind(continues: BoolArray) -> IntArray:
    """For each row, how many come before it without a break."""
    rows = np.arange(len(continues))
    return np.asarray(rows - np.maximum.accumulate(np.where(after(~continues), rows, 0)))
