"""Logged experience: rows, the episodes that they form, and the repair of common faults in a log."""

from gym_lstd.transitions.batch import Transitions
from gym_lstd.transitions.layout import Ending

__all__ = ["Ending", "Transitions"]
