"""The commands that put policies in order: rank and compare."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import gym_lstd
from gym_lstd.cli import files
from gym_lstd.cli import options as o
from gym_lstd.cli.env_kwargs import public_command
from gym_lstd.cli.events import as_events, unseen_keys
from gym_lstd.cli.inputs import Inputs, Log, as_features, as_names
from gym_lstd.cli.output import Answer, answering, salvaging
from gym_lstd.redaction import without_secrets

if TYPE_CHECKING:
    from gym_lstd.ranking import Ranking


def rank(
    context: Context,
    policies: Annotated[
        list[str],
        Argument(metavar="POLICY...", help=f"{o.POLICY_HELP} A folder stands for every .zip in it."),
    ],
    env: o.Env = None,
    env_kwargs: o.EnvKwargs = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="The most steps to run in all.  [default: 10000 a policy]")
    ] = None,
    data: o.Data = None,
    column: o.Column = None,
    time_limit: o.TimeLimit = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    horizon: o.Horizon = None,
    event: o.Events = None,
    names: o.Names = None,
    deterministic: o.Deterministic = True,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    report: o.Report = None,
    level: o.Level = 0.95,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Find the policy with the best episode return.

    The steps go to those that might be best, and the answer says which cannot be told from it.

    \b
    Examples:
      gym-lstd rank checkpoints --env Hopper-v5 --budget 100000 --report ranking.html
      gym-lstd rank logs/ppo/CartPole-v1_1
      gym-lstd rank rules.py:cautious rules.py:bold --data orders.csv
    """
    log = Log(data, column, time_limit, decimal, encoding)
    inputs = Inputs(env, env_kwargs, log, algorithm, vec_normalize, no_vec_normalize, quiet)
    policies = [name for given in policies for name in _expanded(given)]
    files.require_outputs([(report, files.REPORT)], inputs=[*policies, *inputs.files], force=force)
    with answering(as_json) as answer:
        events = as_events(event, off_policy=bool(data))
        present = partial(_present, answer, level=level, report=report, context=context)
        with salvaging(answer, present):
            ranking = _ranked(
                gym_lstd.rank,
                policies,
                inputs,
                budget=budget,
                seed=seed,
                horizon=horizon,
                events=events,
                names=as_names(names),
                deterministic=deterministic,
                n_jobs=jobs,
            )
        ranking.notes += unseen_keys(events)
        present(ranking)


def compare(
    context: Context,
    policies: Annotated[list[str], Argument(metavar="POLICY POLICY...", help=o.POLICY_HELP)],
    env: o.Env = None,
    env_kwargs: o.EnvKwargs = None,
    steps: o.Steps = None,
    data: o.Data = None,
    column: o.Column = None,
    time_limit: o.TimeLimit = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    gamma: Annotated[float | None, Option(metavar="G", help="The discount. By default the models'.")] = None,
    horizon: o.Horizon = None,
    features: o.Features = "auto",
    deterministic: o.Deterministic = False,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    report: o.Report = None,
    level: o.Level = 0.95,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Order policies by discounted value, with intervals.

    All meet the same start states or logged data, and each gets an interval for its gap to the best.

    \b
    Example:
      gym-lstd compare checkpoints/*.zip --env CartPole-v1
    """
    log = Log(data, column, time_limit, decimal, encoding)
    inputs = Inputs(env, env_kwargs, log, algorithm, vec_normalize, no_vec_normalize, quiet)
    files.require_outputs([(report, files.REPORT)], inputs=[*policies, *inputs.files], force=force)
    with answering(as_json) as answer:
        present = partial(_present, answer, level=level, report=report, context=context)
        with salvaging(answer, present):
            ranking = _ranked(
                gym_lstd.compare,
                policies,
                inputs,
                gamma=gamma,
                n_steps=steps,
                seed=seed,
                horizon=horizon,
                features=as_features(features),
                deterministic=deterministic,
                n_jobs=jobs,
            )
        present(ranking)


def _expanded(name: str) -> list[str]:
    """The models in a folder, or those that match a pattern which the shell has left alone."""
    from gym_lstd.ranking.field import models_in

    place = Path(name).expanduser()
    is_many = place.is_dir() or ("*" in name and not place.exists())
    return [str(path) for path in models_in(place)] if is_many else [name]


def _ranked(
    order: Callable[..., "Ranking"], policies: Sequence[str], inputs: Inputs, **keywords: object
) -> "Ranking":
    actors = {name: inputs.policy(name) for name in policies}
    source = inputs.source(*actors.values())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not ranked")  # the answer names those that failed
        ranking = order(actors, source, **keywords, **inputs.keywords(actors[policies[0]]))
    for one in ranking:
        if inputs.log.path and one.error is None:
            (one.evaluation or one.value).settings["data"] = without_secrets(inputs.log.path)
    return ranking


def _present(answer: Answer, ranking: "Ranking", level: float, report: Path | None, context: Context) -> None:
    from gym_lstd.summary.rankings import ranking_card, summarise_ranking

    answer.show(ranking_card(ranking, level))
    answer.values |= summarise_ranking(ranking, level)
    if report:
        from gym_lstd.report import write_report

        write_report(ranking, report, level=level, command=public_command(context.obj.arguments))
        answer.wrote("report", report)
