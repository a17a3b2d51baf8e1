"""A synthetic plasma whose pressures are known functions of its fields."""

import json

import numpy as np
import torch

from closures import Run, write_store
from closures.io.run import Grid, Species, Units

TIMES = np.arange(0.0, 401.0, 50.0)


def make_waves(random, shape):
    """A smooth periodic field of unit size."""
    position = np.meshgrid(*(np.arange(size) / size for size in shape), indexing="ij")
    phases = [np.tensordot(random.integers(-2, 3, len(shape)), position, 1) for _ in range(5)]
    return sum(np.sin(2 * np.pi * (phase + random.random())) for phase in phases) / 3


def make_synthetic_fields(random, shape):
    """p_par = 0.01 + 0.02 n^2 - 0.015 Bx^2 and p_perp = 0.012 n, with a flow that follows n."""
    n = np.exp(0.4 * make_waves(random, shape))
    v, E, B = (
        size * np.stack([make_waves(random, shape) for _ in "xyz"]) for size in (0.05, 0.02, 0.2)
    )
    v[0] += 0.1 * (n - 1)
    B += np.reshape([0.2, 0.0, 0.4], (3, *[1] * len(shape)))
    p_par, p_perp = 0.01 + 0.02 * n**2 - 0.015 * B[0] ** 2, 0.012 * n
    b = B / np.linalg.norm(B, axis=0)
    P = np.multiply.outer(np.eye(3), p_perp) + (p_par - p_perp) * b[:, None] * b
    return {"n": n, "v": v, "E": E, "B": B, "P": P}


def make_synthetic_arrays(shape=(20, 16), seed=0):
    random = np.random.default_rng(seed)
    snapshots = [make_synthetic_fields(random, shape) for _ in TIMES]
    return {k: np.stack([s[k] for s in snapshots]).astype(np.float32) for k in snapshots[0]}


def make_synthetic_run(
    arrays=None, times=TIMES, mass=1.0, periodic=True, seed=0, density=1.0, speed=1.0
):
    """`density` rescales the run exactly. `speed` rescales it as in the low-speed limit."""
    arrays, root = arrays or make_synthetic_arrays(seed=seed), density**0.5
    factors = {"n": density, "v": speed, "E": root * speed**2, "B": root * speed}
    factors["P"] = density * speed**2
    axis_count = arrays["B"].ndim - 2
    spacing = np.array([1.0, 1.5, 2.0][:axis_count]) / root
    return Run.from_arrays(
        {name: values * factors.get(name, 1) for name, values in arrays.items()},
        times=np.divide(times, root),
        grid=Grid(arrays["B"].shape[2:], spacing, (0,) * axis_count, (periodic,) * axis_count),
        units=Units("plasma"),
        species=Species("electrons", -1.0, mass),
    )


def write_synthetic_store(path, *args, **kwargs):
    write_store(make_synthetic_run(*args, **kwargs), path, overwrite=True)
    return path


def make_trainer(**settings):
    from lightning import Trainer

    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(**{"accelerator": "cpu", **dict.fromkeys(quiet, False), **settings})


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def read_weights(directory):
    state = torch.load(directory / "checkpoints/last.ckpt", weights_only=True)["state_dict"]
    return torch.cat([values.flatten().double() for values in state.values()])
