"""A stand-in for Stable-Baselines3's EvalCallback. Importing this loads torch."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import stdtrit

from gym_lstd.checks import Seed, as_count, as_generator
from gym_lstd.data.episodes import Episode
from gym_lstd.data.independence import EARLY_STEPS, LATE_STEPS, IndependenceCheck
from gym_lstd.data.inputs import SourceLike
from gym_lstd.data.monitors import totals_of
from gym_lstd.data.recipe import make_recipe
from gym_lstd.data.runner import Runner
from gym_lstd.data.stepping import draw_seed
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.budget import DEFAULT_STEPS
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.evaluator import Evaluator
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.measures import SUCCESS, Measures
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.inference import Estimate
from gym_lstd.policies import Policy, seeded_global_random
from gym_lstd.sb3 import BaseCallback, callbacks, require_separate

_RISK = 0.05  # of replacing the best model by one that is no better, at one evaluation
_FEWEST_PAIRS = 5
_MOST_PAIRS_PER_EPISODE = 8
_HOPE = 1.0  # standard errors
_ROUNDING = 1e-6


class EvalCallback(callbacks.EvalCallback):
    """SB3's `EvalCallback`, which replaces its best model only when the evidence says that one is better.

    It has the same arguments, attributes, files and logger keys. The model and the best so far play the same
    fresh seeds, and more of them while the outcome is open. The training run is unchanged, and the
    environment's monitors see only the first `n_eval_episodes`. A model whose mean reward reaches the
    threshold of a `StopTrainingOnRewardThreshold` becomes the best at once, so that training stops as it
    would in SB3.

    Args:
        eval_env: an environment other than the one being trained on, or an id. It needs no VecNormalize,
            but one that it has is kept in step with that of training.
        best_model_save_path: the folder for `best_model.zip`, and `best_model_vecnormalize.pkl` if needed.
        warn: has no effect, since rewards need no Monitor here.
        max_eval_episodes: the most that each plays to settle a close call; by default 8 * n_eval_episodes.
        horizon: the most steps of an episode; by default the environment's time limit.
        seed: for the evaluation's episodes.
        env_kwargs: passed to `gymnasium.make` with an id.

    Attributes:
        last_evaluation: the `Evaluation` of the last `n_eval_episodes` episodes.
        best_timesteps: the training step of the best model.
    """

    def __init__(
        self,
        eval_env: gym.Env[Any, Any] | callbacks.VecEnv | str,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10_000,
        log_path: str | PathLike[str] | None = None,
        best_model_save_path: str | PathLike[str] | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 1,
        warn: bool = True,
        *,
        max_eval_episodes: int | None = None,
        horizon: int | None = None,
        seed: Seed = 0,
        env_kwargs: Mapping[str, object] | None = None,
    ) -> None:
        if env_kwargs and not isinstance(eval_env, str):
            raise InvalidInputError("env_kwargs applies to an environment id only. Pass the id, or drop it.")
        self._recipe = make_recipe(eval_env, env_kwargs or {}, None) if isinstance(eval_env, str) else None
        super().__init__(
            self._recipe.make(1) if self._recipe else eval_env,  # type: ignore[arg-type]
            callback_on_new_best=callback_on_new_best,
            callback_after_eval=callback_after_eval,
            n_eval_episodes=as_count(n_eval_episodes, "n_eval_episodes"),
            eval_freq=eval_freq,
            log_path=None if log_path is None else fspath(log_path),
            best_model_save_path=None if best_model_save_path is None else fspath(best_model_save_path),
            deterministic=deterministic,
            render=render,
            verbose=verbose,
            warn=warn,
        )
        fewest = max(self.n_eval_episodes, _FEWEST_PAIRS)
        most = _MOST_PAIRS_PER_EPISODE * fewest if max_eval_episodes is None else max_eval_episodes
        self.max_eval_episodes = as_count(most, "max_eval_episodes", max(self.n_eval_episodes, 2))
        self.last_evaluation: Evaluation | None = None
        self.best_timesteps: int | None = None
        self._rng = as_generator(seed)
        self._estimand, self._check = Estimand.of_return(horizon), IndependenceCheck()
        self._best: Policy | None = None
        self._best_returns: list[float] = []

    def _init_callback(self) -> None:
        require_separate(self.model, self.eval_env)
        for folder in self.best_model_save_path, self.log_path and Path(self.log_path).parent:
            if folder is not None:
                Path(folder).mkdir(parents=True, exist_ok=True)
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def _on_step(self) -> bool:
        if self.eval_freq <= 0 or self.n_calls % self.eval_freq:
            return True
        with seeded_global_random(self._rng):
            is_best = self._evaluate()
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        goes_on = True
        if is_best:
            self.best_timesteps = self.num_timesteps
            if self.verbose >= 1:
                print("New best mean reward!")
            if self.best_model_save_path is not None:
                callbacks.save_with_statistics(self.model, Path(self.best_model_save_path, "best_model.zip"))
            if self.callback_on_new_best is not None:
                goes_on = self.callback_on_new_best.on_step()
        return goes_on and self._on_event()

    def _evaluate(self) -> bool:
        """Play and log, and say whether the model is the new best."""
        callbacks.sync_statistics(self.model, self.eval_env)
        source: SourceLike = self._recipe if self._recipe and not self.render else self.eval_env
        evaluator = Evaluator(source, self._rng, FitOptions(progress=False), deterministic=self.deterministic)
        subject = evaluator.subject(self.model)
        seeds = [draw_seed(self._rng) for _ in range(self.max_eval_episodes)]
        with evaluator.runner(subject, monitored=True) as runner:
            self._check.try_copies(runner)
            trial = evaluator.trial(subject, runner, self._estimand, Measures(), self._check)
            runner.watch = self.eval_env.render if self.render else None
            episodes = trial.play(seeds[: self.n_eval_episodes], DEFAULT_STEPS)
            runner.watch = None
            self.last_evaluation = evaluator.conclude(
                subject, trial, trial.answer(sharpen=False)
            ).as_evaluation()
            self._log(episodes, self.last_evaluation)
            returns = [episode.total_reward for episode in episodes]
            goal = callbacks.reward_threshold([self.callback_on_new_best, self.callback])
            if self._best is not None and not self.best_mean_reward < goal <= self.last_mean_reward:
                with runner.pool.unrecorded():
                    wins = self._wins(runner, self._best, seeds, returns)
                if not wins:
                    # A winner was partly lucky, so its later episodes can only take that back.
                    self.best_mean_reward = min(self.best_mean_reward, float(np.mean(self._best_returns)))
                    return False
        # SB3's stopping rules take a rise in this figure as the sign of a new best.
        self.best_mean_reward = float(max(np.mean(returns), np.nextafter(self.best_mean_reward, np.inf)))
        self._best, self._best_returns = subject.policy, returns
        return True

    def _wins(self, runner: Runner, best: Policy, seeds: Sequence[int], returns: list[float]) -> bool:
        """A paired t-test, looked at each time the episodes double. It adds those it plays to `returns`."""
        sizes = [min(max(len(returns), _FEWEST_PAIRS), len(seeds))]
        while sizes[-1] < len(seeds):
            sizes.append(min(2 * sizes[-1], len(seeds)))
        # Twice, since the episodes so far may have brought a cycle of cases round to the same one.
        repeats = all(self._check.replay_first(runner, steps) for steps in (LATE_STEPS, EARLY_STEPS))
        runner.one_copy = self._check.needs_one_copy(runner)
        logged, held = [] if repeats else returns.copy(), list[float]()
        del returns[: len(logged)]
        players = (runner, returns), (runner.with_policy(best), held)
        for size in sizes:
            # Where seeds do not settle the cases, a coin orders each pair, so neither gets the easy ones.
            for goal in range(len(held) + runner.width, size, runner.width) if not repeats else ():
                self._catch_up(players, seeds[:goal])
            self._catch_up(players, seeds[:size])
            gain = Estimate.of(np.subtract(returns, held), np.arange(size))
            margin = stdtrit(size - 1, 1 - _RISK / len(sizes)) * gain.standard_error
            # Stop too if a gain of this size would hardly show even in all the episodes allowed.
            if gain.value > margin or gain.value <= _HOPE * gain.standard_error * np.sqrt(size / len(seeds)):
                break
        returns += logged
        self._best_returns += held
        self.logger.record("eval/gain_over_best", gain.value)
        return bool(gain.value > margin + _ROUNDING * np.abs(held).max())

    def _catch_up(self, players: Sequence[tuple[Runner, list[float]]], seeds: Sequence[int]) -> None:
        for place in self._rng.permutation(len(players)):
            player, paid = players[place]
            paid += [
                episode.total_reward for episode in player.play(seeds[len(paid) :], self._estimand.horizon)
            ]

    def _log(self, episodes: Sequence[Episode], evaluation: Evaluation) -> None:
        returns = [episode.total_reward for episode in episodes]
        # A Monitor beneath a wrapper that skips frames counts every frame.
        lengths = [int(totals["l"]) if (totals := totals_of(one)) else len(one) for one in episodes]
        callbacks.feed_vec_monitor(self.eval_env, returns, lengths, [one.info for one in episodes])
        self._is_success_buffer = [
            bool(one.info[SUCCESS]) for one in episodes if one.info.get(SUCCESS) is not None
        ]
        self.last_mean_reward = float(np.mean(returns))
        if self.log_path is not None:
            self.evaluations_timesteps.append(self.num_timesteps)
            self.evaluations_results.append(returns)
            self.evaluations_length.append(lengths)
            columns: dict[str, Any] = {
                "timesteps": self.evaluations_timesteps,
                "results": self.evaluations_results,
                "ep_lengths": self.evaluations_length,
            }
            if self._is_success_buffer:
                self.evaluations_successes.append([bool(one.info.get(SUCCESS)) for one in episodes])
                columns["successes"] = self.evaluations_successes
            np.savez(self.log_path, **columns)
        low, high = evaluation.mean_return.interval()
        figures = {"mean_reward": self.last_mean_reward, "mean_ep_length": float(np.mean(lengths))}
        if np.isfinite([low, high]).all():
            figures |= {"mean_reward_low": low, "mean_reward_high": high}
        if self._is_success_buffer:
            figures["success_rate"] = float(np.mean(self._is_success_buffer))
        for name, figure in figures.items():
            self.logger.record(f"eval/{name}", figure)
        if self.verbose >= 1:
            print(f"Eval num_timesteps={self.num_timesteps}, episode_reward={evaluation.mean_return}")
