"""The episodes of a log, worked out from its rows and from whatever marks it has."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.transitions import ordering, repairs
from gym_lstd.transitions.layout import Ending, Layout, Marks, known_ends, lay_out
from gym_lstd.transitions.repairs import Rows
from gym_lstd.transitions.time_outs import hidden_time_outs


@dataclass(frozen=True, eq=False)
class Reading:
    """A layout, the rows whose next observation cannot be trusted, and what was assumed to get them."""

    layout: Layout
    next_unknown: IntArray
    notes: list[str]


def is_in_order(rows: Rows, ended: BoolArray) -> bool:
    """Whether the rows are those of one environment after another, and not shuffled or interleaved."""
    share = ordering.share_joined(rows.joined, ended)
    sides = (rows.observations, rows.next_observations)
    breaks = np.flatnonzero((~rows.joined & ~ended)[:-1])
    if share > 0.9 and len(breaks) > 10 and np.gcd.reduce(np.diff(breaks)) > 2:
        return True  # shuffling leaves no period
    return ordering.beats_chance(share, *sides, ended) and (
        share > 0.98 or ordering.count_interleaved(*sides, ended) == 1
    )


def read_episodes(rows: Rows, marks: Marks, in_order: bool) -> Reading:
    """Lay out the episodes. Marks that give the endings are taken as they are, with no search for faults."""
    notes: list[str] = []
    none = np.zeros(0, np.int64)
    if marks.starts is None and marks.steps is None and marks.episodes is None:
        if not in_order:
            marks = replace(marks, starts=np.zeros_like(marks.terminated))
            return Reading(lay_out(rows.joined, marks), none, [])
        if marks.endings is not None:
            marks = replace(marks, truncated=marks.truncated | (marks.endings > Ending.TERMINAL))
        elif not marks.truncated[:-1].any():
            marks = _with_hidden_time_outs(rows, marks, notes)
        marks, n_gaps = repairs.find_starts(rows, marks)
        if n_gaps:
            notes.append(
                f"In {n_gaps:,} places a row does not begin where the one before stopped, and no episode "
                "ended there. Rows are taken to be lost. If episodes do begin there, pass starts=."
            )
    is_counted = marks.episodes is not None and marks.steps is not None and marks.steps.min() >= 0
    layout = lay_out(np.ones_like(marks.terminated) if is_counted else rows.joined, marks)
    if marks.endings is not None:
        return Reading(layout, none, notes)

    cut = (layout.endings > Ending.TERMINAL) & np.append(layout.steps[1:] == 0, False)
    borrowed = np.concatenate([repairs.borrowed_next(rows, ends) for ends in (cut, marks.terminated)])
    if len(borrowed):
        notes.append(
            f"The next observation at the end of {len(borrowed):,} episodes is the first of the following "
            "episode. Those rows' rewards count, and their next states are taken as unknown."
        )
    if (
        not marks.time_limit
        and layout.steps.any()
        and ((layout.endings == Ending.TIME_LIMIT) & ~marks.truncated).any()
    ):
        notes.append(f"Episodes stop after {layout.time_limit:,} steps, which is taken as the time limit.")
    return Reading(layout, borrowed, notes)


def _with_hidden_time_outs(rows: Rows, marks: Marks, notes: list[str]) -> Marks:
    time_outs = hidden_time_outs(rows, known_ends(marks))
    if not len(time_outs):
        return marks
    notes.append(
        f"At a fixed period the state jumps as if reset, {len(time_outs):,} times in all, and these are "
        "taken as time-outs. If they are part of the task, pass episodes=."
    )
    truncated = marks.truncated.copy()
    truncated[time_outs] = True
    return replace(marks, truncated=truncated)
