"""The optimiser of the perceptron."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Singles = NDArray[np.float32]

_MOMENTUM, _MEMORY = 0.9, 0.99
_WIDEST = 200  # a longer side is left unrotated, as its eigenvectors would cost more than they save
_STEPS_PER_SAMPLE, _STEPS_PER_ROTATION = 4, 80


class Soap:
    """Adam on one weight matrix, in the eigenbases of its gradients' row and column covariances.

    Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam" (2024).
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._steps = 0
        self._mean, self._square = np.zeros((2, *shape), np.float32)
        self._covariances = {side: np.zeros((n, n)) for side, n in enumerate(shape) if n <= _WIDEST}
        self._axes: dict[int, Singles] = {}

    def change(self, gradient: Singles, rate: float) -> Singles:
        """What to subtract from the weights."""
        if self._steps % _STEPS_PER_SAMPLE == 0:
            for side, covariance in self._covariances.items():
                covariance *= 0.95
                covariance += gradient.T @ gradient if side else gradient @ gradient.T
        if self._steps % _STEPS_PER_ROTATION == 0 or self._steps in (8, 32):
            for side, covariance in self._covariances.items():
                self._turn(side, np.linalg.eigh(covariance)[1].astype(np.float32))
        self._steps += 1
        rate *= (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        return self._unrotated(_adam(self._rotated(gradient), self._mean, self._square, np.float32(rate)))

    def _turn(self, side: int, axes: Singles) -> None:
        """Carry the moments over to new axes."""
        if side in self._axes:
            turn = self._axes[side].T @ axes
            self._mean = self._mean @ turn if side else turn.T @ self._mean
            self._square = self._square @ turn**2 if side else turn.T**2 @ self._square
        self._axes[side] = axes

    def _rotated(self, matrix: Singles) -> Singles:
        matrix = self._axes[0].T @ matrix if 0 in self._axes else matrix
        return matrix @ self._axes[1] if 1 in self._axes else matrix

    def _unrotated(self, matrix: Singles) -> Singles:
        matrix = self._axes[0] @ matrix if 0 in self._axes else matrix
        return matrix @ self._axes[1].T if 1 in self._axes else matrix


@njit(cache=True, fastmath=True, error_model="numpy")
def _adam(gradient: Singles, mean: Singles, square: Singles, rate: np.float32) -> Singles:
    change = np.empty_like(gradient)
    for i in range(gradient.shape[0]):
        for j in range(gradient.shape[1]):
            entry = gradient[i, j]
            mean[i, j] += np.float32(1 - _MOMENTUM) * (entry - mean[i, j])
            square[i, j] += np.float32(1 - _MEMORY) * (entry * entry + np.float32(1e-12) - square[i, j])
            change[i, j] = rate * mean[i, j] / np.sqrt(square[i, j])
    return change
