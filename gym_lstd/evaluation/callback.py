"""Evaluating a Stable-Baselines3 model while it trains. Importing this loads torch."""

from typing import Any

from gym_lstd.checks import as_count, as_generator
from gym_lstd.data.inputs import SourceLike
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.audit import CriticAudit, audit_critic
from gym_lstd.evaluation.best_model import EvalCallback
from gym_lstd.evaluation.fronts import evaluate
from gym_lstd.policies import seeded_global_random
from gym_lstd.sb3 import BaseCallback, require_separate

__all__ = ["EvalCallback", "ValueCallback"]

_SHARED_OPTIONS = ("n_steps", "horizon", "vec_normalize", "env_kwargs", "n_jobs", "progress")


class ValueCallback(BaseCallback):
    """Every `every` training steps, log `audit_critic` and the episode return under `lstd/`.

    The run is unchanged.

    Args:
        env: an environment id, or an environment other than the one being trained on.
        options: passed to `audit_critic`, such as `n_steps`.

    Attributes:
        history: the training step and the audit, for each so far.
    """

    def __init__(self, env: SourceLike, every: int = 10_000, *, seed: int = 0, **options: object) -> None:
        super().__init__()
        self.env, self.every, self.seed = env, as_count(every, "every"), seed
        self.options: dict[str, Any] = {"progress": False, **options}
        self.history: list[tuple[int, CriticAudit]] = []
        self._last_step = 0
        self._episodes_end = True

    def _on_training_start(self) -> None:
        require_separate(self.model, self.env)
        self._last_step = self.model.num_timesteps

    def _on_step(self) -> bool:
        if self.num_timesteps // self.every > self._last_step // self.every:
            self._audit()
        self._last_step = self.num_timesteps
        return True

    def _audit(self) -> None:
        with seeded_global_random(as_generator(self.seed)):
            audit = audit_critic(self.model, self.env, seed=self.seed, **self.options)
            episode_return = self._episode_return()
        self.history.append((self.num_timesteps, audit))
        low, high = audit.value.interval()
        figures = {
            "start_value": audit.value.start_value,
            "start_low": low,
            "start_high": high,
            "return_mean": audit.returns.mean(),
            "estimate_mean": audit.estimate.mean(),
            "estimate_rmse": audit.estimate_rmse,
        }
        figures |= episode_return
        if audit.critic is not None:
            figures |= {"critic_mean": audit.critic.mean(), "critic_rmse": audit.critic_rmse}
        for name, figure in figures.items():
            self.logger.record(f"lstd/{name}", figure)
        self.logger.dump(self.num_timesteps)

    def _episode_return(self) -> dict[str, float]:
        """Of the same policy as the audit's. There is none if episodes never end."""
        if not self._episodes_end:
            return {}
        options = {name: self.options[name] for name in _SHARED_OPTIONS if name in self.options}
        deterministic = self.options.get("deterministic", False)
        try:
            result = evaluate(self.model, self.env, seed=self.seed, deterministic=deterministic, **options)
        except UnsupportedError:
            self._episodes_end = False
            return {}
        low, high = result.mean_return.interval()
        return {
            "episode_return": result.mean_return.value,
            "episode_return_low": low,
            "episode_return_high": high,
        }
