"""The rules worth testing: where failing episodes start, and what they pass through in good time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.evaluation.explanations.conditions import ladders
from gym_lstd.evaluation.explanations.coordinates import Layout
from gym_lstd.evaluation.explanations.rules import Region, Where
from gym_lstd.evaluation.explanations.search import BoxSearch, Found, States

_RULES_OF_A_KIND = 2
_MAX_ROWS = 20_000
_MAX_CELLS = 600_000
# A warning this share of a failing episode ahead is preferred if it keeps this share of the evidence.
_BARGAINS = ((1 / 4, 2 / 3), (1 / 16, 1 / 3))


@dataclass(frozen=True)
class Candidate:
    where: Where
    region: Region
    score: float


def candidates(episodes: Sequence[Episode], failed: BoolArray, layout: Layout) -> list[Candidate]:
    """A few untested rules, those about starts first."""
    lengths = np.array([len(episode) for episode in episodes])
    starts = _states(episodes, np.ones_like(lengths), layout)
    found = list(_covering(starts, "start", layout, lambda rows: BoxSearch(starts, rows, failed).best()))
    if lengths.max() > 1:
        path = _states(episodes, lengths, layout)
        found += _covering(path, "path", layout, lambda rows: _earliest(path, rows, failed, lengths))
    return found


def _states(episodes: Sequence[Episode], lengths: IntArray, layout: Layout) -> States:
    """The first `lengths` states of each episode, or evenly spaced ones and the last if they are many."""
    stride = int(np.ceil(lengths.sum() / min(_MAX_ROWS, _MAX_CELLS / len(layout.coordinates))))
    steps = [np.append(np.arange(0, n - 1, stride), n - 1) for n in lengths]
    batches = [spaces.take(episode.observations, own) for episode, own in zip(episodes, steps, strict=True)]
    table = layout.table(batches, layout.coordinates)
    owners = np.repeat(np.arange(len(episodes)), [len(own) for own in steps])
    return States(ladders(table, layout.coordinates), owners, np.concatenate(steps))


def _inside(states: States, found: Found) -> BoolArray:
    return np.asarray(np.all([states.ladders[ladder].rungs > rung for ladder, rung in found.box], axis=0))


def _covering(
    states: States, where: Where, layout: Layout, search: Callable[[BoolArray], Found | None]
) -> Iterator[Candidate]:
    """The best box, and then the best among the episodes that it does not match."""
    rows = np.ones(len(states.steps), dtype=np.bool_)
    for place in range(_RULES_OF_A_KIND if states.ladders else 0):
        found = search(rows)
        if found is None or (place and found.score < 0):
            return
        yield Candidate(where, Region(found.conditions, layout), found.score)
        rows &= ~np.isin(states.episodes, states.episodes[_inside(states, found)])
        if found.score < 0 or not rows.any():
            return


def _earliest(states: States, rows: BoolArray, failed: BoolArray, lengths: IntArray) -> Found | None:
    """The box that gives the longest notice while keeping a fair part of the evidence.

    The sharpest box is often the failure itself in other words. Hiding the last steps of the failing
    episodes makes the search look for what comes before.
    """
    sharpest = BoxSearch(states, rows, failed).best()
    if sharpest is None or sharpest.score < 0:
        return sharpest
    failing, left = failed[states.episodes], lengths[states.episodes] - states.steps
    caught = np.flatnonzero(rows & failing & _inside(states, sharpest))
    notice = np.median(left[caught[np.unique(states.episodes[caught], return_index=True)[1]]])
    for share, kept in _BARGAINS:
        hidden = int(share * np.median(lengths[failed]))
        if notice > hidden:
            break
        in_time = rows & (~failing | (left > hidden) | (states.steps == 0))
        early = BoxSearch(states, in_time, failed, known=sharpest.box).best()
        if early and early.score > 0 and early.gain > kept * sharpest.gain:
            return early
    return sharpest
