"""A race between real policies in an environment."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import numpy as np

from gym_lstd.data import loop
from gym_lstd.data.episodes import Episode
from gym_lstd.data.independence import EARLY_STEPS, LATE_STEPS, NOTE, IndependenceCheck
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.replaying import replayed
from gym_lstd.data.runner import Runner, attempt_each
from gym_lstd.data.stepping import draw_seed
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.evaluator import Evaluator, Subject
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.progress import progress_bar
from gym_lstd.ranking.field import Field
from gym_lstd.ranking.race import Played, Race
from gym_lstd.ranking.result import Ranked
from gym_lstd.ranking.standings import Standings
from gym_lstd.transitions import Transitions

_REPLAY_SHARE = 20  # no replay takes more than one part in so many of the budget


@dataclass
class _Entrant:
    """A policy in the race, and its episodes on the first seeds.

    Attributes:
        limit: the most steps of an episode.
        error: the last that it met, if that has not put it out.
        error_at: how many episodes it had then.
    """

    runner: Runner
    limit: int
    episodes: list[Episode] = field(default_factory=list)
    error: Exception | None = None
    error_at: int | None = None

    @property
    def is_stuck(self) -> bool:
        """Whether it has finished no episode since its last error."""
        return self.error_at == len(self.episodes)


class Contest:
    """Plays the subjects on shared seeds, and keeps their episodes.

    An episode that meets an error is played once more. If the error comes again, it is the policy's if the
    environment still works, and otherwise ends the contest.

    Attributes:
        n_steps: the steps played by all.
        notes: on errors that passed.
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
        self._seeding, self._shuffling = rng.spawn(2)
        self._seeds: list[int] = []
        self._taken: set[int] = set()
        self._entrants: dict[str, _Entrant] = {}
        self.check = IndependenceCheck()

    @property
    def notes(self) -> list[str]:
        passed = [
            f"{name} met an error that did not come again ({self.field.message(one.error)})."
            for name, one in self._entrants.items()
            if one.error
        ]
        return passed + [NOTE] * (not self.check.repeats)

    def run(self, budget: int) -> None:
        with ExitStack() as exits:
            for name, subject in self.subjects.items():
                with self.field.attempt(name):
                    runner = self._runner(subject, exits)
                    self._entrants[name] = _Entrant(runner, self._limit(runner, budget))
            self._bar = exits.enter_context(progress_bar("Ranking", budget, self.evaluator.options.progress))
            while not self._race_once(budget):
                for entrant in self._entrants.values():
                    entrant.episodes, entrant.error_at = [], None

    def _race_once(self, budget: int) -> bool:
        """False if copies of the environment may have repeated each other, so that it must be run again."""
        self._racing = {name: self._entrants[name] for name in self.field.policies}
        entrants, check = list(self._racing.values()), self.check
        fixed = [one.limit in (self.estimand.horizon, one.runner.time_limit) for one in entrants]
        self._race = race = Race(
            [one.limit for one in entrants], budget, self._play, np.flatnonzero(~np.array(fixed)).tolist()
        )
        race.start()
        self._settle_errors()
        if not all(self._entrants[name].episodes for name in self.field.policies):
            raise InvalidInputError(
                f"A budget of {budget:,} steps is too small to be sure of one episode for each policy. Pass "
                f"at least {sum(one.limit for one in entrants):,}, or a shorter horizon."
            )
        finishing = [self._entrants[name] for name in self.field.policies]
        probe = min(finishing, key=lambda one: len(one.episodes[0]))
        late = min(LATE_STEPS, len(probe.episodes[0]), race.left // _REPLAY_SHARE)
        self._show_check(probe)
        if late:
            # Twice, since the others' episodes may have brought a cycle of cases round to the same one.
            for in_second_copy in (False, True):
                check.replay_first(probe.runner, min(late, EARLY_STEPS), in_second_copy)
        race.left = max(race.left - self._replayed_steps() - late, 0)
        race.run()
        self._settle_errors()

        if check.repeats:
            self._show_check(probe)
            if not late or check.confirm(probe.runner, late):
                self._replayed_steps()
                return True
            return False
        leader = max(
            (self._entrants[name] for name in self.field.policies), key=lambda one: len(one.episodes)
        )
        self._show_check(leader)
        check.require_no_drift(leader.runner)
        self._replayed_steps()
        return True

    def _show_check(self, entrant: _Entrant) -> None:
        self.check.forget()
        played = loop.Played(dict(enumerate(entrant.episodes)))
        self.check.note(played, self._seeds[: len(entrant.episodes)], entrant.limit)

    def _replayed_steps(self) -> int:
        """Those of the check since this was last asked, which are then counted in."""
        steps, self.check.n_steps = self.check.n_steps, 0
        self.n_steps += steps
        return steps

    def _runner(self, subject: Subject, exits: ExitStack) -> Runner:
        """One that shares its environments with an earlier one, if they are made alike."""
        assert not isinstance(subject.source, Transitions)
        for other in (entrant.runner for entrant in self._entrants.values()):
            with suppress(ValueError):  # recipes that hold arrays cannot be compared
                if isinstance(other.source, EnvRecipe) and other.source == subject.source:
                    return other.with_policy(subject.policy)
        return exits.enter_context(self.evaluator.runner(subject, monitored=True))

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
        names = list(self._racing)
        played = self._attempt({names[index]: places for index, places in wave.items()})
        finished = {name: self._count_in(name, one) for name, one in played.items()}
        for one in played.values():
            if one.is_interrupted or isinstance(one.error, BrokenExecutor):
                one.raise_error()
        return {
            index: self._judged(names[index], played[names[index]], finished[names[index]]) for index in wave
        }

    def _attempt(self, wave: Mapping[str, range]) -> dict[str, loop.Played]:
        limits = {name: min(self._entrants[name].limit, self._race.left) for name in wave}
        runners = {name: self._entrants[name].runner for name in wave}
        for runner in runners.values():
            runner.one_copy = self.check.needs_one_copy(runner)
        if not any(runner.one_copy for runner in runners.values()):
            requests = [
                (runners[name], self._seeds[at.start : at.stop], limits[name]) for name, at in wave.items()
            ]
            return dict(zip(wave, attempt_each(requests), strict=True))
        # In a random order, or an environment that cycles through cases might deal each policy its own.
        played = {name: loop.Played() for name in wave}
        for name in self._shuffling.permutation(
            [name for name, places in wave.items() for _ in places]
        ).tolist():
            if not (played[name].error or any(one.is_interrupted for one in played.values())):
                done = len(played[name].episodes)
                played[name].add(runners[name].attempt([self._seeds[wave[name][done]]], limits[name]), done)
        return played

    def _count_in(self, name: str, played: loop.Played) -> list[Episode]:
        """Keep the episodes up to the first that is not whole, since all must play the same seeds."""
        steps = sum(map(len, played.episodes.values()))
        self.n_steps += steps
        self._bar.update(steps)
        whole: list[Episode] = []
        while (one := played.episodes.get(len(whole))) and not (
            one.stopped and len(one) != self.estimand.horizon
        ):
            whole.append(one)
        self._entrants[name].episodes += whole
        return whole

    def _judged(self, name: str, played: loop.Played, whole: Sequence[Episode]) -> Played:
        entrant, error = self._entrants[name], played.error
        lengths = [len(episode) for episode in played.episodes.values()]
        if isinstance(error, Exception):
            if entrant.is_stuck:
                self._put_out(name, error)
                return None
            entrant.error, entrant.error_at = error, len(entrant.episodes)
            lengths.append(1)  # the step that failed
        elif len(whole) < len(lengths) and len(played.episodes[len(whole)]) == entrant.limit:
            reason = (
                f"An episode had not ended after {entrant.limit:,} steps, one policy's share of the budget. "
                "Pass a larger budget, or a horizon."
            )
            entrant.error = None
            self.field.fail(name, UnsupportedError(reason))
            return None
        return np.array([episode.total_reward for episode in whole]), np.array(lengths)

    def _settle_errors(self) -> None:
        """The budget may have had no room to play an episode again, and then its error stands."""
        for name, entrant in self._entrants.items():
            if entrant.error and entrant.is_stuck:
                self._race.returns.pop(list(self._racing).index(name))
                self._put_out(name, entrant.error)

    def _put_out(self, name: str, error: Exception) -> None:
        self._entrants[name].error = None
        if not self._environment_works():
            raise error
        self.field.fail(name, error)

    def _environment_works(self) -> bool:
        """Whether it can still take a step that it once took."""
        for entrant in self._entrants.values():
            if entrant.episodes:
                played = replayed(entrant.runner.pool, entrant.episodes[0], self._seeds[0], limit=1)
                played.raise_interrupt()
                self.n_steps += 1
                return played.error is None
        return True

    def evaluations(self, measures: Measures, so_far: bool = False) -> dict[str, Evaluation]:
        """Of every policy that has finished an episode, even if it failed later."""
        found = {}
        for name, entrant in self._entrants.items():
            if entrant.episodes:
                with (
                    self.field.attempt(name)
                    if name in self.field.policies and not so_far
                    else suppress(Exception)
                ):
                    found[name] = self._evaluation(name, measures, so_far)
        return found

    def _evaluation(self, name: str, measures: Measures, so_far: bool) -> Evaluation:
        subject, episodes = self.subjects[name], self._entrants[name].episodes
        trial = self.evaluator.trial(
            subject, self._entrants[name].runner, self.estimand, measures, self.check
        )
        trial.count_in(self._seeds[: len(episodes)], episodes)
        answer = trial.answer_so_far() if so_far else trial.answer(sharpen=False)
        return self.evaluator.conclude(subject, trial, answer).as_evaluation()

    def ranked(self, evaluations: Mapping[str, Evaluation]) -> list[Ranked]:
        names = list(evaluations)
        standings = Standings(
            [np.array([one.total_reward for one in self._entrants[name].episodes]) for name in names]
        )
        unseen = [evaluations[name].mean_return.unseen for name in names]
        return [
            Ranked(names[index], mean_return, behind, evaluations[names[index]])
            for index, mean_return, behind in standings.in_order(np.array(self._seeds), unseen)
        ]
