"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Option

from gym_lstd.cli import files
from gym_lstd.cli import options as o
from gym_lstd.cli.env_kwargs import public_command
from gym_lstd.cli.events import as_events, as_metrics, unseen_keys
from gym_lstd.cli.inputs import Inputs, Log, as_features, as_names, zoo_of
from gym_lstd.cli.output import answering, salvaging
from gym_lstd.cli.replays import Camera, replay_files
from gym_lstd.errors import InvalidInputError


def evaluate(
    context: Context,
    policy: o.OnePolicy = None,
    env: o.Env = None,
    env_kwargs: o.EnvKwargs = None,
    steps: o.Steps = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Run this many episodes, in place of --steps.")
    ] = None,
    precision: Annotated[
        float | None,
        Option(metavar="WIDTH", help="Run until the 95% interval is this wide, within a cap of --steps."),
    ] = None,
    data: o.Data = None,
    column: o.Column = None,
    time_limit: o.TimeLimit = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    horizon: o.Horizon = None,
    event: o.Events = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=KEY",
            help="Average an info key's total over an episode, or a module:function of it.",
        ),
    ] = None,
    names: o.Names = None,
    explain: Annotated[
        bool, Option("--explain", help="Print rules for where it fails, and the worst episodes.")
    ] = False,
    replay: Annotated[
        Path | None, Option(metavar="FOLDER", help="Film the worst episodes, as worst_1.gif and so on.")
    ] = None,
    worst: Annotated[int, Option(metavar="N", min=1, max=100, help="How many episodes to list or film.")] = 3,
    gamma: Annotated[float | None, Option(metavar="G", help="Also give the value at this discount.")] = None,
    audit: Annotated[
        bool, Option("--audit", help="Run as many steps again, to set the critic beside real returns.")
    ] = False,
    features: o.Features = "auto",
    deterministic: o.Deterministic = True,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    report: o.Report = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the value function as a .npz.")] = None,
    save_result: Annotated[
        Path | None, Option(metavar="FILE", help="Save the whole result, with its episodes, as a .npz.")
    ] = None,
    level: o.Level = 0.95,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Estimate a policy's episode return, with an interval.

    Without POLICY it evaluates random actions in --env, or whichever policy logged --data.

    \b
    Examples:
      gym-lstd evaluate model.zip --env CartPole-v1 --report report.html
      gym-lstd evaluate model.zip --env LunarLander-v3 --event 'crash=last_reward<=-100' --explain
      gym-lstd evaluate rules.py:new_rule --data orders.csv --column reward=profit
    """
    log = Log(data, column, time_limit, decimal, encoding)
    inputs = Inputs(env, env_kwargs, log, algorithm, vec_normalize, no_vec_normalize, quiet)
    if data and (replay or audit or precision is not None):
        raise BadParameter("--replay, --audit and --precision need an environment. Pass --env.")
    if audit and horizon is not None:
        raise BadParameter("A critic knows no horizon. Pass --audit or --horizon, not both.")
    if data and policy and explain:
        raise BadParameter("A log shows only where its own policy fails. Leave out --explain, or POLICY.")
    gifs = replay_files(replay, worst)
    outputs = [(save, files.VALUE), (save_result, files.RESULT), (report, files.REPORT)]
    outputs += [(gif, files.GIF) for gif in gifs if gif.parent.is_dir()]
    files.require_outputs(outputs, inputs=[policy, *inputs.files], force=force)

    with answering(as_json) as answer:
        from gym_lstd.cli.findings import Findings, Questions, describe_failures

        actor, events = inputs.policy(policy), as_events(event, off_policy=bool(data and policy))
        sources, keywords, env_id = inputs.sources(actor), inputs.keywords(actor), inputs.env_id(actor)
        camera = Camera.of(env_id, keywords["env_kwargs"], zoo_of(actor), gifs) if gifs and env_id else None
        keywords |= o.given(seed=seed, horizon=horizon, names=as_names(names), n_jobs=jobs)
        keywords |= {"features": as_features(features), "deterministic": deterministic}
        command = public_command(context.obj.arguments)

        def present(found: Findings) -> None:
            found.label(model=policy, data=data)
            if found.result and (unseen := unseen_keys(events)):
                if (
                    data
                ):  # an environment may set a key only when the event happens, but a log has fixed columns
                    raise InvalidInputError(unseen[0])
                found.result.concerns += unseen
            found.describe(answer, level, with_values=as_json)
            result = found.result
            try:
                if result and (explain or camera):
                    describe_failures(answer, result, result.worst(worst), with_rules=explain)
            finally:
                writers = {"saved": (save, found.save_value)}
                writers |= {"saved_result": (save_result, result.save)} if result else {}
                answer.write(
                    writers | {"report": (report, lambda path: found.write_report(path, level, command))}
                )

        with salvaging(answer, lambda finished: present(Findings.of(finished))):
            found = Questions(actor, sources, steps, keywords).ask(
                {
                    "events": events,
                    "metrics": as_metrics(metric),
                    "precision": precision,
                    "n_episodes": episodes,
                },
                gamma=gamma,
                audit=audit,
                wants_value=as_json or save is not None,
                needs_episodes=bool(
                    events or metric or explain or replay or save_result or precision or episodes
                ),
            )
        present(found)
        if camera and found.result:
            answer.wrote("replays", camera.film(found.result.worst(worst)))
