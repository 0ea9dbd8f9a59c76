"""d3rlpy's CQL for discrete actions or IQL for continuous ones: d3rlpy_peer.py LOG.npz OUT.pkl

It runs in the Python of d3rlpy's own environment, and writes the layers that act after each epoch.
"""

import pickle
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch

torch.set_num_threads(1)
d3rlpy.seed(0)
log = dict(np.load(sys.argv[1]))
observations, ended = log["observations"].astype(np.float32), log["terminated"]
lasts = np.append(np.diff(log["episodes"]) != 0, True)
dataset = d3rlpy.dataset.MDPDataset(observations, log["actions"], log["rewards"], ended, lasts & ~ended)
mean, spread = observations.mean(axis=0), observations.std(axis=0) + 1e-3
shared = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(mean, spread, eps=0.0)}
if discrete := log["actions"].ndim == 1:
    config = d3rlpy.algos.DiscreteCQLConfig(
        learning_rate=1e-3, batch_size=128, target_update_interval=100, **shared
    )
else:
    bound = np.ceil(np.abs(log["actions"]).max()) * np.ones(log["actions"].shape[1])
    config = d3rlpy.algos.IQLConfig(
        actor_learning_rate=1e-3,
        critic_learning_rate=1e-3,
        tau=0.02,
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(-bound, bound),
        **shared,
    )
learner, epochs, start = config.create(), [], time.process_time()
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
for _ in learner.fitter(dataset, n_steps=4500, n_steps_per_epoch=1500, **quiet):
    network = learner.impl.q_function[0] if discrete else learner.impl.policy
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    epochs.append(
        [(layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy()) for layer in layers]
    )
Path(sys.argv[2]).write_bytes(pickle.dumps((epochs, mean, spread, time.process_time() - start)))
