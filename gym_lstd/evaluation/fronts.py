"""`evaluate` and `estimate_value`: two questions for one estimator."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from gym_lstd import spaces
from gym_lstd.checks import Seed, as_count, as_gamma
from gym_lstd.data.inputs import SourceLike, StatisticsLike
from gym_lstd.data.sources import source_spaces
from gym_lstd.evaluation.budget import Budget
from gym_lstd.evaluation.estimand import Estimand, checked_horizon
from gym_lstd.evaluation.evaluator import Evaluator, Subject
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.measures import Functions, Measures
from gym_lstd.evaluation.result import Evaluation
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.base import FeaturesLike
from gym_lstd.models.known import Known, StepFunction
from gym_lstd.partial import keeping_finished
from gym_lstd.policies import PolicyLike
from gym_lstd.solvers import Estimator


def evaluate(
    policy: PolicyLike,
    source: SourceLike = None,
    n_steps: int | None = None,
    seed: Seed = 0,
    *,
    n_episodes: int | None = None,
    seeds: ArrayLike | None = None,
    horizon: int | None = None,
    events: Functions | None = None,
    metrics: Functions | None = None,
    names: Sequence[str] | None = None,
    precision: float | None = None,
    deterministic: bool = True,
    features: FeaturesLike = "auto",
    solver: Estimator | None = None,
    known_reward: StepFunction | None = None,
    known_ending: StepFunction | None = None,
    vec_normalize: StatisticsLike = None,
    env_kwargs: Mapping[str, object] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """The undiscounted return of a policy's episodes: its mean, its risk, and how often events happen.

    An exception that ends the run, Ctrl-C too, has the evaluation of what came before it as its `partial`.

    Args:
        policy: an SB3 model or its file, an object with `predict`, or a function of one observation.
            None means whichever policy logged the data, or random actions in an environment.
        source: an environment to play in (an id, a function that makes one, an `Env`, a `VectorEnv` or an
            SB3 `VecEnv`), or a log: anything that `read_log` takes, or an iterator of such.
        n_steps: about how many steps to play; 10,000 by default. Every episode begun is finished.
        seed: the same seed gives the same result. None draws a fresh one.
        n_episodes: play exactly this many, in place of `n_steps`.
        seeds: play one episode from `env.reset(seed=...)` with each of these, and average just those.
        horizon: the most steps of an episode; by default the time limit of the environment or the log.
        events: named functions that say whether something happened in an `Episode`.
        metrics: named functions that give a number for an `Episode`, whose mean is wanted.
        names: one for each coordinate of the observation.
        precision: play until the mean return's 95% interval is at most this wide, from end to end, and for at
            least 300 episodes. `n_steps` is then the cap, a million by default.
        deterministic: play the action of `predict(deterministic=True)`, as `evaluate_policy` does.
        features, solver: of the value function, as for `estimate_value`.
        known_reward, known_ending: for a model of a log to use in place of what it would learn. Each takes
            batches of observations, actions and next observations, and gives a number or a flag for each
            step.
        vec_normalize, env_kwargs: as for `collect`.
        n_jobs: joblib workers. The result does not depend on it.
        progress: show progress bars; by default once a stage has taken two seconds.
    """
    budget, measures = Budget.of(n_steps, precision, n_episodes, seeds), Measures.of(events, metrics)
    estimand = Estimand.of_return(horizon)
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
    with keeping_finished():
        return evaluator.find(evaluator.subject(policy), estimand, measures, budget).as_evaluation()


def estimate_value(
    policy: PolicyLike,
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
) -> ValueFunction:
    """The discounted value of a policy from any state, in the environment's reward units.

    Args:
        gamma: the discount; by default the model's.
        horizon: the most steps that count. By default there is no such limit, whatever the environment's.
        features: "auto", "network" for an SB3 model's last hidden layer, a feature map, or a function of a
            batch of observations.
        solver: an estimator from `gym_lstd.solvers`, used as it is. By default Dantzig-LSTD (Geist et al.,
            2012) with a weighted norm, at the lambda that best predicts held-out returns.
        trace: the decay of eligibility traces; by default chosen from the data, or 0 with your own solver.
        start_states: observations to average `start_value` over; by default those at which episodes start.
        deterministic: evaluate the action of `predict(deterministic=True)` in place of the sampled one.

    The other arguments are those of `evaluate`.
    """
    evaluator = Evaluator(
        source,
        seed,
        FitOptions(features, solver, trace, n_jobs, progress, Known(known_reward, known_ending)),
        deterministic=deterministic,
        vec_normalize=vec_normalize,
        env_kwargs=env_kwargs,
        names=names,
    )
    subject = evaluator.subject(policy)
    estimand = value_estimand(subject, gamma, horizon, start_states)
    return evaluator.find(subject, estimand, None, Budget(n_steps)).as_value()


def value_estimand(
    subject: Subject, gamma: float | None, horizon: int | None, start_states: object
) -> Estimand:
    """What `estimate_value` asks of this subject."""
    if start_states is not None:
        start_states = spaces.as_batch(start_states, source_spaces(subject.source)[0], "start_states")
        as_count(spaces.batch_length(start_states), "The number of start_states")
    discount = as_gamma(subject.policy.gamma if gamma is None else gamma)
    return Estimand(discount, checked_horizon(horizon), start_states)
