"""Whether the last observation that a model saw in training was a raw one, or a normalised one.

An off-policy model saves two arrays. Without VecNormalize they are consecutive raw observations; with it they
are one observation before and after scaling. Rows from the environment show which of the two is likelier.
"""

from math import lgamma

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray

_ROUNDING = 1e-5  # of float32, with room to spare, as a share of a coordinate's spread
_TIGHTEST = 1e-3  # no relation is trusted more closely than this
# Degrees of freedom. A step's heavy tails forgive a bounce or a contact that the rows lack.
_STEP_FREEDOM, _SCALED_FREEDOM, _START_FREEDOM = 3, 10, 30
_IDLE_FLAG = 7.0  # log odds for an exact zero, which scaling keeps only if it never met another value
_START_ODDS = 0.3  # high, since runs often last a whole number of episodes


def log_odds_of_raw(
    seen: FloatArray, before: FloatArray | None, rows: FloatArray, next_rows: FloatArray, starts: FloatArray
) -> float:
    """The log of how much likelier the rows of `seen` are as raw observations than as standardised ones.

    Args:
        seen: what the network last saw, one row for each training environment.
        before: the raw observations that either led to `seen` or were scaled into it, if they were saved.
        rows, next_rows, starts: raw observations before and after some steps, and after some resets.
    """
    known = np.concatenate([rows, next_rows] if before is None else [rows, next_rows, before])
    # Scaling leaves a coordinate that was always zero as it is, and moves every other off its exact values.
    if any(np.isin(ours[ours != 0], theirs).any() for ours, theirs in zip(seen.T, known.T, strict=True)):
        return np.inf
    used = seen.any(axis=0)
    idle_flags = np.count_nonzero(~used & known.any(axis=0) & ~known.all(axis=0))
    if not used.any():
        return np.inf
    seen, known, rows, next_rows, starts = (part[:, used] for part in (seen, known, rows, next_rows, starts))
    mean, spread = known.mean(axis=0), np.maximum(known.std(axis=0), _TIGHTEST * np.abs(known).max(axis=0))
    spread = np.where(spread > 0, spread, _TIGHTEST)
    kept = _keeps_the_rules(np.concatenate([seen, (known - mean) / spread]), known)
    if not kept[: len(seen)].all():
        return -np.inf
    from_rules = -np.log(np.append(kept[len(seen) :], True).mean())

    as_scaled = _log_student(seen, 1.0, _SCALED_FREEDOM)
    if before is None:
        as_raw = _log_student(seen - mean, spread, _STEP_FREEDOM)
        return float(np.sum(as_raw - as_scaled + from_rules) + _IDLE_FLAG * idle_flags)
    before = before[:, used]
    # The rows hint at the statistics, but training may have gone elsewhere.
    as_hinted = _log_student(seen - (before - mean) / spread, 0.4, _STEP_FREEDOM)
    start_spread = np.maximum(starts.std(axis=0), _TIGHTEST * spread)
    as_start = _log_student(seen - starts.mean(axis=0), start_spread, _START_FREEDOM) + np.log(_START_ODDS)
    standard = ((part - mean) / spread for part in (seen, before, rows, next_rows))
    as_step = _log_density_of_step(*standard) - np.log(spread).sum()
    return float(np.sum(np.logaddexp(as_start, as_step) - np.logaddexp(as_scaled, as_hinted) + from_rules))


def _keeps_the_rules(asked: FloatArray, known: FloatArray) -> BoolArray:
    """Which rows keep the rules that all known ones keep, such as whole numbers or cos^2 + sin^2 = 1."""
    whole = (asked[:, (known % 1 == 0).all(axis=0)] % 1 == 0).all(axis=1)
    mean, spread = known.mean(axis=0), known.std(axis=0)
    ours, theirs = ((part - mean)[:, spread > 0] / spread[spread > 0] for part in (asked, known))
    ours, theirs = (np.column_stack([np.ones(len(part)), part, part**2]) for part in (ours, theirs))
    squares, directions = np.linalg.eigh(theirs.T @ theirs / len(theirs))
    rules = directions[:, (squares < _ROUNDING**2) & (len(theirs) > 4 * len(squares))]
    return np.asarray(whole & (np.abs(ours @ rules) < _TIGHTEST).all(axis=1))


def _log_density_of_step(
    after: FloatArray, before: FloatArray, rows: FloatArray, next_rows: FloatArray
) -> FloatArray:
    """Under a linear model of the change in one step, which is less sure far from the rows."""
    design, asked = (np.column_stack([np.ones(len(part)), part]) for part in (rows, before))
    slopes = np.linalg.lstsq(design, next_rows - rows, rcond=_TIGHTEST)[0]
    errors = next_rows - rows - design @ slopes
    squares, directions = np.linalg.eigh(errors.T @ errors / len(errors))
    distance = np.sqrt(np.maximum(np.mean(before**2, axis=1, keepdims=True), 1))
    scales = np.sqrt(np.maximum(squares, _TIGHTEST**2)) * distance
    return _log_student((after - before - asked @ slopes) @ directions, scales, _STEP_FREEDOM)


def _log_student(errors: FloatArray, scales: FloatArray | float, freedom: float) -> FloatArray:
    """The log density of each row under independent Student distributions."""
    constant = lgamma((freedom + 1) / 2) - lgamma(freedom / 2) - np.log(freedom * np.pi) / 2
    terms = constant - np.log(scales) - (freedom + 1) / 2 * np.log1p((errors / scales) ** 2 / freedom)
    return np.asarray(terms.sum(axis=1))
