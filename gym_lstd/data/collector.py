"""Running a policy to get transitions."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import Seed, as_count, as_generator, as_vector
from gym_lstd.data.buffer import MAX_ROWS
from gym_lstd.data.episodes import to_transitions
from gym_lstd.data.independence import follows_seeds
from gym_lstd.data.inputs import EnvRecipe, SourceLike, StatisticsLike, resolve, source_spaces
from gym_lstd.data.loop import Order, Orders, Played, in_turn
from gym_lstd.data.pool import Pool
from gym_lstd.data.stepping import Advance, Environment, draw_seed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.partial import keeping_finished
from gym_lstd.policies import Policy, PolicyLike, RandomPolicy, seeded_global_random
from gym_lstd.progress import progress_bar
from gym_lstd.transitions import Transitions

# Work is cut by size alone, so the result does not depend on the number of workers.
SHARD_STEPS = 50_000
_SHARD_BYTES = 40_000_000  # of observations, so that a worker's share of wide ones stays small too
_FEWEST_SHARD_STEPS = 10_000
_MAX_NATIVE_ENVS = 32
_STEPS_WITHOUT_LIMIT = 1000


def collect(
    env: SourceLike,
    policy: PolicyLike = None,
    n_steps: int = 10_000,
    seed: Seed = None,
    *,
    deterministic: bool = False,
    vec_normalize: StatisticsLike = None,
    env_kwargs: dict[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transitions:
    """Run `policy` for exactly `n_steps` steps from a fresh reset, and return them in episode order.

    Args:
        env: an environment id, a function that makes one, an `Env`, a `VectorEnv` or a Stable-Baselines3
            `VecEnv`.
        policy: an SB3 model, an object with `predict`, a function of one observation, or None for random.
        deterministic: passed to `predict`.
        vec_normalize: an SB3 model's normalisation statistics, if the model does not carry them.
        env_kwargs: passed to `gymnasium.make` with an id.
        n_jobs: joblib workers. With an id, each takes shards of up to 50,000 steps.

    An episode that is still running at the end is marked as truncated, with the ending STOPPED. Discrete
    actions come with their masks and probabilities, where the environment and the policy give them. An
    exception that ends the run has the steps taken before it as its `partial`.
    """
    batches: list[Transitions] = []
    with keeping_finished(lambda _: Transitions.concatenate(batches)):
        actor, source = resolve(
            policy, env, deterministic=deterministic, vec_normalize=vec_normalize, env_kwargs=env_kwargs
        )
        n_steps = as_count(n_steps, "n_steps", maximum=MAX_ROWS)
        if isinstance(source, Transitions):
            raise InvalidInputError("Logged data cannot be stepped. Pass an environment or its id.")
        for batch, error in _shards(source, actor, n_steps, as_generator(seed), n_jobs, progress):
            batches += [batch] if batch else []
            if error:
                raise error
    return Transitions.concatenate(batches)


_Shard: TypeAlias = tuple[Transitions | None, BaseException | None]


def _shards(
    source: EnvRecipe | Environment,
    policy: Policy,
    n_steps: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: bool | None,
) -> Iterator[_Shard]:
    """The steps in parts, each from a fresh reset, and with the error that cut it short if one did."""
    row_bytes = sum(array.nbytes for array in spaces.leaves(spaces.empty_batch(source_spaces(source)[0], 1)))
    n_shards = -(-n_steps // min(max(_SHARD_BYTES // row_bytes, _FEWEST_SHARD_STEPS), SHARD_STEPS))
    sizes = np.diff(np.linspace(0, n_steps, n_shards + 1).round().astype(int)).tolist()
    shards = list(zip(sizes, rng.spawn(n_shards), strict=True))
    with progress_bar("collecting", n_steps, progress) as bar, Pool(source, take_apart=False) as pool:
        if isinstance(source, EnvRecipe):
            has_copies = n_shards > 1 or (policy.prefers_batches and _affordable_lanes(source, n_steps) > 1)
            if has_copies and not follows_seeds(pool):
                pool.size = 1
            elif n_shards > 1 and effective_n_jobs(n_jobs) > 1:
                jobs = (delayed(_run_afresh)(source, policy, *shard) for shard in shards)
                for batch, error in Parallel(n_jobs, return_as="generator")(jobs):
                    bar.update(len(batch or ()))
                    yield batch, error
                return
        yield from (_run_shard(pool, policy, *shard, bar.update) for shard in shards)


def _affordable_lanes(recipe: EnvRecipe, n_steps: int) -> int:
    """As many as still have the time for a whole episode each."""
    return max(n_steps // (recipe.time_limit or _STEPS_WITHOUT_LIMIT), 1)


def _run_afresh(recipe: EnvRecipe, policy: Policy, n_steps: int, rng: np.random.Generator) -> _Shard:
    with Pool(recipe) as pool:
        return _run_shard(pool, policy, n_steps, rng)


def _run_shard(
    pool: Pool, policy: Policy, n_steps: int, rng: np.random.Generator, advance: Advance = bool
) -> _Shard:
    with seeded_global_random(rng, policy.generators()):
        width, source = pool.width(policy, rng), pool.source
        if isinstance(source, EnvRecipe):
            most = _affordable_lanes(source, n_steps) if pool.size > 1 else 1
            if (
                most > 1
                and _suits_native_vector(source, policy)
                and policy.interleaves(pool.sample(policy, rng))
            ):
                with closing(source.make(min(most, _MAX_NATIVE_ENVS))) as env, Pool(env) as native:
                    return _fill(native, policy, native.size, n_steps, rng, advance)
            width = min(width, most)
        return _fill(pool, policy, min(width, n_steps), n_steps, rng, advance)


def _suits_native_vector(recipe: EnvRecipe, policy: Policy) -> bool:
    gains = policy.prefers_batches or isinstance(policy, RandomPolicy)
    return recipe.spec.vector_entry_point is not None and gains and not policy.needs_masks


def _fill(
    pool: Pool, policy: Policy, width: int, n_steps: int, rng: np.random.Generator, advance: Advance
) -> _Shard:
    """An even share of the steps in each of `width` lanes."""
    first_seed, masked = draw_seed(rng), policy.needs_masks or isinstance(pool.action_space, Discrete)
    orders = [_until(first_seed + lane, (n_steps + lane) // width) for lane in range(width)]
    played = pool.play(policy.actor(pool.observation_space, rng, width), orders, masked, advance)
    batch = _as_rows(played, pool)
    return (batch, played.error) if played.error or not batch else (_with_probabilities(batch, policy), None)


def _until(seed: int, n_steps: int) -> Orders:
    """Episodes until they have taken `n_steps` steps. Only the first is seeded."""
    n_steps -= yield Order(seed, n_steps)
    while n_steps:
        n_steps -= yield Order(None, n_steps)


def _as_rows(played: Played, pool: Pool) -> Transitions | None:
    if not played.episodes:
        return None
    return to_transitions(
        played.in_order(), pool.observation_space, pool.action_space, time_limit=pool.time_limit
    )


def _with_probabilities(batch: Transitions, policy: Policy) -> Transitions:
    space = batch.action_space
    if policy.has_memory or not isinstance(space, Discrete):
        return batch
    table = policy.probabilities(batch.observations, batch.masks if policy.needs_masks else None)
    if table is not None:
        taken = table[np.arange(len(batch)), np.asarray(batch.actions) - space.start]
        # In a batch of another size, rounding can break a greedy policy's tie the other way.
        batch.action_probabilities = np.where(taken > 0, taken, table.max(axis=1))
    return batch


def sample_transitions(
    env: SourceLike, policy: PolicyLike, state_distribution: ArrayLike, n_steps: int, seed: Seed = None
) -> Transitions:
    """Independent transitions: each state drawn from `state_distribution`, each action by `policy`.

    This is the off-policy sampling of Geist et al. (2012). The distribution is over the states of the
    environment's finite model, and the environment must take `reset(options={"state": index})`.
    """
    actor, source = resolve(policy, env)
    single = source.make(1) if isinstance(source, EnvRecipe) else source
    model: Any = getattr(getattr(single, "unwrapped", None), "model", None)
    if not isinstance(single, gym.Env) or not hasattr(model, "n_states"):
        raise UnsupportedError(
            "sample_transitions needs a single environment that has a finite model and can start in a chosen "
            "state, such as CorruptedChain-v0. For others, use collect."
        )
    weights = as_vector(state_distribution, "state_distribution", model.n_states)
    if (weights < 0).any() or weights.sum() == 0:
        raise InvalidInputError("state_distribution is negative or all zero. Pass a probability per state.")
    rng = as_generator(seed)
    states = rng.choice(
        len(weights), as_count(n_steps, "n_steps", maximum=MAX_ROWS), p=weights / weights.sum()
    )

    seeds = [draw_seed(rng), *[None] * (len(states) - 1)]
    orders = (
        Order(seed, 1, options={"state": state}) for seed, state in zip(seeds, states.tolist(), strict=True)
    )
    with Pool(single) as pool, seeded_global_random(rng):
        played = pool.play(actor.actor(pool.observation_space, rng), [in_turn(orders)], masked=False)
    played.raise_error()
    rows = to_transitions(played.in_order(), pool.observation_space, pool.action_space)
    return Transitions(
        *(
            rows.observations,
            rows.actions,
            rows.rewards,
            rows.next_observations,
            rows.terminated,
            rows.truncated,
        ),
        durations=rows.durations,
        starts=np.zeros(len(rows)),
        observation_space=rows.observation_space,
        action_space=rows.action_space,
    )
