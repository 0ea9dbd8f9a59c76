"""Getting transitions: the collector, the replay buffer and readers of logged data."""

from gym_lstd.data.buffer import ReplayBuffer
from gym_lstd.data.collector import collect, sample_transitions
from gym_lstd.data.readers.log import read_log

__all__ = ["ReplayBuffer", "collect", "read_log", "sample_transitions"]
