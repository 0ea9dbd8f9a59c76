"""How much each logged row counts for a target: the Dantzig programme, transposed.

With G the Gram matrix of some terms in the log and mu their mean over the target's visits, the weights are
the terms times the rho of least l1 norm such that |G rho - mu| is 0 for the terms that predict the outcome,
and at most lambda for the others. This is the regularised Riesz representer of Chernozhukov, Newey and Singh
(2022).
"""

from collections.abc import Sequence

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.models.sparse.regression import Regression, stepwise, weighted_gram
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import OVER, UP_TO, Term, Terms
from gym_lstd.solvers.dantzig import propose_dantzig

# These were chosen on the trades of benchmarks/off_policy.
_LAMBDA = 0.3  # at 10,000 rows, in standard deviations of a term and of the weights
_PRIOR_ROWS, _PRIOR_ROWS_IF_EXACT = 30.0, 10.0
_SWEEPS, _TERMS_PER_SWEEP, _CANDIDATES = 4, 6, 48


def fit_weights(grid: Grid, shares: FloatArray, exact: Sequence[Term], n_rows: int) -> Regression:
    """The function whose product with `shares` makes logged rows look like the target's visits.

    Args:
        grid: the logged rows, and then draws of the visits.
        shares: one for each logged row, with a sum of 1.
        exact: the terms to balance exactly.
        n_rows: how many will be weighted, of which the grid may hold a sample.
    """
    n = len(shares)
    logged = np.append(shares, np.zeros(len(grid) - n))
    visited = np.append(np.zeros(n), np.full(len(grid) - n, 1 / (len(grid) - n)))
    row = float(shares @ shares)
    # The bias left is lambda times the model's error, so both must fall as the fourth root of the rows.
    lam = _LAMBDA * (10_000 / n_rows) ** 0.25
    terms, new = list(dict.fromkeys([(), *exact])), list[Term]()
    values, n_exact, size = Terms(tuple(terms))(grid.inputs), 0, 1.0
    for sweep in range(_SWEEPS + 1):
        pool = np.vstack([values, Terms(tuple(new))(grid.inputs)])
        # As if each term had been seen in a few more rows, so that a rare one gets no vast weight.
        ridge = row * np.where(
            np.arange(len(pool)) < (n_exact or len(pool)), _PRIOR_ROWS_IF_EXACT, _PRIOR_ROWS
        )
        ridge[0] = 0
        gram, means = (
            weighted_gram(pool[:, :n], shares) + np.diag(ridge * _squared_sizes(pool[:, n:])),
            pool[:, n:].mean(axis=1),
        )
        kept = stepwise(
            gram, gram, means, len(terms), lam**2 * size, len(terms) + _TERMS_PER_SWEEP, np.inf, 0.0
        )
        grew = not sweep or kept.max() >= len(terms)
        terms, values, n_exact = [(terms + new)[place] for place in kept], pool[kept], n_exact or len(kept)
        gram, means = gram[np.ix_(kept, kept)], means[kept]
        weights = np.linalg.solve(gram, means) @ values
        size = float(logged @ weights**2)
        if not grew or sweep == _SWEEPS:
            break
        found = grid.candidates(
            terms,
            visited - logged * weights,
            logged + 10 * _PRIOR_ROWS * row * visited,
            lam**2 * size / 2,
            _CANDIDATES,
        )
        new = [term for term in found if _is_simple(term, grid)]
    return Regression(Terms(tuple(terms)), _least_norm(gram, means, n_exact, lam * size**0.5))


def _squared_sizes(values: FloatArray) -> FloatArray:
    """The square of each term where it matters: 1 for an indicator, however rare."""
    squares = values**2
    return np.asarray(np.vecdot(squares, squares) / (squares.sum(axis=1) + 1e-300))


def _is_simple(term: Term, grid: Grid) -> bool:
    """Others would single out a few rows at the edge of the log."""
    return len(term) <= 2 and all(
        factor.kind not in (OVER, UP_TO) or grid.exact[factor.column] for factor in term
    )


def _least_norm(gram: FloatArray, means: FloatArray, n_exact: int, lam: float) -> FloatArray:
    """The programme for the later terms, with the exact ones projected out."""
    first, rest = slice(n_exact), slice(n_exact, None)
    coef, slopes = (
        np.linalg.solve(gram[first, first], means[first]),
        np.linalg.solve(gram[first, first], gram[first, rest]),
    )
    if n_exact == len(means):
        return np.asarray(coef, np.float64)
    left, wanted = gram[rest, rest] - gram[rest, first] @ slopes, means[rest] - means[first] @ slopes
    scale = np.sqrt(np.diag(left))
    more = propose_dantzig(left / np.outer(scale, scale), wanted / scale, lam) / scale
    return np.append(coef - slopes @ more, more)
