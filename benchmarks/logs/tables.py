"""Large logs for the benchmarks: a noisy linear system whose expected return is known."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

STEPS = 100
SENSORS = 4
_DECAY, _PUSH, _NOISE = 0.8, 0.3, 0.1


def expected_return(pushes_back: bool) -> float:
    """From x ~ N(0, 1) with the reward -x**2, of random pushes or of pushes towards 0, by simulation."""
    rng, total = np.random.default_rng(0), 0.0
    states = rng.normal(size=1_000_000)
    for _ in range(STEPS):
        total -= (states**2).mean()
        signs = -np.sign(states) if pushes_back else rng.choice([-1, 1], len(states))
        states = _DECAY * states + _PUSH * signs + _NOISE * rng.normal(size=len(states))
    return float(total)


def make_table(n_rows: int, seed: int = 0) -> pa.Table:
    rng, count = np.random.default_rng(seed), n_rows // STEPS
    actions = rng.integers(2, size=(count, STEPS))
    states = rng.normal(size=(SENSORS, count, STEPS + 1))
    for step in range(STEPS):
        states[:, :, step + 1] = _DECAY * states[:, :, step] + _NOISE * states[:, :, step + 1]
        states[0, :, step + 1] += _PUSH * (2 * actions[:, step] - 1)
    steps = np.tile(np.arange(STEPS), count)
    return pa.table(
        {
            "episode": np.repeat(seed * count + np.arange(count), STEPS),
            "step": steps,
            **{f"obs_{i}": states[i, :, :-1].ravel() for i in range(SENSORS)},
            "action": actions.ravel(),
            "reward": -(states[0, :, :-1].ravel() ** 2),
            **{f"next_obs_{i}": states[i, :, 1:].ravel() for i in range(SENSORS)},
            "done": steps == STEPS - 1,
        }
    )


def write_parquet(path: Path, n_millions: int) -> None:
    with pyarrow.parquet.ParquetWriter(path, make_table(STEPS).schema) as writer:
        for seed in range(n_millions):
            writer.write_table(make_table(1_000_000, seed))
