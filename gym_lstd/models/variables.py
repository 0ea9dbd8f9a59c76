"""Observations and actions as the variables of the sparse dictionary."""

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.models.columns import as_matrix, like, limits
from gym_lstd.models.labels import Packing
from gym_lstd.models.rules import fit_to_hold_draws
from gym_lstd.models.sparse.search import Grid
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_CLOSE = 0.6  # a correlation
_SMOOTH = 8  # distinct values
_MOST_COMPARED, _SAMPLE = 64, 2000


class Variables:
    """A row for each column of the state and of the action, and for some contrasts. A category is one column.

    A contrast is the difference of two columns that move together, such as a price and a rival's. What
    happens often turns on it, and a log shows so little of it that products of the two would not find that.

    Attributes:
        n_states: how many of the variables are the state's. The actions come next.
        ordered: which of them have an order.
        low, high: the limits of the state's.
    """

    def __init__(self, log: Transitions) -> None:
        now, later = as_matrix(log.observations), as_matrix(log.next_observations)
        self.packing = packing = Packing(np.vstack([now, later[log.next_known & ~log.terminated]]))
        self._example = spaces.map_batch(fit_to_hold_draws, log.observations, log.next_observations)
        self.low, self.high = (side[packing.firsts] for side in limits(log.observation_space)[:2])
        self.n_states, width = len(packing.firsts), len(limits(log.action_space)[0])
        self.actions = range(self.n_states, self.n_states + width)
        self._contrasts = np.zeros((0, 3))
        plain, ordered = (
            self(*spaces.take((log.observations, log.actions), slice(None, None, 1 + len(log) // _SAMPLE))),
            np.append(~packing.merged, np.ones(width, np.bool_)),
        )
        self._contrasts = _contrasts(plain, ordered)
        self.ordered: BoolArray = np.append(ordered, np.ones(len(self._contrasts), np.bool_))

    def states(self, observations: Batch) -> FloatArray:
        return self.packing.pack(as_matrix(observations)).T

    def observations(self, states: FloatArray) -> Batch:
        return like(self.packing.unpack(states.T), self._example)

    def __call__(self, observations: Batch, actions: Batch) -> FloatArray:
        states, count = self.states(observations), self.actions.stop
        values = np.empty((count + len(self._contrasts), states.shape[1]))
        values[: self.n_states], values[self.n_states : count] = states, as_matrix(actions).T
        for row, (first, second, slope) in enumerate(self._contrasts.tolist(), count):
            values[row] = values[int(first)] - slope * values[int(second)]
        return values

    def grid(self, values: FloatArray) -> Grid:
        """Of the variables, and of any numbers in rows after theirs."""
        return Grid.of(values, self.ordered, self.actions)

    def states_behind(self, variables: set[int]) -> set[int]:
        """The state's variables that these are, or are contrasts of."""
        pairs = [
            self._contrasts[one - self.actions.stop, :2]
            for one in variables
            if self.actions.stop <= one < len(self.ordered)
        ]
        return {int(one) for one in variables.union(*pairs) if one < self.n_states}


def _contrasts(values: FloatArray, ordered: BoolArray) -> FloatArray:
    """Rows of two variables and a slope. Each is set against the first and the closest of those before it."""
    smooth = [
        place
        for place in np.flatnonzero(ordered)[-_MOST_COMPARED:]
        if len(np.unique(values[place])) > _SMOOTH
    ]
    covariances, found = np.atleast_2d(np.cov(values[smooth])) if smooth else np.zeros((0, 0)), []
    sizes = np.sqrt(np.diag(covariances))
    for own in range(1, len(smooth)):
        closeness = np.abs(covariances[own, :own]) / sizes[own] / sizes[:own]
        close = np.flatnonzero((closeness > _CLOSE) & (closeness < 1 - 1e-5))
        for other in {*close[:1], *close[np.argsort(-closeness[close])[:1]]}:
            slope = covariances[own, other] / sizes[other] ** 2
            found.append((smooth[own], smooth[other], np.sign(slope) if 0.5 < abs(slope) < 2 else slope))
    return np.array(found).reshape(-1, 3)
