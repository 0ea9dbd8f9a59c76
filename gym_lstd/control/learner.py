"""The choice between policy iteration in a model and on the logged rows, and the running of each."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import BoolArray, as_count
from gym_lstd.control.codings import Coding, LookAhead, SharedTerms, Table
from gym_lstd.control.experience import Experience
from gym_lstd.control.gain import find_gain, gain_estimand, misses_the_goal, trial_error
from gym_lstd.control.imagined import ImaginedRun
from gym_lstd.control.iteration import Iteration, Run
from gym_lstd.control.policy import Available, LSPIPolicy
from gym_lstd.control.projection import project
from gym_lstd.control.result import LSPIResult, Trial
from gym_lstd.control.rows import FeatureRows, automatic_bumps
from gym_lstd.control.selection import Judge, safest, search
from gym_lstd.control.world import World
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features.base import FeaturesLike, as_feature_map
from gym_lstd.models import LearnedModel
from gym_lstd.models.cross_fit import CrossFit
from gym_lstd.models.potential import TelescopingModel, find_potential
from gym_lstd.progress import progress_bar
from gym_lstd.solvers import LSTD, DantzigLSTD, Estimator, Fit
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import deal, sample_rows
from gym_lstd.transitions.training import Training

_DAMPING, _IMAGINED_DAMPING = 0.15, 0.02
_FEWEST_TO_MODEL, _FEWEST_TO_SPLIT = 30, 500
_HELD_OUT_ONE_IN = 6
_MOST_CHECKED = 20_000
_FEW_ACTIONS = 9


@dataclass(frozen=True, eq=False)
class Learner:
    """The settings of `lspi`, which explains them. A `curious` one seeks what its log has not seen."""

    gamma: float
    horizon: int | None = None
    features: FeaturesLike = "auto"
    solver: Estimator | None = None
    action_grid: ArrayLike | None = None
    available: Available | None = None
    lookahead: bool | None = None
    damping: float | None = None
    pessimistic: bool = True
    max_iterations: int = 20
    progress: bool | None = False
    curious: bool = False

    def __post_init__(self) -> None:
        solver, damping = self.solver, self.damping
        if solver is not None and not isinstance(solver, Estimator):
            raise InvalidInputError(
                f"solver is {solver!r}. Pass an estimator instance, such as DantzigLSTD()."
            )
        if self.available is not None and not callable(self.available):
            raise InvalidInputError(
                "available must be a function from a batch of observations to action flags."
            )
        if damping is not None and not (isinstance(damping, numbers.Real) and 0 <= float(damping) <= 1):
            raise InvalidInputError(f"damping is {damping!r}. Pass a share from 0 to 1, or None.")
        as_count(self.max_iterations, "max_iterations")

    def fit(self, log: Transitions, rng: np.random.Generator, guide: LSPIPolicy | None = None) -> LSPIResult:
        """Learn from a log. A run in a model begins with `guide`, if there is one."""
        batch = log if log.has_target.all() else log[log.has_target]
        experience = Experience(
            batch,
            self.gamma,
            self.horizon,
            self.action_grid,
            self.available,
            self.pessimistic,
            self.curious,
            rng,
        )
        solver = self.solver or DantzigLSTD()
        if not (isinstance(self.features, str) and self.features == "auto"):
            features = as_feature_map(self.features, batch.observations)
        elif table := experience.table:
            features = table
        elif self._imagines(experience, solver):
            return self._in_model(log, experience, solver, guide)
        else:
            features = automatic_bumps(experience)
        return self._on_rows(log, FeatureRows(experience, features), solver)

    def _imagines(self, experience: Experience, solver: Estimator) -> bool:
        batch, actions = experience.batch, experience.actions
        is_regression = batch.terminated.all() and actions.on_grid and len(actions.choices) <= _FEW_ACTIONS
        is_free = solver.lam is None and self.lookahead is None
        return is_free and len(batch) >= _FEWEST_TO_MODEL and not is_regression

    @property
    def _imagined_damping(self) -> float:
        return _IMAGINED_DAMPING if self.damping is None else float(self.damping)

    def _in_model(
        self, log: Transitions, experience: Experience, solver: Estimator, guide: LSPIPolicy | None
    ) -> LSPIResult:
        rng, held_out, seen = experience.rng, None, experience.batch
        if self.pessimistic and len(seen) >= _FEWEST_TO_SPLIT:
            held_out = deal(log, _HELD_OUT_ONE_IN, rng) == 0
            seen = log[~held_out & log.has_target]
            if seen.terminated.sum() < min(log.terminated.sum(), 1):  # the only endings cannot be spared
                held_out, seen = None, experience.batch
        with progress_bar("policy iteration", self.max_iterations + 1, self.progress) as bar:
            potential = None if self.curious else find_potential(seen, rng)
            model = TelescopingModel(seen, potential, rng)
            world = World(model, seen, self.pessimistic, self.curious)
            run = ImaginedRun(experience, world, solver, self._imagined_damping, self.max_iterations, guide)
            bar.update()
            if not (np.ptp(seen.rewards) or seen.terminated.any()):
                run.status = "converged"  # every policy is as good as the logger's
            while run.status is None:
                run.step()
                bar.update()
            # A policy may exploit the errors of the model that it was learned in, so another judges it.
            second = model if held_out is None else TelescopingModel(seen, potential, rng)
            trials = experience.trials(replace(world, model=second))
            checked = sample_rows(seen, _MOST_CHECKED, rng)
            error = (
                partial(trial_error, CrossFit.of_model(seen[checked], second), trials, rng)
                if self.pessimistic
                else lambda _: 0.0
            )
            best = safest(run.history, Judge(lambda: trials), error)
            bar.update()
        return self._result(
            log, run, "imagined", best, [Trial("imagined", run.lam, best.score)], rng, held_out
        )

    def _on_rows(self, log: Transitions, rows: FeatureRows, solver: Estimator) -> LSPIResult:
        if rows.is_table and not solver.lam:
            # A table cannot generalise, so a penalty would only bias it.
            solver = LSTD()
        # With nothing to bootstrap the task is a regression, which the estimator's own criterion suits.
        searching = solver.lam is None and bool(rows.discounts.any())
        codings, judge = self._codings(rows, solver, searching), Judge(rows.experience.trials)

        def start(coding: Coding, first: Fit) -> Run:
            share = (_DAMPING if first.lam else 0.0) if self.damping is None else float(self.damping)
            return Run(coding, solver, first, share, self.max_iterations)

        with progress_bar(
            "policy iteration", None if searching else self.max_iterations, self.progress
        ) as bar:
            if searching:
                run, best, tried = search(codings, solver, start, judge, bar.update)
            else:
                run, tried = start(codings[0], solver.fit(codings[0].first)), []
                while run.status is None:
                    run.step()
                    bar.update()
                best = run.history[-1] if run.status == "converged" else judge.best(run.history)
        trials = [Trial(r.coding.name, r.lam, float(np.nanmax([i.score for i in r.history]))) for r in tried]
        rng = rows.experience.rng
        if (
            searching
            and self._imagines(rows.experience, solver)
            and (found := self._projected(rows, solver, judge))
        ):
            rival, kept = found
            trials.append(Trial("imagined", rival.lam, kept.score))
            # It rests on far more transitions, so it wins a tie.
            if not any(judge.is_behind(kept, best, errors=1, row=row) for row in (0, -1)):
                return self._result(log, rival, "imagined", kept, trials, rng)
        return self._result(log, run, run.coding.name, best, trials, rng)

    def _projected(
        self, rows: FeatureRows, solver: Estimator, judge: Judge
    ) -> tuple[ImaginedRun, Iteration] | None:
        """A run in the model, and its best iterate, which now reads the features of `rows`."""
        experience = rows.experience
        if not isinstance(experience.world.model, LearnedModel):
            return None
        run = ImaginedRun(
            experience, experience.world, solver, self._imagined_damping, self.max_iterations, guide=None
        )
        while run.status is None:
            run.step()
        place = run.history.index(safest(run.history, judge, lambda _: 0.0))
        run.history[place] = project(run.history[place], rows, run.states)
        judge.returns(run.history[place])
        return run, run.history[place]

    def _codings(self, rows: FeatureRows, solver: Estimator, searching: bool) -> list[Coding]:
        codings: list[Coding] = []
        few = len(rows.experience.actions.choices) <= 3 * _FEW_ACTIONS
        if self.lookahead or (self.lookahead is None and searching and few):
            if dynamics := rows.dynamics():
                codings.append(LookAhead(rows, dynamics))
            elif self.lookahead:
                raise UnsupportedError(
                    "lookahead needs continuous observations, and these have none. Leave it out."
                )
        if not self.lookahead:
            codings.append(Table(rows) if rows.is_table and not solver.lam else SharedTerms(rows))
        return codings

    def _result(
        self,
        log: Transitions,
        run: Run | ImaginedRun,
        coding: str,
        best: Iteration,
        trials: Sequence[Trial],
        rng: np.random.Generator,
        held_out: BoolArray | None = None,
    ) -> LSPIResult:
        assert run.status is not None
        estimand, seed = gain_estimand(log, self.gamma, self.horizon), int(rng.integers(2**63))
        best.policy.training = Training.of(log, held_out, partial(self._policy, seed))
        return LSPIResult(
            policy=best.policy,
            status=run.status,
            history=tuple(run.history),
            best=run.history.index(best),
            coding=coding,
            lam=run.lam,
            trials=tuple(trials),
            horizon=estimand.horizon,
            goal_seen=not misses_the_goal(log),
            _find_gain=partial(find_gain, best.policy, log, estimand, seed),
        )

    def _policy(self, seed: int, log: Transitions) -> LSPIPolicy:
        return replace(self, progress=False).fit(log, np.random.default_rng(seed)).policy
