import os
from dataclasses import replace

import gymnasium as gym
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Gymnasium 1.1, the oldest that we support, has these environments under earlier ids.
for old, new in (("Taxi-v3", "Taxi-v4"), ("CliffWalking-v0", "CliffWalking-v1")):
    if new not in gym.registry:
        gym.registry[new] = replace(gym.registry[old], id=new)
