"""One policy's results as plain values."""

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation import CriticAudit, Evaluation, ValueFunction
from gym_lstd.evaluation.measures import SUCCESS
from gym_lstd.evaluation.result import Means
from gym_lstd.explanations import BadEpisode, Explanation
from gym_lstd.inference import Estimate
from gym_lstd.summary.trust import Trust

RISK = 0.05
_FEATURES_LISTED = 10
_VALUE_KEYS = "start_value interval verdict diagnostics lam trace n_features n_active top_features"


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
        "events": summarise_means(result.events, level),
        "metrics": summarise_means(result.metrics, level),
        **{name: plain(risk.get(name), level) for name in ("median", "quantile", "cvar")},
        "method": result.method,
        "alternatives": {name: plain(other, level) for name, other in result.alternatives.items()},
        "horizon": result.horizon,
        "n_steps": result.settings["n_steps"],
        "n_episodes": result.settings["n_episodes"],
    }


def summarise_means(means: Means, level: float) -> dict[str, object]:
    return {
        name: None if isinstance(mean, str) else plain(mean, level) for name, mean in means.answers.items()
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


def opposite(rate: Estimate) -> Estimate:
    return replace(rate.scaled(-1), value=1 - rate.value, bounds=(0.0, 1.0))
