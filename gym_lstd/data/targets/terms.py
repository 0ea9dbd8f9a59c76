"""Between a log's arrays and the names and labels in which its user thinks."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gym_lstd.data.readers.roles import summarise
from gym_lstd.errors import InvalidInputError
from gym_lstd.spaces import Array, Batch, Item
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.tabular import observed_columns


class Terms:
    """The names and labels of a log. It holds no rows, so a policy that uses it stays small."""

    def __init__(self, log: Transitions) -> None:
        self.names, self.categories, self.action_labels = log.names, log.categories, log.action_labels
        self._unobserved = {*log.extras, *log.roles.values()}
        self._codes = {label: code for code, label in enumerate(log.action_labels or ())}
        self._takes_codes = not all(label.isdigit() for label in self._codes)

    def columns(self, observations: Batch) -> dict[str, Array]:
        return observed_columns(observations, self.names, self.categories)

    def code(self, action: Item | str) -> Item:
        """An action as the log holds it, from its label."""
        if not self._codes:
            return cast(Item, action)  # checked against the space by whoever takes it
        label = str(int(action)) if isinstance(action, float) and action.is_integer() else str(action)
        if label in self._codes:
            return self._codes[label]
        if self._takes_codes and isinstance(action, int | np.integer):
            return action
        raise InvalidInputError(
            f"The target chose {action!r}, which the log never tries. Its actions are "
            f"{summarise(list(self._codes))}. Choose among those."
        )

    def codes(self, actions: NDArray[np.generic]) -> NDArray[np.generic]:
        if not self._codes:
            return actions
        labels, indices = np.unique(actions, return_inverse=True)
        return np.array([self.code(label) for label in labels.tolist()])[indices]

    def missing(self, name: str, observed: Sequence[str]) -> str:
        """The message for a target that reads a column which is not observed."""
        remedy = (
            "If it is known before the action is chosen, name it in read_log's observation=."
            if name in self._unobserved
            else "Use those names."
        )
        return f"The target reads {name!r}, but the observation is {summarise(observed)}. {remedy}"
