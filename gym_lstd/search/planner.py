"""UCT as a policy for a Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, Seed, as_count, as_vector
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.mdp import FiniteMDP
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.search.budget import slices
from gym_lstd.search.env_game import WATCHING_WRAPPERS, EnvGame, Snapshot, observation_key
from gym_lstd.search.model_game import ModelGame, model_game, simulate
from gym_lstd.search.tree import new_tree, reserve
from gym_lstd.search.uct import UCT, SearchResult
from gym_lstd.spaces import Batch, Item

_FIRST_NODES = 256  # spares a short search the cost of growing


class UCTPolicy(Policy):
    """Choose each action by a tree search. Call it on an observation, or hand it to `collect`.

    If the observation is the state of a finite model (`unwrapped.model`, or a toy-text `P`) and no wrapper
    changes it, the search is compiled and starts from whatever observation it is given. Otherwise it runs on
    copies of `env` as it stands, so `env` must be the very environment being stepped.

    Args:
        gamma: the discount.
        value: a function from a batch of observations to their values, such as the result of
            `estimate_value`. It is used in place of random rollouts.

    The other arguments are those of `UCT`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        gamma: float,
        n_iterations: int | None = None,
        *,
        seconds: float | None = None,
        value: Callable[[Batch], ArrayLike] | None = None,
        horizon: int | None = None,
        tuned: bool = False,
        exploration: float | None = None,
        seed: Seed = None,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InvalidInputError(
                f"env is a {type(env).__name__}. Pass one environment, from gymnasium.make."
            )
        if not isinstance(env.action_space, Discrete):
            raise UnsupportedError(f"The actions are {env.action_space}. Tree search needs Discrete actions.")
        self.env, self._value = env, value
        self._first_action = int(env.action_space.start)
        self._copies = EnvGame(env, self._first_action, int(env.action_space.n))
        self._uct = UCT(
            self._copies,
            n_iterations,
            seconds=seconds,
            gamma=gamma,
            horizon=horizon,
            tuned=tuned,
            exploration=exploration,
            value=None if value is None else self._value_of_copy,
            seed=seed,
            progress=progress,
        )
        self.gamma = self._uct.gamma
        self._model = self._compiled_model()
        self._last: tuple[bytes, Any] = (b"", None)

    def __call__(self, observation: Item) -> int:
        return self.search(observation).action

    def search(self, observation: Item) -> SearchResult:
        """The visits and mean return of each action at `observation`."""
        return self._search(observation, self._uct.rng)

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return np.array([self._search(item, rng).action for item in spaces.iterate(observations)])

    def _search(self, observation: Item, rng: np.random.Generator) -> SearchResult:
        if self._model is not None:
            return self._search_model(self._model, observation, rng)
        snapshot, key = Snapshot(self.env, rng), observation_key(observation)
        if key != self._last[0] and snapshot.fingerprint == self._last[1]:
            raise UnsupportedError(
                "The observation changed but the environment given to UCTPolicy did not, so another one is "
                "being stepped. Without a finite model the search starts from the state of that environment: "
                "step the same object, and pass it, not its id, to collect."
            )
        self._last = key, snapshot.fingerprint
        own_rng, self._uct.rng = self._uct.rng, rng
        try:
            with seeded_global_random(rng):
                result = self._uct.search(self._copies.root(snapshot))
        finally:
            self._uct.rng = own_rng
        return SearchResult(result.actions + self._first_action, result.visits, result.values)

    def _search_model(self, game: ModelGame, observation: Item, rng: np.random.Generator) -> SearchResult:
        n_states, n_actions = game.legal.shape
        state = as_count(
            as_vector(np.asarray(observation).ravel(), "observation", 1)[0], "observation", 0, n_states - 1
        )
        tree = reserve(new_tree(n_actions, self._uct.horizon), _FIRST_NODES, _FIRST_NODES * n_actions)
        for n in slices(*self._uct.budget, progress=self._uct.progress):
            tree = reserve(tree, n + 1, (n + 1) * n_actions)
            simulate(tree, self._uct.rule, game, state, n, rng)
        return SearchResult.at_root(tree)

    def _compiled_model(self) -> ModelGame | None:
        layer = self.env
        while isinstance(layer, gym.Wrapper) and type(layer) in (wrappers.TimeLimit, *WATCHING_WRAPPERS):
            layer = layer.env
        if isinstance(layer, gym.Wrapper) or not isinstance(layer.observation_space, Discrete):
            return None
        try:
            model = FiniteMDP.from_env(layer)
        except (UnsupportedError, InvalidInputError):
            return None
        if (layer.observation_space, layer.action_space) != (
            Discrete(model.n_states),
            Discrete(model.n_actions),
        ):
            return None
        values = np.empty(0) if self._value is None else self._values(np.arange(model.n_states))
        return model_game(model, self._uct.gamma, values)

    def _value_of_copy(self, _: object) -> float:
        return float(self._values(spaces.as_batch([self._copies.observation], self.env.observation_space))[0])

    def _values(self, observations: Batch) -> FloatArray:
        assert self._value is not None
        values = as_vector(
            self._value(observations), "The result of value", spaces.batch_length(observations)
        )
        return np.array(values)
