"""The commands that run a given policy: evaluate, compare and collect."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import gym_lstd
from gym_lstd.cli import files
from gym_lstd.cli import options as o
from gym_lstd.cli.env_kwargs import as_env_kwargs, public_command
from gym_lstd.cli.output import answering

if TYPE_CHECKING:
    from gym_lstd.evaluation import Estimate


def evaluate(
    context: Context,
    policy: o.OnePolicy = None,
    env: o.Env = None,
    data: o.Data = None,
    env_kwargs: o.EnvKwargs = None,
    gamma: o.Gamma = None,
    steps: o.Steps = None,
    seed: o.Seed = 0,
    deterministic: o.Deterministic = False,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    features: o.Features = "auto",
    level: o.Level = 0.95,
    audit: Annotated[
        bool, Option("--audit", help="Run as many steps again, to set the critic beside real returns.")
    ] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the value function as a .npz.")] = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Estimate a policy's value, with an interval.

    Without POLICY it evaluates random actions in --env, or whichever policy logged --data.

    \b
    Examples:
      gym-lstd evaluate model.zip --env CartPole-v1 --report report.html --save value.npz
      gym-lstd evaluate model.zip --data logged.npz
      gym-lstd evaluate envs:policy --env envs:Maze-v0 --env-kwargs size=9 --gamma 0.95
    """
    files.require_outputs(
        [(save, files.RESULT), (report, files.REPORT)], inputs=[policy, data, vec_normalize], force=force
    )
    with answering(as_json) as answer:
        actor = o.as_policy(policy, algorithm)
        source = o.as_source(env, data, actor)
        result: Any = (gym_lstd.audit_critic if audit else gym_lstd.estimate_value)(
            *(actor, source, gamma),
            **o.given(n_steps=steps),
            seed=seed,
            features=o.as_features(features),
            deterministic=deterministic,
            vec_normalize=o.as_statistics(vec_normalize, no_vec_normalize),
            env_kwargs=as_env_kwargs(env_kwargs, env),
            n_jobs=jobs,
            progress=False if quiet else None,
        )
        from gym_lstd.summary import summarise

        value = result.value if audit else result
        answer.values |= summarise(value, level)
        answer.lines += _describe(answer.values, value.start)
        if audit:
            answer.lines.append(str(result))
            names = ("estimate_rmse", "critic_rmse", "note")
            answer.values["audit"] = {name: getattr(result, name) for name in names}
        if save:
            value.save(save)
            answer.wrote("saved", save)
        if report:
            from gym_lstd.report import write_report

            write_report(result, report, level=level, command=public_command(context.obj.arguments))
            answer.wrote("report", report)


def _describe(summary: dict[str, Any], start: "Estimate | None") -> list[str]:
    settings, checks = summary["settings"], summary["diagnostics"]
    return [
        f"Value of {settings['policy']} on {settings['source']}, gamma {settings['gamma']:g}, "
        f"from {settings['n_steps']:,} steps",
        f"  start value  {_with_interval(start, summary['level'])}",
        f"  verdict      {summary['verdict']}",
        *(f"    {concern}" for concern in summary["concerns"]),
        "  coverage     {state_coverage:.0%} of states, {action_coverage:.0%} of actions".format(**checks),
        f"  features     {summary['n_active']:,} of {summary['n_features']:,} in use",
    ]


def _with_interval(estimate: "Estimate | None", level: float) -> str:
    from gym_lstd.summary import to_precision

    if estimate is None:
        return "unknown"
    value, *ends = to_precision(estimate.value, estimate.interval(level))
    return f"{value} ({100 * level:g}% interval {' to '.join(ends)})" if ends else f"{value} (no interval)"


def compare(
    policies: Annotated[list[str], Argument(metavar="POLICY POLICY...", help=o.POLICY_HELP)],
    env: o.Env = None,
    data: o.Data = None,
    env_kwargs: o.EnvKwargs = None,
    gamma: o.Gamma = None,
    steps: o.Steps = None,
    seed: o.Seed = 0,
    deterministic: o.Deterministic = False,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    features: o.Features = "auto",
    level: o.Level = 0.95,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Rank policies by value, with intervals.

    All meet the same start states or logged data, and each gets an interval for its gap to the best.

    \b
    Example:
      gym-lstd compare checkpoints/*.zip --env CartPole-v1
    """
    with answering(as_json) as answer:
        actors = {name: o.as_policy(name, algorithm) for name in policies}
        source = o.as_source(env, data, *actors.values())
        ranking = gym_lstd.compare(
            *(actors, source, gamma, steps, seed),
            features=o.as_features(features),
            deterministic=deterministic,
            vec_normalize=o.as_statistics(vec_normalize, no_vec_normalize),
            env_kwargs=as_env_kwargs(env_kwargs, env),
            n_jobs=jobs,
            progress=False if quiet else None,
        )
        from gym_lstd.summary import summarise

        answer.values["ranking"] = []
        for place, one in enumerate(ranking, 1):
            summary = summarise(one.value, level)
            behind = one.behind and {"value": one.behind.value, "interval": one.behind.interval(level)}
            answer.values["ranking"].append({"name": one.name, "behind": behind, **summary})
            answer.lines += [f"{place}. {one.name}", f"   value     {_with_interval(one.value.start, level)}"]
            if one.behind:
                tie = "" if one.behind.interval(level)[0] > 0 else ", which may be chance"
                answer.lines.append(f"   behind by {_with_interval(one.behind, level)}{tie}")
            answer.lines += [f"   {summary['verdict']}: {concern}" for concern in summary["concerns"]]


def collect(
    save: Annotated[Path, Option(metavar="FILE", help="Where to save the transitions, as a .npz.")],
    policy: o.OnePolicy = None,
    env: o.Env = None,
    env_kwargs: o.EnvKwargs = None,
    steps: o.Steps = None,
    seed: o.Seed = 0,
    deterministic: o.Deterministic = False,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Run a policy and save its transitions.

    Without POLICY it acts at random.

    \b
    Example:
      gym-lstd collect model.zip --env CartPole-v1 --steps 50000 --save logged.npz
    """
    files.require_outputs([(save, files.TRANSITIONS)], inputs=[policy, vec_normalize], force=force)
    with answering(as_json) as answer:
        actor = o.as_policy(policy, algorithm)
        source = o.as_source(env, None, actor)
        batch = gym_lstd.collect(
            *(source, actor),
            **o.given(n_steps=steps),
            seed=seed,
            deterministic=deterministic,
            vec_normalize=o.as_statistics(vec_normalize, no_vec_normalize),
            env_kwargs=as_env_kwargs(env_kwargs, env),
            n_jobs=jobs,
            progress=False if quiet else None,
        )
        batch.save(save)
        n_episodes, mean_reward = int(batch.episodes[-1]) + 1, float(batch.rewards.mean())
        answer.values |= {"n_steps": len(batch), "n_episodes": n_episodes, "mean_reward": mean_reward}
        answer.lines.append(f"{len(batch):,} steps in {n_episodes:,} episodes, mean reward {mean_reward:.4g}")
        answer.wrote("saved", save)
