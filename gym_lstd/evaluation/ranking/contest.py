"""A race between real policies in an environment."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress

import numpy as np

from gym_lstd.data.episodes import Episode
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.runner import Runner, play_each
from gym_lstd.data.stepping import draw_seed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.answer import Events
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.evaluator import Evaluator, Subject
from gym_lstd.evaluation.ranking.field import Field
from gym_lstd.evaluation.ranking.race import Played, Race
from gym_lstd.evaluation.ranking.result import Ranked
from gym_lstd.evaluation.ranking.standings import Standings
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.progress import progress_bar
from gym_lstd.transitions import Transitions


class Contest:
    """Plays the subjects on shared seeds, and keeps their episodes.

    Attributes:
        n_steps: the steps played by all.
    """

    def __init__(
        self,
        field: Field,
        evaluator: Evaluator,
        subjects: Mapping[str, Subject],
        estimand: Estimand,
        rng: np.random.Generator,
    ) -> None:
        self.field, self.evaluator, self.subjects, self.estimand = field, evaluator, subjects, estimand
        self.n_steps = 0
        self._seeding, self._trying = rng.spawn(2)
        self._seeds: list[int] = []
        self._taken: set[int] = set()
        self._runners: dict[str, Runner] = {}
        self._limits: dict[str, int] = {}
        self._episodes: dict[str, list[Episode]] = {name: [] for name in subjects}

    def run(self, budget: int, events: Events) -> list[Ranked]:
        with ExitStack() as exits:
            for name, subject in self.subjects.items():
                with self.field.attempt(name):
                    runner = self._runner(subject, exits)
                    self._limits[name], self._runners[name] = self._limit(runner, budget), runner
            self._bar = exits.enter_context(progress_bar("Ranking", budget, self.evaluator.options.progress))
            Race(list(self._limits.values()), budget, self._play).run()
        if any(not self._episodes[name] for name in self.field.policies):
            raise InvalidInputError(
                f"A budget of {budget:,} steps is too small to be sure of one episode for each policy. Pass "
                f"at least {sum(self._limits.values()):,}, or a shorter horizon."
            )
        evaluations = {}
        for name in list(self.field.policies):
            with self.field.attempt(name):
                evaluations[name] = self._evaluation(name, events)
        return self._ranked(evaluations)

    def _runner(self, subject: Subject, exits: ExitStack) -> Runner:
        """One that shares its environments with an earlier one, if they are made alike."""
        assert not isinstance(subject.source, Transitions)
        for other in self._runners.values():
            with suppress(ValueError):  # recipes that hold arrays cannot be compared
                if isinstance(other.source, EnvRecipe) and other.source == subject.source:
                    return other.with_policy(subject.policy)
        n_jobs = self.evaluator.options.n_jobs
        return exits.enter_context(
            Runner(
                subject.source, subject.policy, self._trying, n_jobs=n_jobs, progress=False, monitored=True
            )
        )

    def _limit(self, runner: Runner, budget: int) -> int:
        horizon, time_limit = self.estimand.horizon, runner.time_limit
        if horizon and time_limit and horizon > time_limit and not runner.can_outrun:
            raise UnsupportedError(
                f"The horizon of {horizon:,} steps is past the environment's time limit of {time_limit:,}. "
                "Pass its id, or a shorter horizon."
            )
        limit = horizon or time_limit
        # A policy that never finishes must leave the others their share.
        return limit if limit and limit <= budget // 2 else max(budget // len(self.subjects), 1)

    def _play(self, wave: Mapping[int, range]) -> dict[int, Played]:
        while len(self._seeds) < max(places.stop for places in wave.values()):
            if (seed := draw_seed(self._seeding)) not in self._taken:
                self._taken.add(seed)
                self._seeds.append(seed)
        names = list(self._runners)
        requests = [
            (self._runners[names[index]], self._seeds[places.start : places.stop], self._limits[names[index]])
            for index, places in wave.items()
        ]
        return {
            index: self._count_in(names[index], played)
            for index, played in zip(wave, play_each(requests), strict=True)
        }

    def _count_in(self, name: str, played: list[Episode] | Exception) -> Played:
        if isinstance(played, Exception):
            self.field.fail(name, played)
            return None
        lengths = np.array(list(map(len, played)))
        self.n_steps += int(lengths.sum())
        self._bar.update(int(lengths.sum()))
        if any(episode.stopped and len(episode) != self.estimand.horizon for episode in played):
            reason = (
                f"An episode had not ended after {self._limits[name]:,} steps, one policy's share of the "
                "budget. Pass a larger budget, or a horizon."
            )
            self.field.fail(name, UnsupportedError(reason))
            return None
        self._episodes[name] += played
        return np.array([episode.total_reward for episode in played]), lengths

    def _evaluation(self, name: str, events: Events) -> Evaluation:
        subject, episodes = self.subjects[name], self._episodes[name]
        with self.evaluator.trial(subject, self.estimand, events) as trial:
            trial.count_in(self._seeds[: len(episodes)], episodes)
            return self.evaluator.conclude(subject, trial, trial.answer(sharpen=False)).as_evaluation()

    def _ranked(self, evaluations: Mapping[str, Evaluation]) -> list[Ranked]:
        names = list(evaluations)
        standings = Standings(
            [np.array([one.total_reward for one in self._episodes[name]]) for name in names]
        )
        unseen = [evaluations[name].mean_return.unseen for name in names]
        return [
            Ranked(names[index], mean_return, behind, evaluations[names[index]])
            for index, mean_return, behind in standings.in_order(np.array(self._seeds), unseen)
        ]
