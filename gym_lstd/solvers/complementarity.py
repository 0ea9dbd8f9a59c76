"""The linear complementarity problem of LASSO-TD: `b - A theta` is a subgradient of `lam |theta|_1`."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.errors import SolverError
from gym_lstd.solvers.homotopy import Homotopy, PMatrixError
from gym_lstd.solvers.operators import Operator


def is_stationary(theta: FloatArray, pull: FloatArray, lam: float, lam_max: float) -> bool:
    """Whether `pull` lies in lam times the subdifferential of the l1 norm at theta."""
    excess = np.where(theta == 0, np.abs(pull) - lam, np.abs(pull - lam * np.sign(theta)))
    return bool(excess.max() <= 1e-6 * lam + 1e-10 * lam_max)


def fixed_points(
    A: Operator, b: FloatArray, lams: FloatArray, guess: FloatArray | None = None
) -> Iterator[FloatArray]:
    """Yield the solution at each decreasing positive lambda, starting from `guess` if that leads to one."""
    if not len(lams):
        return
    lam_max = float(np.abs(b).max())
    homotopy = Homotopy(A, b, max(lam_max, lams[0]), np.zeros(len(b)))
    if guess is not None:
        with suppress(PMatrixError, np.linalg.LinAlgError):
            warm = Homotopy(A, _b_solved_by(guess, A, b, lams[0]), lams[0], guess)
            deque(warm.move(b, lams[0]), maxlen=0)
            if is_stationary(warm.theta, warm.residual, lams[0], lam_max):
                homotopy = warm
    for lam in lams:
        deque(homotopy.move(b, lam), maxlen=0)
        if not is_stationary(homotopy.theta, homotopy.residual, lam, lam_max):
            raise SolverError(
                f"A is too ill-conditioned for LASSO-TD at lam={lam:.6g}. "
                "Pass a larger lam, or use DantzigLSTD."
            )
        yield homotopy.theta.copy()


def _b_solved_by(theta: FloatArray, A: Operator, b: FloatArray, lam: float) -> FloatArray:
    """A right-hand side near `b` for which theta is the solution."""
    residual = b - A @ theta
    largest = np.abs(residual[theta == 0]).max(initial=lam)
    return b - residual + np.where(theta == 0, 0.999 * lam / largest * residual, lam * np.sign(theta))
