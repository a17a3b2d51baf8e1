"""Particles in each cell, with their raw moments and, from the definitions, the central ones."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Particles:
    """`weights` is [particle, *grid] in units of density, and `u` is [3, particle, *grid]."""

    weights: np.ndarray
    u: np.ndarray
    mass: float
    is_relativistic: bool

    @classmethod
    def draw(cls, shape, mass=1.0, is_relativistic=False, seed=0, count=5):
        random = np.random.default_rng(seed)
        drift = np.reshape([0.1, -0.05, 0.2], (3, 1, *[1] * len(shape)))
        u = (0.6 if is_relativistic else 0.1) * (random.normal(size=(3, count, *shape)) + 5 * drift)
        return cls(random.uniform(0.5, 1.5, (count, *shape)) / count, u, mass, is_relativistic)

    def __add__(self, other):
        weights, u = np.vstack([self.weights, other.weights]), np.hstack([self.u, other.u])
        return Particles(weights, u, self.mass, self.is_relativistic)

    @property
    def gamma(self):
        return np.sqrt(1 + np.square(self.u).sum(axis=0)) if self.is_relativistic else 1.0

    @property
    def velocity(self):
        return self.u / self.gamma

    def integrate(self, values=1.0):
        return (self.weights * values).sum(axis=-self.weights.ndim)

    def compute_central_moments(self):
        n = self.integrate()
        v = self.integrate(self.velocity) / n
        relative = self.velocity - v[:, None]
        if self.is_relativistic:
            flow_gamma = 1 / np.sqrt(1 - np.square(v).sum(axis=0))
            rest_gamma = flow_gamma * (self.gamma - (v[:, None] * self.u).sum(axis=0))
            energy = (rest_gamma - 1) / flow_gamma
        else:
            energy = np.square(relative).sum(axis=0) / 2
        return {
            "n": n,
            "v": v,
            "P": self.mass * self.integrate(relative[:, None] * self.u),
            "q": self.mass * self.integrate(energy * relative),
        }


def assert_snapshot_equals(snapshot, expected, tolerance=1e-10):
    """`tolerance` is relative to the largest value of each quantity."""
    for name, values in expected.items():
        atol = tolerance * np.abs(values).max()
        np.testing.assert_allclose(snapshot[name], values, rtol=0, atol=atol, err_msg=name)
