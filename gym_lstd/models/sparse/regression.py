"""Regression in the dictionary: a forward search makes a working set, and the Dantzig selector prunes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import expit, logit

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.sparse.terms import Term, Terms
from gym_lstd.solvers.dantzig import propose_dantzig

_SWEEPS, _CANDIDATES = 8, 48
_NEWTON_STEPS = 12
_COLLINEAR, _ROUNDING = 1e-7, 1e-12
_LEAST_CURVATURE = 0.01  # or a term that parts the rows wholly would look useless (Hauck and Donner, 1977)
_SURE = 40.0  # log odds


@dataclass(frozen=True, eq=False)
class Regression:
    """`coef @ terms(inputs)`, or the chance with those log odds."""

    terms: Terms
    coef: FloatArray
    logistic: bool = False

    def __call__(self, inputs: FloatArray) -> FloatArray:
        sums = self.terms.combine(inputs, self.coef[np.newaxis])[0]
        return np.asarray(expit(sums)) if self.logistic else sums


class Regressions:
    """Several at once, each before any link. They share the work on terms that they have in common."""

    def __init__(self, fits: Sequence[Regression]) -> None:
        self.terms = Terms.of(term for fit in fits for term in fit.terms.terms)
        self._coef = np.zeros((len(fits), len(self.terms)))
        for row, fit in zip(self._coef, fits, strict=True):
            row[[self.terms.terms.index(term) for term in fit.terms.terms]] = fit.coef

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return self.terms.combine(inputs, self._coef)


def fit_sparse(
    grid: Grid,
    targets: FloatArray,
    weights: FloatArray | None = None,
    *,
    logistic: bool = False,
    start: Sequence[Term] = (),
    strictness: float = 1.0,
) -> Regression:
    """Weighted least squares, or logistic regression, on the terms that the data calls for.

    A term joins the working set if its squared score passes 2 log p, for the p terms tried: the risk
    inflation criterion of Foster and George (1994), here times `strictness`. The set may grow as the cube
    root of the rows.
    """
    weights = np.ones(len(grid)) if weights is None else weights / weights.mean()
    mean = float(weights @ targets / len(grid))
    if not np.ptp(targets):
        return Regression(
            Terms(((),)), np.array([(2 * targets[0] - 1) * _SURE if logistic else targets[0]]), logistic
        )
    bar, most, floor = (
        strictness * 2 * grid.log_size,
        int(2 * len(grid) ** (1 / 3)),
        _ROUNDING * np.var(targets),
    )
    terms = list(dict.fromkeys([(), *start]))
    values = Terms(tuple(terms))(grid.inputs)
    coef = np.zeros(len(terms))
    if logistic:
        coef[0] = logit(mean)
    else:
        coef[:] = np.linalg.lstsq(weighted_gram(values, weights), values @ (weights * targets))[0]
    for sweep in range(_SWEEPS + 1):
        fitted = coef @ values
        means = expit(fitted) if logistic else fitted
        curvature = (
            weights * (means * (1 - means)).clip(_LEAST_CURVATURE * mean * (1 - mean))
            if logistic
            else weights
        )
        signed = weights * (targets - means)
        residual = float(signed @ (targets - means))
        if (noise := residual / curvature.sum()) <= floor:
            return Regression(Terms(tuple(terms)), coef, logistic)
        # Each term is judged half by the noise in its own rows, so that no outlier earns one.
        spread = (signed**2 + noise * weights * curvature) / 2
        if sweep == _SWEEPS or not (new := grid.candidates(terms, signed, spread, bar / 2, _CANDIDATES)):
            break
        pool = np.vstack([values, Terms(tuple(new))(grid.inputs)])
        gram, moments = weighted_gram(pool, curvature), pool @ (signed + curvature * fitted)
        kept = stepwise(gram, weighted_gram(pool, spread), moments, len(terms), bar, most, residual, noise)
        if kept.max() < len(terms):
            break
        terms, values = [(terms + new)[place] for place in kept], pool[kept]
        coef = np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept])
        if logistic:
            coef = _newton(values, targets, weights, coef)
    if len(terms) > 1:
        coef = _adaptive_dantzig(weighted_gram(values, curvature), coef, noise * grid.log_size)
    return Regression(
        Terms(tuple(term for term, size in zip(terms, coef, strict=True) if size or not term)),
        coef[np.append(True, coef[1:] != 0)],
        logistic,
    )


def weighted_gram(values: FloatArray, weights: FloatArray) -> FloatArray:
    scaled = values * np.sqrt(weights)
    return np.asarray(scaled @ scaled.T)


def _newton(values: FloatArray, flags: FloatArray, weights: FloatArray, guess: FloatArray) -> FloatArray:
    """Logistic regression, with a faint prior against a term moving the log odds by more than ten."""
    ridge = np.einsum("ij,ij->i", values, values) / np.count_nonzero(values, axis=1).clip(1) / 10**2
    ridge[0] = 1e-9

    def loss(coef: FloatArray) -> float:
        fitted = coef @ values
        return float(weights @ (np.logaddexp(0, fitted) - flags * fitted) + ridge @ coef**2 / 2)

    coef = min(guess, np.eye(len(guess))[0] * logit(weights @ flags / weights.sum()), key=loss)
    least = loss(coef)
    for _ in range(_NEWTON_STEPS):
        means = expit(coef @ values)
        gradient = values @ (weights * (flags - means)) - ridge * coef
        step = np.linalg.solve(
            weighted_gram(values, weights * means * (1 - means)) + np.diag(ridge), gradient
        )
        if step @ gradient < 1:  # within a standard error
            break
        while (tried := loss(coef + step)) > least + 1e-9:
            step /= 2
        least, coef = tried, coef + step
    return coef


def _adaptive_dantzig(gram: FloatArray, coef: FloatArray, lam: float) -> FloatArray:
    """Dicker and Lin (2009), in units of the least-squares coefficients."""
    means = gram[0, 1:] / gram[0, 0]
    scaled = (gram[1:, 1:] - np.outer(gram[0, 1:], means)) * np.outer(coef[1:], coef[1:])
    slopes = coef[1:] * propose_dantzig(scaled, scaled.sum(axis=1), lam)
    return np.append(coef[0] + means @ (coef[1:] - slopes), slopes)


@njit(cache=True, error_model="numpy")
def _sweep(matrix: FloatArray, pivot: int, sign: float) -> None:
    """Goodnight's (1979) operator, which brings a term into a regression or takes it out."""
    column, size = matrix[pivot].copy(), matrix[pivot, pivot]
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] -= column[i] * column[j] / size
    matrix[pivot] = matrix[:, pivot] = sign * column / size
    matrix[pivot, pivot] = -1 / size


@njit(cache=True, error_model="numpy")
def stepwise(
    gram: FloatArray,
    noisy: FloatArray,
    moments: FloatArray,
    n_old: int,
    least: float,
    most: int,
    residual: float,
    noise: float,
) -> IntArray:
    p = len(gram)
    matrix, noisy = np.zeros((p + 1, p + 1)), noisy.copy()
    matrix[:p, :p], matrix[p, :p], matrix[:p, p] = gram, moments, moments
    inside, share = np.zeros(p, np.bool_), 1.0
    for turn in range(p):
        best, pivot = 0.0, -1
        for term in range(turn, turn + 1) if turn < n_old else range(n_old, p):
            if not inside[term] and matrix[term, term] > _COLLINEAR * gram[term, term]:
                gain = matrix[p, term] ** 2 / matrix[term, term]
                if turn < n_old or (gain > best and matrix[p, term] ** 2 > least * share * noisy[term, term]):
                    best, pivot = gain, term
        if pivot < 0 or (turn >= n_old and inside.sum() >= most):
            if turn < n_old:
                continue
            break
        if turn >= n_old:
            share = max(share - best / residual, 1e-12)
        slopes, column = matrix[pivot, :p] / matrix[pivot, pivot], noisy[pivot].copy()
        for i in range(p):
            for j in range(p):
                noisy[i, j] += slopes[i] * (slopes[j] * column[pivot] - column[j]) - column[i] * slopes[j]
        _sweep(matrix, pivot, 1.0)
        inside[pivot] = True
    while inside.sum() > 1:
        losses = np.where(inside, -(matrix[p, :p] ** 2) / np.diag(matrix)[:p], np.inf)
        pivot = 1 + int(np.argmin(losses[1:]))
        if losses[pivot] > least / 2 * share * noise:
            break
        _sweep(matrix, pivot, -1.0)
        inside[pivot] = False
    return np.flatnonzero(inside)
