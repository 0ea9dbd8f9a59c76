"""The roles that a table's values decide: its observations, and whether its rows follow one another."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.data.readers import keys, leaks
from gym_lstd.data.readers.endings import FLAGS, holds_endings
from gym_lstd.data.readers.roles import Roles, find_roles, next_columns, summarise, words
from gym_lstd.data.readers.table import Table
from gym_lstd.data.readers.timeline import Timeline, timeline
from gym_lstd.errors import InvalidInputError
from gym_lstd.transitions.layout import changes, rows_behind

_OWNERS = {"id", "user", "customer", "patient", "store", "machine", "account", "player", "unit", "device"}
_FEWEST_CLUSTERS = 10  # fewer are kinds, and no sample of a population


@dataclass(frozen=True, eq=False)
class Choice:
    """The columns of each role.

    Attributes:
        pairs: each observed column, and that of its next values or None.
        length: the rows in every episode, where nothing in the table marks episodes.
        turns: how many environments share the rows in turn, where no column says so.
    """

    roles: Roles
    pairs: dict[str, str | None]
    ignored: list[str]
    length: int | None
    turns: int
    notes: list[str]

    def timeline(self, table: Table) -> Timeline:
        """For another part of the table that this was chosen on."""
        return _cut_into(timeline(keys.with_turns(table, self.turns), self.roles), self.length)


def _cut_into(line: Timeline, length: int | None) -> Timeline:
    if length is None:
        return line
    steps = rows_behind(~np.roll(line.breaks, -1)) % length
    return replace(line, begins=steps == 0, steps=steps)


def named_roles(table: Table, given: Roles) -> Roles:
    """The roles that names tell, less those that the columns' values belie."""
    roles = find_roles(table.names, given, table.name)
    if "ending" in roles and not holds_endings(table, roles["ending"][0]):
        del roles["ending"]
    for role in ("mask", "next_mask"):  # a lone mask is another library's word for "not done"
        if role in roles and sum(table.column(name).values[0].size for name in roles[role]) == 1:
            del roles[role]
    return keys.with_keys(table, roles, step_is_given="step" in given)


def choose(table: Table, given: Roles, time_limit: int | None) -> tuple[Choice, Timeline]:
    roles, notes, length = named_roles(table, given), [], None
    later = next_columns([name for name in table.names if name not in roles.get("ignore", ())])
    is_guessed = "observation" not in roles and "observation" not in given
    if is_guessed and "ending" in roles and later:  # as `to_frame` writes
        taken = {name for names in roles.values() for name in names}
        roles["observation"], is_guessed = [name for name in later if name not in taken], False
    observed = roles.get("observation", [])
    if is_guessed:
        observed = [name for name in leaks.candidates(table, roles) if name not in later.values()]

    has_next = "next_observation" in roles or any(name in later for name in observed)
    # Next observations join rows that take turns, unless a column of steps orders them first.
    is_keyed = "episode" in roles or "environment" in roles or (has_next and "step" not in roles)
    turns = 1 if is_keyed else keys.count_taking_turns(table, observed)
    if turns > 1:
        table, roles["environment"] = keys.with_turns(table, turns), [keys.TURN]
        notes.append(f"The rows of {turns:,} environments took turns, and are now apart.")
    line = timeline(table, roles)
    if (
        not any(role in roles for role in ("episode", "start", *FLAGS))
        and line.finals is None
        and not has_next
    ):
        is_counted = line.begins is not None and line.steps is not None
        if time_limit and not is_counted:
            length = time_limit
        elif line.begins is None and (owner := _sequential_owner(table, roles, observed)):
            roles["episode"] = [owner]
            observed = [name for name in observed if name != owner]
            line = timeline(table, roles)
        elif not is_counted and not leaks.Evidence(line.table, roles, observed, line.breaks).carries_over():
            length = 1
            notes.append(
                "Nothing marks episodes and no column depends on the row before, so each row is taken as an "
                "episode of one step. If rows belong together, pass episode= or time_limit=."
            )
        elif line.begins is None:
            notes.append(
                "Nothing marks episodes, so the rows are taken as one run. If they are not, pass episode=, "
                "or time_limit= with the steps in each."
            )
    line = _cut_into(line, length)

    if is_guessed and observed:
        withheld = leaks.Evidence(line.table, roles, observed, line.breaks).leaks(paired=list(later))
        observed = [name for name in observed if name not in withheld]
        if withheld and not observed and length != 1:
            raise InvalidInputError(
                f"{table.name} has no column that is surely known before the action: {summarise(withheld)} "
                "may give away the outcome. Pass observation=, with the columns that describe the state."
            )
        if withheld:
            notes.append(
                f"Left out of the observation, as they may give away the outcome: {summarise(withheld)}. "
                "Pass observation= to choose the columns yourself."
            )
    roles["observation"] = observed
    pairs = _pairs(observed, roles.pop("next_observation", None), later)
    used = {name for role, names in roles.items() if role != "ignore" for name in names} | set(pairs.values())
    if "cluster" not in roles and (owner := _owner_of_episodes(line, roles)):
        roles["cluster"] = [owner]
        notes.append(f"Episodes with the same {owner} may be alike, so intervals count them together.")
    return Choice(
        roles, pairs, [name for name in table.names if name not in used], length, turns, notes
    ), line


def _owner_of_episodes(line: Timeline, roles: Roles) -> str | None:
    """A column such as user_id, if enough of its labels each have several whole episodes."""
    barred = {name for role, names in roles.items() if role != "observation" for name in names}
    begins = line.breaks if line.begins is None else line.begins
    for name in line.table.names:
        parts = set(words(name))
        if name in barred or not (parts & _OWNERS - {"id"} and parts <= _OWNERS):
            continue
        column = line.table.readable(name)
        if column is None or column.empty is not None or column.values.ndim > 1:
            continue
        is_steady = not (changes(column.values) & ~begins).any()
        if is_steady and _FEWEST_CLUSTERS <= len(np.unique(column.values)) < begins.sum():
            return name
    return None


def _sequential_owner(table: Table, roles: Roles, observed: list[str]) -> str | None:
    """A column such as customer_id, if the rows that share it follow one another."""
    taken = {name for names in roles.values() for name in names}
    for name in table.names:
        column = None if name in taken or not _OWNERS & set(words(name)[-1:]) else table.readable(name)
        if column is not None and column.empty is None and column.values.dtype.kind in "iu":
            try:
                line = timeline(table, roles | {"episode": [name]})
            except InvalidInputError:
                continue
            others = [other for other in observed if other != name]
            if (
                line.breaks.mean() < 0.6
                and leaks.Evidence(line.table, roles, others, line.breaks).carries_over()
            ):
                return name
    return None


def _pairs(observed: list[str], named: list[str] | None, usual: dict[str, str]) -> dict[str, str | None]:
    if named is None:
        return {name: usual.get(name) if usual.get(name) not in observed else None for name in observed}
    if len(named) != len(observed):
        raise InvalidInputError(
            f"next_observation= names {len(named)} columns and the observation has {len(observed)}: "
            f"{summarise(observed)}. Pass observation= and next_observation= with matching lists."
        )
    return dict(zip(observed, named, strict=True))
