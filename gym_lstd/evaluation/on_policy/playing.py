"""Playing a policy's episodes: how many, and how far."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import IntArray
from gym_lstd.data.episodes import Episode, to_transitions
from gym_lstd.data.independence import IndependenceCheck
from gym_lstd.data.runner import Runner
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.budget import Budget
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.on_policy.controls import SEEDS, with_controls
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES
from gym_lstd.evaluation.on_policy.steps import StepWeights
from gym_lstd.evaluation.on_policy.tally import Tally
from gym_lstd.evaluation.reservoir import shard_rows
from gym_lstd.inference import Estimate
from gym_lstd.policies import Policy
from gym_lstd.progress import progress_bar

_ENDLESS = 50_000  # steps of one episode, or ten times those asked for
_WANTED_EPISODES = 20
_STEPS_PER_ROUND = 50_000
_RESETS_PER_EPISODE, _MOST_RESETS = 12, 600  # further starts for the value function
_FEWEST_BEFORE_STOPPING = 300  # by the rule of three, enough to show a kind of episode that is 1 in 100
_PLAYED_OUT = 2  # episodes that a discount does not cut short
_GOLDEN = (5**0.5 - 1) / 2


class Trial:
    """The episodes of one policy in an environment. Each one that is begun is played to its end.

    Stopping at a fixed number of steps would drop the unfinished episodes, which are the long ones.
    """

    def __init__(
        self,
        runner: Runner,
        policy: Policy,
        estimand: Estimand,
        measures: Measures | None,
        options: FitOptions,
        rng: np.random.Generator,
        names: Sequence[str] | None,
        check: IndependenceCheck,
    ) -> None:
        self.check = check
        self.runner, self.policy, self.names, self.progress = runner, policy, names, options.progress
        self.estimand = estimand.under(runner.time_limit)
        self._seeding, controls, fitting = rng.spawn(3)
        self._controls_seed, self._budgeted = int(controls.integers(2**62)), False
        self._phase = self._seeding.random()
        self._tally = Tally(self.estimand, measures, options, fitting, policy)
        self._episodes: list[Episode] = []
        self._units: list[int] = []
        self._shard_rows = shard_rows(runner.observation_space)
        self._sharpens = True
        self.n_steps = self.n_episodes = 0

    def play(self, seeds: Sequence[int], budget: int) -> list[Episode]:
        """Play one episode from each seed. `budget` is the steps that the whole trial is meant to take."""
        if sum(map(len, self._episodes)) >= self._shard_rows:
            self._add_to(self._tally, self._sharpens)
            self._episodes, self._units = [], []
        played = self.check.attempt(self.runner, seeds, self._limits(len(seeds), budget))
        episodes = played.in_order()
        self.count_in([seeds[number] for number in sorted(played.episodes)], episodes)
        played.raise_error()
        if math.isinf(self.estimand.discounted_steps()):
            _require_endings(episodes, max(10 * budget, _ENDLESS))
        return episodes

    def run(self, budget: Budget) -> Answer | None:
        """Play as much as is asked. None if episodes may have repeated each other, and will not do."""
        # Chosen seeds need not be typical, so other resets say nothing of their luck.
        answer, self._sharpens = None, budget.seeds is None
        if budget.precision is not None:
            answer = self.narrow_to(budget.precision, budget.steps)
        elif count := budget.n_episodes or len(budget.seeds or ()):
            self.play_all(
                budget.seeds or self._seeding.choice(SEEDS, count, replace=False).tolist(), budget.steps
            )
        else:
            self.spend(budget.steps)
        if not self.check.confirm(self.runner):
            return None
        if self._tally.measures is None and self._tally.options.left_to_us and self._starts_vary():
            count = min(_RESETS_PER_EPISODE * self.n_episodes, _MOST_RESETS)
            self._tally.resets = self.runner.starts(self._seeding.integers(SEEDS, size=count))
        return answer or self.answer(self._sharpens)

    def _starts_vary(self) -> bool:
        starts = [spaces.take(episode.observations, slice(1)) for episode in self._episodes[:_MOST_RESETS]]
        return self.n_episodes < _MOST_RESETS and bool(spaces.label_rows(spaces.concatenate(starts)).any())

    def play_all(self, seeds: Sequence[int], budget: int) -> None:
        """In rounds of about a shard, so that the episodes held at once stay few."""
        with progress_bar("Playing episodes", len(seeds), self.progress) as bar:
            while (done := self.n_episodes) < len(seeds):
                length = self.n_steps / done if done else self.estimand.horizon or _ENDLESS
                count = max(int(min(self._shard_rows, _STEPS_PER_ROUND) / length), self.runner.width)
                bar.update(len(self.play(seeds[done : done + count], budget)))

    def count_in(self, seeds: Sequence[int], episodes: Sequence[Episode]) -> None:
        """Take in the episodes that were played from these seeds."""
        self._episodes += episodes
        self._units += seeds
        self.n_steps += sum(map(len, episodes))
        self.n_episodes += len(episodes)

    def spend(self, n_steps: int, budget: int | None = None, fewest: int = 2) -> None:
        """Play until about `n_steps` steps have been taken in all, and at least `fewest` episodes."""
        with progress_bar("Playing episodes", n_steps, self.progress) as bar:
            while count := max(self._affordable(n_steps), min(fewest - self.n_episodes, self.n_episodes + 1)):
                episodes = self.play(self._seeding.integers(SEEDS, size=count).tolist(), budget or n_steps)
                bar.update(min(sum(map(len, episodes)), n_steps - bar.n))
        self._budgeted = self.n_episodes >= FEW_EPISODES

    def narrow_to(self, width: float, most_steps: int) -> Answer:
        """Play until the 95% interval is no wider than `width`, or `most_steps` are spent.

        Stopping at the first narrow interval would favour samples that happen to agree, and above all those
        that have yet to meet a rare, costly episode. So there are few looks, the first comes after many
        episodes, and each aims past the mark (Stein, 1945; Hall, 1981).
        """
        goal = 1000.0
        while True:
            self.spend(int(min(goal, most_steps)), most_steps)
            if self.n_episodes < _FEWEST_BEFORE_STOPPING and goal < most_steps:
                goal = self.n_steps * (_FEWEST_BEFORE_STOPPING + 1) / self.n_episodes
                continue
            answer = self.answer()
            assert answer.start is not None
            low, high = answer.start.interval()
            if high - low <= width:
                return answer
            if goal >= most_steps:
                concern = (
                    f"The interval is wider than {width:g} at the cap of {most_steps:,} steps. Raise it."
                )
                return replace(answer, concerns=[*answer.concerns, concern])
            goal = max(goal, self.n_steps) * float(np.clip(1.15 * ((high - low) / width) ** 2, 1.3, 5))

    def answer(self, sharpen: bool = True) -> Answer:
        """What the episodes so far show, with control variates or not. More may be played afterwards."""
        tally = self._tally.fork()
        self._add_to(tally, sharpen)
        return tally.answer()

    def answer_so_far(self) -> Answer:
        """After an error, which may have been that of an event or a metric."""
        try:
            return self.answer(sharpen=False)
        except Exception:  # users' functions can raise anything
            self._tally.measures = self._tally.measures and Measures()
            return self.answer(sharpen=False)

    def _add_to(self, tally: Tally, sharpen: bool) -> None:
        if not self._episodes:
            return
        runner = self.runner
        batch = to_transitions(
            self._episodes, runner.observation_space, runner.action_space, names=self.names
        )
        units = np.repeat(self._units, list(map(len, self._episodes)))
        tally.add(batch, units, self._episodes, self._sharpen if sharpen else None)

    def _sharpen(self, weights: StepWeights, estimate: Estimate) -> Estimate:
        rng = np.random.default_rng(self._controls_seed + self.n_episodes)
        estimate = with_controls(estimate, weights, self.runner, rng)
        if not self._budgeted:
            return estimate
        # Runs with short episodes fit more of them in, which tilts a plain mean by this much on average.
        lengths = np.bincount(np.searchsorted(estimate.units, weights.units), minlength=len(estimate.units))
        tilt = estimate.terms @ (lengths - lengths.sum() / weights.count * (lengths > 0)) / lengths.sum()
        return replace(estimate, value=estimate.value - float(tilt))

    def _affordable(self, n_steps: int) -> int:
        """How many more episodes to begin. Rounds grow, so that a poor guess of their length costs little."""
        left = n_steps - self.n_steps
        longest = self.estimand.horizon if self.estimand.gamma == 1 else None
        safe = left // longest if longest else 0
        if not self.n_episodes:
            return max(min(safe, self._shard_rows // (longest or 1)), 1)
        likely = min(left, self._shard_rows) * self.n_episodes / self.n_steps
        if likely < 4 or likely <= safe + 1:
            return max(round(likely), 0)
        lengths = np.array([len(episode) for episode in self._episodes])
        doubt = (1 + lengths.std() / lengths.mean()) / np.sqrt(self.n_episodes)
        return max(round(min(likely / (1 + doubt), 3 * self.n_episodes)), min(safe, round(likely)))

    def _limits(self, count: int, budget: int) -> IntArray:
        """The most steps for each of the next episodes."""
        runner, estimand = self.runner, self.estimand
        furthest = estimand.horizon or max(10 * budget, _ENDLESS)
        if not runner.can_outrun:
            furthest = min(furthest, runner.time_limit or furthest)
        if estimand.gamma == 1:
            return np.full(count, furthest)
        limits = self._discounted_limits(count, budget)
        limits += limits == runner.time_limit  # so that the cut is ours
        return np.minimum(limits, furthest)

    def _discounted_limits(self, count: int, budget: int) -> IntArray:
        """Every episode runs for a while, and then stops with chance 1 - gamma at each step.

        The steps of those that go on stand in for the others at no loss of weight. So late rewards are
        seen and not extrapolated, and episodes are still about as long as under the time limit.
        """
        scale = 1 / (1 - self.estimand.gamma)
        affordable = budget / _WANTED_EPISODES
        usual = self.runner.time_limit or max(affordable / 3, 4 * scale)
        played_out = max(np.clip(affordable, 4.6 * scale, 14 * scale), usual)  # 1% is left, or a millionth
        certain = usual if usual >= 4.6 * scale else max(usual - scale, scale)
        if self.n_episodes and min(self.n_steps / self.n_episodes, certain + scale) > affordable:
            certain = min(certain, max(affordable - scale, scale / 4))
        numbers = self.n_episodes + np.arange(count)
        # Evenly spread draws, so that some episodes are sure to go far.
        draws = -np.log1p(-((self._phase + _GOLDEN * numbers) % 1))
        limits = np.where(numbers < _PLAYED_OUT, min(played_out, max(budget / 4, 1)), certain + scale * draws)
        return np.asarray(np.ceil(limits.clip(1, played_out)), dtype=np.int64)


def _require_endings(episodes: Sequence[Episode], most: int) -> None:
    if any(len(episode) >= most and not episode.terminated for episode in episodes):
        raise UnsupportedError(
            f"An episode had not ended after {most:,} steps, so the policy may go on for ever and have no "
            "finite return. Pass horizon=, or gamma < 1 to estimate_value."
        )
