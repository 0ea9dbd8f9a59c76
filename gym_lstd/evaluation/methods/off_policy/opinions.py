"""What one method makes of a target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.methods.off_policy.blending import blend
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined
from gym_lstd.evaluation.methods.off_policy.importance import Guide
from gym_lstd.evaluation.methods.off_policy.replay import Replay
from gym_lstd.evaluation.value_function import ValueFunction

MODEL, FREE, WEIGHTING = "a learned model", "a model-free fit", "importance weighting"
TABLE = "a table of the log's transitions"


@dataclass(frozen=True, eq=False)
class Opinion:
    """An estimate, and what is needed to build on it.

    Attributes:
        start: None if the log does not show where episodes start.
        guide: from each row's steps left, the guesses for importance weighting.
        imagine: gives the target's imagined episodes, if the method has a model.
        replay: that model's test on the logger's episodes.
    """

    method: str
    start: Estimate | None
    diagnostics: Diagnostics
    fit: Callable[[], ValueFunction]
    guide: Callable[[FloatArray], Guide]
    imagine: Callable[[], Imagined] | None = None
    replay: Replay | None = None
    alternatives: Mapping[str, Estimate] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()

    def doubted(self, variance: float) -> "Opinion":
        return replace(self, start=self.start and replace(self.start, doubt=self.start.doubt + variance))

    def tested(self, replay: Replay | None) -> "Opinion":
        """Less sure by as much as its model fails on the logger's episodes."""
        if replay is None:
            return self
        return replace(self.doubted(replay.doubt), replay=replay, cautions=(*self.cautions, *replay.concerns))

    def blended(self, other: "Opinion") -> "Opinion":
        """The one that weighs more, with the start value of both."""
        if self.start is None or other.start is None:
            return self
        start, share = blend(self.start, other.start)
        major, minor = (other, self) if share > 0.5 else (self, other)
        lesser = min(share, 1 - share)
        return replace(
            major,
            method=major.method + (f", with {lesser:.0%} from {minor.method}" if lesser >= 0.005 else ""),
            start=start,
            imagine=major.imagine or minor.imagine,
            replay=major.replay or minor.replay,
            alternatives={**self.alternatives, self.method: self.start, other.method: other.start},
        )
