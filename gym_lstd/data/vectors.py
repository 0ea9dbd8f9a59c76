"""The loop that steps a vector environment, in whichever way it resets its members."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.episodes import Episode, endings_of
from gym_lstd.data.lanes import copied
from gym_lstd.data.monitors import game_ender
from gym_lstd.data.stepping import (
    Advance,
    Info,
    Vector,
    as_mask,
    call_members,
    mask_in,
    reports_duration,
    spaces_of,
    time_limit_of,
)
from gym_lstd.errors import UnsupportedError
from gym_lstd.policies import Actor
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_STEPS_PER_REPORT = 1000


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


class VectorRun:
    """The steps of a vector environment since one reset, by time and member.

    Its first members are used, one for each seed. The others are twins of the very first, and copy its
    actions. Only the first seed counts unless `seeds_each_member`.

    Attributes:
        current, masks: each member's observation, and its legal actions if they are read.
    """

    def __init__(self, env: Vector, seeds: Sequence[int], masked: bool) -> None:
        self.env, self.mode, self.seeds = env, _autoreset_mode(env), seeds
        self.width = len(seeds)
        self._leaders = np.where(np.arange(env.num_envs) < self.width, np.arange(env.num_envs), 0)
        game_ender(env)()
        each = [seeds[leader] for leader in self._leaders]
        listed = seeds_each_member(env) and each != list(range(seeds[0], seeds[0] + env.num_envs))
        self.current, infos = env.reset(seed=each if listed else seeds[0])  # type: ignore[arg-type]
        self._asks_masks = masked and call_members(env, "action_masks") is not None
        self.masks = self._read_masks(infos) if masked else None

    def starts(self) -> tuple[Batch, BoolArray | None]:
        used = np.arange(self.width)
        return spaces.take(self.current, used), None if self.masks is None else self.masks[used]

    def episodes(self, actor: Actor, limits: Sequence[int], advance: Advance) -> list[Episode]:
        """The first episode of each member. Taking those that finish first would favour short ones."""
        self._prepare(actor, room=min(max(limits), 256), seeds=self.seeds)
        episodes: dict[int, Episode] = {}
        while len(episodes) < self.width:
            done, infos = self._step(actor)
            advance(self.width - len(episodes))
            for member, limit in enumerate(limits):
                if member not in episodes and (done[member] or self._time == limit):
                    episodes[member] = self._episode(member, self._step_info(infos, member, done), actor)
        self._require_true_endings()
        return [episodes[member] for member in range(self.width)]

    def transitions(self, actor: Actor, n_steps: int, advance: Advance) -> Transitions:
        """Exactly `n_steps` steps: the rows of each member in turn."""
        # In next-step mode up to every other step is a reset. Pages never written cost no memory.
        self._prepare(actor, room=2 * (n_steps // self.width + 1), seeds=[None] * self.width)
        collected = resetting = reported = 0
        while collected < n_steps:
            done, _ = self._step(actor)
            collected += self.width - resetting
            resetting = (
                int(np.count_nonzero(done[: self.width])) if self.mode is AutoresetMode.NEXT_STEP else 0
            )
            if collected - reported >= _STEPS_PER_REPORT:
                advance(collected - reported)
                reported = collected
        self._require_true_endings()

        real = np.ones((self._time, self.width), dtype=np.bool_)
        if self.mode is AutoresetMode.NEXT_STEP:
            real[1:] = ~self._done()[:-1, : self.width]
        real &= real.cumsum().reshape(real.shape) <= n_steps
        members, times = np.nonzero(real.T)
        rows = spaces.take(self._columns, (times, members))
        ended, cut = rows["terminated"], rows.pop("truncated")
        last = np.append(members[1:] != members[:-1], True)
        return Transitions(
            **rows,
            truncated=cut | (last & ~ended),
            endings=endings_of(ended, cut, last),
            starts=np.append(True, (ended | cut | last)[:-1]),
            observation_space=self.env.single_observation_space,
            action_space=self.env.single_action_space,
            time_limit=time_limit_of(self.env),
        )

    def _prepare(self, actor: Actor, room: int, seeds: Sequence[int | None]) -> None:
        observation_space, action_space = spaces_of(self.env)
        shape = (room + 1, self.env.num_envs)
        self._columns = {
            "observations": spaces.empty_batch(observation_space, *shape),
            "next_observations": spaces.empty_batch(observation_space, *shape),
            "actions": spaces.empty_batch(action_space, *shape),
            "rewards": np.empty(shape),
            "terminated": np.empty(shape, np.bool_),
            "truncated": np.empty(shape, np.bool_),
        }
        if reports_duration(self.env):
            self._columns["durations"] = np.empty(shape)
        if self.masks is not None:
            for name in ("masks", "next_masks"):
                self._columns[name] = np.empty((*shape, self.masks.shape[1]), np.bool_)
        self._write = {name: spaces.row_writer(column) for name, column in self._columns.items()}
        self._time, self._lanes = 0, list(range(self.width))
        self._resetting = np.zeros(self.env.num_envs, dtype=np.bool_)
        self._write["observations"](0, self.current)
        for lane, seed in enumerate(seeds):
            actor.begin(lane, seed)

    def _step(self, actor: Actor) -> tuple[BoolArray, Info]:
        time = self._time
        if time + 1 == len(self._columns["rewards"]):
            self._columns = spaces.with_room(self._columns, 2 * (time + 1))
            self._write = {name: spaces.row_writer(column) for name, column in self._columns.items()}
        write, actions = self._write, self._choose(actor)
        write["actions"](time, actions)
        self.current, rewards, ended, cut, infos = self.env.step(actions)
        write["next_observations"](time, self.current)
        write["rewards"](time, rewards)
        write["terminated"](time, ended)
        write["truncated"](time, cut)
        done = ended | cut
        any_done = np.count_nonzero(done)
        if any_done and self.mode is AutoresetMode.SAME_STEP:
            for member in np.flatnonzero(done):
                write["next_observations"]((time, member), infos["final_obs"][member])
        if "durations" in write:
            members = range(self.env.num_envs)
            write["durations"](time, [self._step_info(infos, i, done).get("duration", 1) for i in members])
        if self.masks is not None:
            self._record_masks(infos, ended, done)
        if any_done and self.mode is AutoresetMode.DISABLED:
            self.current, reset_infos = self.env.reset(options={"reset_mask": done.copy()})
            if self.masks is not None:
                self.masks = self._read_masks(reset_infos, otherwise=self.masks)
        if actor.width == 1 or actor.policy.has_memory:
            beginning = self._resetting if self.mode is AutoresetMode.NEXT_STEP else done
            for lane in np.flatnonzero(beginning[: self.width]).tolist():
                actor.begin(lane, None)
        self._resetting, self._time = done, time + 1
        write["observations"](self._time, self.current)
        return done, infos

    def _choose(self, actor: Actor) -> Batch:
        masks = self.masks if actor.policy.needs_masks else None
        if self.width == self.env.num_envs:
            return actor.act(self._lanes, self.current, masks)
        observations = spaces.take(self.current, self._lanes)
        actions = actor.act(self._lanes, observations, None if masks is None else masks[: self.width])
        return spaces.take(actions, self._leaders)

    def _step_info(self, infos: Info, member: int, done: BoolArray) -> Info:
        """The info that the member's step gave, and not a reset that followed it."""
        set_apart = done[member] and "final_info" in infos
        return member_info(infos["final_info"] if set_apart else infos, member)

    def _read_masks(self, infos: Info, otherwise: BoolArray | None = None) -> BoolArray | None:
        if self._asks_masks:
            return np.array([as_mask(flags) for flags in self.env.unwrapped.call("action_masks")])  # type: ignore[attr-defined]
        found = [
            mask_in(member_info(infos, member), observation)
            for member, observation in enumerate(spaces.iterate(self.current))
        ]
        if otherwise is None:
            return None if any(mask is None for mask in found) else np.array(found)
        return np.array([old if new is None else new for new, old in zip(found, otherwise, strict=True)])

    def _record_masks(self, infos: Info, terminated: BoolArray, done: BoolArray) -> None:
        assert self.masks is not None
        self._write["masks"](self._time, self.masks)
        self.masks = self._read_masks(infos, otherwise=np.ones_like(self.masks))
        following = self._columns["next_masks"][self._time]
        following[:] = self.masks
        for member in np.flatnonzero(done if self.mode is AutoresetMode.SAME_STEP else []).tolist():
            last = mask_in(self._step_info(infos, member, done), infos["final_obs"][member])
            following[member] = True if last is None else last
        following[terminated] = True

    def _episode(self, member: int, info: Info, actor: Actor) -> Episode:
        rows = spaces.take(self._columns, (np.arange(self._time), member))

        def with_last(name: str) -> Batch:
            return spaces.concatenate([rows[name], spaces.take(rows[f"next_{name}"], slice(-1, None))])

        return Episode(
            observations=with_last("observations"),
            actions=rows["actions"],
            rewards=rows["rewards"],
            terminated=bool(rows["terminated"][-1]),
            truncated=bool(rows["truncated"][-1]),
            info=copied(info),
            seed=self.seeds[member] if seeds_each_member(self.env) else None,
            masks=with_last("masks") if "masks" in rows else None,
            durations=rows.get("durations"),
            noise=actor.noise(member, self._time),
        )

    def _done(self) -> BoolArray:
        return np.asarray((self._columns["terminated"] | self._columns["truncated"])[: self._time])

    def _require_true_endings(self) -> None:
        """Refuse last observations that were overwritten by the reset that followed them.

        The sign is that episodes always stop exactly where the next begins, although they begin in many
        places.
        """
        if self.mode is not AutoresetMode.SAME_STEP:
            return
        times, members = np.nonzero(self._done() & ~self._columns["terminated"][: self._time])
        following = spaces.take(self._columns["observations"], (times + 1, members))
        last = spaces.take(self._columns["next_observations"], (times, members))
        if len(times) and spaces.equal_rows(last, following).all() and spaces.label_rows(following).max() > 1:
            raise UnsupportedError(
                "The environment reuses one observation array, so each reset overwrites the episode's last "
                "observation in same-step mode. Return a copy from step, or use another autoreset mode."
            )
