"""What estimators return."""

from dataclasses import dataclass, field

import numpy as np

from gym_lstd.checks import FloatArray, IntArray, require_finite
from gym_lstd.errors import InvalidInputError
from gym_lstd.solvers.rows import MatrixLike, as_matrix


@dataclass(frozen=True, eq=False)
class Certificate:
    """Proof that a point solves the Dantzig programme, checked against every row and column.

    Attributes:
        objective: the weighted l1 norm of the point.
        dual: multipliers y, for which `b @ y - lam * |y|_1` bounds the optimum from below.
        violation: how far `|b - A theta|` passes lambda, as a share of `|b|_inf`, with A equilibrated.
        dual_violation: how far `|A.T y|` passes the weights, as a share of them.
        gap: the objective less the bound, as a share of the objective.
        solver: "highs" or "simplex", whichever produced the point.
    """

    objective: float
    dual: FloatArray = field(repr=False)
    violation: float
    dual_violation: float
    gap: float
    solver: str


@dataclass(frozen=True, eq=False)
class Solution:
    """A point of a path, in standardised units. `state` is whatever its solver needs for a warm start."""

    theta: FloatArray
    certificate: Certificate | None = None
    state: object = field(default=None, repr=False)
    residual: float | None = None  # `|b - A theta|_inf`, if the solver has it already


@dataclass(frozen=True, eq=False)
class Curve:
    """The criterion at each lambda that the search tried, in decreasing order of lambda."""

    lams: FloatArray
    scores: FloatArray

    @property
    def best_lam(self) -> float:
        return float(self.lams[np.argmin(self.scores)])


@dataclass(frozen=True, eq=False)
class Fit:
    """A linear value function, `phi @ coef + intercept`.

    Attributes:
        coef, intercept: in the units of `phi` as given.
        lam: the strength of regularisation, in standardised units.
        residual: `|b - A theta|_inf`, in standardised units.
        theta: the standardised coefficients.
        certificate: the proof of optimality, for the Dantzig estimator.
        curve: the criterion along the grid, if lambda was chosen from the data.
        state: what the solver needs for a warm start.
    """

    coef: FloatArray = field(repr=False)
    intercept: float
    lam: float
    residual: float
    theta: FloatArray = field(repr=False)
    certificate: Certificate | None = None
    curve: Curve | None = field(default=None, repr=False)
    state: object = field(default=None, repr=False)

    @property
    def support(self) -> IntArray:
        """The features with a coefficient other than zero."""
        return np.flatnonzero(self.coef)

    def predict(self, phi: MatrixLike) -> FloatArray:
        """Values for the rows of `phi`, shape (n,)."""
        matrix, p = as_matrix(phi, "phi"), len(self.coef)
        if np.ndim(phi) == 1 and p > 1:
            matrix = matrix.T
        if matrix.shape[1] != p:
            raise InvalidInputError(f"phi has {matrix.shape[1]} features. Pass the {p} that were fitted.")
        with np.errstate(invalid="ignore"):
            values: FloatArray = matrix @ self.coef + self.intercept
        require_finite(values, "phi")
        return values


@dataclass(frozen=True, eq=False)
class Path:
    """One fit per lambda, in the order asked for."""

    fits: tuple[Fit, ...]

    @property
    def lams(self) -> FloatArray:
        return np.array([fit.lam for fit in self.fits])

    @property
    def coefs(self) -> FloatArray:
        """Shape (len(lams), p), in the units of `phi`."""
        return np.array([fit.coef for fit in self.fits])

    @property
    def intercepts(self) -> FloatArray:
        return np.array([fit.intercept for fit in self.fits])
