"""d3rlpy's FQE on a family's first target."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from gymnasium.spaces import Discrete

from benchmarks.off_policy.families import GAMMA

N_DRAWS = 16


def run_fqe(case, seed, python):
    """FQE's values of the truth's states after each sixth of its steps, and its CPU seconds."""

    def run():
        log, target, rng = case.log(seed), case.targets[0], np.random.default_rng(0)
        space, states = log.observation_space, case.state_truth[0]

        def coded(observations):
            is_label = isinstance(space, Discrete)
            return np.eye(space.n, dtype=np.float32)[observations] if is_label else observations

        with tempfile.TemporaryDirectory() as folder:
            inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
            np.savez(
                inputs,
                observations=coded(log.observations),
                next_observations=coded(log.next_observations),
                actions=log.actions,
                rewards=log.rewards,
                terminated=log.terminated,
                episodes=log.episodes,
                gamma=GAMMA,
                held_out=coded(states),
                next_actions=[target.act(log.next_observations, rng) for _ in range(N_DRAWS)],
                held_out_actions=[target.act(states, rng) for _ in range(N_DRAWS)],
            )
            peer = Path(__file__).with_name("fqe_peer.py")
            subprocess.run([python, peer, inputs, outputs], check=True, stdout=subprocess.DEVNULL)
            with np.load(outputs) as result:
                return result["values"], float(result["seconds"])

    return case.kept(f"fqe {seed}", run)
