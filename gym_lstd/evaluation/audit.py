"""A model's critic beside our estimate and Monte-Carlo returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict, Unpack

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, Seed, as_generator
from gym_lstd.data import collect
from gym_lstd.data.inputs import EnvRecipe, SourceLike, StatisticsLike, resolve
from gym_lstd.display import Card, Displayed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.fronts import estimate_value
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.base import FeaturesLike
from gym_lstd.policies import PolicyLike, seeded_global_random
from gym_lstd.solvers import Estimator
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

_NEGLIGIBLE_TAIL = 0.01
_LONGEST_HORIZON = 5000
_NO_BETTER = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class CriticAudit(Displayed):
    """Three values of each of some fresh states, all in the environment's reward units.

    Attributes:
        value: our value function, fitted on other episodes.
        estimate: its value of each observation.
        critic: the model's own; None if it has no critic in these units.
        returns: the discounted return that followed. Where the run was cut, `value` supplies the rest.
        tail_share: the mean weight of that rest.
        note: what the critic measures, and why it may rightly differ.
    """

    value: ValueFunction
    observations: Batch
    estimate: FloatArray
    critic: FloatArray | None
    returns: FloatArray
    tail_share: float
    note: str

    @property
    def estimate_rmse(self) -> float:
        """Against single returns, so it includes their noise, as `critic_rmse` does."""
        return float(np.sqrt(np.mean((self.estimate - self.returns) ** 2)))

    @property
    def critic_rmse(self) -> float | None:
        return None if self.critic is None else float(np.sqrt(np.mean((self.critic - self.returns) ** 2)))

    @property
    def constant_rmse(self) -> float:
        """That of the best constant, which a value must beat to say anything about single states."""
        return float((self.returns - self.returns[0]).std())

    def card(self) -> Card:
        rows = [
            ("Monte-Carlo returns", f"{self.returns.mean():.4g}", ""),
            ("the best constant", f"{self.returns.mean():.4g}", f"{self.constant_rmse:.4g}"),
            ("our estimate", f"{self.estimate.mean():.4g}", f"{self.estimate_rmse:.4g}"),
        ]
        if self.critic is not None:
            rows.append(("the model's critic", f"{self.critic.mean():.4g}", f"{self.critic_rmse:.4g}"))
        notes = [self.note]
        if self.estimate_rmse > _NO_BETTER * self.constant_rmse:
            notes.insert(0, "Our estimate predicts single returns little or no better than a constant does.")
        header = ("", "mean", "RMSE against returns")
        return Card(f"On {len(self.returns):,} fresh states", rows, header, notes)


class _Options(TypedDict, total=False):
    features: FeaturesLike
    solver: Estimator | None
    trace: float | None
    start_states: object
    names: Sequence[str] | None
    n_jobs: int | None
    progress: bool | None


def audit_critic(
    model: PolicyLike,
    env: SourceLike,
    gamma: float | None = None,
    n_steps: int = 10_000,
    seed: Seed = 0,
    *,
    deterministic: bool = False,
    vec_normalize: StatisticsLike = None,
    env_kwargs: Mapping[str, object] | None = None,
    **options: Unpack[_Options],
) -> CriticAudit:
    """Fit a value on `n_steps` steps, then compare it and the critic with the returns of as many fresh ones.

    The arguments are those of `estimate_value`, and `value` is what it returns for the same seed.
    """
    policy, source = resolve(
        model, env, deterministic=deterministic, vec_normalize=vec_normalize, env_kwargs=env_kwargs
    )
    if isinstance(source, Transitions):
        raise UnsupportedError(
            "Monte-Carlo returns need an environment. Pass one, or use estimate_value on logged data."
        )
    if "horizon" in options:
        raise InvalidInputError("A critic knows no horizon, so neither does its audit. Leave out horizon.")
    rng = as_generator(seed)
    value = estimate_value(policy, source, gamma, n_steps, seed, deterministic=deterministic, **options)

    horizon = int(
        min(np.log(_NEGLIGIBLE_TAIL) / np.log(np.clip(value.gamma, 1e-9, 1 - 1e-9)), _LONGEST_HORIZON)
    )
    if isinstance(source, EnvRecipe) and source.spec.max_episode_steps:
        # Running past the time limit gives the states before it their whole return.
        source = replace(
            source, spec=replace(source.spec, max_episode_steps=source.spec.max_episode_steps + horizon)
        )
    batch = collect(source, policy, n_steps, rng, progress=options.get("progress"))
    sample, (before, _) = Sample(batch, batch.episodes, value.gamma), batch.positions()
    cut = np.where(batch.continues, 0, sample.discounts)
    returns = sample.sum_ahead(batch.rewards + cut * value(batch.next_observations))

    # Rows are chosen by their time alone: choosing by how their episode ended would bias the returns.
    longest = int(before.max())
    limited = batch.truncated[before == longest].any()
    rows = before <= (max(longest - horizon, longest // 10) if limited else longest)
    observations = spaces.take(batch.observations, rows)
    with seeded_global_random(rng):
        critic = policy.critic(observations, rng)
    note = policy.critic_note
    if critic is not None and policy.gamma != value.gamma:
        note += f" The critic was trained for gamma {policy.gamma}, not {value.gamma}."
    tail_share = float(sample.sum_ahead(cut)[rows].mean())
    return CriticAudit(value, observations, value(observations), critic, returns[rows], tail_share, note)
