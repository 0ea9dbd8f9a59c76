"""Why episodes ended, where a table has a lone `done` flag or none."""

import numpy as np

from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.readers.roles import Roles
from gym_lstd.data.readers.table import Table
from gym_lstd.transitions import Ending, Transitions
from gym_lstd.transitions.layout import changes, shared_length

FLAGS = ("terminated", "truncated", "done", "ending")
_NEARLY_ALL = 0.9


def read_flags(table: Table, roles: Roles) -> tuple[BoolArray, BoolArray, IntArray | None]:
    """Terminated, truncated, and the endings if the table has those. A lone `done` counts as the first."""
    acted = table.column(roles["action"][0]).empty
    needed = None if acted is None else ~acted
    terminated, truncated, done = (
        table.flags(roles[role][0], needed) if role in roles else np.zeros(len(table), np.bool_)
        for role in FLAGS[:3]
    )
    endings = None
    if "ending" in roles:
        column = table.filled(roles["ending"][0])
        endings = np.array([Ending[label.upper()] for label in column.labels or ()])[column.values]
        terminated = terminated if "terminated" in roles else endings == Ending.TERMINAL
    elif "terminated" in roles:
        truncated = truncated | (done & ~terminated)
    else:
        terminated = done & ~truncated
    return terminated, truncated, endings


def holds_endings(table: Table, name: str) -> bool:
    column = table.readable(name)
    return bool(
        column and column.labels and all(label.upper() in Ending.__members__ for label in column.labels)
    )


def settle(log: Transitions, roles: Roles, places: IntArray | None) -> None:
    """Tell terminal states from time limits in a log that was just read, if its flags did not.

    `places` gives each row's place in its file, where the episodes that were still running come last.
    """
    if any(role in roles for role in ("terminated", "ending")) or {"truncated", "done"} <= set(roles):
        return
    lasts = np.flatnonzero(np.roll(changes(log.episodes), -1))
    lengths = log.steps[lasts] + 1
    limit = log.time_limit or shared_length(lengths[lengths > 0], last_is_open=not log.terminated[-1])
    limit = limit if limit and limit > log.steps.max() else None
    timed_out = (lengths == limit) & (limit != 1)
    always_timed_out = timed_out.sum() > _NEARLY_ALL * (lengths > 0).sum()
    if "done" in roles:
        timed_out |= (lengths == 0) & log.terminated[lasts] & always_timed_out
        if (timed_out & log.terminated[lasts]).any():
            log.notes += (
                f"{timed_out.sum():,} episodes are done after {limit:,} steps, which is taken as the time "
                f"limit. If nothing could follow there, pass terminated={roles['done'][0]!r}.",
            )
    elif log.n_episodes > 1 or limit == 1:
        short = lasts[~timed_out & (lengths > 0) & ~log.truncated[lasts] | (limit == 1)]
        if not (timed_out.any() and _were_cut_off(log, short, places)):
            log.endings[short] = Ending.TERMINAL
            if len(short) and limit != 1:
                log.notes += (
                    f"No column says why episodes end, so the {len(short):,} that met no time limit are "
                    "taken to end in a terminal state.",
                )
    log.endings[lasts[timed_out]] = Ending.TIME_LIMIT
    log.terminated = log.endings == Ending.TERMINAL
    log.truncated = (log.truncated | (log.endings == Ending.TIME_LIMIT)) & ~log.terminated
    log.time_limit = limit


def _were_cut_off(log: Transitions, short: IntArray, places: IntArray | None) -> bool:
    """Whether the short episodes are only those that lost their last rows, or met the end of the log."""
    at_end = (short if places is None else np.argsort(np.argsort(places))[short]) >= len(log) - len(short)
    loss_rate = ((~log.continues).sum() - log.n_episodes) / len(log)
    expected = loss_rate * log.n_episodes
    return bool((~at_end).sum() <= expected + 4 * np.sqrt(expected))
