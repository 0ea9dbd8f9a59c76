"""Telling whether a policy's action depends on anything but the observation and chance."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies.base import Policy
from gym_lstd.policies.randomness import seeded_global_random
from gym_lstd.policies.snapshot import Snapshot
from gym_lstd.spaces import Batch, Item, Space

_STRETCHES, _STRETCH_ROWS = 12, 128  # enough to see a held action through luck that cannot be seeded
_SIGNIFICANT = 6.0  # standard errors


class Log(Protocol):
    """What is read of `Transitions`."""

    @property
    def observations(self) -> Batch: ...

    @property
    def masks(self) -> BoolArray | None: ...

    @property
    def next_masks(self) -> BoolArray | None: ...


def require_memoryless(policy: Policy, log: Log, rng: np.random.Generator) -> None:
    """Refuse, by name, a policy that cannot be asked for its action in the states of `log`."""
    if policy.needs_masks and (log.masks is None or log.next_masks is None):
        raise UnsupportedError(
            f"The policy ({policy.description}) acts on action masks, and the log has none. Give the log "
            "masks and next_masks, as collect does, or pass the environment."
        )
    n = spaces.batch_length(log.observations)
    firsts = np.linspace(0, max(n - _STRETCH_ROWS, 0), _STRETCHES).astype(int)
    rows = (firsts[:, np.newaxis] + np.arange(_STRETCH_ROWS)).ravel() % n
    masks = log.masks[rows] if policy.needs_masks and log.masks is not None else None
    if policy.remembers(spaces.take(log.observations, rows), masks, rng):
        raise UnsupportedError(
            f"The policy ({policy.description}) has memory: it is recurrent or keeps state between calls, so "
            "a log does not tell how it would act. Pass the environment, or put what it remembers into the "
            "observations."
        )


def shows_memory(
    act: Callable[[Item, BoolArray | None], Item],
    action_space: Space,
    snapshot: Snapshot,
    observations: Batch,
    masks: BoolArray | None,
    rng: np.random.Generator,
) -> bool:
    """Whether `act` answers the same observations differently in another order, with the same luck."""
    n = spaces.batch_length(observations)
    seeds = rng.integers(2**32, size=n).tolist()

    with seeded_global_random(rng, snapshot.generators) as reseed:

        def answers(rows: Iterable[int]) -> FloatArray:
            actions = spaces.empty_batch(action_space, n)
            write = spaces.row_writer(actions)
            for row in rows:
                reseed(seeds[row])
                observation = next(spaces.iterate(spaces.take(observations, [row])))
                write(row, act(observation, None if masks is None else masks[row]))
            return np.hstack([part.reshape(n, -1) for part in spaces.leaves(actions)]).astype(np.float64)

        in_order = answers(range(n))
        if not snapshot.changed() and np.array_equal(in_order, answers(reversed(range(n)))):
            return False
        snapshot.restore()
        repeatable = np.array_equal(in_order, answers(range(n)), equal_nan=True)
        snapshot.restore()
        order = rng.permutation(n)
        shuffled = answers(order.tolist())
        if repeatable:
            return not np.allclose(in_order, shuffled, rtol=1e-6, atol=1e-9, equal_nan=True)
    # Some luck or state is out of reach. Luck alone leaves no pattern in the differences.
    differences = (shuffled - in_order)[order]
    before = np.hstack([part.reshape(n, -1)[:, :32] for part in spaces.leaves(observations)])[order]
    return _correlated(differences[1:], np.hstack([differences, in_order[order], before])[:-1])


def _correlated(effects: FloatArray, causes: FloatArray) -> bool:
    """Whether a column of `effects`, which has mean zero by itself, moves with one of `causes`."""
    if len(effects) < 2:
        return False
    causes = causes - causes.mean(axis=0)
    return bool((np.abs(effects.T @ causes) > _SIGNIFICANT * np.sqrt(effects.T**2 @ causes**2)).any())
