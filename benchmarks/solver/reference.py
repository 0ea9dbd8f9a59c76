"""The textbook route to the same answers, sharing no code with the library. The tests use it too."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def dense_system(phi, rewards, next_phi, gamma, terminated=None, standardize=True, intercept=True):
    """A and b as `Problem` defines them, and the scale from their solution to coefficients."""
    phi, next_phi = (m.toarray() if sparse.issparse(m) else np.asarray(m, float) for m in (phi, next_phi))
    n, p = phi.shape
    discounts = np.full(n, gamma) if terminated is None else gamma * (1.0 - terminated)
    varies = np.ptp(phi, axis=0) > 0 if intercept else np.ones(p, dtype=bool)
    if intercept:
        phi, next_phi = phi - phi.mean(axis=0), next_phi - phi.mean(axis=0)
    if standardize or intercept:
        varies &= np.linalg.norm(phi, axis=0) > 1e-6 * np.linalg.norm(
            phi - discounts[:, None] * next_phi, axis=0
        )
    scale = varies / np.sqrt(np.where(varies, (phi**2).mean(axis=0), 1)) if standardize else varies * 1.0
    x = np.column_stack([phi * scale, np.ones(n)])
    d = x - discounts[:, None] * np.column_stack([next_phi * scale, np.ones(n)])
    A, b = x.T @ d / n, x.T @ rewards / n
    if not intercept:
        return A[:p, :p], b[:p], scale
    return A[:p, :p] - np.outer(A[:p, p], A[p, :p]) / A[p, p], b[:p] - A[:p, p] * b[p] / A[p, p], scale


def textbook(A, b, lam, weights=None, **options):
    """`linprog`'s minimiser of the dense programme, or None if it finds none. `lam` may vary by row."""
    costs = np.ones(A.shape[1]) if weights is None else weights
    result = linprog(
        np.tile(costs, 2), np.block([[A, -A], [-A, A]]), np.r_[lam + b, lam - b], options=options
    )
    return np.subtract(*result.x.reshape(2, -1)) if result.status == 0 else None
