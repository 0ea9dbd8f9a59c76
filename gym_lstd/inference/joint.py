"""Intervals that hold together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from gym_lstd.inference.estimate import Estimate, checked_level

_DRAWS = 20_000
_RISK = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Simultaneous(Estimate):
    """An estimate whose interval is one of `claims` that hold together, and share the risk."""

    claims: float = 1.0

    @classmethod
    def among(cls, claims: float, estimate: Estimate) -> "Simultaneous":
        return cls(**vars(estimate), claims=claims)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return super().interval(1 - (1 - checked_level(level)) / self.claims)


def independent_claims(estimates: Sequence[Estimate], *, pairwise: bool = False) -> float:
    """How many separate claims these estimates, or their differences, amount to: fewer if they err together.

    It is read from the greatest of their studentised errors in a Gaussian multiplier bootstrap
    (Chernozhukov, Chetverikov and Kato, 2013), whose draws are normal with the covariance of the scores.
    """
    known = [estimate for estimate in estimates if estimate.is_known]
    units = np.unique(np.concatenate([np.zeros(0, np.int64), *(estimate.units for estimate in known)]))
    terms = np.zeros((len(known), len(units)))
    for row, estimate in zip(terms, known, strict=True):
        row[np.searchsorted(units, estimate.units)] = estimate.terms
    powers, axes = np.linalg.eigh(terms @ terms.T + np.diag([estimate.fit_variance for estimate in known]))
    loadings = axes * np.sqrt(powers.clip(0))
    draws, greatest = np.random.default_rng(0).standard_normal((_DRAWS, len(known))), np.zeros(_DRAWS)
    for loading in (a - b for a, b in combinations(loadings, 2)) if pairwise else loadings:
        np.maximum(greatest, np.abs(draws @ loading) / (np.linalg.norm(loading) or 1), out=greatest)
    count = len(known) * (len(known) - 1) / 2 if pairwise else len(known)
    return float(np.clip(_RISK / (2 * ndtr(-np.quantile(greatest, 1 - _RISK))), 1, max(count, 1)))
