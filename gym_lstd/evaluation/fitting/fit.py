"""`fit_value`: from transitions to a value function."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.design import Dictionary
from gym_lstd.evaluation.fitting.dictionary import choose_method
from gym_lstd.evaluation.fitting.linear import LinearEvaluation
from gym_lstd.evaluation.fitting.sample import Sample, Starts
from gym_lstd.evaluation.fitting.table import Table
from gym_lstd.evaluation.fitting.timed_table import TimedTable
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.base import FeaturesLike, column_spread
from gym_lstd.models.known import Known
from gym_lstd.policies import FunctionPolicy, Policy, RandomPolicy
from gym_lstd.progress import progress_setting
from gym_lstd.solvers import Estimator
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import shards

FEWEST_STEPS = 10
_SHARD_ROWS = 50_000  # few enough to turn into feature matrices
_EXAMPLES = 500
_EXAMPLE_BYTES = 500_000


@dataclass(frozen=True, eq=False)
class FitOptions:
    """The user's say in a fit. `estimate_value` explains each."""

    features: FeaturesLike = "auto"
    solver: Estimator | None = None
    trace: float | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    known: Known = field(default_factory=Known)

    def __post_init__(self) -> None:
        if self.solver is not None and not isinstance(self.solver, Estimator):
            raise InvalidInputError(
                f"solver is {self.solver!r}. Pass an estimator, such as DantzigLSTD(), or None."
            )

    @property
    def automatic(self) -> bool:
        """Whether the features and the solver are left to us."""
        return isinstance(self.features, str) and self.solver is None

    @property
    def left_to_us(self) -> bool:
        """Whether the whole method is, so that it need not be linear in any given features."""
        return self.automatic and self.features == "auto" and self.trace is None


@dataclass(frozen=True, eq=False)
class Fitted:
    """A value function, and its held-out Bellman errors on the rows of `sample`.

    `value.start` is its mean over the starts, corrected by those errors. That pools rows across time, so it
    is right only if the observation is the whole state. `held_out` are the rows' values by the fits that gave
    the errors; a table has none.
    """

    value: ValueFunction
    sample: Sample
    errors: FloatArray
    held_out: FloatArray | None


def fit_value(
    batch: Transitions,
    units: IntArray,
    estimand: Estimand,
    starts: Starts | None,
    options: FitOptions,
    rng: np.random.Generator,
    *,
    policy: Policy | None = None,
    own: bool = True,
) -> Fitted:
    """Fit the value of a policy to a batch whose rows are in order and belong to these `units`.

    Args:
        policy: the target; None for whichever policy logged the batch.
        own: whether the target logged it.
    """
    if len(batch) < FEWEST_STEPS:
        raise InvalidInputError(f"There are only {len(batch)} transitions. Pass at least {FEWEST_STEPS}.")
    # Knowing what else a model might have done removes its sampling noise from the fit.
    target = policy if not own or (options.automatic and is_model(policy)) else None
    bounds: list[tuple[float, float]] = []

    def samples() -> Iterator[Sample]:
        for rows in shards(batch, _SHARD_ROWS, rng):
            shard = batch if len(rows) == len(batch) else batch[rows]
            sample = Sample.of(shard, units[rows], estimand, target, rng, own=own)
            bounds.append(sample.value_bounds)
            yield sample

    later = samples()
    first = next(later)
    with progress_setting(options.progress):
        chosen, solver = choose_method(first, options.features, policy, options.solver, options.trace, rng)
        if isinstance(chosen, Dictionary):
            evaluation = LinearEvaluation(first, chosen, solver, options.n_jobs, options.progress)
            findings = evaluation.findings(starts, later, rng)
        elif estimand.horizon is None:
            findings = Table(Sample.join([first, *later]), chosen).findings(starts)
        else:
            findings = TimedTable(Sample.join([first, *later]), chosen, estimand.horizon).findings(starts)

    rows = rng.permutation(len(first.batch))[:_EXAMPLES]
    value = ValueFunction(
        features=findings.features,
        coef=findings.coef,
        intercept=findings.intercept,
        bounds=(min(low for low, _ in bounds), max(high for _, high in bounds)),
        gamma=estimand.gamma,
        observation_space=batch.observation_space,
        start=findings.start,
        diagnostics=findings.diagnostics,
        lam=findings.lam,
        residual=findings.residual,
        trace=findings.trace,
        curve=findings.curve,
        advantage=findings.advantage,
        importance=np.abs(findings.coef) * column_spread(findings.features(spaces.take(first.states, rows))),
        examples=examples_of(spaces.take(first.batch.observations, rows)),
        settings={},
        horizon=estimand.horizon,
        names=batch.names,
        errors=findings.state_errors,
        policy=target if findings.advantage else None,
    )
    return Fitted(value, findings.sample, findings.errors, findings.held_out)


def examples_of(observations: Batch) -> Batch:
    """The first few, to keep with a value function."""
    row_bytes = sum(array[:1].nbytes for array in spaces.leaves(observations))
    return spaces.take(observations, slice(min(max(_EXAMPLE_BYTES // row_bytes, 1), _EXAMPLES)))


def is_model(policy: Policy | None) -> bool:
    """Whether it can be asked, in batches, what it would do in any state."""
    return not (policy is None or policy.has_memory or isinstance(policy, FunctionPolicy | RandomPolicy))
