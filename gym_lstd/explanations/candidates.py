"""The rules worth testing: where failing episodes start, and what they pass through in good time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.explanations.conditions import ladders
from gym_lstd.explanations.coordinates import Layout
from gym_lstd.explanations.rules import Region, Where
from gym_lstd.explanations.search import BoxSearch, Found, States

_RULES_OF_A_KIND = 2
_MAX_CELLS = 5_000_000  # past this, states are skipped, and brief visits may be missed
# A warning this share of a failing episode ahead is preferred if it keeps this share of the evidence.
_BARGAINS = ((1 / 4, 2 / 3), (1 / 16, 1 / 3))


@dataclass(frozen=True)
class Candidate:
    """An untested rule. Its `fallback` warns later, and takes its place if this one fails its test."""

    where: Where
    region: Region
    score: float
    fallback: "Candidate | None" = None


def candidates(episodes: Sequence[Episode], failed: BoolArray, layout: Layout) -> list[Candidate]:
    """A few untested rules, those about starts first."""
    lengths = np.array([len(episode) for episode in episodes])
    starts = _states(episodes, np.ones_like(lengths), layout)
    found = list(_covering(starts, "start", layout, lambda rows: _sharpest(starts, rows, failed)))
    if lengths.max() > 1:
        path = _states(episodes, lengths, layout)
        found += _covering(path, "path", layout, lambda rows: _earliest(path, rows, failed, lengths))
    return found


def _states(episodes: Sequence[Episode], lengths: IntArray, layout: Layout) -> States:
    """The first `lengths` states of each episode, or evenly spaced ones and the last if they are many."""
    stride = int(np.ceil(lengths.sum() * len(layout.coordinates) / _MAX_CELLS))
    steps = [np.append(np.arange(0, n - 1, stride), n - 1) for n in lengths]
    batches = [spaces.take(episode.observations, own) for episode, own in zip(episodes, steps, strict=True)]
    table = layout.table(batches, layout.coordinates)
    owners = np.repeat(np.arange(len(episodes)), [len(own) for own in steps])
    return States(ladders(table, layout.coordinates), owners, np.concatenate(steps))


def _inside(states: States, found: Found) -> BoolArray:
    return np.asarray(np.all([states.ladders[ladder].rungs > rung for ladder, rung in found.box], axis=0))


def _covering(
    states: States, where: Where, layout: Layout, search: Callable[[BoolArray], list[Found]]
) -> Iterator[Candidate]:
    """The best box, and then the best among the episodes that it does not match."""
    rows = np.ones(len(states.steps), dtype=np.bool_)
    for place in range(_RULES_OF_A_KIND if states.ladders else 0):
        boxes = search(rows)
        if not boxes or (place and boxes[0].score < 0):
            return
        first, *later = (Candidate(where, Region(box.conditions, layout), box.score) for box in boxes)
        yield replace(first, fallback=later[0]) if later else first
        rows &= ~np.isin(states.episodes, states.episodes[_inside(states, boxes[0])])
        if first.score < 0 or not rows.any():
            return


def _sharpest(states: States, rows: BoolArray, failed: BoolArray) -> list[Found]:
    return [found] if (found := BoxSearch(states, rows, failed).best()) else []


def _earliest(states: States, rows: BoolArray, failed: BoolArray, lengths: IntArray) -> list[Found]:
    """The sharpest box, after one that gives more warning if such a box keeps enough of the evidence.

    The sharpest box is often the failure itself in other words. Hiding the last steps of the failing
    episodes makes the search look for what comes before.
    """
    boxes = _sharpest(states, rows, failed)
    if not boxes or boxes[0].score < 0:
        return boxes
    (sharpest,) = boxes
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
            return [early, sharpest]
    return boxes
