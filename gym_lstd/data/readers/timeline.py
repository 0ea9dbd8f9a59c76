"""A table's rows in order, with where its episodes begin and end."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.readers import endings, order
from gym_lstd.data.readers.roles import Roles
from gym_lstd.data.readers.table import Table
from gym_lstd.transitions.layout import after


@dataclass(frozen=True, eq=False)
class Timeline:
    """A sorted table with its flags. `begins` marks each episode's first row, if the table tells those."""

    table: Table
    terminated: BoolArray
    truncated: BoolArray
    endings: IntArray | None
    begins: BoolArray | None
    steps: IntArray | None
    finals: BoolArray | None
    """The rows that hold only the final state of the row before."""
    dates: NDArray[np.number] | None

    @property
    def breaks(self) -> BoolArray:
        """The rows that do not carry on from the one before."""
        breaks = after(self.terminated | self.truncated) if self.begins is None else self.begins
        return breaks if self.steps is None else breaks | (np.diff(self.steps, prepend=0) > 1)


def timeline(table: Table, roles: Roles) -> Timeline:
    ordered = order.in_order(table, roles)
    table = ordered.table
    terminated, truncated, stated = endings.read_flags(table, roles)
    finals = _final_rows(table, roles, ordered.begins, terminated | truncated)
    ended = terminated | truncated
    if finals is not None:
        terminated, truncated = (flags | np.roll(flags & finals, -1) for flags in (terminated, truncated))
        ended = finals | (ended & ~np.roll(finals, -1))
    if "start" in roles:
        ended = ended | np.roll(table.flags(roles["start"][0]), -1)
    begins, steps = order.count_steps(ordered, roles, ended)
    if begins is None and (finals is not None or "start" in roles):
        begins = after(ended)
    return Timeline(
        table, terminated, truncated, stated, begins, steps, finals, order.dates_of(ordered, roles)
    )


def _final_rows(table: Table, roles: Roles, begins: BoolArray | None, ended: BoolArray) -> BoolArray | None:
    if "final" in roles:
        return table.flags(roles["final"][0])
    idle, reward = table.column(roles["action"][0]).empty, table.column(roles["reward"][0])
    if idle is None:
        return None
    unpaid = np.zeros_like(idle) if reward.empty is None else reward.empty
    if begins is not None and "episode" in roles:
        lasts = np.roll(begins, -1)
    elif "step" in roles and table.column(roles["step"][0]).labels is None:
        clock = table.column(roles["step"][0]).values
        lasts = np.roll(clock, -1) <= clock
    elif ended.any():
        lasts = ended | np.roll(ended, 1)
    else:
        lasts = unpaid
    finals = idle & lasts & ~np.roll(idle, 1)
    finals[0] = False
    # An empty action in only a few last rows is a fault, and not the layout.
    is_layout = finals.sum() >= lasts.sum() / (4 if "episode" not in roles and ended.any() else 2)
    return finals if finals.any() and is_layout else None
