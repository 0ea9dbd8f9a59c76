"""The values of some states that a policy visits, from many Monte-Carlo returns each."""

import gymnasium as gym
import numpy as np

from gym_lstd import spaces
from gym_lstd.data.inputs import resolve
from gym_lstd.data.runner import Runner

N_STATES, N_STEPS = 150, 40_000
TAIL = 0.005  # the discount at which a return is cut off


def true_values(task, folder):
    """States from the steps of whole episodes, their mean returns, and the variances of those."""
    policy, keywords = task.policy(folder)
    policy, source = resolve(policy, task.env_id, env_kwargs=task.env_kwargs, **keywords)
    rng, episodes = np.random.default_rng(0), []
    with Runner(source, policy, rng) as runner:
        while sum(map(len, episodes)) < N_STEPS:
            episodes += runner.play(10**6 + len(episodes) + np.arange(16))
    steps = [(episode, step) for episode in episodes for step in range(len(episode))]
    chosen = [steps[index] for index in rng.choice(len(steps), N_STATES, replace=False)]
    envs = [gym.make(task.env_id, **task.env_kwargs).unwrapped for _ in range(task.n_returns)]
    returns = np.array([returns_from(*place, envs, policy, task.gamma, rng) for place in chosen])
    states = np.array([episode.observations[step] for episode, step in chosen])
    return states, returns.mean(axis=1), returns.var(axis=1, ddof=1) / task.n_returns


def returns_from(episode, step, envs, policy, gamma, rng):
    """Each environment replays the episode up to this step, and goes on with luck of its own."""
    for env in envs:
        env.reset(seed=episode.seed)
        for action in spaces.iterate(episode.actions[:step]):
            env.step(action)
        env.np_random = np.random.default_rng(rng.integers(2**63))
    returns, live = np.zeros(len(envs)), np.arange(len(envs))
    observations = np.repeat(episode.observations[step : step + 1], len(envs), axis=0)
    for time in range(int(np.log(TAIL) / np.log(gamma))):
        actions = spaces.iterate(policy.act(observations, rng))
        outcomes = [envs[lane].step(action) for lane, action in zip(live, actions, strict=True)]
        observations, rewards, ended = (np.array([one[part] for one in outcomes]) for part in range(3))
        returns[live] += gamma**time * rewards
        live, observations = live[~ended], observations[~ended]
        if not len(live):
            break
    return returns
