"""The four rooms of Sutton, Precup and Singh (1999), with their eight hallway options."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from scipy import ndimage

from gym_lstd.checks import BoolArray, FloatArray, IntArray, as_gamma
from gym_lstd.errors import InvalidInputError
from gym_lstd.mdp import FiniteMDP
from gym_lstd_envs.finite import RENDER_MODES, Action, checked_render_mode, draw_row, first_state

_MAP = """
#############
#.....#.....#
#.....#.....#
#...........#
#.....#.....#
#.....#.....#
##.####.....#
#.....###.###
#.....#.....#
#.....#.....#
#...........#
#.....#.....#
#############
"""
_FREE = np.array([[mark == "." for mark in row] for row in _MAP.split()])
CELLS: list[tuple[int, int]] = [(row, column) for row, column in np.argwhere(_FREE).tolist()]
HALLWAYS = ((3, 6), (7, 9), (10, 6), (6, 2))  # clockwise
UP, RIGHT, DOWN, LEFT, CLOCKWISE, ANTICLOCKWISE = range(6)

_STATE_OF = {cell: state for state, cell in enumerate(CELLS)}
_NEIGHBORS = np.array(
    [
        [_STATE_OF.get(cell, state) for cell in ((r - 1, c), (r, c + 1), (r + 1, c), (r, c - 1))]
        for state, (r, c) in enumerate(CELLS)
    ]
)
_SLIPS = np.where(np.eye(4, dtype=np.bool_), 2 / 3, 1 / 9)  # by intended and actual move
_NEGLIGIBLE = 1e-13  # the chance of an option's lasting longer than its model allows


@dataclass(frozen=True)
class HallwayOption:
    """Head for one of a room's two hallways, until outside the room. The arrays are by state."""

    target: tuple[int, int]
    initiation: BoolArray  # the room and its other hallway
    room: BoolArray
    moves: IntArray


class FourRoomsEnv(gymnasium.Env[Any, Any]):
    """A 13 x 13 grid of four rooms, joined by hallways at (3, 6), (7, 9), (10, 6) and (6, 2).

    ## Action Space
    `Discrete(4)`: up, right, down, left. The intended move happens with probability 2/3, and each other
    with 1/9. A move into a wall stays in place.

    With `options=True` it is `Discrete(6)`. Two of the eight `hallway_options` can start in each cell, so
    action 4 runs the one that leads clockwise and action 5 the other. `info["duration"]` gives the steps
    taken, and the reward is discounted over them by `gamma`.

    ## Observation Space
    `Discrete(104)`: the index of the free cell, row by row. `cells[index]` is its (row, column).

    ## Rewards
    1 for any action taken in the `goal`, and otherwise 0.

    ## Starting State
    Uniform, or the index in `reset(options={"state": index})`.

    ## Episode End
    It terminates with the reward. `FourRooms-v0` is truncated after 1,000 actions.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 8, "reports_duration": True}  # noqa: RUF012
    cells = CELLS

    def __init__(
        self,
        goal: tuple[int, int] = (7, 9),
        options: bool = False,
        gamma: float = 0.9,
        render_mode: str | None = None,
    ) -> None:
        self._goal = self.state_of(goal)
        self.gamma = as_gamma(gamma)
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = gymnasium.spaces.Discrete(len(CELLS))
        self._n_actions = 6 if options else 4
        self.action_space = gymnasium.spaces.Discrete(self._n_actions)
        self._state = 0

    @staticmethod
    def state_of(cell: Sequence[int]) -> int:
        """The observation of a (row, column)."""
        try:
            row, column = cell
            return _STATE_OF[row, column]
        except (KeyError, TypeError, ValueError):
            raise InvalidInputError(
                f"{cell!r} is not a free cell. Pass a (row, column) such as (7, 9)."
            ) from None

    @cached_property
    def hallway_options(self) -> list[HallwayOption]:
        """The four options that lead clockwise, and then the four that lead back."""
        ways = list(zip(np.roll(HALLWAYS, 1, axis=0).tolist(), map(list, HALLWAYS), strict=True))
        return [_hallway_option(*way) for way in ways + [way[::-1] for way in ways]]

    @cached_property
    def model(self) -> FiniteMDP:
        """The exact model, options included."""
        table: list[list[Any]] = [
            [[(p, reached, 0.0, False) for p, reached in zip(slips, ends, strict=True)] for slips in _SLIPS]
            for ends in _NEIGHBORS
        ]
        table[self._goal] = [[(1.0, self._goal, 1.0, True)]] * 4
        for state, row in enumerate(table):
            row += [
                self._outcomes(state, self._option(state, action)) for action in range(4, self._n_actions)
            ]
        return FiniteMDP(table)

    def _option(self, state: int, action: int) -> HallwayOption:
        options = self.hallway_options[:4] if action == CLOCKWISE else self.hallway_options[4:]
        return next(option for option in options if option.initiation[state])

    def _outcomes(self, state: int, option: HallwayOption) -> list[tuple[float, int, float, bool, int]]:
        """Where and when an option ends, found by pushing the distribution of the state forward."""
        running: FloatArray = np.eye(1, len(CELLS), state)[0]
        outcomes, steps = [], 0
        while running.sum() > _NEGLIGIBLE:
            steps += 1
            if running[self._goal]:
                outcomes.append((running[self._goal], self._goal, self.gamma ** (steps - 1), True, steps))
                running[self._goal] = 0
            flows = running[:, None] * _SLIPS[option.moves]
            arrived = np.bincount(_NEIGHBORS.ravel(), flows.ravel(), len(CELLS)).astype(np.float64)
            outcomes += [
                (arrived[end], int(end), 0.0, False, steps) for end in np.flatnonzero(arrived * ~option.room)
            ]
            running = arrived * option.room
        return outcomes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = first_state(options, len(CELLS), self.np_random)
        return self._state, {}

    def step(self, action: Action) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in range(self._n_actions):
            raise InvalidInputError(
                f"action is {action!r}. Pass a whole number from 0 to {self._n_actions - 1}."
            )
        option = None if action < CLOCKWISE else self._option(self._state, int(action))
        steps = 1
        while self._state != self._goal:
            move = int(action if option is None else option.moves[self._state])
            # Of nine equal chances, six keep the move and three turn it.
            turn = max(int(9 * self.np_random.random()) - 5, 0)
            self._state = int(_NEIGHBORS[self._state, (move + turn) % 4])
            if option is None or not option.room[self._state]:
                return self._state, 0.0, False, False, {"duration": steps}
            steps += 1
        return self._state, self.gamma ** (steps - 1), True, False, {"duration": steps}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        (row, column), goals = CELLS[self._state], np.zeros(_FREE.shape)
        goals[CELLS[self._goal]] = 1
        rows: list[Any] = [
            draw_row(self.render_mode, column if r == row else -1, goals[r]) for r in range(len(goals))
        ]
        if self.render_mode == "ansi":
            return "\n".join(map("".join, np.where(_FREE, list(map(list, rows)), "#")))
        image = np.concatenate(rows)
        side = len(image) // len(rows)
        image[~_FREE.repeat(side, axis=0).repeat(side, axis=1)] = 70
        return image


def _hallway_option(entrance: list[int], target: list[int]) -> HallwayOption:
    source, goal = (FourRoomsEnv.state_of(cell) for cell in (entrance, target))
    inside = _FREE.copy()
    inside[tuple(np.transpose(HALLWAYS))] = False
    labels = ndimage.label(inside)[0][_FREE]
    room = labels == max(set(labels[_NEIGHBORS[source]]) & set(labels[_NEIGHBORS[goal]]))
    # The policy is optimal for a reward of 1 at the target and 0 at the other hallway.
    values = (np.arange(len(CELLS)) == goal).astype(np.float64)
    for _ in range(200):
        worth = 0.9 * values[_NEIGHBORS] @ _SLIPS
        values[room] = worth.max(axis=1)[room]
    return HallwayOption(CELLS[goal], room | (np.arange(len(CELLS)) == source), room, worth.argmax(axis=1))
