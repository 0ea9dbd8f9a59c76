"""What `evaluate` asks of the library, and how it words the answers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gym_lstd.checks import as_gamma
from gym_lstd.cli.output import Answer
from gym_lstd.data.inputs import SourceLike, resolve
from gym_lstd.display import Card
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation import CriticAudit, Evaluation, ValueFunction, audit_critic, estimate_value, evaluate
from gym_lstd.evaluation.fitting.fit import FEWEST_STEPS
from gym_lstd.explanations import BadEpisode
from gym_lstd.partial import keeping_finished
from gym_lstd.policies import PolicyLike
from gym_lstd.redaction import without_secrets
from gym_lstd.storage import FilePath
from gym_lstd.summary import results
from gym_lstd.summary.trust import Trust
from gym_lstd.summary.wording import evidence, gain_in_words, in_words, subject

_RESOLVING = ("deterministic", "vec_normalize", "env_kwargs")


@dataclass(frozen=True)
class Findings:
    """The episode return, the discounted value, or both. `notes` say why one of them is missing."""

    result: Evaluation | None
    discounted: ValueFunction | None = None
    audit: CriticAudit | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, finished: Evaluation | ValueFunction) -> "Findings":
        return cls(finished) if isinstance(finished, Evaluation) else cls(None, finished)

    @property
    def value(self) -> ValueFunction:
        """The discounted value where there is a discount, and otherwise the return still to come."""
        if self.discounted:
            return self.discounted
        assert self.result is not None
        return self.result.value

    def label(self, **names: str | None) -> None:
        """Record the names that were typed, since the library was handed only what they stand for."""
        for settings in (found.settings for found in (self.result, self.discounted) if found):
            settings |= {key: without_secrets(name) for key, name in names.items() if name}

    def describe(self, answer: Answer, level: float, *, with_values: bool) -> None:
        cards = [_returns_card(self.result, level)] if self.result else []
        cards += [_value_card(self.discounted, level)] if self.discounted else []
        answer.show(*cards, *([self.audit.card()] if self.audit else []), *map(Card, self.notes))
        if not with_values:
            return
        value = None
        with suppress(UnsupportedError, InvalidInputError):  # as where there are too few steps
            value = self.value
        answer.values |= (
            results.summarise_returns(self.result, level) if self.result else {"mean_return": None}
        )
        answer.values |= results.summarise_value(value, level)
        answer.values["notes"] = [*self.notes, *(self.result.notes if self.result else ())]
        if value is None and self.result:
            answer.values["settings"] = self.result.settings
        if self.audit:
            answer.values["audit"] = results.summarise_audit(self.audit)

    def save_value(self, path: FilePath) -> None:
        self.value.save(path)

    def write_report(self, path: Path, level: float, command: str) -> None:
        from gym_lstd.report import write_report

        discounted = self.audit or self.discounted
        if self.result:
            write_report(self.result, path, level=level, command=command, discounted=discounted)
        else:
            write_report(discounted or self.value, path, level=level, command=command)


@dataclass(frozen=True)
class Questions:
    """A policy and a source, with the keywords that `evaluate` and `estimate_value` share."""

    policy: PolicyLike
    sources: Iterator[SourceLike]
    n_steps: int | None
    keywords: Mapping[str, Any]

    def ask(
        self,
        of_episodes: Mapping[str, Any],
        *,
        gamma: float | None,
        audit: bool,
        wants_value: bool,
        needs_episodes: bool,
    ) -> Findings:
        """The return, and the discounted value if that is asked for or the return cannot be had.

        `of_episodes` are the keywords that only `evaluate` takes.
        """
        gamma_given = gamma is not None or audit
        if gamma_given:
            gamma = as_gamma(self._own_gamma() if gamma is None else gamma)
        try:
            result = evaluate(self.policy, next(self.sources), self.n_steps, **of_episodes, **self.keywords)
        except UnsupportedError as error:
            if needs_episodes or (gamma := gamma if gamma_given else self._own_gamma()) is None:
                raise
            return self._with_value(None, gamma, self.n_steps, audit, [f"No episode return. {error}"])

        has_own_length = of_episodes["precision"] or of_episodes["n_episodes"]
        n_steps = max(int(str(result.settings["n_steps"])), FEWEST_STEPS) if has_own_length else self.n_steps
        with keeping_finished(lambda _: result):
            gamma = self._own_gamma() if gamma is None and wants_value else gamma
            return Findings(result) if gamma is None else self._with_value(result, gamma, n_steps, audit)

    def _own_gamma(self) -> float | None:
        if self.policy is None:
            return None
        source = next(self.sources)
        source = next(source) if isinstance(source, Iterator) else source
        return resolve(self.policy, source, **{key: self.keywords[key] for key in _RESOLVING})[0].gamma

    def _with_value(
        self,
        result: Evaluation | None,
        gamma: float,
        n_steps: int | None,
        audit: bool,
        notes: Sequence[str] = (),
    ) -> Findings:
        keywords = {**self.keywords, **({} if n_steps is None else {"n_steps": n_steps})}
        if audit:
            audited = audit_critic(self.policy, next(self.sources), gamma, **keywords)
            return Findings(result, audited.value, audited, notes)
        return Findings(
            result, estimate_value(self.policy, next(self.sources), gamma, **keywords), None, notes
        )


def _returns_card(result: Evaluation, level: float) -> Card:
    rows = [("mean return", in_words(result.mean_return, level))]
    if result.gain is not None:
        rows.append(("gain", f"{in_words(result.gain, level)}: it {gain_in_words(result.gain, level)}"))
    if result.average is not None and (average := in_words(result.average, level)) != rows[0][1]:
        rows.append(("logged average" if result.settings["off_policy"] else "plain average", average))
    for name, rate in result.events.answers.items():
        rows.append((name, f"unknown. {rate}" if isinstance(rate, str) else in_words(rate, level, rate=True)))
    for name, mean in result.metrics.answers.items():
        rows.append((name, f"unknown. {mean}" if isinstance(mean, str) else in_words(mean, level)))
    if risks := results.risks(result):
        rows.append((f"mean of worst {results.RISK:.0%}", in_words(risks["cvar"], level)))
    trust = Trust.of(result.mean_return, result.concerns)
    rows += [("method", result.method), ("this estimate", trust.verdict)]
    title = f"Return of {subject(result.settings)}: {evidence(result.settings)}"
    return Card(title, rows, notes=[*(f"- {concern}" for concern in trust.concerns), *result.notes])


def _value_card(value: ValueFunction, level: float) -> Card:
    trust, checks = Trust.of(value.start, value.diagnostics.concerns), value.diagnostics
    rows = [
        ("start value", in_words(value.start, level)),
        ("coverage", f"{checks.state_coverage:.0%} of states, {checks.action_coverage:.0%} of actions"),
        ("this estimate", trust.verdict),
    ]
    title = f"Value at gamma {value.gamma:g}, from {value.settings['n_steps']:,} steps"
    return Card(title, rows, notes=[f"- {concern}" for concern in trust.concerns])


def describe_failures(
    answer: Answer, result: Evaluation, worst: Sequence[BadEpisode], *, with_rules: bool
) -> None:
    if with_rules:
        explanations = [result.explain(event) for event in results.failure_events(result)]
        answer.show(*(explanation.card() for explanation in explanations))
        answer.values["explanations"] = [results.summarise_explanation(one) for one in explanations]
    answer.show(Card("The worst episodes", [(f"{place}.", str(bad)) for place, bad in enumerate(worst, 1)]))
    answer.values["worst"] = [results.summarise_episode(bad) for bad in worst]
