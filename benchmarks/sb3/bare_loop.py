"""The collector beside a bare loop over the same environment and policy, and on two workers."""

import time

import gymnasium as gym
from stable_baselines3 import PPO

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table


def bare_loop(env, act, n_steps):
    observation, _ = env.reset(seed=0)
    for _ in range(n_steps // getattr(env, "num_envs", 1)):
        observation, _, terminated, truncated, _ = env.step(act(observation))
        if not hasattr(env, "num_envs") and (terminated or truncated):
            observation, _ = env.reset()


def balance(observation):
    return int(observation[2] + observation[3] > 0)


def cost(name, env, policy, n_steps, source=None):
    act = (lambda observation: policy.predict(observation)[0]) if hasattr(policy, "predict") else policy
    bare, _ = cpu_seconds(lambda: bare_loop(env, act, n_steps), 5)
    ours, _ = cpu_seconds(lambda: gym_lstd.collect(source or env, policy, n_steps, 0, progress=False), 5)
    return name, n_steps, bare, ours, ours / bare


def wall_seconds(n_jobs):
    start = time.perf_counter()
    gym_lstd.collect("Acrobot-v1", None, 400_000, seed=0, n_jobs=n_jobs, progress=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    cases = [
        ("CartPole, function", gym.make("CartPole-v1"), balance, 2_000),
        ("CartPole, function", gym.make("CartPole-v1"), balance, 50_000),
        ("FrozenLake, function", gym.make("FrozenLake-v1"), lambda _: 1, 50_000),
        ("CartPole, PPO", gym.make("CartPole-v1"), model, 3_000),
        ("8 CartPoles, PPO", gym.make_vec("CartPole-v1", 8, "sync"), model, 10_000),
        ("CartPole by id, PPO", gym.make("CartPole-v1"), model, 10_000, "CartPole-v1"),
    ]
    print_table(["case", "steps", "bare loop, CPU s", "collect", "ratio"], (cost(*case) for case in cases))
    one, cold, warm = wall_seconds(1), wall_seconds(2), wall_seconds(2)
    print(f"400,000 Acrobot steps, wall time: one worker {one:.1f} s;", end=" ")
    print(f"two are {one / cold:.2f} times as fast with their start-up, {one / warm:.2f} without")
