"""Faults that logs often have, found from the rows themselves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.spaces import Batch
from gym_lstd.transitions.layout import Marks, after, known_ends, rows_behind, shared_length
from gym_lstd.transitions.ordering import coordinates, joins, spread, thinned

RESET_NOTE = (
    "{:,} rows only reset the environment after an ending, and are left out. To keep them, pass starts=."
)

_NEARLY_ALL = 0.8  # leaves room for lost rows
_MOST = 0.6
_JUMP = 3.0
_NEAR = 0.05
_FEWEST_STARTS = 10


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in the order in which they happened."""

    observations: Batch
    rewards: FloatArray
    next_observations: Batch

    @cached_property
    def joined(self) -> BoolArray:
        """Where a row stops at the next one's observation."""
        return joins(self.observations, self.next_observations)

    def joined_at(self, rows: IntArray) -> BoolArray:
        """The same for a few rows. Rounding is allowed for only if all rows were compared anyway."""
        if "joined" in vars(self):
            return self.joined[rows]
        return spaces.equal_rows(
            spaces.take(self.next_observations, rows), spaces.take(self.observations, rows + 1)
        )

    def moves(self, rows: IntArray) -> FloatArray:
        """How far each coordinate moved in these rows."""
        return np.abs(coordinates(self.next_observations, rows) - coordinates(self.observations, rows))


def reset_rows(rows: Rows, marks: Marks) -> IntArray:
    """The rows in which Gymnasium's next-step autoreset only went from a last observation to a first.

    Such a row follows every end and begins where it stopped. So does a real first step if the ends hold the
    wrong next observation, or if the task has one state. The log's first row shows what a real one is like.
    """
    ended = marks.terminated | marks.truncated
    ends = np.flatnonzero(ended[:-1])
    suspects = ends[rows.joined_at(ends) & ~ended[ends + 1]] + 1
    if not len(suspects) or len(suspects) < _MOST * len(ends):
        return suspects[:0]
    sample = thinned(suspects)
    firsts = np.minimum(sample + 1, len(ended) - 1)
    paid = rows.rewards[sample]
    pay_alike = len(sample) > 1 and (paid == np.median(paid)).mean() >= (1 + _NEARLY_ALL) / 2
    found = _jump(rows, sample, firsts) or (
        pay_alike
        and (
            _pay_unlike_first_steps(rows.rewards, sample, firsts)
            or _forget_alone(rows, sample)
            or _lead_to_first_observation(rows, sample)
            or _lengthen_episodes(marks)
        )
    )
    return suspects if found else suspects[:0]


def _jump(rows: Rows, suspects: IntArray, firsts: IntArray) -> bool:
    around = [rows.moves(others).mean(axis=0) for others in (suspects - 1, firsts, np.zeros(1, np.int64))]
    ordinary = rows.moves(thinned(np.arange(len(rows.rewards))))
    # Coordinates that seldom move, such as flags and codes, can seem to jump by chance.
    moving = (ordinary > 0).mean(axis=0) > _NEARLY_ALL
    usual = np.max([*around, np.median(ordinary, axis=0)], axis=0)
    return bool((moving & (np.median(rows.moves(suspects), axis=0) > _JUMP * usual)).any())


def _pay_unlike_first_steps(rewards: FloatArray, suspects: IntArray, firsts: IntArray) -> bool:
    paid = rewards[suspects[0]]
    usual = (rewards[firsts] == paid).mean()
    by_chance = max(usual, (rewards == paid).mean()) ** len(suspects) > 0.01
    return bool(
        rewards[0] != paid and (rewards[suspects] == paid).all() and usual < _NEARLY_ALL and not by_chance
    )


def _forget_alone(rows: Rows, suspects: IntArray) -> bool:
    """Whether these rows land regardless of where they were, though the rows before them do not."""
    scale, suspects = spread(rows.observations), thinned(suspects, 200)

    def remember(chosen: IntArray, margin: float) -> bool:
        sides = (coordinates(batch, chosen) / scale for batch in (rows.observations, rows.next_observations))
        return _are_paired(next(sides), next(sides), margin)

    return remember(suspects - 1, margin=0.2) and not remember(suspects, margin=0)


def _lead_to_first_observation(rows: Rows, suspects: IntArray) -> bool:
    sides = [spaces.take(batch, suspects) for batch in (rows.observations, rows.next_observations)]
    first = spaces.take(rows.observations, slice(1))
    left, reached = (int(spaces.equal_rows(side, first).sum()) for side in sides)
    kinds_left, kinds_reached = (int(spaces.label_rows(side).max()) for side in sides)
    if kinds_reached == 0:
        return reached > left
    return reached > 2 * left + 2 and (left == 0 or kinds_reached <= kinds_left) and kinds_left > 0


def _lengthen_episodes(marks: Marks) -> bool:
    ends = np.flatnonzero(marks.terminated | marks.truncated)
    lengths = np.diff(ends, prepend=-1)
    return len(ends) > 2 and bool((lengths[1:] == lengths[0] + 1).all())


def borrowed_next(rows: Rows, ends: BoolArray) -> IntArray:
    """Those of these ends whose next observation is really the first of the following episode."""
    candidates = np.flatnonzero(ends[:-1])
    borrowed = candidates[rows.joined_at(candidates)]
    if not len(borrowed) or len(borrowed) < _NEARLY_ALL * len(candidates):
        return borrowed[:0]
    sample = thinned(borrowed, 64)
    anywhere = spaces.take(rows.observations, thinned(np.arange(len(ends)), 256))
    chances = [
        spaces.equal_rows(anywhere, spaces.take(rows.observations, slice(row + 1, row + 2))).mean()
        for row in sample.tolist()
    ]
    by_chance = np.mean(chances) >= _NEARLY_ALL or np.prod(chances) > 0.01
    return borrowed[:0] if by_chance else borrowed


def find_starts(rows: Rows, marks: Marks) -> tuple[Marks, int]:
    """The marks with their starts and episodes, and how many breaks between rows were taken for gaps.

    A break with no flag is a time limit if it comes at the greatest length, which many share. Where that and
    the flags show where episodes end, any other break is a gap. Where nothing does, the breaks are the ends,
    unless the rows on their two sides are too alike.
    """
    ended = known_ends(marks)
    breaks = ~rows.joined & ~ended
    lengths = rows_behind(rows.joined & ~ended) + 1
    limit = marks.time_limit
    if not limit and not marks.truncated[:-1].any():
        limit = shared_length(lengths[breaks], last_is_open=bool(breaks[-1]))
        limit = _period(rows, lengths, breaks) or (limit if limit == lengths.max() else None)
        if limit and lengths.max() > limit:
            ended = ended | (lengths % limit == 0)
    if limit:
        ended = ended | (breaks & (lengths == limit))
    gaps = np.flatnonzero((breaks & ~ended)[:-1])
    starts = after(ended)
    if len(gaps) and not (marks.terminated.sum() >= _FEWEST_STARTS or _sides_alike(rows, gaps)):
        is_unmarked = not (limit or (marks.terminated | marks.truncated)[:-1].any())
        if is_unmarked or _resume_like_starts(rows, gaps, np.flatnonzero(starts)):
            resets = gaps[~_resume_nearby(rows, gaps)]
            starts[resets + 1], gaps = True, np.setdiff1d(gaps, resets)
    episodes = np.cumsum(starts, dtype=np.int64)
    if len(gaps) and starts.sum() == 1:
        # Some of the gaps may hide resets, and one start cannot speak for those.
        starts, episodes = np.zeros_like(starts), np.cumsum(after(breaks), dtype=np.int64)
    return replace(marks, starts=starts, episodes=episodes, time_limit=limit), len(gaps)


def _period(rows: Rows, lengths: IntArray, breaks: BoolArray) -> int | None:
    """A time limit that breaks the log only sometimes, as an episode may stop where the next one starts."""
    seen = lengths[:-1][breaks[:-1]]
    if len(seen) < _FEWEST_STARTS or (period := int(np.gcd.reduce(seen))) < 3 or period == lengths.max():
        return None
    hidden = thinned(np.flatnonzero((lengths % period == 0) & rows.joined))
    shown = thinned(np.flatnonzero(breaks[:-1]))
    labels = spaces.label_rows(spaces.take(rows.observations, np.append(hidden, shown) + 1))
    return (
        period
        if len(hidden) and np.isin(labels[: len(hidden)], labels[len(hidden) :]).mean() > _MOST
        else None
    )


def _sides(rows: Rows, breaks: IntArray) -> tuple[FloatArray, FloatArray]:
    """Where the log broke off and where it resumed, in standard deviations."""
    scale = spread(rows.observations)
    return coordinates(rows.next_observations, breaks) / scale, coordinates(
        rows.observations, breaks + 1
    ) / scale


def _distances(points: FloatArray, others: FloatArray) -> FloatArray:
    return np.column_stack([np.abs(points - other).sum(axis=1) for other in others])


def _sides_alike(rows: Rows, breaks: IntArray) -> bool:
    """Whether the log resumes nearer to where it broke off than to where it resumes after other breaks."""
    return _are_paired(*_sides(rows, thinned(breaks, 100)))


def _are_paired(points: FloatArray, others: FloatArray, margin: float = 0.2) -> bool:
    """Whether each point ranks nearer to its own partner than to the others', beyond chance and a margin."""
    distances = _distances(points, others)
    own = np.diag(distances)[:, np.newaxis]
    rank = ((distances < own).mean() + (distances <= own).mean()) / 2
    return bool(rank < 0.5 - max(margin, 2.5 / np.sqrt(12 * len(own))))


def _resume_like_starts(rows: Rows, breaks: IntArray, starts: IntArray) -> bool:
    """Whether the log resumes far nearer to known starts than it broke off, as it would not at a gap."""
    known = _sides(rows, thinned(starts, 100) - 1)[1]
    left, resumed = (_distances(side, known).min(axis=1) for side in _sides(rows, thinned(breaks, 100)))
    return len(breaks) >= _FEWEST_STARTS and bool(resumed.mean() < left.mean() / _JUMP)


def _resume_nearby(rows: Rows, breaks: IntArray) -> BoolArray:
    """The gaps among breaks that are mostly resets: their sides are nearer than those of different breaks."""
    left, resumed = _sides(rows, breaks)
    chosen = thinned(np.arange(len(breaks)), 100)
    unrelated = _distances(left[chosen], resumed[chosen])[~np.eye(len(chosen), dtype=np.bool_)]
    nearby = np.abs(resumed - left).sum(axis=1) < (np.quantile(unrelated, _NEAR) if len(unrelated) else 0)
    by_chance = _NEAR * len(breaks)
    return np.asarray(nearby & (nearby.sum() > by_chance + 3 * np.sqrt(by_chance)))
