"""From scores to intervals. Nothing here knows what the scores measure."""

from gym_lstd.inference.estimate import Estimate, checked_level, units_of
from gym_lstd.inference.joint import Simultaneous, independent_claims

__all__ = ["Estimate", "Simultaneous", "checked_level", "independent_claims", "units_of"]
