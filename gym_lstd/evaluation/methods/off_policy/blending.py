"""Weighing estimates of one number against each other."""

from dataclasses import replace

import numpy as np

from gym_lstd.evaluation.intervals import Estimate

_UNTESTABLE = 0.25  # of the correction's variance: an error of the model this small would go unnoticed
_CHANCE = 3.0  # standard errors


def correct(
    plain: Estimate, correction: Estimate, disagreement: float
) -> tuple[Estimate, Estimate, Estimate]:
    """The models' estimate with the part of its correction that is not noise, with none, and with all.

    The share is the empirical Bayes one. It tends to 1 as the correction stands out from its noise, so the
    estimate stays doubly robust.

    Args:
        disagreement: the variance among the models' estimates.
    """
    noise = correction.standard_error**2
    if not np.isfinite(noise):
        unknown = replace(plain, doubt=np.inf)
        return unknown, unknown, unknown
    error = disagreement + _UNTESTABLE * noise + max(correction.value**2 - noise, 0)

    def with_share(share: float) -> Estimate:
        # A correction is linear and whole episodes are not, so the disagreement outlasts it.
        estimate = Estimate.combination([plain, correction], [1, share])
        return replace(estimate, doubt=estimate.doubt + max((1 - share) ** 2 * error, disagreement))

    return with_share(error / (error + noise) if error else 0.0), with_share(0.0), with_share(1.0)


def blend(first: Estimate, second: Estimate) -> tuple[Estimate, float]:
    """Their mean by precision, and the second's share in it. The interval takes in any gap beyond chance."""
    variances = np.array([first.standard_error, second.standard_error]) ** 2
    if np.isinf(variances).any() or not variances.any():
        return (second, 1.0) if variances[1] < variances[0] else (first, 0.0)
    share = float(variances[0] / variances.sum())
    mean, gap = Estimate.combination([first, second], [1 - share, share]), first - second
    # Both may have missed the same thing, so their doubts do not average out.
    doubt = ((1 - share) * first.doubt**0.5 + share * second.doubt**0.5) ** 2
    return replace(mean, doubt=doubt + max(gap.value**2 - gap.standard_error**2, 0) / 4), share


def conflict(first: Estimate, second: Estimate) -> bool:
    """Whether they differ by more than their errors explain."""
    gap = first - second
    return bool(abs(gap.value) > _CHANCE * gap.standard_error)
