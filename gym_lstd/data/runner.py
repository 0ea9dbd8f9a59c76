"""Playing whole episodes, one for each seed."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.data.episodes import Episode
from gym_lstd.data.lanes import Lane, Order, Playing
from gym_lstd.data.pool import Pool
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import Advance, Environment
from gym_lstd.data.vectors import VectorRun
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import Policy, own_stream, seeded_global_random
from gym_lstd.policies.base import WatchedActor
from gym_lstd.progress import progress_bar
from gym_lstd.spaces import Batch

MAX_EPISODE_STEPS = 200_000

# Seeds are cut into groups by their number and limits alone, so the result does not depend on the workers.
_GROUP_STEPS = 16_000
_LARGEST_GROUP = 256
_TASKS_PER_WORKER = 2


class Runner:
    """Plays episodes of a policy, inside a `with` block.

    A seed fixes the environment's randomness and, as far as possible, the policy's. Two policies on the same
    seeds therefore share their luck.

    Args:
        rng: for trying out a policy whose ways are unknown. The episodes depend on their seeds alone.
        n_jobs: joblib workers, for an id.
        monitored: take the rewards and episodes that an SB3 Monitor counts, as `evaluate_policy` does,
            where wrappers outside it clip the rewards or end an episode at each lost life.

    Attributes:
        time_limit: the steps after which the environment truncates an episode, if it says.
        can_outrun: whether episodes can be played past that.
        n_steps: the steps played so far.
        watch: if set, it is called before each step, as for rendering.
    """

    def __init__(
        self,
        source: EnvRecipe | Environment,
        policy: Policy,
        rng: np.random.Generator,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        monitored: bool = False,
    ) -> None:
        self.source, self.policy, self.n_jobs, self.monitored = source, policy, n_jobs, monitored
        self._rng, self._progress = rng, progress
        self._exits = ExitStack()
        self._pool = self._exits.enter_context(Pool(source, monitored=monitored))
        self.observation_space, self.action_space = self._pool.observation_space, self._pool.action_space
        self.time_limit = self._pool.time_limit
        self.can_outrun = isinstance(source, EnvRecipe) and not source.wrappers
        self.n_steps = 0
        self.watch: Callable[[], object] | None = None
        self._width: int | None = None
        self._advance: Advance = bool

    def __enter__(self) -> Self:
        self._advance = self._exits.enter_context(progress_bar("playing steps", None, self._progress)).update
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def with_policy(self, policy: Policy) -> Self:
        """A runner of another policy on the same environments. It lasts as long as this one."""
        other = copy(self)
        other.policy, other.n_steps, other._width = policy, 0, None
        return other

    def starts(self, seeds: ArrayLike) -> Batch:
        """The first observation of each seed's episode, without a step."""
        return self._pool.starts(np.ravel(seeds).tolist())[0]

    def play(self, seeds: ArrayLike, limits: ArrayLike | None = None) -> list[Episode]:
        """One episode for each seed, in order, stopped at its limit if the environment has not ended it.

        A limit above the time limit lifts that, if `can_outrun`. An episode is then `truncated` only if the
        environment cut it for another reason.
        """
        (played,) = play_each([(self, seeds, limits)])
        if isinstance(played, Exception):
            raise played
        return played

    def _plan(self, seeds: ArrayLike, limits: ArrayLike | None) -> tuple["_Job", list[list[Order]]]:
        all_seeds = np.ravel(seeds).tolist()
        all_limits = np.broadcast_to(MAX_EPISODE_STEPS if limits is None else limits, len(all_seeds))
        if (all_limits < 1).any():
            raise InvalidInputError("An episode's limit is below one step. Pass a horizon of at least 1.")
        orders = list(map(Order, all_seeds, all_limits.astype(np.int64).tolist()))
        if self._width is None:
            self._width = self._pool.width(self.policy, self._rng)
        lifts = self.can_outrun and limits is not None
        job = _Job(self.policy, self._width, lifts=lifts, capped=limits is None, watch=self.watch)
        return job, self._grouped(orders, self._width) if orders else []

    def _grouped(self, orders: list[Order], width: int) -> list[list[Order]]:
        size = width
        if not self._pool.vector and width > 1:
            longest = min(max(order.limit for order in orders), self.time_limit or _GROUP_STEPS)
            size = width * max(min(_GROUP_STEPS // longest, _LARGEST_GROUP) // width, 1)
        return [orders[first : first + size] for first in range(0, len(orders), size)]

    def _suits_workers(self) -> bool:
        is_made = isinstance(self.source, EnvRecipe)
        return is_made and not self.policy.carries_state(self._pool.sample(self.policy, self._rng))


def play_each(
    requests: Sequence[tuple[Runner, ArrayLike, ArrayLike | None]],
) -> list[list[Episode] | Exception]:
    """`play` for several runners, which share the workers of the first. An error spoils only its own."""
    n_jobs = requests[0][0].n_jobs
    n_workers = effective_n_jobs(n_jobs)
    parts: list[list[list[Episode] | Exception]] = [[] for _ in requests]
    tasks, owners = [], []
    for place, (runner, seeds, limits) in enumerate(requests):
        try:
            job, groups = runner._plan(seeds, limits)
            if n_workers > 1 and len(groups) * len(requests) > 1 and runner._suits_workers():
                n_tasks = min(len(groups), -(-_TASKS_PER_WORKER * n_workers // len(requests)))
                bounds = np.linspace(0, len(groups), n_tasks + 1).round().astype(int).tolist()
                for first, last in pairwise(bounds):
                    tasks.append(
                        delayed(job.play_afresh)(runner.source, runner.monitored, groups[first:last])
                    )
                    owners.append(place)
            else:
                parts[place].append(job.play(runner._pool, groups, runner._advance))
        except Exception as error:  # users' policies and environments can raise anything
            parts[place].append(error)
    for place, played in zip(
        owners, Parallel(n_jobs, return_as="generator")(tasks) if tasks else (), strict=True
    ):
        parts[place].append(played)
        requests[place][0]._advance(0 if isinstance(played, Exception) else sum(map(len, played)))
    return [_gathered(request[0], played) for request, played in zip(requests, parts, strict=True)]


def _gathered(runner: Runner, parts: Sequence[list[Episode] | Exception]) -> list[Episode] | Exception:
    episodes: list[Episode] = []
    for part in parts:
        if isinstance(part, Exception):
            return part
        episodes += part
    runner.n_steps += sum(map(len, episodes))
    return episodes


@dataclass(frozen=True)
class _Job:
    """What a worker needs to play groups of episodes.

    Attributes:
        lifts: whether a limit above the time limit replaces it.
        capped: whether the limits are only a guard against episodes without end.
    """

    policy: Policy
    width: int
    lifts: bool
    capped: bool
    watch: Callable[[], object] | None

    def play_afresh(
        self, recipe: EnvRecipe, monitored: bool, groups: Sequence[list[Order]]
    ) -> list[Episode] | Exception:
        try:
            with Pool(recipe, monitored=monitored) as pool:
                return self.play(pool, groups, advance=bool)
        except Exception as error:  # raised in a worker, it would cancel the tasks of other policies
            return error

    def play(self, pool: Pool, groups: Sequence[list[Order]], advance: Advance) -> list[Episode]:
        episodes: list[Episode] = []
        with seeded_global_random(np.random.default_rng(0), self.policy.generators()) as reseed:
            # Episodes played one by one owe nothing to their group, and so can share an actor.
            for group in [list(chain(*groups))] if groups and self.width == 1 and not pool.vector else groups:
                episodes += self._play_group(pool, group, reseed, advance)
        return episodes

    def _play_group(
        self, pool: Pool, orders: list[Order], reseed: Callable[[int], None], advance: Advance
    ) -> list[Episode]:
        seeds = [order.seed or 0 for order in orders]
        width, masked = min(self.width, len(orders)), self.policy.needs_masks
        actor = self.policy.actor(pool.observation_space, own_stream(*seeds[:width]), width)
        if self.watch:
            actor = WatchedActor(actor, pool.observation_space, self.watch)
        if pool.vector:
            reseed(seeds[0])
            run = VectorRun(pool.vector, seeds, masked)
            return list(map(self._checked, run.episodes(actor, [order.limit for order in orders], advance)))

        def before(lane: Lane, order: Order) -> None:
            reseed(order.seed or 0)
            if isinstance(pool.source, EnvRecipe) and pool.time_limit:
                lifted = self.lifts and order.limit > pool.time_limit
                lane.set_time_limit(order.limit + 1 if lifted else pool.time_limit)

        playing = Playing(actor, masked, advance, before, after=self._checked)
        return playing.run(pool.lanes(width), [iter(orders)] * width)

    def _checked(self, episode: Episode) -> Episode:
        for name in ("actions", "observations", "rewards"):
            for array in spaces.leaves(getattr(episode, name)):
                if array.dtype.kind == "f" and not np.isfinite(array).all():
                    culprit = "policy" if name == "actions" else "environment"
                    raise InvalidInputError(
                        f"The {name} of an episode (seed {episode.seed}) hold NaN or infinity. "
                        f"Repair the {culprit}."
                    )
        if self.capped and episode.stopped:
            raise UnsupportedError(
                f"An episode has not ended after {MAX_EPISODE_STEPS:,} steps. Pass a horizon, or give the "
                "environment a time limit."
            )
        return episode
