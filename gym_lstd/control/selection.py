"""Choosing among codings, lambdas and iterates by the simulated return of their policies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.control.codings import Coding
from gym_lstd.control.iteration import Iteration, Run
from gym_lstd.control.world import Trials
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.policies import Policy
from gym_lstd.solvers import Estimator, Fit

_LAMBDAS = 0.25 ** np.arange(1, 13)  # as shares of the largest
_LOOSE, _TIGHT = 0.07, 0.001  # residuals, as shares of |b|
_TRIAL_ITERATIONS = 4
_FINALISTS = 2


class Judge:
    """Simulates each iterate at most once, and compares them episode by episode."""

    def __init__(self, trials: Callable[[], Trials]) -> None:
        self._trials = cache(trials)  # a run that converges needs no model
        self._returns: dict[Iteration, FloatArray] = {}

    def returns(self, iteration: Iteration) -> FloatArray:
        if iteration not in self._returns:
            self._returns[iteration] = self._trials().returns(iteration.policy)
            iteration.score = float(self._returns[iteration][0].mean())
        return self._returns[iteration]

    def is_behind(self, iteration: Iteration, rival: Iteration, errors: float, row: int = 0) -> bool:
        """Whether its mean return is more than this many standard errors below the rival's."""
        gaps = self.returns(rival)[row] - self.returns(iteration)[row]
        return bool(gaps.mean() > errors * gaps.std() / np.sqrt(len(gaps)))

    def best(self, iterations: Iterable[Iteration]) -> Iteration:
        """Of those within a standard error of the top at both discounts, the one most like the others.

        A policy that fails too seldom for the simulation to see is usually the odd one out.
        """
        rivals = list(dict.fromkeys(iterations))
        for row in (0, -1):
            top = rivals[np.argmax([self.returns(each)[row].mean() for each in rivals])]
            rivals = [each for each in rivals if not self.is_behind(each, top, 1, row)]
        choices = np.array([each.chosen for each in rivals])
        return max(rivals, key=lambda each: (np.count_nonzero(choices == each.chosen), -each.bellman_error))


def safest(history: Sequence[Iteration], judge: Judge, error: Callable[[Policy], float]) -> Iteration:
    """The iterate whose far-sighted return, less twice its `error`, is highest.

    The first, which imitates the logger, stays unless that one is clearly ahead of it.
    """
    rivals = dict.fromkeys([*history[:0:-_TRIAL_ITERATIONS], *history[:3]])
    top, highest = history[0], -np.inf
    for each in sorted(rivals, key=lambda each: -judge.returns(each)[-1].mean()):
        if (mean := judge.returns(each)[-1].mean()) <= highest:
            break
        if (bound := mean - 2 * error(each.policy)) > highest:
            top, highest = each, bound
    return top if judge.is_behind(history[0], top, errors=1, row=-1) else history[0]


def search(
    codings: Sequence[Coding],
    solver: Estimator,
    start: Callable[[Coding, Fit], Run],
    judge: Judge,
    advance: Callable[[], object],
) -> tuple[Run, Iteration, list[Run]]:
    """Give each coding a few iterations at each lambda, and run the most promising to their end.

    Returns the winning run, its best iterate, and every run that was tried.
    """

    def extend(run: Run, length: float) -> bool:
        """Whether the solver got that far."""
        with suppress(InfeasibleError, SolverError):
            while run.status is None and len(run.history) < length:
                run.step()
                advance()
            return True
        return False

    leaders: dict[Iteration, Run] = {}
    for coding in codings:
        own: list[Iteration] = []
        for fit, tight in _ladder(solver, coding):
            if not extend(run := start(coding, fit), _TRIAL_ITERATIONS):
                break
            own.append(judge.best(_milestones(run)))
            leaders[own[-1]] = run
            leader = judge.best(own)
            improving = len(own) > 1 and all(judge.is_behind(each, own[-1], 1) for each in own[:-1])
            failing = len(own) > 2 and all(judge.is_behind(each, leader, 2) for each in own[-2:])
            if failing or (tight and not improving):
                break
    tried = list(leaders.values())
    finalists: dict[Iteration, Run] = {}
    while leaders and len(finalists) < _FINALISTS:
        if extend(run := leaders.pop(judge.best(leaders)), np.inf):
            finalists[judge.best(_milestones(run))] = run
    if not finalists:
        raise SolverError("The solver failed at every lambda. Try other features, or solver=RidgeLSTD().")
    best = judge.best(finalists)
    return finalists[best], best, tried


def _milestones(run: Run) -> list[Iteration]:
    """The first iterate, every fourth and the last. Damped ones in between differ little."""
    return [run.history[0], *run.history[_TRIAL_ITERATIONS - 1 :: _TRIAL_ITERATIONS], run.history[-1]]


def _ladder(solver: Estimator, coding: Coding) -> Iterator[tuple[Fit, bool]]:
    """Fits for the random policy at falling lambdas, and whether each is tight.

    They are spaced by their residuals, so that one ladder suits every estimator.
    """
    problem = coding.first
    size, lams = np.abs(problem.b).max(), solver.lam_max(problem) * _LAMBDAS
    wanted, n_active = _LOOSE * size, np.inf
    with suppress(InfeasibleError, SolverError):
        for fit in solver.iter_path(problem, lams):
            # A sparse fit that has grown to this size is following noise, and is slow to solve again.
            if len(fit.support) > max(n_active, problem.n_samples / 4):
                return
            if fit.residual <= wanted or fit.lam == lams[-1]:
                yield fit, bool(fit.residual <= _TIGHT * size)
                wanted, n_active = fit.residual / 2.5, len(fit.support)
