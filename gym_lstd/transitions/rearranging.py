"""Joining batches and putting rows in order. Each function gives the arguments of the new `Transitions`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gym_lstd import spaces
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions import infos, ordering
from gym_lstd.transitions.fields import Arguments, Fields
from gym_lstd.transitions.layout import Ending, after, rows_behind, shared_length

_LAYOUT = ("starts", "episodes", "steps", "endings")


def joined(batches: Sequence[Fields]) -> Arguments:
    if not batches:
        raise InvalidInputError("There are no batches to join. Pass at least one.")
    description = _shared_description(batches)
    parts = [batch.columns() for batch in batches]
    shared = [name for name in parts[0] if name != "extras" and all(name in part for part in parts)]
    try:
        columns = spaces.concatenate([{name: part[name] for name in shared} for part in parts])
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise InvalidInputError(
            "The batches have observations or actions of different shapes. Join those of one environment."
        ) from error
    in_all = [name for name in batches[0].extras if all(name in batch.extras for batch in batches)]
    extras = [{name: batch.extras[name] for name in in_all} for batch in batches]
    columns["extras"] = infos.joined(extras, list(map(len, batches)))

    seams = np.cumsum([len(batch) for batch in batches])
    begins = np.concatenate([np.diff(batch.episodes, prepend=-1) > 0 for batch in batches])
    steps, endings = columns["steps"], columns["endings"]
    for seam, (left, right) in zip(seams.tolist(), pairwise(batches), strict=False):
        if _carries_on(left, right):
            count = int(np.argmin(right.continues)) + 1
            steps[seam : seam + count] = -1 if steps[seam - 1] < 0 else steps[seam - 1] + 1 + np.arange(count)
            begins[seam], endings[seam - 1] = False, Ending.NONE
            if endings[seam + count - 1] == Ending.STOPPED:
                endings[seam + count - 1] = Ending.NONE
    # What one batch alone could not tell from the end of its recording may prove to be a time limit.
    lasts = seams[[batch.time_limit is None for batch in batches]] - 1
    endings[lasts[endings[lasts] == Ending.STOPPED]] = Ending.NONE
    if description["time_limit"] and steps.max() >= description["time_limit"]:
        description["time_limit"] = None
    return dict(columns | description | {"episodes": np.cumsum(begins)})


def _shared_description(batches: Sequence[Fields]) -> Arguments:
    descriptions = [batch.description() for batch in batches]
    shared: Arguments = {}
    for name, first in descriptions[0].items():
        known = [description[name] for description in descriptions if description[name] is not None]
        agree = all(value == known[0] for value in known[1:])
        if not agree and name in ("names", "categories", "action_labels"):
            raise InvalidInputError(
                f"The batches differ in their {name}, such as {first}. Read their files in one call of "
                "read_log, so that their columns and codes agree."
            )
        shared[name] = known[0] if known and agree else None
    return shared | {"notes": [note for batch in batches for note in batch.notes]}


def _carries_on(left: Fields, right: Fields) -> bool:
    """Whether the first row of `right` is the step after the last of `left`."""
    reached = spaces.take(left.next_observations, slice(-1, None))
    if left.terminated[-1] or left.truncated[-1] or not left.next_known[-1]:
        return False
    if not spaces.equal_rows(reached, spaces.take(right.observations, slice(1)))[0]:
        return False
    if not right.starts[0]:
        return bool(min(left.steps[-1], right.steps[0]) < 0 or right.steps[0] == left.steps[-1] + 1)
    # A batch's first row is assumed to be a start, but a reset would not hit this very state.
    return not spaces.is_discrete(left.observation_space) and not any(
        spaces.equal_rows(spaces.take(left.observations, left.starts), reached)
    )


def ordered(batch: Fields) -> Arguments | None:
    """None if the rows are in order already."""
    ended = batch.terminated | batch.truncated
    has_starts = batch.starts.any()
    if ordering.share_joined(batch.continues, ended) >= (0.5 if has_starts else 0.98):
        return None
    columns = {name: column for name, column in batch.columns().items() if name not in _LAYOUT}
    description = batch.description()
    width = (
        1 if has_starts else ordering.count_interleaved(batch.observations, batch.next_observations, ended)
    )
    if width > 1:
        order = np.argsort(np.arange(len(batch)) % width, kind="stable")
        description["notes"] += (f"The rows of {width:,} environments took turns, and are now apart.",)
        return dict(spaces.take(columns, order) | description | {"environments": order % width})

    n, counted = len(batch), bool((batch.steps >= 0).all())
    clock = np.append(batch.steps, batch.steps + 1) * counted
    labels = spaces.label_rows((spaces.concatenate([batch.observations, batch.next_observations]), clock))
    order = ordering.chain(
        labels[:n], labels[n:], may_follow=~batch.starts, may_lead=~ended & batch.next_known
    )
    columns = spaces.take(columns | {"starts": batch.starts}, order)
    if counted:
        columns["steps"] = batch.steps[order]
    if np.bincount(labels[:n][~batch.starts], minlength=1).max() > 1:
        description["notes"] += (
            "Shuffled rows were joined wherever one stops in the state where another begins. The episodes "
            "that result are right only if the observation is the whole state.",
        )
    elif not has_starts:
        continues = np.append(labels[n:][order[:-1]] == labels[:n][order[1:]], False) & ~ended[order]
        lengths = rows_behind(continues) + 1
        loose = lengths[~continues & ~ended[order]]
        # Each loose end but the log's own may be a lost row, whose successor would pass for a start.
        if (loose != shared_length(loose)).sum() <= 1 + (~continues).sum() // 100 < (~continues).sum():
            columns["starts"] = after(~continues)
    return dict(columns | description)
