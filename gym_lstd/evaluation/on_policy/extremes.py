"""What the episodes seen say about those not seen: how far they might lie, and how heavy the tails are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.inference import Estimate

FEW_EPISODES = 10
_HEAVY_TAIL = 0.6  # from a shape of 0.5 on there is no variance, and from 1 on no mean
_HEAVY_SHARE = 0.1
_NEARLY = 0.85  # of a threshold, where its effect begins, so that an interval does not jump
_FEW_ENDINGS = 5
_SAME = 1e-9
_STRAGGLING = 0.5, 1.5  # the skewness of the episodes' lengths at which they begin to straggle, and surely do


@dataclass(frozen=True, eq=False)
class Course:
    """How some episodes went. Rewards are discounted.

    Attributes:
        returns, lengths: one for each episode.
        rewards: those of all steps.
        progress: the mean return after each number of steps.
        halfway: the mean return of episodes that stop at a random one of their steps.
        n_terminated: how many reached a terminal state.
        reward_range: the least and the greatest reward of any step.
        longest: the discounted number of steps in an episode that never terminates; 0 if that has no end.
    """

    returns: FloatArray
    lengths: FloatArray
    rewards: FloatArray
    progress: FloatArray
    halfway: float
    n_terminated: int
    reward_range: tuple[float, float]
    longest: float

    @staticmethod
    def joined(courses: Sequence["Course"]) -> "Course":
        """All their episodes, with the rewards and the progress of the largest."""
        return replace(
            max(courses, key=lambda course: len(course.returns)),
            returns=np.concatenate([course.returns for course in courses]),
            lengths=np.concatenate([course.lengths for course in courses]),
            reward_range=(
                min(one.reward_range[0] for one in courses),
                max(one.reward_range[1] for one in courses),
            ),
            n_terminated=sum(course.n_terminated for course in courses),
        )


@dataclass(frozen=True)
class Extremes:
    """How far below and above the mean an unseen episode might pay, within what, and reasons for concern."""

    below: float
    above: float
    bounds: tuple[float, float]
    concerns: tuple[str, ...]

    @classmethod
    def of(cls, course: Course, noun: str = "episodes") -> "Extremes":
        """An unseen episode might be a standard deviation off, or of one of these kinds.

        It might fail at the worst moment. If few have terminated, it might do so halfway and be spared the
        later costs. If some straggle while paying costs, it might never end. In a heavy tail, it might pass
        the most extreme reward many times over. Or it might be like an outlier that was seen. That matters
        in a difference, where an outlier that two policies shared cancels, and the next may be one's alone.
        """
        returns, progress, count = course.returns, course.progress, len(course.returns)
        mean, spread, largest = progress[-1], returns.std(), np.abs(course.rewards).max()
        fall, rise = _outlying(returns)
        below, above = [spread, fall, mean - progress.min()], [spread, rise]
        if course.n_terminated < min(_FEW_ENDINGS, count / 2):
            above.append(course.halfway - mean)
        straggling = np.interp(_skewness(course.lengths), _STRAGGLING, [0, 1])
        below.append(straggling * (mean - mean * max(course.longest / course.lengths.mean(), 1)))

        concerns = []
        if count < FEW_EPISODES:
            concerns.append(
                f"The answer rests on {count} episode{'s' * (count > 1)}, too few to show how much they "
                "vary. Run or log more steps."
            )
        if spread <= _SAME * largest and count > 1:
            one_reward = np.abs(np.diff(progress, prepend=0)).max() or 1.0
            below.append(one_reward)
            above.append(one_reward)
            concerns.append(_all_the_same(count, noun, largest))
        for sign, side, name in (-1, below, "low"), (1, above, "high"):
            heaviness, reach = _heavy_tail(sign * course.rewards, count * spread**2)
            side.append(heaviness * reach)
            if heaviness == 1:
                concerns.append(
                    f"The {name} rewards have so heavy a tail that a few decide the mean, and no interval "
                    "for it is safe on that side. Judge by quantiles, or run many more episodes."
                )
        return cls(float(max(below)), float(max(above)), _bounds(course), tuple(concerns))

    @classmethod
    def of_values(cls, values: FloatArray, noun: str = "episodes") -> "Extremes":
        """For numbers that have no course, as if each were an episode of one step."""
        mean, span = values.mean(keepdims=True), (float(values.min()), float(values.max()))
        return cls.of(
            Course(values, np.ones(1), values, mean, mean.item(), len(values), span, longest=0), noun
        )

    def allow_in(self, estimate: Estimate, count: float) -> Estimate:
        """The estimate with room for one such episode among `count`."""
        if not estimate.is_known:
            return estimate
        value, unseen = (
            float(np.clip(estimate.value, *self.bounds)),
            (self.below / (count + 1), self.above / (count + 1)),
        )
        return replace(estimate, value=value, unseen=unseen, bounds=self.bounds)


def allow_for_steps(
    estimate: Estimate, rewards: FloatArray, steps_worth: float
) -> tuple[Estimate, list[str]]:
    """The same for a value that pools all steps, and adds up about `steps_worth` of them."""
    extremes = Extremes.of_values(rewards, noun="steps")
    share = steps_worth / len(rewards)
    return replace(estimate, unseen=(share * extremes.below, share * extremes.above)), list(extremes.concerns)


def allow_for_metric(
    estimate: Estimate, amounts: FloatArray, name: str, count: float
) -> tuple[Estimate, list[str]]:
    """The same for the mean of a number that each episode has."""
    concerns = []
    if not amounts.any():
        concerns.append(
            f"The metric {name!r} was 0 in every episode, so its interval takes another outcome to be of "
            "size 1. Run more episodes if it could be larger."
        )
    if any(_heavy_tail(sign * amounts, len(amounts) * amounts.var())[0] == 1 for sign in (-1, 1)):
        concerns.append(
            f"The metric {name!r} has so heavy a tail that a few episodes decide its mean, and no interval "
            "for it is safe on that side. Run many more episodes."
        )
    return replace(Extremes.of_values(amounts), bounds=(-np.inf, np.inf)).allow_in(estimate, count), concerns


def _outlying(returns: FloatArray) -> tuple[float, float]:
    """How much further down and up than a normal sample of the same bulk the most extreme returns lie."""
    centred = returns - np.median(returns)
    usual = np.median(np.abs(centred)) / ndtri(0.75) * ndtri(1 - 1 / (len(returns) + 1))
    return float(-centred.min() - usual), float(centred.max() - usual)


def _bounds(course: Course) -> tuple[float, float]:
    """Rewards of one sign keep it. Where every step pays the same, a return only counts steps."""
    low, high = course.reward_range
    if low == high != 0 and course.longest > 1 and len(course.progress) > 2:
        least, most = sorted([low, low * course.longest])
        return least, most
    return 0.0 if low >= 0 < high else -np.inf, 0.0 if low < 0 >= high else np.inf


def _skewness(values: FloatArray | IntArray) -> float:
    spread = values.std()
    return float(np.mean((values - values.mean()) ** 3) / spread**3) if spread > _SAME else 0.0


def _all_the_same(count: int, noun: str, largest_reward: float) -> str:
    scale = "" if largest_reward else " No reward was seen, so the interval takes one to be of size 1."
    return (
        f"All {count:,} {noun} paid the same. Unless nothing is random, another outcome may still come in "
        f"up to {100 * (1 - 0.05 ** (1 / count)):.2g}% of them.{scale} Run more {noun} to rule it out."
    )


def _heavy_tail(rewards: FloatArray, variation: float) -> tuple[float, float]:
    """How surely, from 0 to 1, the upper tail is heavy and drives `variation`, and what it might hold.

    The tail's shape is Hill's (1975) estimate less the widest gaps, since a cluster of bonuses is no tail.
    """
    distinct = np.unique(rewards)[::-1]
    excess = distinct - np.median(distinct)
    count = int(min(len(excess) / 5, np.sqrt(len(excess)) * 1.5))
    if count < 8 or excess[count] <= 0:
        return 0.0, 0.0
    gaps = np.sort(-np.diff(np.log(excess[: count + 1])) * np.arange(1, count + 1))
    kept = count - max(count // 4, 2)
    # The gaps are exponential, so this is the estimate of their mean when the largest are censored.
    shape = (gaps[:kept].sum() + (count - kept) * gaps[kept - 1]) / kept
    margin = 1 + 1.5 / np.sqrt(kept)
    signs = shape / (_HEAVY_TAIL * margin), excess[0] ** 2 / max(_HEAVY_SHARE * variation, excess[0] ** 2)
    heaviness = float(np.interp(signs, [_NEARLY, 1], [0, 1]).prod())
    return heaviness, float(excess[count] * count ** min(shape * margin, 2) * (1 + 2 * shape))
