"""The estimates of format version 1."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gym_lstd.evaluation.intervals import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class StudentEstimate(Estimate):
    """An estimate whose interval is Student's, as it was when it was saved."""

    def _reach(self, level: float) -> tuple[float, float]:
        error = self.standard_error
        half = float(stdtrit(self.freedom, (1 + level) / 2)) * error if np.isfinite(error) else np.inf
        return half, half
