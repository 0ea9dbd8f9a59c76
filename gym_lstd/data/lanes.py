"""The loop that plays episodes in single environments, several at once if the policy acts on batches."""

from collections.abc import Callable, Generator, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.episodes import Episode
from gym_lstd.data.monitors import game_ender
from gym_lstd.data.stepping import Advance, Info, SingleEnv, as_mask, layers, mask_in, reports_duration
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Actor
from gym_lstd.spaces import Item

_BLOCK = 256  # steps between checks for room, and between reports of progress
_MUTABLE = (np.ndarray, list, set)
_FINISHED = object()


class Order(NamedTuple):
    """An episode to play: from `seed`, or on from the last one's randomness, for `limit` steps at most."""

    seed: int | None
    limit: int


class Lane:
    """A single environment, and room for the episode that it is playing.

    Attributes:
        n_steps: the steps of its finished episodes.
        mask: the legal actions at the current observation, if they are read.
    """

    def __init__(self, env: SingleEnv) -> None:
        self.env = env
        self.n_steps = 0
        self.mask: BoolArray | None = None
        method = env.has_wrapper_attr("action_masks") and env.get_wrapper_attr("action_masks")
        self._mask_method = method if callable(method) else None
        self._clock = next((layer for layer in layers(env) if isinstance(layer, TimeLimit)), None)
        self._end_game = game_ender(env)
        self._timed = reports_duration(env)
        self._rows = (spaces.empty_batch(env.observation_space, 0), spaces.empty_batch(env.action_space, 0))
        self._room = 0
        self._grow(_BLOCK + 1)

    def set_time_limit(self, steps: int) -> None:
        """Only for an environment that we made."""
        if self._clock:
            self._clock._max_episode_steps = steps

    def reset(self, seed: int | None, masked: bool) -> Item:
        if seed is not None:
            self._end_game()
        observation, info = self.env.reset(seed=seed)
        self.mask = self._read_mask(info, observation) if masked else None
        return observation

    def play(self, order: Order, masked: bool, advance: Advance) -> Generator[Item, Item, dict[str, Any]]:
        """Yield each observation and be sent its action. Return the fields of the `Episode`."""
        observation = self.reset(order.seed, masked)
        rewards: list[float] = []
        durations: list[float] | None = [] if self._timed else None
        masks = None if self.mask is None else [self.mask]
        step, pay = self.env.step, rewards.append
        self._write_observation(0, observation)
        terminated = truncated = False
        for first in range(0, order.limit, _BLOCK):
            if first + _BLOCK >= self._room:
                self._grow(2 * self._room)
            write_observation, write_action = self._write_observation, self._write_action
            for row in range(first, min(first + _BLOCK, order.limit)):
                action = yield observation
                try:
                    write_action(row, action)
                except (TypeError, ValueError, LookupError) as error:
                    raise InvalidInputError(
                        f"The policy returned {action!r}. Return one action of {self.env.action_space}."
                    ) from error
                observation, reward, terminated, truncated, info = step(action)
                write_observation(row + 1, observation)
                pay(float(reward))
                if durations is not None:
                    durations.append(info["duration"])
                if masks is not None:
                    # An environment need not say what is legal once nothing is.
                    self.mask = None if terminated else self._read_mask(info, observation)
                    masks.append(np.ones_like(masks[0]) if self.mask is None else self.mask)
                if terminated or truncated:
                    break
            advance(row + 1 - first)
            if terminated or truncated:
                break
        n = len(rewards)
        self.n_steps += n
        return {
            "observations": spaces.map_batch(lambda rows: rows[: n + 1].copy(), self._rows[0]),
            "actions": spaces.map_batch(lambda rows: rows[:n].copy(), self._rows[1]),
            "rewards": np.array(rewards),
            "terminated": bool(terminated),
            "truncated": bool(truncated),
            "info": copied(info),
            "seed": order.seed,
            "masks": None if masks is None else np.array(masks),
            "durations": None if durations is None else np.array(durations, dtype=np.float64),
        }

    def _read_mask(self, info: Info, observation: Item) -> BoolArray | None:
        return as_mask(self._mask_method()) if self._mask_method else mask_in(info, observation)

    def _grow(self, room: int) -> None:
        self._room, self._rows = room, spaces.with_room(self._rows, room)
        self._write_observation, self._write_action = map(spaces.row_writer, self._rows)


def copied(info: Info) -> dict[str, object]:
    """An info that later steps cannot change. Objects other than containers and arrays are shared."""
    return {
        key: copied(value)
        if isinstance(value, dict)
        else copy(value)
        if isinstance(value, _MUTABLE)
        else value
        for key, value in info.items()
    }


@dataclass
class Playing:
    """How lanes play.

    Attributes:
        masked: whether to read the legal actions, where the environment gives them.
        before: called with a lane and its order, before the reset.
        after: called with each episode as it ends.
    """

    actor: Actor
    masked: bool
    advance: Advance
    before: Callable[[Lane, Order], None] = lambda lane, order: None
    after: Callable[[Episode], object] = id

    def run(self, lanes: Sequence[Lane], orders: Sequence[Iterable[Order]]) -> list[Episode]:
        """Play each lane's orders, which lanes may share. The episodes are in the order that they began."""
        episodes: dict[int, Episode] = {}
        numbers = count()

        def script(place: int, lane: Lane) -> Generator[Item, Item, None]:
            for order in orders[place]:
                number = next(numbers)
                self.before(lane, order)
                self.actor.begin(place, order.seed)
                fields = yield from lane.play(order, self.masked, self.advance)
                noise = self.actor.noise(place, len(fields["rewards"]))
                episodes[number] = Episode(**fields, noise=noise)
                self.after(episodes[number])
            yield _FINISHED

        sends = [script(place, lane).send for place, lane in enumerate(lanes)]
        if len(lanes) == 1:
            self._run_one(lanes[0], sends[0])
        else:
            self._run_together(lanes, sends)
        return [episodes[number] for number in range(len(episodes))]

    def _run_one(self, lane: Lane, send: Callable[[Item], Item]) -> None:
        act, masked = self.actor.act_on_one, self.actor.policy.needs_masks
        observation = send(None)
        while observation is not _FINISHED:
            observation = send(act(observation, lane.mask if masked else None))

    def _run_together(self, lanes: Sequence[Lane], sends: Sequence[Callable[[Item], Item]]) -> None:
        act, masked = self.actor.act, self.actor.policy.needs_masks
        current = spaces.empty_batch(lanes[0].env.observation_space, len(lanes))
        write = spaces.row_writer(current)
        live = list(range(len(lanes)))
        actions: Iterable[Item] = [None] * len(lanes)
        batch = current
        while True:
            going: list[int] = []
            for place, action in zip(live, actions, strict=True):
                observation = sends[place](action)
                if observation is not _FINISHED:
                    write(len(going), observation)
                    going.append(place)
            if not going:
                return
            if len(going) < len(live):
                batch = spaces.take(current, slice(len(going)))
            live = going
            masks = [lanes[place].mask for place in live] if masked else [None]
            known = all(mask is not None for mask in masks)
            # The copy is for policies that return a view of the observations.
            chosen = spaces.map_batch(np.array, act(live, batch, np.array(masks) if known else None))
            actions = spaces.iterate(chosen)
