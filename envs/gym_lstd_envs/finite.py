"""What the chain and the two-state problem share: choosing the first state, and drawing a row of states."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import as_count
from gym_lstd.errors import InvalidInputError

RENDER_MODES = ["ansi", "rgb_array"]
_CELL = 24
_PLAIN, _REWARDED, _AGENT = (225, 225, 225), (240, 190, 60), (30, 90, 180)

Action: TypeAlias = int | np.int64


def first_state(options: dict[str, Any] | None, n_states: int, rng: np.random.Generator) -> int:
    """The index in `options["state"]`, or else a uniform draw."""
    if options is None or "state" not in options:
        return int(rng.integers(n_states))
    return as_count(options["state"], 'options["state"]', 0, n_states - 1)


def checked_render_mode(mode: str | None) -> str | None:
    """`mode`, if it is one that `draw_row` knows."""
    if mode is not None and mode not in RENDER_MODES:
        raise InvalidInputError(f"render_mode is {mode!r}. Pass one of {RENDER_MODES}, or None.")
    return mode


def draw_row(mode: str | None, state: int, rewards: NDArray[np.float64]) -> str | NDArray[np.uint8] | None:
    """The states side by side, marking the current one and those with a reward."""
    if mode is None:
        return None
    if mode == "ansi":
        return "".join("A" if i == state else "*" if reward else "." for i, reward in enumerate(rewards))
    cells = np.full((_CELL, len(rewards), _CELL, 3), 255, dtype=np.uint8)
    cells[1:-1, :, 1:-1] = np.where(rewards[:, None, None] != 0, _REWARDED, _PLAIN)
    cells[6:-6, state, 6:-6] = _AGENT
    return cells.reshape(_CELL, -1, 3)
