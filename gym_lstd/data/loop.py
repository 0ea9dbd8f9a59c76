"""The one loop that steps environments, single or vector, and cuts their steps into episodes."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import isfinite
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from gym_lstd import spaces
from gym_lstd.data.episodes import Episode
from gym_lstd.data.stepping import Advance
from gym_lstd.data.tape import Outcome, Tape
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import Actor
from gym_lstd.transitions.infos import Info

_STEPS_PER_REPORT = 256
_UNFINISHED = Outcome(False, False, {})


class Order(NamedTuple):
    """An episode to play: from `seed`, or on from the last one's randomness, for `limit` steps at most.

    Attributes:
        must_end: whether the limit is only a guard against an episode without end.
        options: those of `reset`.
    """

    seed: int | None
    limit: int
    must_end: bool = False
    options: Info | None = None


Orders: TypeAlias = Generator[Order, int, None]
"""A lane's orders, which lanes may share. It is sent the length of each episode that the lane ends."""


@dataclass
class Played:
    """Episodes by the number of their order, and the exception that ended play early, if one did.

    After an exception, those that were in progress are among them as far as they got.
    """

    episodes: dict[int, Episode] = field(default_factory=dict)
    error: BaseException | None = None

    def add(self, other: "Played", first: int) -> None:
        """Take in what came of the orders from number `first` on."""
        self.episodes |= {first + number: episode for number, episode in other.episodes.items()}
        self.error = self.error or other.error

    def in_order(self) -> list[Episode]:
        return [self.episodes[number] for number in sorted(self.episodes)]

    @property
    def is_interrupted(self) -> bool:
        """Whether the error is Ctrl-C or the like, which no one is to blame for."""
        return not isinstance(self.error, Exception | None)

    def raise_interrupt(self) -> None:
        if self.is_interrupted:
            self.raise_error()

    def raise_error(self) -> None:
        if self.error is not None:
            raise self.error


class Lanes(Protocol):
    """Environments side by side, each of which plays one episode after another and writes to `tape`."""

    tape: Tape
    seeds_each: bool

    def is_ready(self, lane: int) -> bool:
        """Whether the lane can begin an episode before the next step."""

    def begin(self, orders: Mapping[int, Order], time: int) -> None:
        """Write the first observations of these lanes. It is called after every ending, even with none."""

    def stepper(self, actor: Actor, lanes: Sequence[int]) -> Callable[[int], bool]:
        """A function that takes these lanes' step at a time, and says whether any episode has ended."""

    def ended(self) -> Sequence[int]:
        """The lanes whose episodes ended at the last step."""

    def outcome(self, lane: int) -> Outcome: ...


class _Running(NamedTuple):
    number: int
    order: Order
    first: int


def in_turn(orders: Iterable[Order]) -> Orders:
    """Orders that do not depend on how long the episodes last."""
    for order in orders:  # noqa: UP028  (`yield from` would pass the lengths on)
        yield order


def play(lanes: Lanes, actor: Actor, orders: Sequence[Orders], advance: Advance = bool) -> Played:
    """Play each lane's orders, which are numbered as they begin. No exception escapes, not even Ctrl-C."""
    tape, played, numbers = lanes.tape, Played(), count()
    running: dict[int, _Running] = {}
    deadlines: dict[int, int] = {}
    waiting: dict[int, int | None] = dict.fromkeys(range(len(orders)))  # with their last episodes' lengths
    time, step = 0, None

    def cut(lane: int, outcome: Outcome) -> None:
        number, order, first = running.pop(lane)
        if time > first:
            seed = order.seed if lanes.seeds_each else None
            episode = tape.episode(lane, first, time, outcome, seed)
            if fault := _first_fault(episode):
                n_sound, field_name = fault
                episode = tape.episode(lane, first, first + n_sound, _UNFINISHED, seed)
                played.error = played.error or _not_finite(field_name, seed)
            if len(episode):
                played.episodes[number] = episode
            if order.must_end and episode.stopped and len(episode) == order.limit:
                played.error = played.error or _endless(order.limit)

    try:
        while True:
            starting = {}
            for lane in [lane for lane in waiting if lanes.is_ready(lane)]:
                length = waiting.pop(lane)
                try:
                    starting[lane] = next(orders[lane]) if length is None else orders[lane].send(length)
                except StopIteration:
                    step = None
            if not (starting or running or waiting):
                return played
            lanes.begin(starting, time)
            for lane, order in starting.items():
                actor.begin(lane, order.seed)
                running[lane], deadlines[lane] = _Running(next(numbers), order, time), time + order.limit
                if tape.infos is not None:
                    tape.infos[lane] = []
            if time == tape.room:
                oldest = min((one.first for one in running.values()), default=time)
                tape.make_room(oldest)
                running = {lane: one._replace(first=one.first - oldest) for lane, one in running.items()}
                deadlines = {lane: deadline - oldest for lane, deadline in deadlines.items()}
                time, step = time - oldest, None
            step = step or lanes.stepper(actor, sorted(running))

            earlier, due = time, min(deadlines.values(), default=-1)
            stop = time + 1 if waiting else min(due, tape.room, time + _STEPS_PER_REPORT)
            while time < stop:
                any_ended = step(time)
                time += 1
                if any_ended:
                    break
            advance((time - earlier) * len(running))

            over = [lane for lane in lanes.ended() if lane in running]
            if time == due:
                over = sorted({*over, *(lane for lane, deadline in deadlines.items() if deadline == time)})
            for lane in over:
                waiting[lane] = time - running[lane].first
                del deadlines[lane]
                cut(lane, lanes.outcome(lane))
            played.raise_error()
    except BaseException as error:  # users' code can raise anything, and what is finished must be kept
        played.error = error
        for lane in list(running):
            cut(lane, _UNFINISHED)
        return played


def _first_fault(episode: Episode) -> tuple[int, str] | None:
    """The number of steps before the first that holds NaN or infinity, and the field that holds it."""
    for array in (episode.rewards, *spaces.leaves(episode.observations), *spaces.leaves(episode.actions)):
        if array.dtype.kind == "f" and not isfinite(
            np.vdot(array, array)
        ):  # the quickest test of a whole array
            break
    else:
        return None
    faults = [
        (max(int(np.argwhere(~np.isfinite(array))[0, 0]) - (name == "observations"), 0), name)
        for name in ("actions", "observations", "rewards")
        for array in spaces.leaves(getattr(episode, name))
        if array.dtype.kind == "f" and not np.isfinite(array).all()
    ]
    return min(faults, default=None)


def _not_finite(name: str, seed: int | None) -> InvalidInputError:
    culprit, which = "policy" if name == "actions" else "environment", f" (seed {seed})" * (seed is not None)
    return InvalidInputError(f"The {name} of an episode{which} hold NaN or infinity. Repair the {culprit}.")


def _endless(limit: int) -> UnsupportedError:
    return UnsupportedError(
        f"An episode has not ended after {limit:,} steps. Pass a horizon, or give the environment a time "
        "limit."
    )
