"""The commands that put policies in order: rank and compare."""

from typing import Annotated

from typer import Argument, Option

import gym_lstd
from gym_lstd.cli import options as o
from gym_lstd.cli.inputs import Inputs, Log, as_features
from gym_lstd.cli.output import answering


def compare(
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
    level: o.Level = 0.95,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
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
    with answering(as_json) as answer:
        from gym_lstd.summary import Trust, in_words, plain, summarise_value

        actors = {name: inputs.policy(name) for name in policies}
        ranking = gym_lstd.compare(
            actors,
            inputs.source(*actors.values()),
            gamma=gamma,
            n_steps=steps,
            seed=seed,
            horizon=horizon,
            features=as_features(features),
            deterministic=deterministic,
            n_jobs=jobs,
            **inputs.keywords(actors[policies[0]]),
        )
        answer.values["ranking"] = [
            {"name": one.name, "behind": plain(one.behind, level), **summarise_value(one.value, level)}
            for one in ranking
        ]
        for place, one in enumerate(ranking, 1):
            trust = Trust.of(one.value.start, one.value.diagnostics.concerns)
            answer.lines += [f"{place}. {one.name}", f"   value     {in_words(one.value.start, level)}"]
            if one.behind:
                tie = "" if one.behind.interval(level)[0] > 0 else ", which may be chance"
                answer.lines.append(f"   behind by {in_words(one.behind, level)}{tie}")
            answer.lines += [f"   {trust.verdict}: {concern}" for concern in trust.concerns]
