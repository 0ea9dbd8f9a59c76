"""Running a policy to get transitions."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import Seed, as_count, as_generator, as_vector
from gym_lstd.data.buffer import MAX_ROWS
from gym_lstd.data.episodes import to_transitions
from gym_lstd.data.inputs import EnvRecipe, Source, SourceLike, StatisticsLike, resolve, source_spaces
from gym_lstd.data.lanes import Lane, Order, Playing
from gym_lstd.data.pool import Pool
from gym_lstd.data.stepping import Advance, Environment, borrowed, draw_seed, reports_duration, spaces_of
from gym_lstd.data.vectors import VectorRun
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import Policy, PolicyLike, RandomPolicy, seeded_global_random
from gym_lstd.progress import progress_bar
from gym_lstd.transitions import Transitions

# Work is cut by size alone, so the result does not depend on the number of workers.
SHARD_STEPS = 50_000
_SHARD_BYTES = 40_000_000  # of observations, so that a stream of wide ones stays small too
_FEWEST_SHARD_STEPS = 10_000
_SHARDS_PER_WORKER = 2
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
        env: an environment id, an `Env`, a `VectorEnv` or a Stable-Baselines3 `VecEnv`.
        policy: an SB3 model, an object with `predict`, a function of one observation, or None for random.
        deterministic: passed to `predict`.
        vec_normalize: an SB3 model's normalisation statistics, if the model does not carry them.
        env_kwargs: passed to `gymnasium.make` with an id.
        n_jobs: joblib workers. With an id, each takes shards of up to 50,000 steps.

    An episode that is still running at the end is marked as truncated, with the ending STOPPED. Discrete
    actions come with their masks and probabilities, where the environment and the policy give them.
    """
    actor, source = resolve(
        policy, env, deterministic=deterministic, vec_normalize=vec_normalize, env_kwargs=env_kwargs
    )
    n_steps = as_count(n_steps, "n_steps", maximum=MAX_ROWS)
    batches = list(collect_shards(source, actor, n_steps, as_generator(seed), n_jobs, progress))
    return batches[0] if len(batches) == 1 else Transitions.concatenate(batches)


def collect_shards(
    source: Source,
    policy: Policy,
    n_steps: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Iterator[Transitions]:
    """The same steps as a stream of batches, each from a fresh reset."""
    if isinstance(source, Transitions):
        raise InvalidInputError("Logged data cannot be stepped. Pass an environment or its id.")
    row_bytes = sum(array.nbytes for array in spaces.leaves(spaces.empty_batch(source_spaces(source)[0], 1)))
    n_shards = -(-n_steps // min(max(_SHARD_BYTES // row_bytes, _FEWEST_SHARD_STEPS), SHARD_STEPS))
    sizes = np.diff(np.linspace(0, n_steps, n_shards + 1).round().astype(int)).tolist()
    shards = zip(sizes, rng.spawn(n_shards), strict=True)
    with progress_bar("collecting", n_steps, progress) as bar:
        if isinstance(source, EnvRecipe) and n_shards > 1:
            jobs = (delayed(_run_shard)(source, policy, *shard) for shard in shards)
            # In waves, or workers would pile up shards faster than a stream's reader takes them.
            while wave := list(islice(jobs, _SHARDS_PER_WORKER * effective_n_jobs(n_jobs))):
                for batch in Parallel(n_jobs, return_as="generator")(wave):
                    bar.update(len(batch))
                    yield batch
        else:
            yield from (_run_shard(source, policy, *shard, bar.update) for shard in shards)


def _run_shard(
    source: EnvRecipe | Environment,
    policy: Policy,
    n_steps: int,
    rng: np.random.Generator,
    advance: Advance = bool,
) -> Transitions:
    with Pool(source, take_apart=False) as pool, seeded_global_random(rng, policy.generators()):
        masked = policy.needs_masks or isinstance(pool.action_space, Discrete)
        if not isinstance(source, EnvRecipe):
            batch = _fill(pool, policy, pool.width(policy, rng), n_steps, masked, rng, advance)
        else:
            # As many environments as pay, while each still has the time for a whole episode.
            episodes = max(n_steps // (pool.time_limit or _STEPS_WITHOUT_LIMIT), 1)
            if (
                episodes > 1
                and _suits_native_vector(source, policy)
                and policy.interleaves(pool.sample(policy, rng))
            ):
                with closing(source.make(min(episodes, _MAX_NATIVE_ENVS))) as env, Pool(env) as native:
                    batch = _fill(native, policy, native.size, n_steps, masked, rng, advance)
            else:
                width = min(episodes, pool.width(policy, rng))
                batch = _fill(pool, policy, width, n_steps, masked, rng, advance)
    return _with_probabilities(batch, policy)


def _suits_native_vector(recipe: EnvRecipe, policy: Policy) -> bool:
    gains = policy.prefers_batches or isinstance(policy, RandomPolicy)
    return recipe.spec.vector_entry_point is not None and gains and not policy.needs_masks


def _fill(
    pool: Pool,
    policy: Policy,
    width: int,
    n_steps: int,
    masked: bool,
    rng: np.random.Generator,
    advance: Advance,
) -> Transitions:
    first_seed = draw_seed(rng)
    seeds = range(first_seed, first_seed + width)
    actor = policy.actor(pool.observation_space, rng, width)
    if pool.vector:
        return VectorRun(pool.vector, seeds, masked).transitions(actor, n_steps, advance)
    lanes = pool.lanes(width)
    orders = [_orders(lane, seeds[i], (n_steps + i) // width) for i, lane in enumerate(lanes)]
    episodes = Playing(actor, masked, advance).run(lanes, orders)
    return to_transitions(episodes, pool.observation_space, pool.action_space, time_limit=pool.time_limit)


def _orders(lane: Lane, seed: int | None, n_steps: int) -> Iterator[Order]:
    """Episodes until the lane has taken `n_steps` more steps."""
    goal = lane.n_steps + n_steps
    while lane.n_steps < goal:
        yield Order(seed, goal - lane.n_steps)
        seed = None


def _with_probabilities(batch: Transitions, policy: Policy) -> Transitions:
    space = batch.action_space
    if policy.has_memory or not isinstance(space, Discrete):
        return batch
    table = policy.probabilities(batch.observations, batch.masks if policy.needs_masks else None)
    if table is not None:
        taken = table[np.arange(len(batch)), batch.actions - space.start]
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

    n, observation_space, action_space = len(states), *spaces_of(single)
    batches = [spaces.empty_batch(space, n) for space in (observation_space, action_space, observation_space)]
    write_observation, write_action, write_next = map(spaces.row_writer, batches)
    rewards, terminated, durations = np.empty(n), np.empty(n, np.bool_), np.ones(n)
    act, timed = actor.single_actor(observation_space, rng), reports_duration(single)
    with borrowed(single), seeded_global_random(rng):
        single.reset(seed=draw_seed(rng))
        for row, state in enumerate(states.tolist()):
            observation, _ = single.reset(options={"state": state})
            write_observation(row, observation)
            write_action(row, action := act(observation))
            observation, rewards[row], terminated[row], _, info = single.step(action)
            write_next(row, observation)
            if timed:
                durations[row] = info["duration"]
    return Transitions(
        *(batches[0], batches[1], rewards, batches[2], terminated, ~terminated),
        durations=durations,
        starts=np.zeros(n),
        observation_space=observation_space,
        action_space=action_space,
    )
