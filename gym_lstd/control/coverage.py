"""Which actions the data have tried, region by region."""

from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, Matrix
from gym_lstd.control.actions import Actions
from gym_lstd.features.base import dense

_MAX_REGIONS = 64
_ROWS_PER_ACTION = 20
_BY_CHANCE = 1e-4  # an absence that is likelier than this is bad luck, and no gap in the data


@dataclass(frozen=True, eq=False)
class Coverage:
    """Regions of feature space, and the actions that the data vouch for in each.

    Attributes:
        tried: (regions, actions).
        directions, offsets: the region of `phi` is the argmax of `phi @ directions + offsets`. Without them
            the features are indicators, and each is a region.
    """

    tried: BoolArray
    directions: FloatArray | None = None
    offsets: FloatArray | None = None

    def __call__(self, phi: Matrix) -> BoolArray:
        """Shape (n, actions)."""
        if self.directions is None or self.offsets is None:
            return np.asarray(phi @ self.tried > 0)
        return np.asarray(self.tried[(phi @ self.directions + self.offsets).argmax(axis=1)])

    @classmethod
    def of_table(cls, phi: Matrix, actions: Actions) -> "Coverage":
        tried = np.zeros((phi.shape[1], len(actions.choices)), dtype=np.bool_)
        tried[phi.nonzero()[1], actions.taken] = True
        return cls(tried)

    @classmethod
    def of_regions(
        cls, phi: Matrix, scale: FloatArray, actions: Actions, local: bool, rng: np.random.Generator
    ) -> "Coverage | None":
        """Regions around some logged states; None if every action counts as tried in all of them."""
        n, n_actions = phi.shape[0], len(actions.choices)
        n_regions = min(max(n // (_ROWS_PER_ACTION * n_actions), 1), _MAX_REGIONS if local else 1)
        centres = dense(phi[rng.choice(n, n_regions, replace=False)]) * scale
        directions, offsets = (centres * scale).T, -0.5 * (centres**2).sum(axis=1)
        counts = np.zeros((n_regions, n_actions))
        np.add.at(counts, ((phi @ directions + offsets).argmax(axis=1), actions.taken), 1)
        sizes, counts = counts.sum(axis=1, keepdims=True), counts @ actions.alike
        shares = counts.sum(axis=0) / n
        unlucky = (1 - shares) ** sizes > _BY_CHANCE
        tried = (counts > 0) | (unlucky & (shares > 0))
        return None if tried.all() else cls(tried, directions, offsets)
