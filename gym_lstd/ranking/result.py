"""What `rank` and `compare` return."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gym_lstd.display import Card, Displayed
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate

INCOMPLETE = "Not every policy was played to the end, so the leader may not be the one to choose."


@dataclass(frozen=True, eq=False, repr=False)
class Ranked:
    """One policy's place. One that failed has only its name, its error and any `evaluation`.

    Attributes:
        mean_return: from `rank`. The intervals of all the policies hold together.
        behind: how far it is behind the best; None for the best. These intervals hold together too.
        evaluation: from `rank`, what its own episodes show, with intervals that stand alone.
        error: why it failed, or None.
    """

    name: str
    mean_return: Estimate | None = None
    behind: Estimate | None = None
    evaluation: Evaluation | None = None
    error: str | None = None
    _value: ValueFunction | None = None

    @property
    def value(self) -> ValueFunction:
        """Its value function: discounted from `compare`, and of the return still to come from `rank`."""
        if self.evaluation is not None:
            return self.evaluation.value
        if self._value is None:
            raise UnsupportedError(f"{self.name} has no value, since it failed. {self.error}")
        return self._value

    @property
    def score(self) -> Estimate | None:
        """What it was ranked by: its mean return, or its start value."""
        return self.mean_return if self._value is None else self._value.start

    @property
    def tied(self) -> bool:
        """Whether it cannot be told from the best with 95% confidence. True of the best itself."""
        return self.tied_at(0.95)

    def tied_at(self, level: float) -> bool:
        return self.error is None and (self.behind is None or self.behind.interval(level)[0] <= 0)

    def __repr__(self) -> str:
        if self.error is not None:
            return f"{self.name}: failed. {self.error}"
        if self.behind is None:
            return f"{self.name}: {self.score}"
        tie = ", which may be no gap" if self.tied else ""
        return f"{self.name}: {self.score}, behind the first by {self.behind}{tie}"


class Ranking(Displayed, list[Ranked]):
    """Policies, best first. Those that the data cannot support come late, and those that failed last.

    Attributes:
        n_steps: the steps that were played in all; None for a log, and from `compare`.
        notes: how the policies were evaluated.
        complete: whether every policy was ranked and the run came to its end. If not, the first entry only
            leads those that were ranked, and is not known to be the best.
    """

    def __init__(
        self,
        entries: Iterable[Ranked] = (),
        n_steps: int | None = None,
        notes: Sequence[str] = (),
        complete: bool = True,
    ):
        super().__init__(entries)
        self.n_steps, self.notes, self.complete = n_steps, list(notes), complete

    def card(self) -> Card:
        played, first = self.n_steps is not None, "best" if self.complete else "leads"
        rows = []
        for one in self:
            if one.score is not None:
                episodes = [f"{one.evaluation.settings['n_episodes']:,}"] if played and one.evaluation else []
                verdict = first if one.behind is None else "tied" if one.tied else "behind"
                rows.append([one.name, _in_brief(one.score), _in_brief(one.behind), *episodes, verdict])
        score = "mean return" if any(one.mean_return for one in self) else "value"
        header = [
            "policy",
            f"{score} (95%)",
            f"behind the {'best' if self.complete else 'leader'} (95%)",
            *["episodes"] * played,
            "",
        ]
        notes = [*self.notes, *(repr(one) for one in self if one.error is not None)]
        notes += [] if self.complete else [INCOMPLETE]
        title = f"{len(self):,} policies" + (f", ranked in {self.n_steps:,} steps" if played else "")
        return Card(title, rows, header, notes)


def _in_brief(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    low, high = estimate.interval()
    return f"{estimate.value:.4g} ({low:.4g} to {high:.4g})"
