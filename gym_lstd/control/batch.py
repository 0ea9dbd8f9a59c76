"""Least-squares policy iteration on a fixed batch."""

import numbers
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gym_lstd.checks import Seed, as_count, as_gamma, as_generator
from gym_lstd.control.codings import Coding, LookAhead, SharedTerms, Table
from gym_lstd.control.experience import Experience
from gym_lstd.control.iteration import Iteration, Run, Status
from gym_lstd.control.policy import Available, LSPIPolicy
from gym_lstd.control.selection import Judge, search
from gym_lstd.data.inputs import SourceLike, resolve
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.features.base import FeaturesLike
from gym_lstd.progress import progress_bar
from gym_lstd.solvers import LSTD, DantzigLSTD, Estimator, Fit
from gym_lstd.transitions import Transitions

_DAMPING = 0.15
_MAX_LOOKAHEAD_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Trial:
    """A coding and a lambda that were tried, with the highest simulated return among their iterates."""

    coding: str
    lam: float
    score: float


@dataclass(frozen=True, eq=False)
class LSPIResult:
    """What `lspi` found.

    Attributes:
        policy: that of `history[best]`.
        status: "converged" if the policy stopped changing, "cycled" if it came back to an earlier one,
            and "limit" if `max_iterations` ended the run.
        history: every iteration of the run that won.
        coding: how actions entered the features: "table", "shared" or "lookahead".
        lam: the run's lambda.
        trials: the runs that it beat and itself, if lambda was searched for.
    """

    policy: LSPIPolicy
    status: Status
    history: tuple[Iteration, ...] = field(repr=False)
    best: int
    coding: str
    lam: float
    trials: tuple[Trial, ...] = field(default=(), repr=False)


def lspi(
    batch: SourceLike,
    gamma: float | None = None,
    *,
    features: FeaturesLike = "auto",
    solver: Estimator | None = None,
    action_grid: ArrayLike | None = None,
    available: Available | None = None,
    lookahead: bool | None = None,
    damping: float | None = None,
    pessimistic: bool = True,
    max_iterations: int = 20,
    seed: Seed = None,
    progress: bool | None = None,
) -> LSPIResult:
    """Learn a policy from logged transitions by LSPI (Lagoudakis and Parr, 2003).

    A run that converges at a given lambda returns its last iterate. Otherwise the best is returned: the one
    with the highest return on episodes stitched together from the batch. The same rule chooses lambda.

    Args:
        batch: `Transitions`, a replay buffer or a Minari dataset.
        features: "auto", a feature map, or a function of a batch of observations. They describe the state.
        solver: an estimator, by default `DantzigLSTD()`. Without a `lam`, lambda is chosen from the data.
        action_grid: for Box actions, the number of levels per dimension, or a list of actions.
        available: a function from a batch of observations to flags of shape (n, actions).
        lookahead: read the features at each action's expected next state. By default both ways are tried
            when lambda is searched for, and it is off otherwise.
        damping: the share of each next value that is held at its previous estimate; by default 0.15,
            and 0 without regularisation.
        pessimistic: avoid actions that were not tried in similar states, and count a simulated episode that
            leaves the data as the worst. An action that was never tried at all is avoided either way.
    """
    gamma, max_iterations = as_gamma(gamma), as_count(max_iterations, "max_iterations")
    solver = DantzigLSTD() if solver is None else solver
    _check_settings(solver, available, damping)
    experience = Experience(
        _logged(batch), gamma, features, action_grid, available, pessimistic, as_generator(seed)
    )
    if experience.is_table and not solver.lam:
        # A table cannot generalise, so a penalty would only bias it.
        solver = LSTD()
    # With nothing to bootstrap the task is a regression, which the estimator's own criterion suits.
    searching = solver.lam is None and bool(experience.discounts.any())
    codings = _codings(experience, solver, lookahead, searching)
    judge = Judge(experience)

    def start(coding: Coding, first: Fit) -> Run:
        share = (_DAMPING if first.lam else 0.0) if damping is None else float(damping)
        return Run(coding, solver, first, share, max_iterations)

    with progress_bar("policy iteration", None if searching else max_iterations, progress) as bar:
        if searching:
            run, best, tried = search(codings, solver, start, judge, bar.update)
        else:
            run, tried = start(codings[0], solver.fit(codings[0].first)), []
            while run.status is None:
                run.step()
                bar.update()
            best = run.history[-1] if run.status == "converged" else judge.best(run.history)
    assert run.status is not None
    trials = tuple(Trial(r.coding.name, r.lam, float(np.nanmax([i.score for i in r.history]))) for r in tried)
    history = tuple(run.history)
    return LSPIResult(best.policy, run.status, history, history.index(best), run.coding.name, run.lam, trials)


def _logged(batch: SourceLike) -> Transitions:
    _, source = resolve(None, batch)
    if not isinstance(source, Transitions):
        raise InvalidInputError(
            "lspi learns from logged transitions. Pass gym_lstd.collect(env), or call growing_lspi(env)."
        )
    return source if source.has_target.all() else source[source.has_target]


def _check_settings(solver: object, available: object, damping: object) -> None:
    if not isinstance(solver, Estimator):
        raise InvalidInputError(f"solver is {solver!r}. Pass an estimator instance, such as DantzigLSTD().")
    if available is not None and not callable(available):
        raise InvalidInputError("available must be a function from a batch of observations to action flags.")
    if damping is not None and not (isinstance(damping, numbers.Real) and 0 <= float(damping) <= 1):
        raise InvalidInputError(f"damping is {damping!r}. Pass a share from 0 to 1, or None.")


def _codings(
    experience: Experience, solver: Estimator, lookahead: bool | None, searching: bool
) -> list[Coding]:
    codings: list[Coding] = []
    fits = experience.allowed.size * experience.phi.shape[1] <= _MAX_LOOKAHEAD_ENTRIES
    if lookahead or (lookahead is None and searching and fits):
        dynamics, expected = experience.regression
        if dynamics and expected is not None:
            codings.append(LookAhead(experience, dynamics, expected))
        elif lookahead:
            raise UnsupportedError(
                "lookahead needs continuous observations, and these have none. Leave it out."
            )
    if not lookahead:
        codings.append(
            Table(experience) if experience.is_table and not solver.lam else SharedTerms(experience)
        )
    return codings
