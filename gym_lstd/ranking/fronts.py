"""`rank` and `compare`: `evaluate` and `estimate_value` for several policies at once."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from gym_lstd.checks import Seed, as_count, as_gamma, as_generator
from gym_lstd.data.buffer import MAX_ROWS
from gym_lstd.data.inputs import SourceLike, StatisticsLike
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.budget import DEFAULT_STEPS, Budget
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.evaluator import Evaluator, Subject
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fronts import value_estimand
from gym_lstd.evaluation.measures import Functions, Measures
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.base import FeaturesLike
from gym_lstd.inference import Estimate, Simultaneous, independent_claims
from gym_lstd.models.known import Known, StepFunction
from gym_lstd.partial import cause_of, keeping_finished
from gym_lstd.progress import progress_bar
from gym_lstd.ranking.contest import Contest
from gym_lstd.ranking.field import Field, Policies
from gym_lstd.ranking.result import Ranked, Ranking
from gym_lstd.solvers import Estimator
from gym_lstd.transitions import Transitions

Result = TypeVar("Result")

_MANNERS = (", deterministic", ", sampling", "greedy")


def rank(
    policies: Policies,
    source: SourceLike = None,
    budget: int | None = None,
    seed: Seed = 0,
    *,
    horizon: int | None = None,
    events: Functions | None = None,
    metrics: Functions | None = None,
    names: Sequence[str] | None = None,
    deterministic: bool = True,
    features: FeaturesLike = "auto",
    solver: Estimator | None = None,
    known_reward: StepFunction | None = None,
    known_ending: StepFunction | None = None,
    vec_normalize: StatisticsLike = None,
    env_kwargs: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Ranking:
    """Order policies by their mean episode return, best first, and say which cannot be told from the best.

    In an environment all play the same seeds, and the steps go to those that might be best. The intervals
    allow for that, and for the number of policies. A policy that fails comes last, with its `error`, and
    then none is called the best. An exception that ends the run has the ranking so far as its `partial`.

    Args:
        policies: a list, a dict by name, a folder of checkpoints, an rl-zoo3 run or a pattern of file names.
        source: an environment or a log, as for `evaluate`. None for an rl-zoo3 run's own environment.
        budget: the most steps to play in all; by default 10,000 for each policy. A log takes none.

    The other arguments are those of `evaluate`.
    """
    field, estimand, measures = (
        Field(policies, env_kwargs),
        Estimand.of_return(horizon),
        Measures.of(events, metrics),
    )
    steps = as_count(DEFAULT_STEPS * len(field.policies) if budget is None else budget, "budget", 1, MAX_ROWS)
    evaluator = Evaluator(
        source,
        seed,
        FitOptions(
            features, solver, n_jobs=n_jobs, progress=progress, known=Known(known_reward, known_ending)
        ),
        deterministic=deterministic,
        vec_normalize=vec_normalize,
        env_kwargs=env_kwargs,
        names=names,
    )
    subjects = _subjects(field, evaluator)
    notes = _manner(subjects, deterministic)
    if not any(isinstance(subject.source, Transitions) for subject in subjects.values()):
        return _by_contest(
            Contest(field, evaluator, subjects, estimand, as_generator(seed)), steps, measures, notes
        )
    if budget is not None:
        raise InvalidInputError("budget applies to an environment. Leave it out, and slice the log instead.")

    def in_order(found: Mapping[str, Evaluation]) -> list[Ranked]:
        scores = {name: evaluation.mean_return for name, evaluation in found.items()}
        claims = independent_claims(list(scores.values()))
        return [
            Ranked(name, Simultaneous.among(claims, scores[name]), behind, found[name])
            for name, behind in _gaps(scores, lambda best, name: scores[best] - scores[name]).items()
        ]

    return _in_turn(
        field,
        lambda name: evaluator.find(subjects[name], estimand, measures).as_evaluation(),
        in_order,
        notes,
        progress,
    )


def compare(
    policies: Policies,
    source: SourceLike,
    gamma: float | None = None,
    n_steps: int | None = None,
    seed: Seed = 0,
    *,
    horizon: int | None = None,
    features: FeaturesLike = "auto",
    solver: Estimator | None = None,
    known_reward: StepFunction | None = None,
    known_ending: StepFunction | None = None,
    trace: float | None = None,
    start_states: object = None,
    names: Sequence[str] | None = None,
    deterministic: bool = False,
    vec_normalize: StatisticsLike = None,
    env_kwargs: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Ranking:
    """Order policies by their discounted value, best first. Each is evaluated as by `estimate_value`.

    All meet the same seeds or the same log, so what they share cancels in their gaps, whose intervals allow
    for the number of policies. `policies` is as for `rank`, and `n_steps` is for each.
    """
    field = Field(policies, env_kwargs)
    gamma = None if gamma is None else as_gamma(gamma)
    evaluator = Evaluator(
        source,
        seed,
        FitOptions(features, solver, trace, n_jobs, progress, Known(known_reward, known_ending)),
        deterministic=deterministic,
        vec_normalize=vec_normalize,
        env_kwargs=env_kwargs,
        names=names,
    )
    subjects = _subjects(field, evaluator)
    estimands = {name: value_estimand(one, gamma, horizon, start_states) for name, one in subjects.items()}

    def in_order(values: Mapping[str, ValueFunction]) -> list[Ranked]:
        # Without a start value, this raises an error that says why.
        scores = {name: value.start or value.difference(value) for name, value in values.items()}
        gaps = _gaps(scores, lambda best, name: values[best].difference(values[name]))
        return [Ranked(name, behind=behind, _value=values[name]) for name, behind in gaps.items()]

    return _in_turn(
        field,
        lambda name: evaluator.find(subjects[name], estimands[name], None, Budget(n_steps)).as_value(),
        in_order,
        _manner(subjects, deterministic),
        progress,
    )


def _subjects(field: Field, evaluator: Evaluator) -> dict[str, Subject]:
    subjects = {}
    # The logger comes last, by when a stream has been read into the one sample that all share.
    for name, policy in sorted(field.policies.items(), key=lambda entry: entry[1] is None):
        with field.attempt(name):
            subjects[name] = evaluator.subject(policy)
    return {name: subjects[name] for name in field.policies}


def _by_contest(contest: Contest, budget: int, measures: Measures, notes: list[str]) -> Ranking:
    field = contest.field

    def ranking(error: BaseException | None) -> Ranking:
        found = contest.evaluations(measures, so_far=error is not None)
        # If all have failed, the fault was hardly their own.
        standing = {name: found[name] for name in field.policies if name in found} or found
        return _ranking(
            field, contest.ranked(standing), found, [*notes, *contest.notes], contest.n_steps, error
        )

    with keeping_finished(lambda error: None if contest.check.drifts else ranking(error)):
        contest.run(budget)
        return ranking(None)


def _in_turn(
    field: Field,
    work: Callable[[str], Result],
    in_order: Callable[[Mapping[str, Result]], list[Ranked]],
    notes: list[str],
    progress: bool | None,
) -> Ranking:
    results: dict[str, Result] = {}

    def ranking(error: BaseException | None) -> Ranking:
        return _ranking(field, in_order(results), {}, notes, None, error)

    with keeping_finished(ranking), progress_bar("Evaluating policies", len(field.policies), progress) as bar:
        for name in list(field.policies):
            with field.attempt(name):
                results[name] = work(name)
            bar.update()
    return ranking(None)


def _ranking(
    field: Field,
    ranked: list[Ranked],
    evaluations: Mapping[str, Evaluation],
    notes: list[str],
    n_steps: int | None,
    error: BaseException | None,
) -> Ranking:
    """With those that failed at the end. `error` is what cut the run short, if anything did."""
    placed = {one.name for one in ranked}
    failed = [one for one in field.failures(evaluations) if one.name not in placed]
    if error is not None:
        failed += [
            Ranked(name, error="It had not finished.") for name in field.policies if name not in placed
        ]
        notes = [f"The run was ended by {cause_of(error)}, and this is only what came before.", *notes]
    elif failed:  # for those who look only at the first
        names = ", ".join(one.name for one in failed)
        warnings.warn(f"Not ranked, because they failed: {names}. {failed[0]}", stacklevel=5)
    return Ranking([*ranked, *failed], n_steps, notes, complete=error is None and not failed)


def _gaps(
    scores: Mapping[str, Estimate], difference: Callable[[str, str], Estimate]
) -> dict[str, Estimate | None]:
    """How far each is behind the best, in order. The data chose the best, so every pair is allowed for."""
    best, *others = sorted(scores, key=lambda name: (not scores[name].is_known, -scores[name].value))
    pairs = independent_claims(list(scores.values()), pairwise=True)
    return {best: None, **{name: Simultaneous.among(pairs, difference(best, name)) for name in others}}


def _manner(subjects: Mapping[str, Subject], deterministic: bool) -> list[str]:
    """A sentence on how models chose their actions, if there were any."""
    if not any(word in one.policy.description for one in subjects.values() for word in _MANNERS):
        return []
    return ["Models took their deterministic actions." if deterministic else "Models sampled their actions."]
