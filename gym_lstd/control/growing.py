"""LSPI on a batch that grows: collect with exploration, improve, repeat."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, Seed, as_count, as_generator
from gym_lstd.control.actions import ActionArray, candidate_actions
from gym_lstd.control.batch import planning_gamma
from gym_lstd.control.learner import Learner
from gym_lstd.control.policy import Available, LSPIPolicy, allowed_actions, available_actions
from gym_lstd.control.result import LSPIResult
from gym_lstd.data import collect
from gym_lstd.data.inputs import SourceLike, resolve, source_spaces
from gym_lstd.errors import InvalidInputError
from gym_lstd.features.auto import screened_coordinates
from gym_lstd.features.base import FeaturesLike
from gym_lstd.features.radial import spread
from gym_lstd.partial import keeping_finished, partial_of
from gym_lstd.policies import Policy, sample_actions
from gym_lstd.progress import progress_bar
from gym_lstd.solvers import Estimator
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Ending, Transitions

_SHORTEST_ROUND = 500


@dataclass(frozen=True, eq=False)
class Round:
    """One collection and the fit that followed.

    Attributes:
        n_steps: environment steps so far.
        mean_return: of this round's whole episodes, undiscounted and with exploration; NaN if none ended.
        result: of `lspi` on all the steps so far.
    """

    n_steps: int
    mean_return: float
    result: LSPIResult = field(repr=False)


@dataclass(frozen=True, eq=False)
class GrowingResult:
    """The last round's policy, every round, and all that was collected."""

    policy: LSPIPolicy
    history: tuple[Round, ...] = field(repr=False)
    batch: Transitions


class LSPIOptions(TypedDict, total=False):
    """The arguments that are passed on to `lspi`."""

    horizon: int | None
    features: FeaturesLike
    solver: Estimator | None
    action_grid: ArrayLike | None
    available: Available | None
    lookahead: bool | None
    damping: float | None
    pessimistic: bool
    max_iterations: int


@dataclass(eq=False)
class _Explorer(Policy):
    """Takes an action that is untried here if there is one, and is otherwise epsilon-greedy."""

    actions: ActionArray
    available: Available | None
    guide: LSPIPolicy | None = None
    epsilon: float = 1.0
    needs_masks: bool = False

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        options = allowed_actions(observations, None, len(self.actions), None, self.available, masks)
        actions = self.actions[sample_actions(options.astype(float), rng)]
        if not self.guide:
            return actions
        if steering := self.guide.steering:
            drawn = rng.uniform(steering.low, steering.high, (len(actions), len(steering.low)))
            actions = drawn.reshape(actions.shape).astype(actions.dtype)
        guided = rng.random(len(actions)) >= self.epsilon
        actions[guided] = np.asarray(self.guide.act(observations, rng, masks))[guided]
        untried = options & _untried(self.guide, observations)
        if (curious := untried.any(axis=1)).any():
            actions[curious] = self.actions[sample_actions(untried[curious].astype(float), rng)]
        return actions


def growing_lspi(
    env: SourceLike,
    gamma: float | None = None,
    n_steps: int = 10_000,
    *,
    steps_per_round: int | None = None,
    epsilon: float = 0.1,
    callback: Callable[[Round], object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    seed: Seed = None,
    progress: bool | None = None,
    **options: Unpack[LSPIOptions],
) -> GrowingResult:
    """Learn a policy in `n_steps` steps of an environment, refitting by `lspi` after each round.

    The first round acts at random and later ones are epsilon-greedy. For as long as no reward depends on
    the state and no episode terminates, they follow a policy that seeks unusual states instead. With a table
    so does every other round, until every action has been tried in every state that was visited.

    An exception that ends the run has as its `partial` a result with the rounds that had finished and every
    step taken, or only those steps if no round had.

    Args:
        env: an environment id, a function that makes one, an `Env`, a `VectorEnv` or a Stable-Baselines3
            `VecEnv`.
        steps_per_round: by default 500, or a third of the steps so far if that is more.
        callback: gets each `Round`, and returns False to stop.
        options: passed to `lspi`, such as `features`, `solver`, `action_grid` and `available`.
    """
    options.setdefault("pessimistic", False)
    learner = Learner(planning_gamma(gamma, options.get("horizon")), **options)
    n_steps, rng = as_count(n_steps, "n_steps"), as_generator(seed)
    fixed = None if steps_per_round is None else as_count(steps_per_round, "steps_per_round")
    if not (isinstance(epsilon, numbers.Real) and 0 <= epsilon <= 1):
        raise InvalidInputError(f"epsilon is {epsilon!r}. Pass a probability, such as 0.1.")
    if callback is not None and not callable(callback):
        raise InvalidInputError(f"callback is {callback!r}. Pass a function of one Round.")
    behaviour, source = resolve(None, env, env_kwargs=env_kwargs)
    action_space = source_spaces(source)[1]
    if available := options.get("available"):
        samples = behaviour.act(np.empty(_SHORTEST_ROUND), rng)
        behaviour = _Explorer(candidate_actions(action_space, samples, options.get("action_grid")), available)
    rounds: list[Transitions] = []
    history: list[Round] = []

    def so_far_with(error: BaseException) -> GrowingResult | Transitions:
        unfinished = partial_of(error)
        batch = Transitions.concatenate(
            [*rounds, unfinished] if isinstance(unfinished, Transitions) else rounds
        )
        return GrowingResult(history[-1].result.policy, tuple(history), batch) if history else batch

    with keeping_finished(so_far_with), progress_bar("growing the batch", n_steps, progress) as bar:
        while True:
            so_far = sum(map(len, rounds))
            length = min(fixed or max(_SHORTEST_ROUND, so_far // 3), n_steps - so_far)
            rounds.append(fresh := collect(source, behaviour, length, rng, progress=False))
            batch = Transitions.concatenate(rounds)
            result = learner.fit(batch, rng, guide=history[-1].result.policy if history else None)
            history.append(Round(len(batch), _mean_return(fresh), result))
            bar.set_postfix(mean_return=history[-1].mean_return, refresh=False)
            bar.update(length)
            if (callback and callback(history[-1]) in (False,)) or len(batch) == n_steps:
                return GrowingResult(result.policy, tuple(history), batch)
            clueless = not _has_signal(batch) or (len(history) % 2 and _has_frontier(result.policy, batch))
            guide = (
                replace(learner, curious=True).fit(_rewarding_novelty(batch), rng).policy
                if clueless
                else result.policy
            )
            behaviour = _Explorer(guide.actions, available, guide, epsilon, guide.needs_masks)


def _mean_return(batch: Transitions) -> float:
    ended = np.isin(batch.endings, (Ending.TERMINAL, Ending.TIME_LIMIT))
    whole = np.bincount(batch.episodes, batch.rewards)[
        np.intersect1d(batch.episodes[batch.starts], batch.episodes[ended])
    ]
    return float(whole.mean()) if len(whole) else np.nan


def _untried(policy: LSPIPolicy, observations: Batch) -> BoolArray:
    """For a table, the actions that were never taken in these states; otherwise none."""
    if policy.coverage and policy.coverage.directions is None and len(policy.coverage.tried) > 1:
        return ~policy.coverage(policy.features(observations))
    return np.zeros((1, 1), dtype=np.bool_)


def _has_frontier(policy: LSPIPolicy, batch: Transitions) -> bool:
    options = available_actions(batch.observations, len(policy.actions), policy.available)
    return bool((options & _untried(policy, batch.observations)).any())


def _has_signal(batch: Transitions) -> bool:
    """Whether some episode terminated, or one action earned different rewards."""
    actions = np.asarray(batch.actions).reshape(len(batch), -1)
    outcomes = np.column_stack([actions, batch.rewards])
    return bool(batch.terminated.any() or len(np.unique(outcomes, axis=0)) > len(np.unique(actions, axis=0)))


def _rewarding_novelty(batch: Transitions) -> Transitions:
    """The batch, with a reward for reaching states that are rare or far from the average."""
    novelty: ArrayLike
    if spaces.is_discrete(batch.observation_space):
        states = spaces.label_rows(batch.next_observations)
        novelty = np.bincount(states)[states] ** -0.5
    else:
        points = screened_coordinates(batch)(batch.next_observations)
        novelty = np.linalg.norm((points - points.mean(axis=0)) / spread(points), axis=1)
    return batch.replace(rewards=novelty)
