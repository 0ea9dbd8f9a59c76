"""Single environments as the lanes of the loop."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from operator import call

from gymnasium.wrappers import TimeLimit

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.loop import Order
from gym_lstd.data.monitors import game_ender
from gym_lstd.data.stepping import SingleEnv, as_mask, layers, mask_in, reports_duration
from gym_lstd.data.tape import Outcome, Tape
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Actor
from gym_lstd.spaces import Item
from gym_lstd.transitions.infos import LARGEST_KEPT, Info, copied


class Lane:
    """A single environment, and what its last reset or step gave.

    Args:
        reseed: seeds the generators that the environment keeps to itself.

    Attributes:
        mask: the legal actions at the observation, if they are read.
    """

    observation: Item
    info: Info

    def __init__(self, env: SingleEnv, reseed: Callable[[int], None]) -> None:
        self.env, self._reseed = env, reseed
        self.mask: BoolArray | None = None
        self.terminated = self.truncated = False
        method = env.has_wrapper_attr("action_masks") and env.get_wrapper_attr("action_masks")
        self._mask_method = method if callable(method) else None
        self._clock = next((layer for layer in layers(env) if isinstance(layer, TimeLimit)), None)
        self._end_game = game_ender(env)

    def set_time_limit(self, steps: int) -> None:
        """Only for an environment that we made."""
        if self._clock:
            self._clock._max_episode_steps = steps

    def reset(self, seed: int | None, masked: bool, options: Info | None = None) -> None:
        if seed is not None:
            self._end_game()
            self._reseed(seed)
        given = {} if options is None else {"options": options}
        self.observation, self.info = self.env.reset(seed=seed, **given)
        self.terminated = self.truncated = False
        self.mask = self._read_mask() if masked else None

    def recorder(self, tape: Tape, place: int) -> Callable[[Item, int], bool]:
        """A function that takes an action at a time, records the step, and says if it was the last."""
        write_observation, write_action = (
            spaces.row_writer(spaces.take(column, (slice(None), place)))
            for column in (tape.observations, tape.actions)
        )
        step, rewards = self.env.step, tape.rewards[:, place]
        reads_info = tape.durations is not None or tape.infos is not None

        def record(action: Item, time: int) -> bool:
            try:
                write_action(time, action)
            except (TypeError, ValueError, LookupError) as error:
                raise InvalidInputError(
                    f"The policy returned {action!r}. Return one action of {self.env.action_space}."
                ) from error
            self.observation, reward, self.terminated, self.truncated, self.info = step(action)
            write_observation(time + 1, self.observation)
            rewards[time] = float(reward)
            if reads_info or self.mask is not None:
                self._record_info(tape, place, time)
            return self.terminated or self.truncated

        return record

    def _record_info(self, tape: Tape, place: int, time: int) -> None:
        if tape.infos is not None:
            tape.infos[place].append(copied(self.info, LARGEST_KEPT) if self.info else {})
        if tape.durations is not None:
            tape.durations[time, place] = self.info["duration"]
        if self.mask is not None:
            self.mask = None if self.terminated else self._read_mask()
            tape.write_masks(time + 1, place, self.mask)

    def _read_mask(self) -> BoolArray | None:
        return as_mask(self._mask_method()) if self._mask_method else mask_in(self.info, self.observation)


class SingleLanes:
    """Single environments, stepped in turn. Only those with an episode in progress take a step.

    Args:
        masked: whether to read the legal actions, where the environments give them.
        before: called with a lane and its order, before the reset.
    """

    seeds_each = True

    def __init__(
        self,
        lanes: Sequence[Lane],
        *,
        masked: bool,
        with_infos: bool,
        before: Callable[[Lane, Order], None] = lambda lane, order: None,
    ) -> None:
        self._lanes, self._masked, self._before = lanes, masked, before
        env = lanes[0].env
        self.tape = Tape(
            env.observation_space,
            env.action_space,
            len(lanes),
            timed=reports_duration(env),
            with_infos=with_infos,
        )

    def is_ready(self, lane: int) -> bool:
        return True

    def begin(self, orders: Mapping[int, Order], time: int) -> None:
        for place, order in orders.items():
            self._before(lane := self._lanes[place], order)
            lane.reset(order.seed, self._masked, order.options)
            spaces.row_writer(self.tape.observations)((time, place), lane.observation)
            if self._masked:
                self.tape.write_masks(time, place, lane.mask)

    def stepper(self, actor: Actor, lanes: Sequence[int]) -> Callable[[int], bool]:
        tape, masked = self.tape, actor.policy.needs_masks
        recorders = [self._lanes[place].recorder(tape, place) for place in lanes]
        if len(self._lanes) == 1:
            lane, record, act = self._lanes[0], recorders[0], actor.act_on_one
            return lambda time: record(act(lane.observation, lane.mask if masked else None), time)

        def step(time: int) -> bool:
            actions = spaces.iterate(tape.ask(actor, time, lanes))
            return sum(map(call, recorders, actions, repeat(time))) > 0

        return step

    def ended(self) -> Sequence[int]:
        return [place for place, lane in enumerate(self._lanes) if lane.terminated or lane.truncated]

    def outcome(self, lane: int) -> Outcome:
        last = self._lanes[lane]
        return Outcome(bool(last.terminated), bool(last.truncated), copied(last.info))
