"""A fair sample of a stream, of a size that fits in memory."""

from collections.abc import Iterable, Iterator
from copy import copy

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions

_MOST_ROWS = 1_000_000
_MOST_BYTES = 50_000_000  # of observations
_FEWEST_ROWS = 20_000
_BLOCK_ROWS = 10_000


def most_rows(space: Space) -> int:
    """How many rows with such observations are held at once."""
    row_bytes = sum(array.nbytes for array in spaces.leaves(spaces.empty_batch(space, 1)))
    return int(np.clip(_MOST_BYTES // row_bytes, _FEWEST_ROWS, _MOST_ROWS))


def shard_rows(space: Space) -> int:
    """How many rows of a stream are scored together."""
    return max(most_rows(space) // 5, _FEWEST_ROWS)


def in_shards(batches: Iterable[Transitions]) -> Iterator[Transitions]:
    """Batches of whole episodes, joined into shards."""
    waiting: list[Transitions] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= shard_rows(batch.observation_space):
            whole, waiting = Transitions.concatenate(waiting), []
            yield whole
    if waiting:
        yield Transitions.concatenate(waiting)


class Reservoir:
    """All the rows of a stream while they fit, and then a uniform sample of its episodes."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._parts: list[tuple[Transitions, IntArray, FloatArray]] = []
        self._threshold = np.inf
        self.n_rows = 0

    def add(self, batch: Transitions, units: IntArray) -> None:
        """Offer a batch whose rows are in order and belong to these units."""
        blocks = np.cumsum(batch.positions()[0] % _BLOCK_ROWS == 0) - 1
        self._parts = [*self._parts, (batch, units, self._rng.random(blocks[-1] + 1)[blocks])]
        self.n_rows += len(batch)
        keys, most = np.concatenate([keys for *_, keys in self._parts]), most_rows(batch.observation_space)
        if len(keys) > most:
            self._threshold = min(self._threshold, float(np.partition(keys, most)[most]))
        self._parts = [
            (batch, units, keys) if kept.all() else (batch[kept], units[kept], keys[kept])
            for batch, units, keys in self._parts
            if (kept := keys < self._threshold).any()
        ]

    def fork(self) -> "Reservoir":
        """A copy that can be added to on its own."""
        twin = copy(self)
        twin._rng = np.random.default_rng(self.n_rows)
        return twin

    def contents(self) -> tuple[Transitions, IntArray]:
        if len(self._parts) > 1:
            batches, units, keys = zip(*self._parts, strict=True)
            self._parts = [(Transitions.concatenate(batches), np.concatenate(units), np.concatenate(keys))]
        return self._parts[0][:2]
