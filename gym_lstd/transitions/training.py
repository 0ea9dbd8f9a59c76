"""Which logged rows a policy was learned from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.policies import Policy
from gym_lstd.transitions.batch import Transitions

Learn: TypeAlias = Callable[[Transitions], Policy]

_RUN, _MOST_MARKS = 64, 256
_LITTLE = 0.05  # of a log's rows


@dataclass(frozen=True, eq=False)
class Training:
    """Enough to know those rows again, and nothing from which they could be read.

    Attributes:
        marks: hashes of some runs of rows, evenly spaced.
        held_out: a bit for each row, set if the learning left it out.
        learn: learns in the same way from another log. It is not saved, so a loaded policy has the default
            way.
    """

    n_rows: int
    marks: IntArray
    held_out: NDArray[np.uint8]
    learn: Learn | None = field(default=None, compare=False)

    @classmethod
    def of(cls, log: Transitions, held_out: BoolArray | None, learn: Learn) -> "Training":
        return cls(
            len(log),
            _spaced(_run_hashes(log)),
            np.packbits(np.zeros(0, np.bool_) if held_out is None else held_out),
            learn,
        )

    def held_out_rows(self, log: Transitions) -> BoolArray | None:
        """Those that the learning left out, if it left any and this is the very log."""
        if not (
            len(self.held_out)
            and len(log) == self.n_rows
            and np.array_equal(_spaced(_run_hashes(log)), self.marks)
        ):
            return None
        return np.unpackbits(self.held_out, count=len(log)).astype(np.bool_)

    def share_of(self, log: Transitions) -> float:
        """About what share of a log's rows the policy was learned from, or 0 if that is next to none."""
        share = float(np.isin(self.marks, _run_hashes(log)).mean() * self.n_rows / len(log))
        return min(share, 1.0) if share > _LITTLE else 0.0


def training_of(policy: Policy) -> Training | None:
    """That of a policy which knows it."""
    training = getattr(policy, "training", None)
    return training if isinstance(training, Training) else None


def _spaced(hashes: IntArray) -> IntArray:
    return hashes[:: 1 + len(hashes) // _MOST_MARKS]


def _run_hashes(log: Transitions) -> IntArray:
    """One for the run that begins at each row. Single rows and short episodes also repeat by chance."""
    rng, hashes = np.random.default_rng(0), np.zeros(len(log), np.int64)
    for array in spaces.leaves((log.rewards, log.actions, log.observations)):
        for column in array.reshape(len(log), -1).T[:4]:
            # In single precision, which a text file keeps.
            hashes = hashes * 1_000_003 + (column.astype(np.float32) + 0).view(np.int32)
    factors = rng.integers(2**62, size=min(_RUN, len(log))) * 2 + 1
    return np.asarray(np.correlate(hashes ^ (hashes >> 23), factors))
