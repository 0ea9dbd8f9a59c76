"""The one estimator behind `evaluate`, `estimate_value`, `rank` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from os import PathLike

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import Seed, as_count, as_generator
from gym_lstd.data import independence
from gym_lstd.data.independence import IndependenceCheck
from gym_lstd.data.inputs import SourceLike, StatisticsLike, resolve
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.runner import Runner
from gym_lstd.data.sources import Source, is_log, makes_env, open_source, open_stream, source_spaces
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.budget import Budget
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fitting.sample import row_units
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.off_policy import OffPolicyEstimator
from gym_lstd.evaluation.on_policy import Tally, Trial
from gym_lstd.evaluation.reservoir import Reservoir, in_shards
from gym_lstd.evaluation.result import Evaluation, Means
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate
from gym_lstd.partial import cause_of, keeping_finished
from gym_lstd.policies import Policy, PolicyLike
from gym_lstd.redaction import public_kwargs, without_secrets
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions, checked

_FEWEST_TRAINING_EPISODES = 5


@dataclass(frozen=True, eq=False)
class Subject:
    """A policy as it was passed, and as it fits the source."""

    given: PolicyLike
    policy: Policy
    source: Source


@dataclass(frozen=True, eq=False)
class Finding:
    """An answer, with all that its presentation needs."""

    answer: Answer
    estimand: Estimand
    settings: dict[str, object]
    observation_space: Space
    names: Sequence[str] | None

    def as_value(self) -> ValueFunction:
        value = self.answer.fit()
        return replace(
            value,
            start=self.answer.start,
            diagnostics=replace(value.diagnostics, cautions=tuple(self.answer.concerns)),
            names=self.names,
            settings=self.settings
            | {"trace": value.trace, "features": self.settings["features"] or repr(value.features)},
        )

    def as_evaluation(self) -> Evaluation:
        answer = self.answer
        if answer.start is None:
            raise UnsupportedError(
                "The data does not show where episodes start, as happens when its rows are shuffled. Keep "
                "them in order, give each row's episode and step, or use estimate_value with start_states=."
            )
        return Evaluation(
            mean_return=answer.start,
            average=answer.average,
            gain=answer.gain,
            events=Means(dict(answer.events)),
            metrics=Means(dict(answer.metrics)),
            distribution=answer.distribution,
            episodes=answer.episodes,
            outcomes={name: flags[: len(answer.episodes)] for name, flags in answer.outcomes.items()},
            method=answer.method,
            alternatives=dict(answer.alternatives),
            concerns=list(answer.concerns),
            horizon=self.estimand.horizon,
            names=self.names,
            observation_space=self.observation_space,
            settings=self.settings,
            fitted=partial(Finding.as_value, self),
        )


@dataclass(eq=False)
class Evaluator:
    """One source, and all that is shared by the policies evaluated on it: seeds, or a log and its model."""

    source: SourceLike
    seed: Seed = 0
    options: FitOptions = field(default_factory=FitOptions)
    deterministic: bool = False
    vec_normalize: StatisticsLike = None
    env_kwargs: Mapping[str, object] | None = None
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        repeatable = not (self.seed is None or isinstance(self.seed, np.random.Generator))
        self._recorded_seed = as_count(self.seed, "seed", minimum=0) if repeatable else None
        self._seed = self._recorded_seed if repeatable else int(as_generator(self.seed).integers(2**32))
        self._estimators: dict[str, OffPolicyEstimator] = {}
        self._rest: Iterator[Transitions] | None = None
        self._rows_read, self._unused_kwargs = 0, self.env_kwargs
        if (stream := open_stream(self.source)) is not None:
            self._rest = in_shards(stream)
            self.source = next(self._rest, None)
        elif is_log(self.source) or makes_env(self.source):  # once, however many policies follow
            self.source, self._unused_kwargs = open_source(self.source, dict(self.env_kwargs or {})), None
        if isinstance(self.source, Transitions) and self.names is not None:
            self.source = self.source.replace(names=self.names)

    def subject(self, policy: PolicyLike) -> Subject:
        if policy is not None and self._rest is not None:
            self._sample_stream()
        actor, source = resolve(
            policy,
            self.source,
            deterministic=self.deterministic,
            vec_normalize=self.vec_normalize,
            env_kwargs=self._unused_kwargs,
        )
        return Subject(policy, actor, source)

    def find(
        self, subject: Subject, estimand: Estimand, measures: Measures | None, budget: Budget | None = None
    ) -> Finding:
        """Answer from the log, or by playing. With `measures=None`, single episodes are of no interest.

        An exception that ends play has as its `partial` an `Evaluation`, or else a `ValueFunction`.
        """
        budget = budget or Budget()
        if isinstance(subject.source, Transitions):
            budget.require_none(len(subject.source))
            return self._from_log(subject, subject.source, estimand, measures)
        check, trial = IndependenceCheck(), None

        def so_far(error: BaseException) -> Evaluation | ValueFunction | None:
            if trial is None or check.drifts:
                return None
            answer = trial.answer_so_far()
            concern = f"The run was ended by {cause_of(error)}, and this is only what came before."
            finding = self.conclude(subject, trial, replace(answer, concerns=[concern, *answer.concerns]))
            return finding.as_value() if measures is None else finding.as_evaluation()

        with keeping_finished(so_far):
            while True:
                with self.runner(subject, monitored=measures is not None) as runner:
                    trial = self.trial(subject, runner, estimand, measures, check)
                    if answer := trial.run(budget):
                        return self.conclude(subject, trial, answer)

    def runner(self, subject: Subject, monitored: bool) -> Runner:
        """The subject's environment, to be opened for playing episodes."""
        assert not isinstance(subject.source, Transitions)
        rng, n_jobs = as_generator(self._seed).spawn(1)[0], self.options.n_jobs
        return Runner(subject.source, subject.policy, rng, n_jobs=n_jobs, progress=False, monitored=monitored)

    def trial(
        self,
        subject: Subject,
        runner: Runner,
        estimand: Estimand,
        measures: Measures | None,
        check: IndependenceCheck,
    ) -> Trial:
        """Pass what its episodes show to `conclude`."""
        names = checked.names(self.names, spaces.empty_batch(runner.observation_space, 1))
        rng = as_generator(self._seed).spawn(2)[1]
        return Trial(runner, subject.policy, estimand, measures, self.options, rng, names, check)

    def conclude(self, subject: Subject, trial: Trial, answer: Answer) -> Finding:
        if trial.estimand.as_played and answer.start is not None:
            answer = replace(
                answer, concerns=[*answer.concerns, *_unlike_training(answer.start, subject.policy)]
            )
        settings = self._settings(subject, trial.estimand, answer, trial.n_steps, trial.n_episodes)
        settings["notes"] = [] if trial.check.repeats else [independence.NOTE]
        return Finding(answer, trial.estimand, settings, source_spaces(subject.source)[0], trial.names)

    def _from_log(
        self, subject: Subject, log: Transitions, estimand: Estimand, measures: Measures | None
    ) -> Finding:
        rng = as_generator(self._seed)
        if subject.given is None:
            tally, n_rows, n_episodes = Tally(estimand, measures, self.options, rng), 0, 0
            for shard in chain([log], self._rest or ()):
                tally.add(shard)
                n_rows, n_episodes = n_rows + len(shard), n_episodes + shard.n_episodes
            answer, estimand = tally.answer(), tally.estimand
            if self._rest is not None:
                self.source, self._rest, self._rows_read = tally.reservoir.contents()[0], None, n_rows
        else:
            # A model may see the log in spaces of its own.
            key = repr((log.observation_space, log.action_space))
            if key not in self._estimators:
                self._estimators[key] = OffPolicyEstimator(log, self.options, rng)
            estimand = estimand.for_log(log)
            answer = self._estimators[key].answer(subject.policy, estimand, measures)
            n_rows, n_episodes = len(log), log.n_episodes
        notes = [*log.notes, *answer.notes]
        if self._rows_read > n_rows:
            notes.append(f"This rests on a random {n_rows:,} of the log's {self._rows_read:,} rows.")
        settings = self._settings(subject, estimand, answer, n_rows, n_episodes)
        return Finding(answer, estimand, settings | {"notes": notes}, log.observation_space, log.names)

    def _sample_stream(self) -> None:
        assert isinstance(self.source, Transitions)
        reservoir = Reservoir(as_generator(self._seed))
        for shard in chain([self.source], self._rest or ()):
            reservoir.add(shard, row_units(shard))
        self.source, self._rest, self._rows_read = reservoir.contents()[0], None, reservoir.n_rows

    def _settings(
        self, subject: Subject, estimand: Estimand, answer: Answer, n_steps: int, n_episodes: int
    ) -> dict[str, object]:
        logged, options = isinstance(subject.source, Transitions), self.options
        settings: dict[str, object] = {
            "policy": "the logging policy"
            if logged and subject.given is None
            else subject.policy.description,
            "source": _describe(subject.source),
            "gamma": estimand.gamma,
            "horizon": estimand.horizon,
            "n_steps": n_steps,
            "n_episodes": n_episodes,
            "seed": self._recorded_seed,
            "deterministic": bool(self.deterministic),
            "off_policy": answer.off_policy,
            "method": answer.method,
            "notes": [],
            "features": options.features if isinstance(options.features, str) else None,
            "solver": "default" if options.solver is None else type(options.solver).__name__,
        }
        for name, given in ("model", subject.given), ("vec_normalize", self.vec_normalize):
            if isinstance(given, str | PathLike):
                settings[name] = without_secrets(str(given))
        if self.env_kwargs:
            settings["env_kwargs"] = str(public_kwargs(self.env_kwargs))
        return settings


def _unlike_training(mean_return: Estimate, policy: Policy) -> list[str]:
    """A model that does far worse than when it was saved is probably not seeing what it saw then."""
    earned = policy.training_returns
    if earned is None or len(earned) < _FEWEST_TRAINING_EPISODES:
        return []
    least = min(earned.mean() - 3 * earned.std(ddof=1) / np.sqrt(len(earned)), np.quantile(earned, 0.1))
    if mean_return.interval()[1] >= least:
        return []
    return [
        f"In its last training episodes the model earned about {earned.mean():.4g}, far more than here. "
        "Check that the environment, its wrappers and any VecNormalize statistics are those of training, and "
        "whether it needs to sample its actions."
    ]


def _describe(source: Source) -> str:
    if isinstance(source, Transitions):
        return "logged data"
    spec = source.spec if isinstance(source, EnvRecipe) else getattr(source.unwrapped, "spec", None)
    return type(source).__name__ if spec is None else str(spec.id)
