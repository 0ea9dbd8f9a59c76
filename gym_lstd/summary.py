"""Results and their verdicts as plain values and short phrases, for the report and the command line."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath

import numpy as np

from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation import CriticAudit, Estimate, Evaluation, ValueFunction
from gym_lstd.evaluation.events import SUCCESS
from gym_lstd.evaluation.explanations import BadEpisode, Explanation
from gym_lstd.evaluation.explanations.rules import percent

RISK = 0.05
_FEATURES_LISTED = 10
_VALUE_KEYS = "start_value interval verdict diagnostics lam trace n_features n_active top_features"


@dataclass(frozen=True)
class Trust:
    """How far an estimate can be relied on, which says nothing of how good the policy is."""

    verdict: str
    concerns: Sequence[str]

    @classmethod
    def of(cls, estimate: Estimate | None, concerns: Sequence[str]) -> "Trust":
        if estimate is None:
            startless = (
                "The data does not show where episodes start. Keep its rows in episode order, or pass "
                "start_states= to estimate_value."
            )
            return cls("no start value", [startless, *concerns])
        if not is_supported(estimate):
            thin = "The data is too thin to measure the error. Collect more."
            return cls("do not trust", list(concerns) or [thin])
        return cls("use with caution" if concerns else "no warning signs", list(concerns))


def is_supported(estimate: Estimate) -> bool:
    return math.isfinite(estimate.standard_error)


def plain(estimate: Estimate | None, level: float) -> dict[str, object] | None:
    return None if estimate is None else {"value": estimate.value, "interval": estimate.interval(level)}


def summarise_value(value: ValueFunction | None, level: float) -> dict[str, object]:
    """The keys of `gym-lstd evaluate --json` that describe a value function. docs/cli.md lists them."""
    if value is None:
        return dict.fromkeys(_VALUE_KEYS.split()) | {"level": level, "concerns": []}
    start, features = value.start, value.active_features[:_FEATURES_LISTED]
    return {
        "start_value": None if start is None else start.value,
        "interval": None if start is None else start.interval(level),
        "level": level,
        **asdict(Trust.of(start, value.diagnostics.concerns)),
        "diagnostics": asdict(value.diagnostics),
        "lam": value.lam,
        "trace": value.trace,
        "n_features": len(value.coef),
        "n_active": int(np.count_nonzero(value.coef)),
        "top_features": [{"name": name, "coef": coef} for name, coef in features],
        "settings": value.settings,
    }


def summarise_returns(result: Evaluation, level: float) -> dict[str, object]:
    """The keys that describe episode returns."""
    trust, risk = Trust.of(result.mean_return, result.concerns), risks(result)
    return {
        "mean_return": {**(plain(result.mean_return, level) or {}), **asdict(trust)},
        "gain": plain(result.gain, level),
        "average": plain(result.average, level),
        "events": {
            name: None if isinstance(rate, str) else plain(rate, level)
            for name, rate in result.events.answers.items()
        },
        **{name: plain(risk.get(name), level) for name in ("median", "quantile", "cvar")},
        "method": result.method,
        "alternatives": {name: plain(other, level) for name, other in result.alternatives.items()},
        "horizon": result.horizon,
        "n_steps": result.settings["n_steps"],
        "n_episodes": result.settings["n_episodes"],
    }


def summarise_audit(audit: CriticAudit) -> dict[str, object]:
    return {name: getattr(audit, name) for name in ("estimate_rmse", "critic_rmse", "constant_rmse", "note")}


def summarise_explanation(explanation: Explanation) -> dict[str, object]:
    rules = [
        {
            "text": str(rule),
            "where": rule.where,
            "coordinates": rule.coordinates,
            "rate": {"value": rule.rate.value, "interval": rule.rate.interval()},
            "otherwise": {"value": rule.otherwise.value, "interval": rule.otherwise.interval()},
        }
        for rule in explanation.rules
    ]
    return {"event": explanation.event, "rules": rules, "summary": explanation.summary}


def summarise_episode(bad: BadEpisode) -> dict[str, object]:
    return {"seed": bad.seed, "return": bad.total_reward, "n_steps": len(bad.episode), "lost_at": bad.lost_at}


def risks(result: Evaluation) -> dict[str, Estimate]:
    """The median return, and the quantile and CVaR at `RISK`; nothing where they cannot be told."""
    with suppress(UnsupportedError):
        return {"median": result.quantile(0.5), "quantile": result.quantile(RISK), "cvar": result.cvar(RISK)}
    return {}


def failure_events(result: Evaluation) -> list[str | None]:
    """What is worth explaining: each event, a lack of success, or failing those a low return (None)."""
    return [f"not {name}" if name == SUCCESS else name for name in result.outcomes] or [None]


def subject(settings: Mapping[str, object]) -> str:
    """Which policy was evaluated, and on what."""
    model, policy = settings.get("model"), str(settings["policy"])
    if model:
        name = PurePath(str(model)).name or str(model)
        policy = name if policy.startswith("the ") else f"{name} ({policy})"
    return f"{policy} on {PurePath(str(settings.get('data', ''))).name or settings['source']}"


def evidence(settings: Mapping[str, object]) -> str:
    """How much data an answer rests on."""
    n_episodes, horizon = settings["n_episodes"], settings["horizon"]
    episodes = "1 episode" if n_episodes == 1 else f"{n_episodes:,} episodes"
    return f"{settings['n_steps']:,} steps in {episodes}" + (f", horizon {horizon:,}" if horizon else "")


def opposite(rate: Estimate) -> Estimate:
    return replace(rate.scaled(-1), value=1 - rate.value, bounds=(0.0, 1.0))


def gain_in_words(gain: Estimate, level: float) -> str:
    low, high = gain.interval(level)
    if is_supported(gain) and (low > 0 or high < 0):
        return f"{'better' if low > 0 else 'worse'} than the logging policy"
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
