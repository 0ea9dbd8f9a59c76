"""A large batch as shards small enough to turn into feature matrices."""

import numpy as np

from gym_lstd.checks import IntArray
from gym_lstd.transitions import Transitions

SHARD_ROWS = 50_000
_BLOCK_ROWS = 1000


def deal(batch: Transitions, rng: np.random.Generator) -> list[IntArray]:
    """The rows of each shard. Episodes are dealt at random, so that every shard is typical of the batch."""
    n_shards = -(-len(batch) // SHARD_ROWS)
    if n_shards == 1:
        return [np.arange(len(batch))]
    blocks = np.cumsum(batch.positions()[0] % _BLOCK_ROWS == 0) - 1
    shards = (rng.permutation(blocks[-1] + 1) % n_shards)[blocks]
    return np.split(np.argsort(shards, kind="stable"), np.bincount(shards).cumsum()[:-1])
