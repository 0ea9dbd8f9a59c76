"""What a step may depend on besides its observation: earlier steps, the time, and what the logger knew.

Each is offered as a column to a sparse regression of a model's errors. Those that it takes join the state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.columns import as_matrix
from gym_lstd.models.residuals import Residuals, known_means
from gym_lstd.models.sparse.regression import fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import Terms
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.layout import after
from gym_lstd.transitions.returns import discounted_sums

NOTABLE_WEIGHTS = 0.1
"""The spread of the rows' weights past which the logged probabilities show more than the observation does."""

_STEP, _DATE = "the step", "the date"
_ACTION_LAGS, _OTHER_LAGS = 12, 2
_DECAYS = (0.6, 0.85, 0.97)
_FEW_ACTIONS, _MOST_COLUMNS = 8, 12
_STRICTNESS = 1.7  # times the usual bar: a false alarm here widens the state, and so every interval
# The errors of a smooth fit resemble those of the step before even if nothing is hidden. So a candidate must
# explain this share of an outcome's variance, and of the errors' if those are small.
_SHARE_OF_OUTCOME, _SHARE_OF_SMALL_ERRORS = 0.002, 0.3

_Column: TypeAlias = Callable[[Transitions], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column that might join the state.

    Attributes:
        values: gives it for each row of a log, and for the row's next state.
        tested: its values in the rows that decide.
        earlier: the candidate that becomes this one in a step, and so must be kept with it.
    """

    name: str
    values: _Column
    tested: FloatArray
    earlier: "Candidate | None" = None


def candidates(log: Transitions, rows: IntArray, columns: IntArray, with_chance: bool) -> Iterator[Candidate]:
    """To be tested on some `rows`, which are whole episodes.

    Args:
        columns: those of the observation that change.
        with_chance: offer the chance of the second action, if there are two.
    """
    batch, discrete = log[rows], isinstance(log.action_space, Discrete)
    longest, actions = int(batch.positions()[0].max()), as_matrix(batch.actions).T[:_MOST_COLUMNS]

    def offer(name: str, values: _Column, earlier: Candidate | None = None) -> Candidate:
        return Candidate(name, values, values(batch)[0], earlier)

    def lags(
        name: str, read: Callable[[Transitions], FloatArray], first: float | None, count: int
    ) -> Iterator[Candidate]:
        """Before an episode's first row comes `first`, or else that row's own value."""
        last = None
        for lag in range(1, min(count, longest) + 1):

            def values(log: Transitions, lag: int = lag) -> tuple[FloatArray, FloatArray]:
                column, places, own = read(log), log.positions()[0], np.arange(len(log))
                now, later = (column[own - np.minimum(places, back)] for back in (lag, lag - 1))
                return (
                    (now, later)
                    if first is None
                    else (np.where(places < lag, first, now), np.where(places < lag - 1, first, later))
                )

            yield (last := offer(name, values, last))

    def averages(name: str, read: Callable[[Transitions], FloatArray]) -> Iterator[Candidate]:
        for decay in _DECAYS if longest else ():

            def values(log: Transitions, decay: float = decay) -> tuple[FloatArray, FloatArray]:
                later = discounted_sums(
                    (1 - decay) * read(log), np.where(log.continues, decay, 0.0), ahead=False
                )
                return np.where(after(~log.continues), 0, np.roll(later, 1)), later

            yield offer(name, values)

    def reader(field: str, column: int, label: float | None = None) -> Callable[[Transitions], FloatArray]:
        def read(log: Transitions) -> FloatArray:
            values = as_matrix(getattr(log, field))[:, column]
            return values if label is None else 1.0 * (values == label)

        return read

    labels = np.unique(actions).tolist() if discrete else []
    for place, column in enumerate(actions):
        first, count = (
            column.min() - 1 if discrete else column.mean(),
            max(_ACTION_LAGS // len(actions), _OTHER_LAGS),
        )
        yield from lags("earlier actions", reader("actions", place), first, count)
        for label in labels[len(labels) == 2 :] if 1 < len(labels) <= _FEW_ACTIONS else [None]:
            yield from averages("earlier actions", reader("actions", place, label))
    for place in columns[:_MOST_COLUMNS].tolist():
        yield from lags("earlier observations", reader("observations", place), None, _OTHER_LAGS)
    usual = float(batch.rewards.mean())
    yield from lags("earlier rewards", reader("rewards", 0), usual, 1)
    yield from averages("earlier rewards", lambda log: log.rewards - usual)
    if longest and (log.steps >= 0).all():
        yield offer(_STEP, lambda log: (log.steps.astype(np.float64), log.steps + np.float64(1)))
    if log.dates is not None and np.ptp(log.dates):
        yield offer(_DATE, _dates(log.dates.min(), np.ptp(log.dates)))
    if with_chance and len(labels) == 2:
        yield offer("the logger's probabilities", _chances(labels[1]))


def _dates(first: float, span: float) -> _Column:
    def values(log: Transitions) -> tuple[FloatArray, FloatArray]:
        assert log.dates is not None
        dates = (log.dates - first) / span
        pace = np.median(np.diff(dates)[log.continues[:-1]]) if log.continues.any() else 0
        return dates, np.where(log.continues, np.roll(dates, -1), dates + pace)

    return values


def _chances(label: float) -> _Column:
    def values(log: Transitions) -> tuple[FloatArray, FloatArray]:
        assert log.action_probabilities is not None
        chances = np.where(
            log.actions == label, log.action_probabilities, 1 - log.action_probabilities
        ).round(9)
        return chances, np.where(log.continues, np.roll(chances, -1), np.nan)

    return values


def telling(
    offered: list[Candidate],
    grid: Grid,
    missed: Residuals,
    actions: FloatArray,
    weights: FloatArray,
    *,
    is_smooth: bool = True,
) -> list[Candidate]:
    """The candidates that predict some of a model's errors, and those that they come from.

    Args:
        grid: the variables of the tested rows, which compete with the candidates.
        actions: what a model of the logger misses of them.
        is_smooth: false for a table, whose errors are all noise unless something is hidden.
    """
    if not offered:
        return []
    floors = _SHARE_OF_OUTCOME * missed.spreads**2
    if is_smooth:
        floors = np.maximum(floors, missed.are_small * _SHARE_OF_SMALL_ERRORS * known_means(missed.errors**2))
    # The first steps of an episode have no earlier ones, so lags would stand in for the step, and poorly.
    steps, dates = ([one for one in offered if one.name == name] for name in (_STEP, _DATE))
    found: dict[Candidate, None] = {}
    errors = missed.errors
    for group in steps, offered:
        if group:
            wider = grid.beside(np.array([one.tested for one in group]))
            fits = [_predictors(group, wider, *each, weights) for each in zip(errors, floors, strict=True)]
            errors = errors - np.array([fitted * bool(kept) for kept, fitted in fits])
            found |= dict.fromkeys(one for kept, _ in fits for one in kept)
    # A date that the logger's actions drift with is kept too, as in double selection (Belloni et al., 2014).
    for row in actions if dates else ():
        alone = Grid.of(dates[0].tested[np.newaxis])
        found |= dict.fromkeys(_predictors(dates, alone, row, 0.0, weights)[0])
    return list(found)


def _predictors(
    offered: list[Candidate], grid: Grid, errors: FloatArray, floor: float, weights: FloatArray
) -> tuple[list[Candidate], FloatArray]:
    """Those of the grid's last columns that explain over `floor` of the errors' variance, and the fit."""
    known, first, kept = ~np.isnan(errors), len(grid.inputs) - len(offered), []
    if known.sum() < 2 or errors[known].var() <= floor:
        return [], np.zeros(len(errors))
    fit = fit_sparse(
        grid if known.all() else grid[known], errors[known], weights[known], strictness=_STRICTNESS
    )
    parts = fit.coef[:, np.newaxis] * fit.terms(grid.inputs)
    for column in sorted(fit.terms.columns - set(range(first))):
        uses = [column in Terms((term,)).columns for term in fit.terms.terms]
        one = offered[column - first] if parts[uses].sum(axis=0)[known].var() > floor else None
        while one:
            kept.append(one)
            one = one.earlier
    return kept, parts.sum(axis=0)


def with_history(log: Transitions, kept: list[Candidate]) -> Transitions:
    """The log with observations that are pairs: its own, and these columns."""
    now, later = (np.column_stack(side) for side in zip(*(one.values(log) for one in kept), strict=True))
    unknown = np.isnan(later)
    return log.replace(
        observations=(log.observations, now),
        next_observations=(log.next_observations, np.where(unknown, now, later)),
        next_known=log.next_known & ~unknown.any(axis=1),
        observation_space=Tuple([log.observation_space, Box(-np.inf, np.inf, (len(kept),), np.float64)]),
        names=None,
        categories=None,
    )


def parts(observations: Batch) -> tuple[Batch, ...]:
    """The user's own part of observations with a history, and that history."""
    assert isinstance(observations, tuple)
    return observations


class WithoutHistory(Policy):
    """A policy that is shown only the first of each pair."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.needs_masks, self.prefers_batches = (
            policy,
            policy.needs_masks,
            policy.prefers_batches,
        )

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self._policy.act(parts(observations)[0], rng, masks)
