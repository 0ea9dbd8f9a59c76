"""Go against an opponent of your choice."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import BoolArray, IntArray, as_count
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Policy, PolicyLike, sample_actions
from gym_lstd.spaces import Batch
from gym_lstd_envs.finite import RENDER_MODES, Action, checked_render_mode
from gym_lstd_envs.go.board import BLACK, WHITE
from gym_lstd_envs.go.game import Game
from gym_lstd_envs.go.observation import LEGAL, observation_space, observe

_COLOURS = {"black": [BLACK], "white": [WHITE], "random": [BLACK, WHITE]}
_MOVES_PER_POINT = 4
_CELL = 33
_WOOD, _LINE, _MARK = (222, 184, 110), (70, 50, 20), (210, 50, 40)
_STONES = {BLACK: (20, 20, 20), WHITE: (245, 245, 245)}


class _RandomLegalMove(Policy):
    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> IntArray:
        legal = np.asarray(observations)[..., LEGAL].reshape(len(observations), -1)
        return sample_actions(np.column_stack([legal, np.ones(len(legal))]), rng)


class GoEnv(gymnasium.Env[Any, Any]):
    """Go with captures, no suicide, positional superko and area scoring. A step is a move and the reply.

    ## Action Space
    `Discrete(size * size + 1)`: `row * size + column` from the top left, and then the pass.
    `info["action_mask"]` and `action_masks()` give the legal ones.

    ## Observation Space
    `Box` of shape `(size, size, 7)`, from the agent's side: its stones, the opponent's stones, the legal
    points, the last move, the move before it, whether the last move was a pass, and the komi in the agent's
    favour divided by the number of points.

    ## Rewards
    1 for a win, -1 for a loss, and otherwise 0.

    ## Starting State
    The empty board, or the opponent's first move if the agent is White.

    ## Episode End
    After two passes in a row or 4 moves a point, the board is scored with every stone alive, and
    `info["score"]` is the agent's margin. An illegal move loses at once, and sets `info["illegal_move"]`.

    ## Arguments
    - `size`: 2 to 19.
    - `komi`: the points added to White's area.
    - `opponent`: "random" for uniform legal actions; any policy, which sees the board from its own side; or
      "self", where the agent moves for both sides in turn and each reward is that of the side that moved.
    - `colour`: the agent's, as "black", "white" or "random".
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        size: int = 9,
        komi: float = 7.5,
        opponent: PolicyLike = "random",
        colour: str = "black",
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(colour, str) or colour not in _COLOURS:
            raise InvalidInputError(f"colour is {colour!r}. Pass one of {list(_COLOURS)}.")
        self.render_mode = checked_render_mode(render_mode)
        self.game = Game(size, komi)
        self.observation_space = observation_space(self.game)
        self.action_space = gymnasium.spaces.Discrete(self.game.pass_action + 1)
        self._colours, self._colour, self._ended = _COLOURS[colour], BLACK, False
        self.set_opponent(opponent)

    def set_opponent(self, opponent: PolicyLike) -> None:
        """Replace the opponent, as the `opponent` argument would, from its next move on."""
        self._opponent: Policy | None
        if opponent is not None and not isinstance(opponent, str):
            self._opponent = resolve(opponent, self)[0]
        elif opponent in ("random", "self"):
            self._opponent = _RandomLegalMove() if opponent == "random" else None
        else:
            raise InvalidInputError(
                f"opponent is {opponent!r}. Pass 'random', 'self' or a policy, such as a GoPlayer."
            )

    def action_masks(self) -> BoolArray:
        """Which actions are legal, under the name that MaskablePPO looks for."""
        return self.game.legal_actions()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        self.game, self._ended = Game(self.game.size, self.game.komi), False
        self._colour = BLACK if self._opponent is None else int(self.np_random.choice(self._colours))
        if self._colour == WHITE:
            self._reply()
        return self._observe()

    def step(self, action: Action) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gymnasium.error.ResetNeeded("The game is over. Call reset to start another.")
        ending: dict[str, Any] = {}
        reward = 0.0
        if not self._try(action, "action"):
            reward, ending = -1.0, {"illegal_move": True}
        elif not self._finished and not self._reply():
            reward, ending = 1.0, {"illegal_move": True}
        elif self._finished:
            margin = self.game.score() * (1 if self._colour == BLACK else -1)
            reward, ending = float(np.sign(margin)), {"score": margin}
        self._ended = bool(ending)
        if self._opponent is None:
            self._colour = self.game.to_play
        observation, info = self._observe()
        return observation, reward, self._ended, False, info | ending

    @property
    def _finished(self) -> bool:
        return self.game.over or len(self.game.moves) >= _MOVES_PER_POINT * self.game.size**2

    def _try(self, action: Action, name: str) -> bool:
        """Play the action if it is legal, and say whether it was."""
        action = np.asarray(action).item() if np.size(action) == 1 else action
        action = as_count(action, name, minimum=0, maximum=self.game.pass_action)
        try:
            self.game.play(action)
        except InvalidInputError:
            return False
        return True

    def _reply(self) -> bool:
        if self._opponent is None:
            return True
        view = observe(self.game, self.game.to_play)
        return self._try(
            np.asarray(self._opponent.act(view[None], self.np_random))[0], "The opponent's action"
        )

    def _observe(self) -> tuple[NDArray[np.float32], dict[str, Any]]:
        observation = observe(self.game, self._colour)
        # Discrete.sample takes its mask as int8.
        return observation, {"action_mask": np.append(observation[..., LEGAL], 1).astype(np.int8)}

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return _draw(self.game)
        return str(self.game) if self.render_mode == "ansi" else None


def _draw(game: Game) -> NDArray[np.uint8]:
    middle = _CELL // 2
    image = np.full((game.size * _CELL, game.size * _CELL, 3), _WOOD, dtype=np.uint8)
    image[middle::_CELL, middle:-middle] = image[middle:-middle, middle::_CELL] = _LINE
    radius = np.hypot(*(np.indices((_CELL, _CELL)) - middle))
    for colour, paint in _STONES.items():
        image[np.kron(game.stones == colour, radius < middle - 0.5)] = paint
    last = game.points[:-1] == game.boards["last"]
    image[np.kron(last.reshape(game.size, game.size), radius < 4)] = _MARK
    return image
