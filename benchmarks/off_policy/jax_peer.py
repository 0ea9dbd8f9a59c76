"""A perceptron in JAX, run by the Python of its own environment: jax_peer.py DATA.npz RATE STEPS

It prints its held-out error, and the CPU seconds of compiling and training.
"""

import sys
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

data, rate, n_steps = np.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
x, y, rng = jnp.array(data["x"]), jnp.array(data["y"]), np.random.default_rng(0)
optimiser = optax.adam(optax.cosine_onecycle_schedule(n_steps, rate))


def predict(layers, signal):
    for weights, bias in layers[:-1]:
        signal = jax.nn.silu(signal @ weights + bias)
    return signal @ layers[-1][0] + layers[-1][1]


def step(carried, rows):
    layers, state = carried
    gradients = jax.grad(lambda layers: jnp.mean((predict(layers, x[rows]) - y[rows]) ** 2))(layers)
    changes, state = optimiser.update(gradients, state)
    return (optax.apply_updates(layers, changes), state), None


sizes = [x.shape[1], 80, 80, 80, y.shape[1]]
first = [(jnp.array(rng.normal(size=(n, m)) / n**0.5), jnp.zeros(m)) for n, m in pairwise(sizes)]
start = time.process_time()
(last, _), _ = jax.lax.scan(step, (first, optimiser.init(first)), rng.integers(len(x), size=(n_steps, 256)))
jax.block_until_ready(last)
seconds = time.process_time() - start
print(float(jnp.abs(predict(last, data["new_x"]) - data["new_y"]).mean()), seconds)
