"""Which of a table's unnamed columns were known when the action was chosen.

A column that was filled in afterwards, such as the day's sales, gives away the outcome. Nothing proves that a
column is safe, so its name, its place and its values are all read, and one in doubt is left out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.data.readers.cells import is_text
from gym_lstd.data.readers.roles import Roles, role_of, words
from gym_lstd.data.readers.table import Column, Table
from gym_lstd.transitions.layout import changes

_BOOKKEEPING = "id uuid unnamed index idx info infos seed note notes comment comments name weights type"
_MODEL_OUTPUT = (
    "target targets proposed recommended candidate policy logp logits prob probs probability propensity q "
    "advantage advantages vf dist discount discounts"
)
_OUTCOMES = (
    "return returns reward rewards outcome result label success succeeded failed failure crashed won win "
    "future next after final togo eventual converted conversion churned clicked purchased"
)
_OFTEN_LATE = "demand sales sold revenue profit cost costs lost total cumulative cum score value end new"
_EARLY = "prev previous last lag lagged past yesterday prior forecast expected predicted before"

_MOST_LABELS = 200
_SAMPLE_ROWS = 3000
_MOST_INPUTS = 60
_EXACT = 0.95


def _has(name: str, listed: str) -> bool:
    return not set(words(name)).isdisjoint(listed.split())


def candidates(table: Table, roles: Roles) -> list[str]:
    """The columns with no role that could describe a state."""
    taken = {name for names in roles.values() for name in names}
    found: list[str] = []
    for name in table.names:
        if name in taken or pa.types.is_temporal(table.data[name].type) or _has(name, _MODEL_OUTPUT):
            continue
        if role_of(name, {}) and len(name) > 1 and name != "time" and not _has(name, _OUTCOMES):
            continue
        parts = words(name) or ["unnamed"]
        if (
            parts[0] in ("unnamed", "info", "infos")
            or parts[-1] in ("id", "uuid")
            or " ".join(parts) in _BOOKKEEPING.split()
        ):
            continue
        # Text that is mostly numbers is a column of numbers with a fault, which is reported.
        is_late = found and table.names.index(name) > table.names.index(roles["action"][0])
        column = (
            table.column(name) if is_text(table.data[name].type) and not is_late else table.readable(name)
        )
        if column is None or (column.empty is not None and column.empty.mean() > 0.5):
            continue
        if column.labels is None or 1 < len(column.labels) <= min(_MOST_LABELS, len(table) / 2):
            found.append(name)
    return found


def _explained(inputs: list[FloatArray], output: FloatArray) -> float:
    """The share of a variance that least squares explains, adjusted for the number of inputs."""
    centred = output - output.mean(axis=0)
    if not inputs or not centred.any():
        return float(not centred.any())
    design = np.hstack(inputs)[:, : 4 * _MOST_INPUTS]
    design = design - design.mean(axis=0)
    gram, moments = design.T @ design, design.T @ centred
    fitted = np.linalg.solve(gram + 1e-9 * len(design) * np.eye(len(gram)), moments)
    left = max(1 - float((fitted * moments).sum() / (centred**2).sum()), 0)
    return 1 - left * len(design) / max(len(design) - len(gram) - 1, 1)


def _design(column: Column, rows: IntArray) -> FloatArray:
    values = column.values[rows].reshape(len(rows), -1)[:, :_MOST_INPUTS].astype(np.float64)
    if column.labels:
        return np.asarray(values == np.unique(values)[:_MOST_INPUTS], dtype=np.float64)
    deviation = values.std(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.where(deviation > 0, deviation, 1))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The first rows of a sorted table. `begins` marks those that do not carry on from the one before."""

    table: Table
    roles: Roles
    names: list[str]
    begins: BoolArray

    @cached_property
    def _rows(self) -> IntArray:
        """Up to the end of an episode, and less those that hold only a final state."""
        later = np.flatnonzero(self.begins[_SAMPLE_ROWS : 4 * _SAMPLE_ROWS])
        rows = np.arange(min(_SAMPLE_ROWS + (later[0] if len(later) else 0), len(self.table)))
        empty = self.table.column(self.roles["action"][0]).empty
        return rows if empty is None else rows[~empty[rows]]

    @cached_property
    def _of(self) -> dict[str, FloatArray]:
        names = [*self.names, *self.roles["action"], *self.roles["reward"]]
        return {name: _design(self.table.column(name), self._rows) for name in names}

    @cached_property
    def _episodes(self) -> IntArray:
        return np.cumsum(self.begins)[self._rows] - 1

    @cached_property
    def _later(self) -> IntArray:
        """The rows, among those studied, that have one before them."""
        return np.flatnonzero(~changes(self._episodes))

    def _foretold(self, name: str, by: list[str]) -> float:
        """How much of a column these columns of the row before explain."""
        if len(self._later) < 20:
            return 0.0
        return _explained([self._of[other][self._later - 1] for other in by], self._of[name][self._later])

    def _is_fixed(self, name: str) -> bool:
        return len(self._later) > 0 and bool(
            (self._of[name][self._later] == self._of[name][self._later - 1]).all()
        )

    def carries_over(self) -> bool:
        """Whether some column that changes depends on the row before, as a state does."""
        inputs = [*self.names[:_MOST_INPUTS], *self.roles["action"]]
        moving = [
            name
            for name in self.names[:_MOST_INPUTS]
            if (self._of[name][self._later] != self._of[name][self._later - 1]).any(axis=1).sum()
            > len(self._later) / 4
        ]
        least_effect = max(0.02, 15 / max(len(self._later), 1))
        for name in moving:
            alone, with_action = (self._foretold(name, [name, *more]) for more in ([], self.roles["action"]))
            if with_action > 0.3 or with_action - alone > least_effect:
                return True
        return any(self._foretold(name, inputs) > _EXACT for name in moving[:10])

    def leaks(self, paired: list[str]) -> list[str]:
        """The columns that may give away the outcome. Those with a next column beside them are states."""
        place = self.table.names.index
        action = place(self.roles["action"][0])
        is_telling = self.table.names != sorted(self.table.names) and place(self.names[0]) < action
        found = []
        for name in self.names:
            is_early = _has(name, _EARLY)
            is_late = not is_early and ((is_telling and place(name) > action) or _has(name, _OFTEN_LATE))
            if name not in paired and (
                (_has(name, _OUTCOMES) and not is_early)
                or self._gives_away(name, is_late)
                or (is_late and not self._is_known_early(name))
            ):
                found.append(name)
        return found

    def _is_known_early(self, name: str) -> bool:
        if self._is_fixed(name) or self._foretold(name, list(self._of)) > _EXACT:
            return True
        # The logger cannot have acted on what it did not know.
        is_before = self.table.names.index(name) < self.table.names.index(self.roles["action"][0])
        return (
            is_before
            and self._adds(name, self.roles["action"][0]) > 0.1
            and not _has(name, "sales sold cost")
        )

    def _adds(self, name: str, output: str) -> float:
        """The share that a column explains of what the other columns leave."""
        others = [self._of[other] for other in self.names if other != name]
        before = _explained(others, self._of[output])
        return (_explained([self._of[name], *others], self._of[output]) - before) / max(1 - before, 0.01)

    def _gives_away(self, name: str, is_late: bool) -> bool:
        values, later, episodes = self._of[name], self._later, self._episodes
        if not np.ptp(values, axis=0).any():
            return False
        paid = self.table.column(self.roles["reward"][0]).values[self._rows].reshape(-1, 1).astype(np.float64)
        others = [other for other in self.names if other != name]
        raw = self.table.column(name).values[self._rows].reshape(len(paid), -1)
        if paid.std() and (
            _explained([values], paid) > _EXACT or (((raw != 0) == (paid != 0)).all() and not paid.all())
        ):
            # A cost may be a plain function of the state, such as a queue's length. That state persists.
            rest = [self._of[other] for other in (*others, *self.roles["action"])]
            is_state = self._foretold(name, [name]) > 0.3 and _explained(rest, paid) < 0.5
            if is_late or not is_state:
                return True
        if len(later) < 20:
            return False
        returns = np.bincount(episodes, paid[:, 0])[episodes, np.newaxis]
        ends = np.append(changes(episodes)[1:], True)
        lengths = np.bincount(episodes)[episodes, np.newaxis].astype(np.float64)
        if self._is_fixed(name):
            return ends.sum() >= 10 and any(
                np.ptp(whole) and _explained([values[ends]], whole[ends]) > 0.9
                for whole in (returns, lengths)
            )
        changed = values[later] - values[later - 1]
        if paid[later].std() and _explained([changed], paid[later]) > 0.99:
            return True  # a running total
        is_countdown = np.ptp(lengths[:-1][episodes[:-1] < episodes[-1]] if episodes[-1] else 0) > 0 and (
            raw.shape[1] == 1
            and not np.ptp(raw[ends][:-1].astype(float))
            and not (raw[~ends] == raw[ends][0]).any()
        )
        # What is still to come is used up by each reward, and the last reward leaves nothing.
        is_to_go = (
            returns.std() > 0
            and ends.sum() > 2
            and np.allclose(raw[ends][:-1], paid[ends][:-1], rtol=1e-3, atol=1e-2)
            and bool(paid[ends][:-1].any())
        )
        is_next = any(
            self._of[other].shape == values.shape
            and not _has(other, _EARLY)
            and np.allclose(
                self.table.column(other).values[self._rows[later]].reshape(len(later), -1),
                raw[later - 1],
                atol=1e-4,
            )
            for other in others[:_MOST_INPUTS]
        )
        return bool(is_countdown or is_to_go or is_next or self._is_shock(name, others))

    def _is_shock(self, name: str, others: list[str]) -> bool:
        """Whether a column is new in each row and moves another, as demand and sales move a stock."""
        if len(others) > _MOST_INPUTS or self._foretold(name, [name]) > 0.3:
            return False
        known = [*others, *self.roles["action"]]
        paid, inputs = self._of[self.roles["reward"][0]], [self._of[other] for other in known]
        settles_reward = _explained([*inputs, self._of[name]], paid) > 0.99 > _explained(inputs, paid) + 0.1
        is_unseen = self._foretold(name, known) < 0.1 and self._adds(name, self.roles["action"][0]) < 0.02
        for other in others if settles_reward or is_unseen else ():
            before = self._foretold(other, known)
            if before < 0.999 and self._foretold(other, [name, *known]) - before > 0.4 * (1 - before):
                return not _has(other, _EARLY)
        return False
