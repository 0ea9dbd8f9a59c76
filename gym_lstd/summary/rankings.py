"""A ranking as plain values and as a table."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import accumulate

from gym_lstd.display import Card
from gym_lstd.explanations.rules import percent
from gym_lstd.ranking import Ranked, Ranking
from gym_lstd.ranking.result import INCOMPLETE
from gym_lstd.summary.results import plain, summarise_means, summarise_value
from gym_lstd.summary.trust import Trust, is_supported
from gym_lstd.summary.wording import gain_in_words, in_brief


def trust_in(one: Ranked) -> Trust:
    concerns = one.evaluation.concerns if one.evaluation else one.value.diagnostics.concerns
    return Trust.of(one.score, concerns)


def short_names(ranking: Sequence[Ranked]) -> dict[str, str]:
    """Each name less the folder that all share."""
    names = [one.name for one in ranking]
    folders = accumulate(re.findall(r"[^/\\]*[/\\]", names[0]), initial="")
    *_, shared = (folder for folder in folders if all(name[:-1].startswith(folder) for name in names))
    return {name: name.removeprefix(shared) for name in names}


def count_tied(ranking: Sequence[Ranked], level: float) -> int:
    return sum(one.tied_at(level) for one in ranking[1:])


def lead_in_words(ranking: Ranking, level: float) -> str:
    if not ranking.complete:
        return INCOMPLETE
    best, *others = ranking
    tied = count_tied(ranking, level)
    if best.score is None or not is_supported(best.score):
        return "The data cannot tell which is best."
    if not tied:
        return (
            "It is clearly ahead of the other."
            if len(others) == 1
            else "It is clearly ahead of all the others."
        )
    if len(others) == 1:
        return "The other cannot be told from it."
    return f"{tied:,} of the other {len(others):,} cannot be told from it."


def summarise_ranking(ranking: Ranking, level: float) -> dict[str, object]:
    """The keys of `gym-lstd rank --json` and `gym-lstd compare --json`."""
    entries = [
        {"name": one.name, "behind": plain(one.behind, level), "tied": one.tied_at(level), "error": one.error}
        | _findings(one, level, by_return=ranking[0].mean_return is not None)
        for one in ranking
    ]
    return {
        "ranking": entries,
        "level": level,
        "n_steps": ranking.n_steps,
        "notes": ranking.notes,
        "complete": ranking.complete,
    }


def _findings(one: Ranked, level: float, by_return: bool) -> dict[str, object]:
    if not by_return:
        return summarise_value(None if one.error else one.value, level)
    if (result := one.evaluation) is None or one.error is not None:
        return dict.fromkeys(("mean_return", "gain", "events", "n_episodes"))
    return {
        "mean_return": {**(plain(one.mean_return, level) or {}), **asdict(trust_in(one))},
        "gain": plain(result.gain, level),
        "events": summarise_means(result.events, level),
        "n_episodes": result.settings["n_episodes"],
    }


def ranking_card(ranking: Ranking, level: float) -> Card:
    best, names, first = ranking[0], short_names(ranking), "best" if ranking.complete else "leader"
    ranked = [one for one in ranking if one.error is None]
    results = [one.evaluation for one in ranked if one.evaluation]
    columns = {
        "": [f"{place}." for place, _ in enumerate(ranked, 1)],
        "policy": [names[one.name] for one in ranked],
        f"{'mean return' if results else 'value'} ({100 * level:g}%)": [
            in_brief(one.score, level) for one in ranked
        ],
        f"behind the {first}": [
            in_brief(one.behind, level) + (", tied" if one.behind and one.tied_at(level) else "")
            for one in ranked
        ],
    }
    if any(result.gain for result in results):
        columns["gain over the logger"] = [in_brief(result.gain, level) for result in results]
    if ranking.n_steps:
        columns["episodes"] = [f"{result.settings['n_episodes']:,}" for result in results]
    events = list(results[0].events) if results else []
    rates = [[percent(r.events[name].value) if name in r.events else "" for r in results] for name in events]

    notes = [f"The {first} {gain_in_words(results[0].gain, level)}."] if results and results[0].gain else []
    notes += ranking.notes
    for concern, owners in cautions(ranked[:1] if ranking.n_steps else ranked, names).items():
        notes.append(f"- {'All' if len(owners) == len(ranking) else ', '.join(owners)}: {concern}")
    notes += [f"Failed: {names[one.name]}. {one.error}" for one in ranking if one.error is not None]
    title = f"{first.capitalize()}: {best.name}. {lead_in_words(ranking, level)}"
    return Card(title, list(zip(*columns.values(), *rates, strict=True)), [*columns, *events], notes)


def cautions(ranked: Sequence[Ranked], names: dict[str, str]) -> dict[str, list[str]]:
    """Each concern once, with the policies that it is about."""
    owners: dict[str, list[str]] = {}
    for one in ranked:
        for concern in trust_in(one).concerns:
            owners.setdefault(concern, []).append(names[one.name])
    return owners
