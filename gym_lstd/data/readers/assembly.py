"""From a table and the roles of its columns to `Transitions`."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.readers import coding, endings
from gym_lstd.data.readers.guessing import Choice
from gym_lstd.data.readers.roles import Roles, by_action, summarise
from gym_lstd.data.readers.table import Table
from gym_lstd.data.readers.timeline import Timeline
from gym_lstd.transitions import Transitions, tabular
from gym_lstd.transitions.fields import Arguments
from gym_lstd.transitions.layout import Marks, after, changes, rows_behind
from gym_lstd.transitions.ordering import joins
from gym_lstd.transitions.repairs import RESET_NOTE, Rows, reset_rows

_MOST_TEXT_BYTES = 50_000_000


def assemble(line: Timeline, choice: Choice, stated: Arguments) -> Transitions:
    """`stated` holds the arguments of `Transitions` that the user or the file gave."""
    table, roles, finals = line.table, choice.roles, line.finals
    acted = None if finals is None else ~finals
    lasts = np.roll(line.breaks, -1)
    seen = coding.observations(table, choice.pairs, lasts)
    columns = _steps_taken(line, roles, acted)
    description = {
        "observation_space": seen.space,
        "action_space": columns.pop("action_space"),
        "action_labels": columns.pop("action_labels"),
        "names": seen.names if seen.now.ndim < 3 else None,
        "categories": seen.categories,
    } | stated
    notes = [*description.pop("notes", ()), *choice.notes]

    following, known = seen.following, seen.given
    if following is None or known is None:
        following, known = np.roll(seen.now, -1, axis=0), ~lasts
    else:
        for later in filter(None, choice.pairs.values()):
            table.filled(later, ~lasts if line.endings is None else line.endings == 0)
        notes += (
            _matched(seen.now, following, ~lasts) if line.begins is not None and line.endings is None else []
        )
    columns |= {
        "observations": seen.now,
        "next_observations": following,
        "next_known": known,
        "terminated": line.terminated,
        "truncated": line.truncated,
        "extras": _extras(table, [name for name in choice.ignored if name not in roles.get("ignore", ())]),
    }
    if line.dates is not None:
        columns["dates"] = line.dates
    if "cluster" in roles:
        labels = table.filled(roles["cluster"][0], acted, as_labels=True)
        columns["clusters"] = (
            labels.values if labels.labels is None else np.array(labels.labels)[labels.values]
        )
    marks = {"episodes": None if line.begins is None else np.cumsum(line.begins), "steps": line.steps}
    is_by_member = line.steps is None and finals is None and not {"episode", "start"} & set(roles)
    if is_by_member and "environment" in roles and set(endings.FLAGS) & set(roles):
        marks = {"environments": marks["episodes"]}  # time-outs within one may still be unmarked
    if "start" in roles and line.steps is None:
        marks["starts"] = table.flags(roles["start"][0])
    columns |= {name: mark for name, mark in (marks | {"endings": line.endings}).items() if mark is not None}
    places = table.rows
    if acted is not None:
        columns, places = spaces.take(columns, acted), table.places[acted]
    elif line.endings is None and (line.begins is not None or seen.following is None):
        resets = reset_rows(
            Rows(seen.now, columns["rewards"], following), Marks(line.terminated, line.truncated)
        )
        if len(resets):
            columns, places = _without_resets(columns, resets), np.delete(table.places, resets)
            notes.append(RESET_NOTE.format(len(resets)))
    for name in ("actions", "rewards", "steps"):  # Arrow lends its arrays read-only
        if name in columns:
            columns[name] = np.require(columns[name], requirements="W")
    unknown = np.flatnonzero(~columns["next_known"])
    columns["next_observations"][unknown] = columns["observations"][unknown]
    for name, role in (
        ("observations", "observation"),
        ("next_observations", "observation"),
        ("actions", "action"),
    ):
        columns[name] = tabular.unflattened(columns[name], description[f"{role}_space"])

    log = Transitions(**columns, **description, roles=_shown(choice), notes=notes)
    if line.begins is None:
        log, places = log.in_order(), None
    endings.settle(log, roles, places)
    return log


def _steps_taken(line: Timeline, roles: Roles, acted: BoolArray | None) -> Arguments:
    """The actions and rewards, and what goes with them."""
    table = line.table
    listed = [
        sum(table.column(name).values[0].size for name in roles[role])
        for role in ("mask", "action_probability")
        if role in roles
    ]
    count = next((width for width in listed if width > 1), None)
    actions, space, labels = coding.actions(table, roles["action"], acted, count)
    columns = {"actions": actions, "action_space": space, "action_labels": labels}
    columns["rewards"] = _rewards(line, roles["reward"][0])
    for role in ("mask", "next_mask"):
        if role in roles:
            columns[f"{role}s"] = coding.numbers(table, by_action(roles[role], labels), acted)
    if "duration" in roles:
        columns["durations"] = table.numbers(roles["duration"][0], acted)
    if "action_probability" in roles:
        codes = None if space is None else np.maximum(actions.astype(np.int64) - space.start, 0)
        names = by_action(roles["action_probability"], labels)
        columns["action_probabilities"] = coding.action_probabilities(table, names, codes, acted)
    return columns


def _rewards(line: Timeline, name: str) -> NDArray[np.float64]:
    table, finals = line.table, line.finals
    column = table.column(name)
    if column.values[0].size > 1:
        table.refuse(name, 0, "holds several numbers. Pass reward= with a column that holds one.")
    if finals is None:
        return table.numbers(name).ravel().astype(np.float64, copy=False)
    rewards = column.values.ravel().astype(np.float64)
    if not rewards[finals].any() and (column.empty is None or not column.empty[after(finals)].all()):
        table.numbers(name, ~finals)
        return rewards
    # As in dm_env, each reward may stand beside the state that it came with, so that first rows have none.
    if rewards[after(finals)].any():
        row = int((finals & (rewards != 0)).argmax())
        table.refuse(name, row, "holds a reward, but the row has no action. Add it to the row before.")
    table.numbers(name, ~after(finals))
    return np.roll(rewards, -1)


def _matched(now: coding.Numbers, following: coding.Numbers, continues: BoolArray) -> list[str]:
    """Where the next observation differs from the following row's only by rounding, write that in."""
    sample = np.flatnonzero(continues[:2000])
    if (following[sample] == now[sample + 1]).all(axis=tuple(range(1, now.ndim))).sum() >= 0.99 * len(sample):
        return []
    exact = spaces.equal_rows(following[:-1], now[1:])
    rows = np.flatnonzero(joins(now, following)[:-1] & ~exact)
    following[rows] = now[rows + 1]
    return (
        ["The next observations are rounded differently, so the following rows' are used."]
        if len(rows)
        else []
    )


def _without_resets(columns: Arguments, resets: IntArray) -> Arguments:
    columns["next_known"][resets - 1] = True
    # However the table numbered these rows, an episode starts after each.
    starts = after(columns["terminated"] | columns["truncated"])
    for name in {"episodes", "environments"} & set(columns):
        starts |= changes(columns[name])
    starts[np.minimum(resets + 1, len(starts) - 1)] = True
    kept = np.delete(np.arange(len(starts)), resets)
    columns = spaces.take(columns | {"episodes": np.cumsum(starts)}, kept)
    columns.pop("starts", None)
    if "steps" in columns:
        columns["steps"] = (
            columns["steps"]
            - columns["steps"][np.arange(len(kept)) - rows_behind(~np.roll(starts[kept], -1))]
        )
    return dict(columns)


def _extras(table: Table, names: list[str]) -> dict[str, NDArray[np.generic]]:
    extras: dict[str, NDArray[np.generic]] = {}
    for name in names:
        column, kind = table.readable(name), table.data[name].type
        if column is None or not column.values.size:
            continue
        if column.labels is not None:
            labels = np.array([*column.labels, ""])
            if labels.itemsize * len(table) <= max(_MOST_TEXT_BYTES, 64 * len(table)):
                extras[name] = labels[
                    column.values if column.empty is None else np.where(column.empty, -1, column.values)
                ]
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            extras[name] = table.data[name].to_numpy()
        elif column.empty is None:
            extras[name] = column.values
        else:
            extras[name] = np.where(
                column.empty.reshape(-1, *[1] * (column.values.ndim - 1)), np.nan, column.values
            )
    return extras


def _shown(choice: Choice) -> dict[str, str]:
    roles = {role.replace("_", " "): names for role, names in choice.roles.items() if role != "ignore"}
    roles["next observation"] = [name for name in choice.pairs.values() if name] or [
        "(from the following row)"
    ]
    return {role: summarise(names) for role, names in (roles | {"ignored": choice.ignored}).items() if names}
