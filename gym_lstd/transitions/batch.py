"""Logged experience: one row per step."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd import spaces, storage
from gym_lstd.checks import (
    BoolArray,
    IntArray,
    as_count,
    as_flags,
    as_numbers,
    as_vector,
)
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.spaces import BatchLike, Space
from gym_lstd.transitions import checked, rearranging, tabular
from gym_lstd.transitions.fields import Arguments, Fields
from gym_lstd.transitions.layout import Ending, Marks
from gym_lstd.transitions.reading import is_in_order, read_episodes
from gym_lstd.transitions.repairs import RESET_NOTE, Rows, reset_rows

if TYPE_CHECKING:
    import pandas


class Transitions(Fields):
    """A checked batch of transitions, and the episodes that they form.

    Whatever is not given is read from the rows. Common faults of a log are repaired, each with a sentence
    in `notes`: lost rows, kept autoreset rows, and last observations overwritten by a reset.

    Args:
        observations, actions, rewards, next_observations: one row per step.
        terminated: the episode ended in a terminal state, whose value is zero.
        truncated: the episode was cut short, so the value of the next state still counts.
        durations: how many steps each row lasted, for options. Its reward is the discounted sum over them.
        starts: which rows begin at a reset. None do if the rows are shuffled.
        episodes: a label for each row's episode. The attribute numbers them from 0, in order.
        environments: a label for each row's environment, where one's rows follow another's with no flag.
        steps: how many rows of its episode come before each row, or -1 if that is unknown.
        endings: an `Ending` for each row. Given these, nothing is repaired.
        next_known: false where `next_observations` holds only a stand-in.
        masks, next_masks: the actions allowed at each observation and next observation, shape (n, actions).
        action_probabilities: the probability, or density, with which each logged action was chosen.
        clusters: a label for each row, such as its user, where episodes that share one may be alike. The
            attribute holds whole numbers.
        dates: when each row happened, as dates or as numbers in any unit.
        extras: further columns to carry along, by name. They are the `infos` of the episodes, and may be
            nested.
        observation_space, action_space: inferred from the data when not given.
        time_limit: the steps after which an episode is cut off, if there is such a limit.
        names: one for each coordinate of the flattened observation.
        categories: the labels of each text column in the observation. It is held as one 0/1 coordinate per
            label, named "column=label", or as the label's index if it is the whole observation.
        action_labels: the label of each discrete action, if they were text.
        roles: for a log read from a table, the columns that took each role.
        notes: sentences about what was repaired or assumed.
    """

    def __init__(
        self,
        observations: BatchLike,
        actions: BatchLike,
        rewards: ArrayLike,
        next_observations: BatchLike,
        terminated: ArrayLike | None,
        truncated: ArrayLike | None = None,
        *,
        durations: ArrayLike | None = None,
        starts: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
        environments: ArrayLike | None = None,
        steps: ArrayLike | None = None,
        endings: ArrayLike | None = None,
        next_known: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        next_masks: ArrayLike | None = None,
        action_probabilities: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        dates: ArrayLike | None = None,
        extras: Mapping[str, object] | None = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        time_limit: int | None = None,
        names: Sequence[str] | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
        action_labels: Sequence[str] | None = None,
        roles: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        if as_numbers(rewards, "rewards").size == 0:
            raise InvalidInputError("There are no transitions. Collect or pass at least one.")
        self.rewards = as_vector(rewards, "rewards")
        n = len(self.rewards)
        self.terminated = as_flags(terminated, "terminated", n)
        self.truncated = as_flags(truncated, "truncated", n)
        self.durations = np.ones(n) if durations is None else as_vector(durations, "durations", n)
        if (self.durations < 1).any():
            raise InvalidInputError("durations holds a value below 1. Pass the steps that each row lasted.")
        self.observation_space, (self.observations, self.next_observations) = checked.batches(
            observation_space, n, observations=observations, next_observations=next_observations
        )
        if action_space is None:
            actions, action_space = checked.actions(actions, masks)
        self.action_space, (self.actions,) = checked.batches(action_space, n, actions=actions)
        self.next_known = (
            np.ones(n, np.bool_) if next_known is None else as_flags(next_known, "next_known", n)
        )
        self.masks = checked.masks(masks, "masks", n, self.action_space)
        self.next_masks = checked.masks(next_masks, "next_masks", n, self.action_space)
        self.action_probabilities = checked.probabilities(action_probabilities, n, self.action_space)
        self.clusters, self.dates = checked.clusters(clusters, n), checked.dates(dates, n)
        self.extras = checked.extras(extras, n)
        self.names = checked.names(names, self.observations)
        self.categories = {name: tuple(labels) for name, labels in (categories or {}).items()}
        self.action_labels = None if action_labels is None else tuple(action_labels)
        self.roles = dict(roles or {})
        self.notes = tuple(notes)

        stated = checked.whole_numbers(endings, "endings", n, least=0, most=max(Ending))
        if terminated is None and stated is not None:
            self.terminated = stated == Ending.TERMINAL
        self._find_episodes(
            Marks(
                self.terminated,
                self.truncated,
                starts=None if starts is None else as_flags(starts, "starts", n),
                episodes=checked.labels(episodes, "episodes", n),
                steps=checked.whole_numbers(steps, "steps", n, least=-1),
                endings=stated,
                environments=checked.labels(environments, "environments", n),
                time_limit=None if time_limit is None else as_count(time_limit, "time_limit"),
            )
        )

    def _find_episodes(self, marks: Marks) -> None:
        rows, in_order = self._rows(), True
        if all(mark is None for mark in (marks.starts, marks.episodes, marks.steps)):
            in_order = is_in_order(rows, self.terminated | self.truncated)
            if in_order and marks.endings is None and len(resets := reset_rows(rows, marks)):
                marks = self._without(resets, marks)
                rows = self._rows()
        reading = read_episodes(rows, marks, in_order)
        self.episodes, self.steps = reading.layout.episodes, reading.layout.steps
        self.endings, self.time_limit = reading.layout.endings, reading.layout.time_limit
        self.starts = self.steps == 0
        self.continues = self.endings == Ending.NONE
        self.truncated = self.truncated | (self.endings == Ending.TIME_LIMIT)
        self.next_known[reading.next_unknown] = False
        self.notes = tuple(dict.fromkeys([*self.notes, *reading.notes]))
        if self.masks is not None and self.next_masks is None:
            self.next_masks = np.roll(self.masks, -1, axis=0) | ~self.continues[:, np.newaxis]

    def _rows(self) -> Rows:
        return Rows(self.observations, self.rewards, self.next_observations)

    def _without(self, resets: IntArray, marks: Marks) -> Marks:
        """Drop autoreset rows, and return the marks of the others."""
        kept = np.delete(np.arange(len(self)), resets)
        vars(self).update(spaces.take(self.columns(), kept))
        self.notes += (RESET_NOTE.format(len(resets)),)
        members = None if marks.environments is None else marks.environments[kept]
        return Marks(self.terminated, self.truncated, time_limit=marks.time_limit, environments=members)

    def __getitem__(self, rows: int | slice | Sequence[int] | IntArray | BoolArray) -> "Transitions":
        """The rows chosen by a slice, a mask or indices. One that loses its successor becomes STOPPED."""
        chosen = (
            np.arange(*rows.indices(len(self)))
            if isinstance(rows, slice)
            else np.atleast_1d(np.arange(len(self))[rows])
        )
        columns = spaces.take(self.columns(), chosen)
        parted = np.diff(chosen, append=-1) != 1
        columns["endings"][parted & self.continues[chosen]] = Ending.STOPPED
        columns["episodes"] += np.cumsum(np.diff(chosen, prepend=-1) < 1) * self.n_episodes
        return Transitions(**columns, **self.description())

    def replace(self, **changes: object) -> "Transitions":
        """A batch with these arguments of the constructor changed."""
        arguments: Arguments = self.columns() | self.description() | changes
        return Transitions(**arguments)

    @staticmethod
    def concatenate(batches: Sequence["Transitions"]) -> "Transitions":
        """The rows of several batches, in order. An episode that was split between two is whole again."""
        return batches[0] if len(batches) == 1 else Transitions(**rearranging.joined(batches))

    def in_order(self) -> "Transitions":
        """Interleaved or shuffled rows joined into trajectories. Rows that are in order stay as they are."""
        arguments = rearranging.ordered(self)
        return self if arguments is None else Transitions(**arguments)

    def save(self, path: storage.FilePath) -> None:
        """Write to exactly `path`: a table for `read_log` if it ends in .parquet, .csv or .tsv, or else a
        .npz that `gym_lstd.load` reads too."""
        if tabular.table_suffix(path):
            tabular.write(self, path)
        else:
            storage.save(self, path)

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas DataFrame with one row per step, which `read_log` reads back."""
        if not find_spec("pandas"):
            raise UnsupportedError("to_frame needs pandas. Install it, or save the log as Parquet or CSV.")
        return tabular.as_arrow(self).to_pandas()
