"""Estimates and settings in words."""

import math
from collections.abc import Mapping
from pathlib import PurePath

from gym_lstd.explanations.rules import percent
from gym_lstd.inference import Estimate
from gym_lstd.summary.trust import is_supported


def subject(settings: Mapping[str, object]) -> str:
    """Which policy was evaluated, and on what."""
    model, policy = settings.get("model"), str(settings["policy"])
    if model:
        name = PurePath(str(model)).name or str(model)
        policy = name if policy.startswith("the ") else f"{name} ({policy})"
    return f"{policy} on {source(settings)}"


def source(settings: Mapping[str, object]) -> str:
    return PurePath(str(settings.get("data", ""))).name or str(settings["source"])


def evidence(settings: Mapping[str, object]) -> str:
    """How much data an answer rests on."""
    horizon = f", horizon {settings['horizon']:,}" if settings["horizon"] else ""
    return f"{counted(settings['n_steps'], 'step')} in {counted(settings['n_episodes'], 'episode')}{horizon}"


def counted(count: object, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def gain_in_words(gain: Estimate, level: float) -> str:
    low, high = gain.interval(level)
    if is_supported(gain) and (low > 0 or high < 0):
        return f"is {'better' if low > 0 else 'worse'} than the logging policy"
    return "cannot be told from the logging policy"


def figures(estimate: Estimate | None, level: float, *, rate: bool = False) -> list[str]:
    """The value and its interval's ends as text; the value alone where the data supports no interval."""
    if estimate is None:
        return []
    interval = estimate.interval(level) if is_supported(estimate) else (-math.inf, math.inf)
    if rate:
        return [percent(share) for share in (estimate.value, *interval) if math.isfinite(share)]
    return to_precision(estimate.value, interval)


def in_words(estimate: Estimate | None, level: float, *, rate: bool = False) -> str:
    if estimate is None:
        return "unknown"
    value, *ends = figures(estimate, level, rate=rate)
    return f"{value} ({100 * level:g}% interval {' to '.join(ends)})" if ends else f"{value} (no interval)"


def in_brief(estimate: Estimate | None, level: float) -> str:
    if estimate is None:
        return ""
    value, *ends = figures(estimate, level)
    return f"{value} ({' to '.join(ends) or 'no interval'})"


def to_precision(value: float, interval: tuple[float, float]) -> list[str]:
    """The value and its interval's ends, to two digits of its width, less what is infinite."""
    width = interval[1] - interval[0]
    if not math.isfinite(width):
        return [f"{value:z,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"]
    size = max(abs(interval[0]), abs(interval[1]))
    if not 1e-4 < size < 1e9 or width < 1e-6 * size:
        return [f"{x:.6g}" for x in (value, *interval)]
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return [f"{x:z,.{decimals}f}" for x in (value, *interval)]
