"""d3rlpy's fitted Q evaluation, run by the Python of its own environment: fqe_peer.py IN.npz OUT.npz

FQE accepts only d3rlpy's own algorithms, so the target's next actions are drawn beforehand and looked up.
Drawing them is not charged to FQE.
"""

import sys
import time
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch

torch.set_num_threads(1)
d3rlpy.seed(0)
data = dict(np.load(sys.argv[1]))
discrete = data["actions"].ndim == 1

episodes = []
for rows in np.split(np.arange(len(data["rewards"])), np.flatnonzero(np.diff(data["episodes"])) + 1):
    observations, terminated = data["observations"][rows], bool(data["terminated"][rows[-1]])
    if not terminated:  # d3rlpy drops the last step of a cut episode, so give it one more
        observations = np.vstack([observations, data["next_observations"][rows[-1:]]])
        rows = np.append(rows, rows[-1])
    actions = data["actions"][rows].reshape(len(rows), -1)
    rewards = data["rewards"][rows, None].astype(np.float32)
    episodes.append(d3rlpy.dataset.Episode(observations.astype(np.float32), actions, rewards, terminated))
dataset = d3rlpy.dataset.create_infinite_replay_buffer(episodes)

is_one_hot = np.isin(data["observations"], [0, 1]).all()  # standardised, a rare state's input would be huge
spread = np.ones(data["observations"].shape[1]) if is_one_hot else data["observations"].std(axis=0)
scaler = d3rlpy.preprocessing.StandardObservationScaler(data["observations"].mean(axis=0), spread)
scaled = scaler.transform(torch.tensor(data["next_observations"], dtype=torch.float32)).numpy()
row_of = {observation.tobytes(): row for row, observation in enumerate(scaled)}
rng = np.random.default_rng(0)


def target_actions(observations):
    # d3rlpy blanks the observation after a termination, where the action does not matter.
    rows = [row_of.get(observation.tobytes(), 0) for observation in observations.numpy()]
    return torch.from_numpy(
        data["next_actions"][rng.integers(len(data["next_actions"]), size=len(rows)), rows]
    )


config = d3rlpy.ope.FQEConfig(
    learning_rate=1e-3, target_update_interval=20, observation_scaler=scaler, gamma=float(data["gamma"])
)
target = SimpleNamespace(impl=SimpleNamespace(predict_best_action=target_actions))
fqe = (d3rlpy.ope.DiscreteFQE if discrete else d3rlpy.ope.FQE)(algo=target, config=config)

held_out = data["held_out"].astype(np.float32)
values, start = [], time.process_time()
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
for _ in fqe.fitter(dataset, n_steps=15_000, n_steps_per_epoch=2_500, **quiet):
    values.append(
        np.mean([fqe.predict_value(held_out, actions) for actions in data["held_out_actions"]], axis=0)
    )
np.savez(sys.argv[2], values=values, seconds=time.process_time() - start)
