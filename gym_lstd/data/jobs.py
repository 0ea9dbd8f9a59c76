"""Seeded episodes of one policy, in a form that can be sent to a worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gym_lstd.data.lanes import Lane
from gym_lstd.data.loop import Order, Played, in_turn
from gym_lstd.data.pool import Pool
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.stepping import Advance
from gym_lstd.policies import Policy, own_stream, seeded_global_random
from gym_lstd.policies.base import WatchedActor


@dataclass(frozen=True)
class Job:
    """How groups of episodes are played. An episode owes nothing to those of other groups.

    Attributes:
        width: how many of a group are played at once.
        watch: called before each step, as for rendering.
    """

    policy: Policy
    width: int
    watch: Callable[[], object] | None = None

    def play_afresh(self, recipe: EnvRecipe, monitored: bool, groups: Sequence[list[Order]]) -> Played:
        try:
            with Pool(recipe, monitored=monitored) as pool:
                return self.play(pool, groups)
        except Exception as error:  # raised in a worker, it would cancel the tasks of other policies
            return Played(error=error)

    def play(self, pool: Pool, groups: Sequence[list[Order]], advance: Advance = bool) -> Played:
        if groups and self.width == 1 and not pool.vector:
            groups = [list(chain(*groups))]  # played one by one, episodes can share an actor
        played, first = Played(), 0
        with seeded_global_random(np.random.default_rng(0), self.policy.generators()) as reseed:
            for group in groups:
                played.add(self._play_group(pool, group, reseed, advance), first)
                first += len(group)
                if played.error:
                    break
        return played

    def _play_group(
        self, pool: Pool, orders: list[Order], reseed: Callable[[int], None], advance: Advance
    ) -> Played:
        seeds = [order.seed or 0 for order in orders[: self.width]]
        actor = self.policy.actor(pool.observation_space, own_stream(*seeds), len(seeds))
        if self.watch:
            actor = WatchedActor(actor, pool.observation_space, self.watch)
        if pool.vector:
            reseed(seeds[0])

        def before(lane: Lane, order: Order) -> None:
            reseed(order.seed or 0)
            if isinstance(pool.source, EnvRecipe) and pool.source.can_outrun and pool.time_limit:
                lifted = order.limit > pool.time_limit and not order.must_end
                lane.set_time_limit(order.limit + 1 if lifted else pool.time_limit)

        return pool.play(actor, [in_turn(orders)] * len(seeds), self.policy.needs_masks, advance, before)
