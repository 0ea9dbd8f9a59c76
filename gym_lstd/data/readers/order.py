"""A table's rows put in the order in which they happened, with their episodes and steps."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.readers import cells
from gym_lstd.data.readers.endings import read_flags
from gym_lstd.data.readers.roles import Roles, next_columns, words
from gym_lstd.data.readers.table import Table
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions.layout import after, changes

_TIMES = {"timestamp", "time", "datetime", "date", "ts", "at"}
_DATE_FORMATS = [
    f"{date}{time}"
    for date in (
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%Y-%m-%d",
        "%d-%b-%Y",
        "%d %b %Y",
        "%b %d, %Y",
    )
    for time in ("", " %H:%M", " %H:%M:%S")
]
_MOSTLY = 0.7
_RARE = 0.1


@dataclass(frozen=True, eq=False)
class Ordered:
    """A sorted table. `begins` marks the first row of each episode, or of each environment's rows."""

    table: Table
    begins: BoolArray | None
    clock: NDArray[np.number] | None
    is_counter: bool = False


def repeats(groups: IntArray | None, times: IntArray) -> float:
    """The share of rows whose group has had their time before."""
    pairs = np.sort(times if groups is None else groups * (times.max() + 1) + times)
    return float((pairs[1:] == pairs[:-1]).sum() / len(pairs))


def groups_of(table: Table, roles: Roles) -> IntArray | None:
    """A number for each row's environment and episode, which sorts as they do."""
    groups = None
    for name in [*roles.get("environment", ()), *roles.get("episode", ())]:
        values = table.filled(name, as_labels=True).values.reshape(len(table), -1)[:, 0]
        if values.dtype.kind != "i" or not 0 <= values.min() <= values.max() < 2**31:
            values = np.unique(values, return_inverse=True)[1]
        values = values.astype(np.int64, copy=False)
        groups = values if groups is None else np.unique(groups << 32 | values, return_inverse=True)[1]
    return groups


def in_order(table: Table, roles: Roles) -> Ordered:
    groups = groups_of(table, roles)
    name = roles["step"][0] if "step" in roles else None
    clock = None if name is None else _clock(table, name, roles)
    if len(table.origins) > 1:
        groups = _by_file(table, roles, groups, clock)
    is_counter = name is not None and clock is not None and _is_counter(table, name, clock)
    if "ending" in roles and clock is not None and (clock < 0).any():  # as `to_frame` writes unknown steps
        return Ordered(table, None if groups is None else changes(groups), clock, is_counter)

    begins = np.arange(len(table)) == 0 if groups is None else changes(groups)
    is_rising = clock is None or bool((begins[1:] | (clock[1:] > clock[:-1])).all())
    if not is_rising or (groups is not None and not np.diff(np.sort(groups[begins])).all()):
        groups = np.zeros(len(table), np.int64) if groups is None else groups
        order = None if clock is None else _by_time(table, roles, groups, clock, is_counter)
        order = np.argsort(groups, kind="stable") if order is None else order
        table, begins, clock = (
            table.take(order),
            changes(groups[order]),
            None if clock is None else clock[order],
        )
    has_groups = "episode" in roles or "environment" in roles or begins.sum() > 1
    return Ordered(table, begins if has_groups else None, clock, is_counter)


def dates_of(ordered: Ordered, roles: Roles) -> NDArray[np.number] | None:
    """When each row happened: a column of dates, or the clock if episodes begin at different times on it."""
    table, clock = ordered.table, ordered.clock
    taken = {name for names in roles.values() for name in names}
    spare = [
        name
        for name in table.names
        if name.lower() in _TIMES and name not in taken and pa.types.is_temporal(table.data[name].type)
    ]
    if names := roles.get("date") or [name for name in spare if not table.data[name].null_count]:
        return _clock(table, names[0], roles)
    if clock is None or (
        ordered.is_counter
        and (ordered.begins is None or np.median(clock[ordered.begins]) <= max(clock.min(), 0))
    ):
        return None
    return clock


def _by_time(
    table: Table, roles: Roles, groups: IntArray, clock: NDArray[np.number], is_counter: bool
) -> IntArray | None:
    """The order by group and time. None if a counter starts again with each of a group's episodes."""
    is_small = clock.dtype.kind == "i" and (int(np.ptp(clock)) + 1) * (int(groups.max()) + 1) < 2**62
    if is_small:
        keys = groups * (int(np.ptp(clock)) + 1) + (clock - clock.min())
    else:
        keys = (
            np.unique(groups, return_inverse=True)[1] * len(clock) + np.unique(clock, return_inverse=True)[1]
        )
    order = np.argsort(keys)
    ties = np.flatnonzero(~changes(keys[order]))
    if not len(ties):
        return order
    order, are_common = np.argsort(keys, kind="stable"), len(ties) > _RARE * len(table)
    restarts = is_counter or (clock[1:] > clock[:-1]).mean() > _MOSTLY
    if restarts and are_common and "episode" not in roles:
        return None
    if is_counter or ("episode" in roles and not are_common):  # a coarse clock may show one time twice
        _refuse_duplicate(table, roles, *order[ties[0] - 1 : ties[0] + 1])
    return order


def _refuse_duplicate(table: Table, roles: Roles, first: int, second: int) -> None:
    name = roles["step"][0]
    table.refuse(
        name,
        second,
        f"has a duplicate step: {table.data[name][second].as_py()} is also in {table.where(first)}, in the "
        "same episode. Remove one, or pass episode= with all the columns that tell episodes apart.",
    )


def _by_file(
    table: Table, roles: Roles, groups: IntArray | None, clock: NDArray[np.number] | None
) -> IntArray | None:
    """Files that each number their episodes afresh, or hold one each, have episodes of their own."""
    files = table.files
    firsts = np.flatnonzero(changes(files))
    if groups is None:
        terminated, truncated, _ = read_flags(table, roles)
        # Files that end an episode anywhere but in their last row may be cut anywhere too.
        are_cut = (after(terminated | truncated) & ~changes(files)).any() or "start" in roles
        is_counted = clock is not None and bool((clock[firsts[1:]] > clock[firsts[1:] - 1]).all())
        return None if are_cut or is_counted or len(firsts) == len(table) else files
    if clock is not None:
        afresh = repeats(np.unique(groups, return_inverse=True)[1], np.unique(clock, return_inverse=True)[1])
        return files << 32 | groups if afresh > _RARE else groups
    return files << 32 | groups if len(set(np.minimum.reduceat(groups, firsts))) < len(firsts) else groups


def _is_counter(table: Table, name: str, clock: NDArray[np.number]) -> bool:
    kind = table.data[name].type
    is_time = (
        pa.types.is_temporal(kind)
        or table.column(name).labels
        or (set(words(name)) & _TIMES and clock.min() > 1e6)
    )
    return not is_time and (clock.dtype.kind in "iu" or bool((clock == np.round(clock)).all()))


def _clock(table: Table, name: str, roles: Roles) -> NDArray[np.number]:
    column = table.column(name)
    values = column.values.reshape(len(table), -1)[:, 0]
    if column.empty is not None:
        # A row that holds only a final state may have no step. It comes last.
        acted = table.column(roles["action"][0]).empty
        table.filled(name, None if acted is None else ~acted)
        values = np.where(column.empty, np.inf, values) if column.labels is None else values
    return values if column.labels is None else _dates(table, name, pa.array(column.labels), values)


def _dates(table: Table, name: str, labels: pa.Array, codes: IntArray) -> IntArray:
    """The times that some text spells. Of two readings, that under which the rows are in order is taken."""
    if pc.all(pc.match_substring_regex(labels, r"^(\d{4}-\d\d|\d\d:\d\d)")).as_py():
        return codes  # ISO 8601 sorts as text
    parsed = (pc.strptime(labels, format=form, unit="s", error_is_null=True) for form in _DATE_FORMATS)
    readings = [cells.as_numbers(pa.chunked_array([times]))[0] for times in parsed if not times.null_count]
    if len({np.argsort(times).tobytes() for times in readings}) > 1:
        readings = [times for times in readings if (np.diff(times[codes]) < 0).mean() < _RARE]
        readings = sorted(readings, key=np.ptp)[:1]
    if not readings:
        table.refuse(
            name, 0, f"holds {labels[codes[0]].as_py()!r}, whose order is unclear. Write dates as 2024-01-31."
        )
    return np.asarray(readings[0][codes])


def count_steps(ordered: Ordered, roles: Roles, ended: BoolArray) -> tuple[BoolArray | None, IntArray | None]:
    """Where episodes begin and each row's step, as far as the episode and step columns tell."""
    clock, table = ordered.clock, ordered.table
    begins = None if ordered.begins is None else ordered.begins | after(ended)
    if clock is None:
        return begins, None
    if ordered.is_counter:
        if clock.dtype.kind == "f":
            clock = np.where(np.isinf(clock), np.roll(clock, 1) + 1, clock)
        clock = clock.astype(np.int64, copy=False)
        if "ending" in roles:
            return ordered.begins, clock
    rises = np.diff(clock, prepend=clock[0])
    marked = after(ended) if begins is None else begins
    if "episode" not in roles:
        restarts = (rises <= 0 if ordered.is_counter else rises < 0) & ~marked
        if ordered.is_counter and rises.any():
            if restarts.mean() > 0.5 or (restarts & (rises == 0)).mean() > _RARE:
                _refuse_tangle(table, roles)
                return begins, None
            if (twice := restarts & (rises == 0)).any():
                _refuse_duplicate(table, roles, int(twice.argmax()) - 1, int(twice.argmax()))
        never_restarts = not (rises[1:] < 0).any() and rises.any()
        if never_restarts and not (
            ordered.is_counter and np.ptp(rises[1:]) and (rises == 1).mean() > _MOSTLY
        ):
            return begins, None  # it only numbers the rows, and shows none lost
        marked = marked | restarts
    return marked, _counted(clock, rises[~marked], np.flatnonzero(marked), ordered.is_counter)


def _refuse_tangle(table: Table, roles: Roles) -> None:
    """Refuse steps that repeat in no order, unless next observations can tell which rows belong together."""
    if not next_columns(table.names) and "next_observation" not in roles:
        raise InvalidInputError(
            f"The steps in column {roles['step'][0]!r} of {table.name} repeat and are not in order, and "
            "nothing says which rows belong together. Pass episode=, with the column that does."
        )


def _counted(
    clock: NDArray[np.number], rises: NDArray[np.number], firsts: IntArray, is_counter: bool
) -> IntArray | None:
    """Each row's step, if the clock ticks evenly but for lost rows."""
    stride = rises.min() if len(rises) else 1
    if clock.dtype.kind == "f" or stride <= 0:
        return None
    if len(rises) and rises.max() > stride:
        longer = rises[rises > stride]
        if (longer % stride).any() or len(longer) > (1 - _MOSTLY) * len(rises):
            return None
        if not is_counter and (len(longer) > _RARE * len(rises) or np.median(longer) > 2 * stride):
            return None  # nights and weekends are not lost rows
    origins = clock[firsts]
    # Episodes that nearly all count from one number show which of them lost their first rows.
    is_shared = (origins == origins.min()).mean() >= _MOSTLY
    steps = clock - (origins.min() if is_shared else np.repeat(origins, np.diff(firsts, append=len(clock))))
    return np.asarray(steps if stride == 1 else steps // stride, dtype=np.int64)
