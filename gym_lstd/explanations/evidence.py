"""Whether held-out episodes bear a rule out."""

import numpy as np
from scipy.special import gammaln

from gym_lstd.checks import BoolArray, IntArray


def p_value(first_steps: IntArray, lengths: IntArray, failed: BoolArray, groups: IntArray) -> float:
    """The chance of so many failures among the matches, if matching told nothing new about failure.

    Two tests must agree. One compares episodes within the same group, those that earlier rules treat alike.
    The other is a log-rank test: it compares the episodes that first match at a step with those still
    running unmatched, so that a rule gains nothing from failing episodes lasting longer.
    """
    matched = first_steps >= 0
    by_group = [_table(groups == group, matched, failed) for group in np.unique(groups)]
    waits = np.where(matched, first_steps, lengths - 1)
    by_step = [_table(waits >= step, first_steps == step, failed) for step in np.unique(first_steps[matched])]
    return max(_exact_tail(by_group), _exact_tail(by_step))


def _table(among: BoolArray, drawn: BoolArray, failed: BoolArray) -> tuple[int, int, int, int]:
    drawn, failed = drawn[among], failed[among]
    return len(failed), int(failed.sum()), int(drawn.sum()), int((drawn & failed).sum())


def _exact_tail(tables: list[tuple[int, int, int, int]]) -> float:
    """The upper tail of a sum of hypergeometric counts. For one table it is Fisher's exact test."""
    distribution, observed = np.ones(1), 0
    for n, n_failed, n_drawn, n_both in tables:
        least = max(0, n_drawn + n_failed - n)
        both = np.arange(least, min(n_drawn, n_failed) + 1)
        cells = np.array([both, n_drawn - both, n_failed - both, n - n_drawn - n_failed + both])
        log_weights = -gammaln(cells + 1).sum(axis=0)
        weights = np.exp(log_weights - log_weights.max())
        distribution = np.convolve(distribution, weights / weights.sum())
        observed += n_both - least
    return float(distribution[observed:].sum())
