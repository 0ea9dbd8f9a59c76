"""Noise that is borrowed from logged rows, so that it keeps its shape and the ties between its columns."""

from collections.abc import Callable

import numpy as np

from gym_lstd.checks import FloatArray, IntArray

_FEWEST_DONORS, _MOST_FITTED = 25, 6000
_SHIFT_ROUNDS = 5
_GOLDEN = (5**0.5 - 1) / 2


class Donors:
    """Logged rows in the leaves of a tree, which splits where their errors differ in rank or size.

    Attributes:
        errors: a row for each column of noise, centred in each leaf, with an entry for each logged row.
    """

    def __init__(self, inputs: FloatArray, errors: FloatArray, weights: FloatArray) -> None:
        from scipy.stats import rankdata
        from sklearn.tree import DecisionTreeRegressor

        fitted = slice(None, None, 1 + errors.shape[1] // _MOST_FITTED)
        ranks = rankdata(errors[:, fitted].round(9), axis=1)
        ranks = 2 * ranks[np.ptp(ranks, axis=1) > 0] / (ranks.shape[1] + 1) - 1
        shown = np.vstack(
            [3**0.5 * ranks, (45 / 4) ** 0.5 * ranks**2, np.zeros((1, ranks.shape[1]))]
        )  # of unit variance
        # Past the chi-square of chance, and twice the logarithm of the splits tried.
        least_gain = (2 * len(shown) + 2 * np.log(100 * len(inputs))) / shown.size
        tree = DecisionTreeRegressor(
            min_samples_leaf=_FEWEST_DONORS, min_impurity_decrease=least_gain, random_state=0
        )
        self._tree = tree.fit(tree_rows(inputs[:, fitted]), shown.T).tree_
        leaves, count = self._tree.apply(tree_rows(inputs)), self._tree.node_count
        totals = np.bincount(leaves, weights, count).clip(1e-300)
        self.errors = (
            errors
            - np.array([np.bincount(leaves, weights * row, count) / totals for row in errors])[:, leaves]
        )
        standard = self.errors / (self.errors.std(axis=1, keepdims=True) + 1e-9)
        self._order = np.lexsort([np.linalg.eigh(standard @ standard.T)[1][:, -1] @ standard, leaves])
        self._leaves, self._sizes = leaves, np.bincount(leaves, minlength=count)
        self._firsts = self._sizes.cumsum() - self._sizes

    def allow_for(
        self, clip: Callable[[FloatArray], FloatArray], means: FloatArray, rng: np.random.Generator
    ) -> None:
        """Shift the first rows of errors, so that clipped draws keep the logged rows' `means`."""
        leaves, count = self._leaves, len(means)
        drawn = means + self.errors[:count, self._spread_over(leaves, rng)]
        shifts = np.zeros_like(drawn)
        for _ in range(_SHIFT_ROUNDS):
            if not (lifts := clip(drawn - shifts) - (drawn - shifts)).any():
                break
            shifts = np.array([np.bincount(leaves, row)[leaves] for row in lifts]) / self._sizes[leaves]
        self.errors[:count] -= shifts

    def draw(self, inputs: FloatArray, rng: np.random.Generator) -> IntArray:
        """A logged row for each. Neighbouring draws spread evenly over a leaf, so their mean is steady."""
        return self._spread_over(self._tree.apply(tree_rows(inputs)), rng)

    def _spread_over(self, leaves: IntArray, rng: np.random.Generator) -> IntArray:
        shares = (rng.random() + _GOLDEN * np.arange(len(leaves))) % 1
        return np.asarray(self._order[self._firsts[leaves] + (shares * self._sizes[leaves]).astype(np.int64)])


def tree_rows(inputs: FloatArray) -> np.typing.NDArray[np.float32]:
    """Inputs with a row for each column, as scikit-learn's trees read them."""
    return np.ascontiguousarray(inputs.T, dtype=np.float32)
