"""A vector environment as the lanes of the loop, in whichever way it resets its members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.loop import Order
from gym_lstd.data.monitors import RewardTap, game_ender, totals_so_far
from gym_lstd.data.stepping import Vector, as_mask, mask_in, members_have, reports_duration, spaces_of
from gym_lstd.data.tape import Outcome, Tape
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Actor
from gym_lstd.spaces import Batch
from gym_lstd.transitions.infos import LARGEST_KEPT, Info, copied

_TELLING_STARTS = 3


def seeds_each_member(env: Vector) -> bool:
    """Whether `reset` takes a seed for each member."""
    core = env.unwrapped
    return isinstance(core, SyncVectorEnv | AsyncVectorEnv) or getattr(core, "seeds_each_member", False)


def member_info(infos: Any, member: int) -> Info:
    """One member's part of a vector environment's info."""
    if "member_infos" in infos:  # a Stable-Baselines3 VecEnv keeps them apart
        infos = infos["member_infos"]
    if not isinstance(infos, dict):
        return dict(infos[member])
    return {
        key: member_info(value, member) if isinstance(value, dict) else value[member]
        for key, value in infos.items()
        if not (key.startswith("_") and key[1:] in infos)
        and (f"_{key}" not in infos or infos[f"_{key}"][member])
    }


def _autoreset_mode(env: Vector) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        raise UnsupportedError(
            "The vector environment does not say how it resets. Set env.metadata['autoreset_mode'] "
            "to a gymnasium.vector.AutoresetMode."
        )
    # Vector environments of one class share a metadata dict, so their own attribute is the safer word.
    mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", env.metadata["autoreset_mode"]))
    if mode is AutoresetMode.NEXT_STEP and not getattr(env.unwrapped, "shared_memory", True):
        raise UnsupportedError(
            "AsyncVectorEnv(shared_memory=False) can hide a reset among its steps in next-step mode. "
            "Use shared memory, or another autoreset mode."
        )
    return mode


class VectorLanes:
    """The members of a vector environment from one reset on. All take every step, wanted or not.

    The first `width` members are the lanes, and the first orders seed them. The others are twins of the very
    first, and copy its actions. Only the first seed counts unless `seeds_each`.

    Args:
        monitored: keep each step's info, and ask the members' monitors for the totals of episodes that we
            stop.
        reseed: seeds all that `reset` does not.
        tap: gives each step's rewards, in place of those that the environment returns.

    Attributes:
        twins_differ: whether the last member, as a twin, has strayed from the first lane's first episode.
    """

    def __init__(
        self,
        env: Vector,
        width: int,
        *,
        masked: bool,
        monitored: bool,
        reseed: Callable[[int], None],
        tap: RewardTap | None = None,
    ) -> None:
        self.env, self.width, self.seeds_each = env, width, seeds_each_member(env)
        self.tape = Tape(*spaces_of(env), env.num_envs, timed=reports_duration(env), with_infos=monitored)
        self._monitored = monitored
        self.twins_differ = False
        self._mode, self._masked, self._reseed, self._tap = _autoreset_mode(env), masked, reseed, tap
        self._leaders = np.where(np.arange(env.num_envs) < width, np.arange(env.num_envs), 0)
        self._terminated = self._truncated = np.zeros(env.num_envs, np.bool_)
        self._watches_twins = width < env.num_envs
        self._has_begun = False
        self._done: list[int] = []
        self._overwritten: set[bytes] | None = set()

    def is_ready(self, lane: int) -> bool:
        return self._mode is not AutoresetMode.NEXT_STEP or lane not in self._done

    def begin(self, orders: Mapping[int, Order], time: int) -> None:
        if not self._has_begun:
            self._reset([order.seed or 0 for order in orders.values()])
        elif not self._done or self._mode is AutoresetMode.NEXT_STEP:
            return
        elif self._mode is AutoresetMode.DISABLED:
            self._current, self._infos = self.env.reset(
                options={"reset_mask": self._terminated | self._truncated}
            )
        spaces.row_writer(self.tape.observations)(time, self._current)
        if self._masked:
            self._write_masks(time, self._done or range(self.env.num_envs))

    def _reset(self, seeds: Sequence[int]) -> None:
        game_ender(self.env)()
        self._reseed(seeds[0])
        each = [seeds[leader] for leader in self._leaders]
        listed = self.seeds_each and each != list(range(seeds[0], seeds[0] + self.env.num_envs))
        self._current, self._infos = self.env.reset(seed=each if listed else seeds[0])  # type: ignore[arg-type]
        self._asks_masks = self._masked and members_have(self.env, "action_masks")
        self._has_begun = True

    def stepper(self, actor: Actor, lanes: Sequence[int]) -> Callable[[int], bool]:
        tape, asked = self.tape, list(range(self.width))
        write_observations, write_actions = map(spaces.row_writer, (tape.observations, tape.actions))

        def step(time: int) -> bool:
            actions = tape.ask(actor, time, asked)
            if self.width < self.env.num_envs:
                actions = spaces.take(actions, self._leaders)
            write_actions(time, actions)
            self._current, rewards, self._terminated, self._truncated, self._infos = self.env.step(actions)
            write_observations(time + 1, self._current)
            tape.rewards[time] = self._tap.rewards if self._tap else rewards
            self._done = (self._terminated | self._truncated).nonzero()[0].tolist()
            if tape.masks is not None:
                self._write_masks(time + 1, range(self.env.num_envs))
            if self._done:
                self._record_endings(time + 1)
            if tape.durations is not None or tape.infos is not None:
                self._record_infos(time)
            if self._watches_twins:
                self._compare_twins(time)
            return bool(self._done)

        return step

    def ended(self) -> Sequence[int]:
        return self._done

    def outcome(self, lane: int) -> Outcome:
        info = copied(self._step_info(lane)) if self._infos else {}
        if self._monitored and not self._tap and lane not in self._done:
            info |= totals_so_far(self.env, lane)
        return Outcome(bool(self._terminated[lane]), bool(self._truncated[lane]), info)

    def _step_info(self, member: int) -> Info:
        """The info that the member's step gave, and not a reset that followed it."""
        set_apart = "final_info" in self._infos and member in self._done
        return member_info(self._infos["final_info"] if set_apart else self._infos, member)

    def _record_infos(self, time: int) -> None:
        for lane in range(self.width):
            info = self._step_info(lane)
            if self.tape.infos is not None:
                self.tape.infos[lane].append(copied(info, LARGEST_KEPT))
            if self.tape.durations is not None:
                self.tape.durations[time, lane] = info.get("duration", 1)

    def _write_masks(self, time: int, members: Sequence[int]) -> None:
        asked = self.env.unwrapped.call("action_masks") if self._asks_masks else None  # type: ignore[attr-defined]
        for member in members:
            mask: BoolArray | None = as_mask(asked[member]) if asked else None
            if mask is None:
                mask = mask_in(member_info(self._infos, member), spaces.take(self._current, member))
            self.tape.write_masks(time, member, mask)

    def _record_endings(self, time: int) -> None:
        for member in self._done:
            if self._mode is AutoresetMode.SAME_STEP:
                last = self._infos["final_obs"][member]
                spaces.row_writer(self.tape.observations)((time, member), last)
                if self.tape.masks is not None:
                    self.tape.write_masks(time, member, mask_in(self._step_info(member), last))
                if self._overwritten is not None and not self._terminated[member]:
                    self._note_if_overwritten(time, member, self._overwritten)
            if self.tape.masks is not None and self._terminated[member]:
                self.tape.write_masks(time, member, None)

    def _note_if_overwritten(self, time: int, member: int, starts: set[bytes]) -> None:
        last, following = (
            spaces.take(self.tape.observations, (time, [member])),
            spaces.take(self._current, [member]),
        )
        starts.add(_as_bytes(last))
        self._overwritten = starts if spaces.equal_rows(last, following)[0] else None

    def _compare_twins(self, time: int) -> None:
        first, twin = (spaces.take(self.tape.observations, (time + 1, member)) for member in (0, -1))
        rewards = self.tape.rewards[time]
        self.twins_differ = bool(rewards[0] != rewards[-1]) or _as_bytes(first) != _as_bytes(twin)
        self._watches_twins = not (self.twins_differ or 0 in self._done)

    def require_true_endings(self) -> None:
        """Refuse last observations that were overwritten by the reset that followed them.

        The sign is that episodes always stop exactly where the next begins, although they begin in many
        places.
        """
        if len(self._overwritten or ()) >= _TELLING_STARTS:
            raise UnsupportedError(
                "The environment reuses one observation array, so each reset overwrites the episode's last "
                "observation in same-step mode. Return a copy from step, or use another autoreset mode."
            )


def _as_bytes(batch: Batch) -> bytes:
    return b"".join(array.tobytes() for array in spaces.leaves(batch))
