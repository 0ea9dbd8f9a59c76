"""One self-contained HTML page: what a policy is worth, where it fails, and how sure that is."""

import ast
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version

import jinja2

from gym_lstd import spaces, storage
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation import CriticAudit, Evaluation, ValueFunction
from gym_lstd.explanations import worst_episodes
from gym_lstd.explanations.rules import percent
from gym_lstd.inference import checked_level
from gym_lstd.ranking import Ranking
from gym_lstd.redaction import HIDDEN, public_kwargs, without_secrets
from gym_lstd.report import fit_plots, ranking_plots, return_plots, value_plots
from gym_lstd.report.axes import require
from gym_lstd.report.bars import interval_bars
from gym_lstd.report.pictures import picture
from gym_lstd.report.sketch import value_to_draw
from gym_lstd.summary import rankings, results, wording
from gym_lstd.summary.trust import Trust

_MOST_EXPLAINED = 3
_OF_ONE_POLICY = ("policy", "model", "n_steps", "n_episodes", "method", "trace")


def write_report(
    result: Evaluation | Ranking | ValueFunction | CriticAudit,
    path: storage.FilePath,
    *,
    level: float = 0.95,
    command: str | None = None,
    discounted: ValueFunction | CriticAudit | None = None,
) -> None:
    """Write the report on an evaluation, a ranking, a value function or an audit to exactly `path`.

    Args:
        level: the confidence of the intervals.
        command: the command or code that made the result, shown as the way to repeat it.
        discounted: the same policy's discounted value or audit, to show beside an evaluation.
    """
    require(
        result,
        Evaluation | Ranking | ValueFunction | CriticAudit,
        "the result of evaluate, rank, estimate_value or audit_critic",
    )
    require(discounted, ValueFunction | CriticAudit | None, "the result of estimate_value or audit_critic")
    level = checked_level(level)
    with storage.replacing(path) as file:
        if isinstance(result, Evaluation):
            name, contents = "evaluation", _evaluation(result) | _discounted(discounted)
        elif isinstance(result, Ranking):
            name, contents = "ranking", _ranking(result)
        else:
            name, contents = "value", _value(result)
        page = (
            _templates()
            .get_template(f"{name}.html")
            .render(
                **contents,
                level=level,
                command=command and without_secrets(command),
                versions={name: version(name) for name in ("gym-lstd", "gymnasium", "numpy")},
            )
        )
        file.write(page.encode("utf-8", "replace"))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gym_lstd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": lambda x: f"{x:z.3g}" if math.isfinite(x) else "unknown",
        "count": "{:,.0f}".format,
        "percent": percent,
    }
    templates.globals |= {"rankings": rankings, "results": results, "wording": wording, "Trust": Trust}
    templates.globals |= {"ranking_plots": ranking_plots, "picture": picture, "interval_bars": interval_bars}
    templates.globals |= {"fit_plots": fit_plots, "return_plots": return_plots, "value_plots": value_plots}
    return templates


def _evaluation(result: Evaluation) -> dict[str, object]:
    contents: dict[str, object] = {
        "result": result,
        "settings": _shareable(result.settings),
        "trust": Trust.of(result.mean_return, result.concerns),
        "risks": results.risks(result),
        "explanations": [],
        "worst": [],
        "value": None,
        "no_value": None,
    }
    has_own_episodes = not result.settings["off_policy"] and len(result.episodes) > 0
    if has_own_episodes:
        events = results.failure_events(result)[:_MOST_EXPLAINED]
        contents["explanations"] = [result.explain(event) for event in events]
    try:
        contents["value"] = value = value_to_draw(result)
        if has_own_episodes:
            contents["worst"] = worst_episodes(list(result.episodes), value, horizon=result.horizon)
    except (UnsupportedError, InvalidInputError) as error:
        contents["no_value"] = str(error)
    return contents


def _ranking(ranking: Ranking) -> dict[str, object]:
    ranked, names = [one for one in ranking if one.error is None], rankings.short_names(ranking)
    settings = (ranked[0].evaluation or ranked[0].value).settings
    return {
        "ranking": ranking,
        "ranked": ranked,
        "failed": [one for one in ranking if one.error is not None],
        "names": names,
        "n_steps": ranking.n_steps,
        "notes": ranking.notes,
        "trust": rankings.trust_in(ranked[0]),
        "cautions": rankings.cautions(ranked[1:], names),
        "settings": _shareable({name: settings[name] for name in settings if name not in _OF_ONE_POLICY}),
    }


def _discounted(result: ValueFunction | CriticAudit | None) -> dict[str, object]:
    if isinstance(result, CriticAudit):
        return {"discounted": result.value, "audit": result}
    return {"discounted": result, "audit": None}


def _value(result: ValueFunction | CriticAudit) -> dict[str, object]:
    value = result.value if isinstance(result, CriticAudit) else result
    # A pixel of an image is no coordinate to move along.
    is_readable = all(array.ndim < 4 for array in spaces.leaves(value.examples))
    return _discounted(result) | {
        "value": value,
        "settings": _shareable(value.settings),
        "trust": Trust.of(value.start, value.diagnostics.concerns),
        "dims": value_plots.telling_dims(value) if is_readable else [],
    }


def _shareable(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings that were set. A file of format 1 holds its environment's arguments in full."""
    shown = {name: setting for name, setting in settings.items() if setting is not None}
    if "env_kwargs" in shown:
        shown["env_kwargs"] = HIDDEN
        with suppress(ValueError, SyntaxError):
            shown["env_kwargs"] = public_kwargs(ast.literal_eval(str(settings["env_kwargs"])))
    return shown
