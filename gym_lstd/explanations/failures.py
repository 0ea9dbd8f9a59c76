"""Where a policy fails: rules that are found on some episodes and measured on the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, IntArray
from gym_lstd.data.episodes import Episode
from gym_lstd.display import Card, Displayed
from gym_lstd.errors import InvalidInputError
from gym_lstd.explanations.candidates import Candidate, candidates
from gym_lstd.explanations.coordinates import Layout
from gym_lstd.explanations.events import Event, failures
from gym_lstd.explanations.evidence import p_value
from gym_lstd.explanations.rules import Rate, Rule
from gym_lstd.spaces import Space

_SEARCHED_SHARE = 0.65
# The search takes 80 to 1,000 episodes of the rarer outcome, as many as fit in so many numbers.
_SEARCHED, _SEARCHED_CELLS = (80, 1000), 600_000
_FEWEST = 5  # of each outcome; fewer leave only one to measure on
_STRICTEST_P, _USUAL_P, _LOOSEST_P = 0.005, 0.015, 0.15
_HEAD_START = 3.0  # in score; a path rule that does about as well as a start rule usually restates it
_ENOUGH = 30


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What predicts an event.

    Attributes:
        event: the event in words.
        failed: whether it happened in each episode.
        rules: the rules that held-out episodes bore out, the most telling first. There may be none.
        n_measured: how many episodes were held out.
        summary: what was found, or why nothing was.
        notes: the parts of the observation that were left out.
    """

    event: str
    failed: BoolArray
    rules: tuple[Rule, ...]
    n_measured: int
    summary: str
    notes: tuple[str, ...]

    @property
    def n_episodes(self) -> int:
        return len(self.failed)

    @property
    def n_failed(self) -> int:
        return int(self.failed.sum())

    def matches(self, episodes: Sequence[Episode]) -> BoolArray:
        """Whether any rule speaks of each episode."""
        matched = np.zeros(len(episodes), dtype=np.bool_)
        for rule in self.rules:
            matched |= rule.matches(episodes)
        return matched

    def card(self) -> Card:
        return Card(
            f"What predicts {self.event}, seen in {self.n_failed:,} of {self.n_episodes:,} episodes",
            rows=[(f"{place}.", str(rule)) for place, rule in enumerate(self.rules, start=1)],
            notes=[self.summary, *self.notes],
        )


def explain(
    episodes: Sequence[Episode],
    event: Event = None,
    *,
    outcomes: Mapping[str, BoolArray] | None = None,
    names: Sequence[str] | None = None,
    space: Space | None = None,
) -> Explanation:
    """Rules for where an event happens. The same episodes give the same rules.

    Args:
        event: a key of `outcomes`, "not " and such a key, a function of an episode, or None for a low return.
        outcomes: for each named event, whether it happened in each episode.
        names: one for each coordinate of the flattened observation.
        space: the observation space, which is inferred from the first episode if it is not given.
    """
    if not len(episodes):
        raise InvalidInputError("There is no whole episode to explain. Evaluate the policy for more steps.")
    label, failed = failures(episodes, event, outcomes or {})
    layout = Layout.of(spaces.infer_space(episodes[0].observations) if space is None else space, names)
    if obstacle := _obstacle(failed, layout):
        return Explanation(label, failed, (), 0, obstacle, layout.notes)
    searched, held_out = _split(failed, cells=np.mean([len(e) for e in episodes]) * len(layout.coordinates))
    found = candidates([episodes[i] for i in searched], failed[searched], layout)
    rules = tuple(_confirmed(found, [episodes[i] for i in held_out], failed[held_out], label))
    return Explanation(
        label,
        failed,
        rules,
        len(held_out),
        _summary(rules, failed, len(searched), len(held_out)),
        layout.notes,
    )


def _obstacle(failed: BoolArray, layout: Layout) -> str | None:
    if not failed.any() or failed.all():
        return f"It happened in {'every' if failed.any() else 'no'} episode, so there is nothing to compare."
    if not layout.coordinates:
        return "Rules need coordinates that a person can read. Replay the worst episodes instead."
    if min(failed.sum(), (~failed).sum()) < _FEWEST:
        return (
            f"Too few episodes to find and test a rule: that takes at least {_FEWEST} with the event and "
            f"{_FEWEST} without, and {_ENOUGH} of each is better. Run more episodes."
        )
    return None


def _split(failed: BoolArray, cells: float) -> tuple[IntArray, IntArray]:
    """The episodes to search, each of about so many numbers, and a fair sample of the whole to hold out."""
    rng, most = np.random.default_rng(0), int(np.clip(_SEARCHED_CELLS / cells, *_SEARCHED))
    groups = [rng.permutation(np.flatnonzero(flags)) for flags in (failed, ~failed)]
    share = min(_SEARCHED_SHARE, most / min(map(len, groups)))
    searched, held_out = zip(*(np.split(group, [round(share * len(group))]) for group in groups), strict=True)
    return np.concatenate([group[: 4 * most] for group in searched]), np.concatenate(held_out)


def _confirmed(
    found: Sequence[Candidate], episodes: Sequence[Episode], failed: BoolArray, event: str
) -> Iterator[Rule]:
    """The candidates that tell something which better ones did not, with their rates."""
    lengths = np.array([len(episode) for episode in episodes])
    # A start rule gives the earliest warning, so it is worth having even where a path rule says more.
    groups = {where: np.zeros(len(episodes), dtype=np.int64) for where in ("start", "path")}
    waiting = sorted(found, key=lambda one: one.score + _HEAD_START * (one.where == "start"))
    while waiting:
        candidate = waiting.pop()
        first = candidate.region.first_steps(episodes, candidate.where)
        matched = first >= 0
        if p_value(first, lengths, failed, groups[candidate.where]) >= _significance(candidate.score):
            waiting += [candidate.fallback] if candidate.fallback else []
            continue
        for where in {candidate.where, "path"}:
            groups[where] = 2 * groups[where] + matched
        warning = int(np.median((lengths - first)[matched & failed]))
        rate, otherwise = Rate.of(failed[matched]), Rate.of(failed[~matched])
        if (later := candidate.fallback) and _shape(later) != _shape(candidate):
            waiting.insert(0, later)
        yield Rule(event, candidate.where, rate, otherwise, warning, candidate.region)


def _shape(candidate: Candidate) -> list[tuple[int, str]]:
    return [(condition.index, condition.relation) for condition in candidate.region.conditions]


def _significance(score: float) -> float:
    """The p-value that a candidate must beat. Chance seldom gives a high score, so one is evidence too."""
    return float(np.clip(_USUAL_P * np.exp(min(score, 20) / 2), _STRICTEST_P, _LOOSEST_P))


def _summary(rules: Sequence[Rule], failed: BoolArray, n_searched: int, n_measured: int) -> str:
    searched, measured = f"{n_searched:,} episodes", f"{n_measured:,} others"
    if rules:
        return f"Found on {searched} and measured on {measured}, with 95% intervals."
    if min(failed.sum(), (~failed).sum()) < _ENOUGH:
        reason = "So few episodes can show only a very strong rule; run more."
    else:
        reason = "It may come by chance, or from something that the observation hides."
    return f"Nothing was found to predict it: no rule from {searched} held on {measured}. {reason}"
