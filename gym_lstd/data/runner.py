"""Playing whole episodes, one for each seed."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike

from gym_lstd.data.episodes import Episode
from gym_lstd.data.jobs import Job
from gym_lstd.data.loop import Order, Played
from gym_lstd.data.monitors import totals_of, with_monitored_total
from gym_lstd.data.pool import Pool
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import Advance, Environment, members_have
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import Policy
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
        source: an environment, or a pool that its owner will close.
        rng: for trying out a policy whose ways are unknown. The episodes depend on their seeds alone.
        n_jobs: joblib workers, for an id.
        monitored: take the rewards and episodes that the environment's monitor counts, as `evaluate_policy`
            does, and keep every step's info.

    Attributes:
        time_limit: the steps after which the environment truncates an episode, if it says.
        can_outrun: whether episodes can be played past that.
        one_copy: if set, all episodes are played one after another in the same environment.
        watch: if set, it is called before each step, as for rendering.
    """

    def __init__(
        self,
        source: EnvRecipe | Environment | Pool,
        policy: Policy,
        rng: np.random.Generator,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        monitored: bool = False,
    ) -> None:
        self.policy, self.n_jobs = policy, n_jobs
        self._rng, self._progress = rng, progress
        self._exits = ExitStack()
        self.pool = (
            source
            if isinstance(source, Pool)
            else self._exits.enter_context(Pool(source, monitored=monitored))
        )
        self.source = self.pool.source
        self.observation_space, self.action_space = self.pool.observation_space, self.pool.action_space
        self.time_limit = self.pool.time_limit
        self.can_outrun = isinstance(self.source, EnvRecipe) and self.source.can_outrun
        self.one_copy = False
        self.watch: Callable[[], object] | None = None
        self._width: int | None = None
        self._advance: Advance = bool
        vector = self.pool.vector
        self._needs_totals = monitored and vector is not None and members_have(vector, "return_rms")

    def __enter__(self) -> Self:
        self._advance = self._exits.enter_context(progress_bar("playing steps", None, self._progress)).update
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def with_policy(self, policy: Policy) -> Self:
        """A runner of another policy on the same environments. It lasts as long as this one."""
        other = copy(self)
        other.policy, other._width = policy, None
        return other

    def starts(self, seeds: ArrayLike) -> Batch:
        """The first observation of each seed's episode, without a step."""
        return self.pool.starts(np.ravel(seeds).tolist())[0]

    def play(self, seeds: ArrayLike, limits: ArrayLike | None = None) -> list[Episode]:
        """One episode for each seed, in order, stopped at its limit if the environment has not ended it.

        A limit above the time limit lifts that, if `can_outrun`. An episode is then `truncated` only if the
        environment cut it for another reason.
        """
        played = self.attempt(seeds, limits)
        played.raise_error()
        return played.in_order()

    def attempt(self, seeds: ArrayLike, limits: ArrayLike | None = None) -> Played:
        """The same, but an exception is handed back beside all that was played before it."""
        return attempt_each([(self, seeds, limits)])[0]

    @property
    def width(self) -> int:
        """How many episodes it plays at once."""
        if self._width is None:
            self._width = self.pool.width(self.policy, self._rng)
        return 1 if self.one_copy else self._width

    @property
    def has_workers(self) -> bool:
        return isinstance(self.source, EnvRecipe) and effective_n_jobs(self.n_jobs) > 1 and not self.one_copy

    def _grouped(self, orders: list[Order]) -> list[list[Order]]:
        size = width = self.width
        if orders and not self.pool.vector and width > 1:
            longest = min(max(order.limit for order in orders), self.time_limit or _GROUP_STEPS)
            size = width * max(min(_GROUP_STEPS // longest, _LARGEST_GROUP) // width, 1)
        return [orders[first : first + size] for first in range(0, len(orders), size)]

    def _suits_workers(self) -> bool:
        return self.has_workers and not self.policy.carries_state(self.pool.sample(self.policy, self._rng))

    def _take_monitored_totals(self, played: Played) -> None:
        if not (self.pool.vector and self.pool.monitored):
            return
        given = played.episodes
        played.episodes = {number: with_monitored_total(episode) for number, episode in given.items()}
        self._needs_totals |= any(played.episodes[number] is not episode for number, episode in given.items())
        if self._needs_totals and not all(map(totals_of, given.values())):
            played.episodes = {number: one for number, one in played.episodes.items() if totals_of(one)}
            played.error = played.error or UnsupportedError(
                "Wrappers inside the vector environment scale its rewards, and no monitor beneath them gave "
                "the true return of every episode. Pass one of its members, or a function that makes one."
            )


def as_orders(seeds: ArrayLike, limits: ArrayLike | None) -> list[Order]:
    all_seeds = np.ravel(seeds).tolist()
    all_limits = np.broadcast_to(MAX_EPISODE_STEPS if limits is None else limits, len(all_seeds))
    if (all_limits < 1).any():
        raise InvalidInputError("An episode's limit is below one step. Pass a horizon of at least 1.")
    pairs = zip(all_seeds, all_limits.astype(np.int64).tolist(), strict=True)
    return [Order(seed, limit, must_end=limits is None) for seed, limit in pairs]


def attempt_each(requests: Sequence[tuple[Runner, ArrayLike, ArrayLike | None]]) -> list[Played]:
    """`attempt` for several runners, which share the workers of the first.

    An error spoils only its own request. Ctrl-C or a dead worker ends all that are not finished.
    """
    n_jobs = requests[0][0].n_jobs
    tasks_each = -(-_TASKS_PER_WORKER * effective_n_jobs(n_jobs) // len(requests))
    results, tasks = [Played() for _ in requests], []
    for place, (runner, seeds, limits) in enumerate(requests):
        try:
            job, groups = (
                Job(runner.policy, runner.width, runner.watch),
                runner._grouped(as_orders(seeds, limits)),
            )
            if len(groups) * len(requests) > 1 and runner._suits_workers():
                bounds = np.linspace(0, len(groups), min(len(groups), tasks_each) + 1).round().astype(int)
                firsts = list(accumulate(map(len, groups), initial=0))
                tasks += [
                    delayed(_task)(
                        place, firsts[low], job, runner.source, runner.pool.monitored, groups[low:high]
                    )
                    for low, high in pairwise(bounds)
                ]
            else:
                results[place] = job.play(runner.pool, groups, runner._advance)
        except BaseException as error:  # users' policies and environments can raise anything
            results[place].error = error
        if results[place].is_interrupted:
            tasks = []
            break
    try:
        for place, first, played in Parallel(n_jobs, return_as="generator_unordered")(tasks) if tasks else ():
            results[place].add(played, first)
            requests[place][0]._advance(sum(map(len, played.episodes.values())))
    except BaseException as error:
        for played, (_, seeds, _) in zip(results, requests, strict=True):
            played.error = error if len(played.episodes) < np.size(seeds) else played.error
    for played, (runner, *_) in zip(results, requests, strict=True):
        runner._take_monitored_totals(played)
    return results


def _task(
    place: int, first: int, job: Job, recipe: EnvRecipe, monitored: bool, groups: Sequence[list[Order]]
) -> tuple[int, int, Played]:
    return place, first, job.play_afresh(recipe, monitored, groups)
