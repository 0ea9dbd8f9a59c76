"""Columns that key a table's rows under names of their own, as store and day do."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.data.readers.order import groups_of, repeats
from gym_lstd.data.readers.roles import Roles, words
from gym_lstd.data.readers.table import Table
from gym_lstd.transitions.layout import changes

TURN = "(row order)"

_CALENDAR = ("day", "week", "month", "period", "hour", "round", "turn", "tick", "year", "quarter", "stage")
_MOSTLY = 0.7
_RARE = 0.1
_SAMPLE_ROWS = 20_000
_MOST_ENVIRONMENTS = 256


def with_keys(table: Table, roles: Roles, step_is_given: bool) -> Roles:
    """The roles, with a column for the step and one for the episode if some fit."""
    taken = {name for names in roles.values() for name in names}
    free = [name for name in table.names if name not in taken]
    usual = roles.get("step", [])
    is_sure = step_is_given or bool(usual and words(usual[0])[-1] not in ("time", "date"))
    has_groups = "episode" in roles or "environment" in roles
    if is_sure and has_groups:
        return roles
    groups = groups_of(table, roles)
    others = {role: names for role, names in roles.items() if role != "step"}
    for name in usual if is_sure else [*filter(_is_calendar, free), *usual]:
        column = table.readable(name)
        if column is None or column.values.ndim > 1 or (column.labels and name not in usual):
            continue
        times = np.unique(column.values, return_inverse=True)[1]
        is_date = column.labels or pa.types.is_temporal(table.data[name].type)
        if groups is not None and not is_date and _is_no_clock(groups, times, column.values):
            continue
        if repeats(groups, times) < _RARE:
            return others | {"step": [name]}
        if groups is None and (owner := _owner(table, [other for other in free if other != name], times)):
            return others | {"step": [name], "episode": [owner]}
        if name in usual or (groups is None and (np.diff(times) == 1).mean() > _MOSTLY):
            return others | {"step": [name]}
    return roles if is_sure else others


def _is_calendar(name: str) -> bool:
    first, *rest = words(name) or [""]
    is_count = first in _CALENDAR and set(rest) <= {"id", "index", "number", "no", "num"}
    return is_count or bool(rest and rest[-1] in ("date", "timestamp", "at"))


def _is_no_clock(groups: IntArray, times: IntArray, values: FloatArray) -> bool:
    """Whether a time wraps round in episodes that are in order, as the hour does, or is a measurement."""
    order = np.argsort(groups, kind="stable")
    rises = np.diff(times[order])[~changes(groups[order])[1:]]
    falls = rises[rises < 0]
    if len(falls) in (0, len(rises)):
        return False
    is_grouped = changes(groups).sum() == changes(groups[order]).sum()
    wraps = (rises >= 0).mean() > _MOSTLY and np.median(falls) < -times.max() / 2
    return bool(wraps or (is_grouped and times.max() > len(times) / 2 and (values % 1).any()))


def _owner(table: Table, names: list[str], times: IntArray) -> str | None:
    """The column of labels, with the fewest of them, that never has the same time twice."""
    counts = {}
    for name in names:
        column = table.readable(name)
        if column is None or column.values.ndim > 1:
            continue
        few, groups = np.unique(column.values[:_SAMPLE_ROWS], return_inverse=True)
        if (few != np.round(few.astype(float))).any() or repeats(groups, times[:_SAMPLE_ROWS]) >= _RARE / 10:
            continue
        labels, groups = np.unique(column.values, return_inverse=True)
        if len(labels) <= len(table) / 2 and repeats(groups, times) < _RARE / 10:
            order = np.argsort(groups * len(times) + times)
            if (np.diff(times[order]) == 1)[~changes(groups[order])[1:]].mean() > _MOSTLY:
                counts[name] = len(labels)
    return min(counts, key=counts.__getitem__, default=None)


def count_taking_turns(table: Table, observed: list[str]) -> int:
    """How many environments share the rows in turn: the lag at which observations drift and do not jump."""
    columns = [column for name in observed[:50] if (column := table.readable(name)) and not column.labels]
    n = min(len(table), 8 * _MOST_ENVIRONMENTS)
    if not columns or n < 40:
        return 1
    points: FloatArray = np.hstack([one.values[:n].reshape(n, -1)[:, :50] for one in columns], dtype=float)
    points /= np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)

    def distance(lag: int) -> float:
        return float(np.abs(points[lag:] - points[:-lag]).mean())

    if distance(1) < 0.5 * np.abs(points - np.random.default_rng(0).permutation(points)).mean():
        return 1
    lag = min(range(1, n // 8 + 1), key=distance)
    # A season comes back as near after two periods as after one.
    return lag if distance(lag) < 0.6 * distance(1) and distance(2 * lag) > 1.1 * distance(lag) else 1


def with_turns(table: Table, count: int) -> Table:
    """With a column for the environment, where so many take turns."""
    return (
        table
        if count == 1
        else replace(table, data=table.data.append_column(TURN, pa.array(table.places % count)))
    )
