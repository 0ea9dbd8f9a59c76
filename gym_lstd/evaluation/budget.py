"""How much to play."""

import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import as_count, as_numbers
from gym_lstd.data.buffer import MAX_ROWS
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.fitting.fit import FEWEST_STEPS

DEFAULT_STEPS = 10_000
MOST_STEPS_FOR_PRECISION = 1_000_000
_MOST_EPISODES = 10_000_000
_LARGEST_SEED = 2**56 - 1


@dataclass(frozen=True)
class Budget:
    """The arguments of `evaluate` that say when to stop. None stands for one that was not given."""

    n_steps: int | None = None
    precision: float | None = None
    n_episodes: int | None = None
    seeds: list[int] | None = None

    @classmethod
    def of(
        cls, n_steps: int | None, precision: float | None, n_episodes: int | None, seeds: ArrayLike | None
    ) -> "Budget":
        if precision is not None and not (isinstance(precision, numbers.Real) and float(precision) > 0):
            raise InvalidInputError(
                f"precision is {precision!r}. Pass the widest interval that will do, above 0."
            )
        listed = None if seeds is None else _checked_seeds(seeds)
        count = None if n_episodes is None else as_count(n_episodes, "n_episodes", maximum=_MOST_EPISODES)
        if listed and count not in (None, len(listed)):
            raise InvalidInputError(
                f"n_episodes is {count:,}, but there are {len(listed):,} seeds. Each is one episode, so "
                "leave n_episodes out."
            )
        if (listed or count) and (n_steps is not None or precision is not None):
            raise InvalidInputError(
                "n_episodes and seeds say how much to play, as do n_steps and precision. Pass only one kind."
            )
        return cls(n_steps, precision, count, listed)

    @property
    def steps(self) -> int:
        """The steps to play, or the cap on them."""
        default = DEFAULT_STEPS if self.precision is None else MOST_STEPS_FOR_PRECISION
        return as_count(default if self.n_steps is None else self.n_steps, "n_steps", FEWEST_STEPS, MAX_ROWS)

    def require_none(self, n_rows: int) -> None:
        if self not in (Budget(), Budget(n_rows)):
            raise InvalidInputError(
                "n_steps and precision apply to an environment, as do n_episodes and seeds. Leave them out, "
                "and slice logged data instead."
            )


def _checked_seeds(seeds: ArrayLike) -> list[int]:
    array = as_numbers(seeds, "seeds")
    if array.ndim == 0 or not 0 < array.size <= _MOST_EPISODES:
        raise InvalidInputError(
            f"seeds is {seeds!r:.60}. Pass one for each episode, such as range(100); a single number goes in "
            "seed=."
        )
    listed = [as_count(seed, "A seed", 0, _LARGEST_SEED) for seed in np.ravel(array).tolist()]
    if len(set(listed)) < len(listed):
        raise InvalidInputError(
            "seeds holds one twice, which would count one episode as two. Pass distinct seeds."
        )
    return listed
