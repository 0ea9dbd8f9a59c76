"""The corrupted chain of Geist et al. (2012), whose position hides among 800 coordinates of noise."""

import gymnasium as gym
import numpy as np

import gym_lstd
from gym_lstd.features import ChainFeatures
from gym_lstd.report import write_report

GAMMA = 0.9
ENV = "CorruptedChain-v0"

chain = gym.make(ENV).unwrapped
print("Evaluating. The first run also compiles the solver.\n")
coordinates = ["position", *(f"noise {i}" for i in range(chain.n_noise))]
result = gym_lstd.evaluate(chain.policy(), ENV, n_steps=2000, names=coordinates)
print(result, result.explain(), sep="\n\n")

print("\nThe paper's task: the discounted value from only 400 steps, with 5 useful features among 805.\n")
value = gym_lstd.estimate_value(chain.policy(), ENV, GAMMA, 400, features=ChainFeatures(), names=coordinates)
print(value)

# Fifty fresh observations of each position, each with its own noise.
positions = np.arange(1, chain.length + 1)
noise = np.random.default_rng(1).standard_normal((50 * len(positions), chain.n_noise))
fresh = np.column_stack([positions.repeat(50), noise])
estimate, truth = (v.reshape(len(positions), -1) for v in (value(fresh), chain.true_values(fresh, GAMMA)))

print("\nposition  estimate  truth")
for position, estimated, true in zip(positions, estimate.mean(axis=1), truth[:, 0], strict=True):
    print(f"{position:8}  {estimated:8.2f}  {true:5.2f}")
print(f"\nTrue start value {truth.mean():.3f}; estimated {value.start}")
print(f"Mean squared error {np.mean((estimate - truth) ** 2):.2f}; a constant would leave {truth.var():.2f}")

names = [name for name, _ in value.active_features]
bumps = [name for name in names if name.startswith("rbf")]
print(f"Selected {len(names) - len(bumps)} of {chain.n_noise} noise features, and {', '.join(bumps)}")

write_report(result, "report.html", discounted=value, command="python examples/corrupted_chain.py")
print("Wrote report.html")
