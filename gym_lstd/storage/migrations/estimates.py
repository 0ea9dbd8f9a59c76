"""The estimates of format versions 1 to 3, whose intervals stay as they were when they were saved."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from gym_lstd.inference import Estimate

_PADDING, _PADDING_EPISODES = 0.08, 8.0
_HEAVY_SKEW, _TELLING = 1.5, 6


@dataclass(frozen=True, eq=False, repr=False)
class StudentEstimate(Estimate):
    """Version 1 had Student's interval."""

    def _sampling_reach(self, level: float, error: float) -> tuple[float, float]:
        half = float(stdtrit(self.freedom, (1 + level) / 2)) * error
        return half, half


@dataclass(frozen=True, eq=False, repr=False)
class PaddedEstimate(Estimate):
    """Versions 2 and 3 leant it toward the longer tail, within a width that it was padded to."""

    def _sampling_reach(self, level: float, error: float) -> tuple[float, float]:
        terms = self.terms / error
        freedom = min(self.freedom / max(float(terms @ terms), 1e-6) ** 2, 1e9)
        student = float(stdtrit(freedom, (1 + level) / 2))
        third = float((terms**3).sum())
        lean = min(student, 1.5 * float(ndtri((1 + level) / 2))) ** 2 * third / 2
        long = np.hypot(student, lean) + abs(lean)
        short = max(long - 2 * abs(lean), student * min(0.9 + 0.1 * lean**2, 1))
        if abs(third) * np.sqrt(len(terms)) < _HEAVY_SKEW or self.freedom < _TELLING:
            long = min(long, 2 * student * (1 + _PADDING) - short)
        spare = max(2 * student * (1 + min(_PADDING_EPISODES / freedom, _PADDING)) - long - short, 0)
        back = min(spare, student - short)
        long, short = (long + (spare - back) / 2) * error, (short + (spare + back) / 2) * error
        return (short, long) if lean > 0 else (long, short)
