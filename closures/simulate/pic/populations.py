"""Drifting thermal distributions: their random samples and their exact moments.

u = gamma v is the momentum per unit mass, and theta = T / m.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from closures.physics.moments import FLUID_MOMENTS, INDICES


class Population(NamedTuple):
    """Particles that are isotropic in the frame that moves at the velocity `drift`.

    `density` is measured in the simulation frame. In their own frame the particles follow
    exp(-(gamma - 1) / theta) if `is_juttner`, and otherwise exp(-u^2 / (2 theta)).
    """

    density: Float[np.ndarray, "*point"]
    drift: Float[np.ndarray, "3 *point"]
    theta: float
    is_juttner: bool = False


def sample_momenta(
    rng: np.random.Generator, populations: Sequence[Population]
) -> Float[np.ndarray, "3 *point"]:
    """Draw u for one particle at each point, from a population chosen by its density there."""
    u, density = _sample_population(rng, populations[0]), populations[0].density
    for population in populations[1:]:
        density = density + population.density
        is_member = rng.random(density.shape) * density < population.density
        u = np.where(is_member, _sample_population(rng, population), u)
    return u


def _sample_population(rng: np.random.Generator, population: Population) -> np.ndarray:
    _, drift, theta, is_juttner = population
    u = sqrt(theta) * rng.standard_normal(drift.shape)
    if is_juttner:
        magnitudes, weights = _tabulate_distribution(theta, is_juttner)
        drawn = np.interp(rng.random(u.shape[1:]), weights.cumsum() - weights / 2, magnitudes)
        u *= drawn / np.linalg.norm(u, axis=0)
    gamma = np.sqrt(1 + (u * u).sum(0))
    along = (u * drift).sum(0)
    # At one time of the simulation frame, a particle has the weight 1 + v.drift. Reversing a
    # fraction of those that oppose the drift applies that weight.
    sign = np.where(-along > gamma * rng.random(gamma.shape), -1.0, 1.0)
    boost = 1 / np.sqrt(1 - (drift * drift).sum(0))
    return sign * u + boost * drift * (gamma + sign * along * boost / (boost + 1))


@lru_cache(16)
def _tabulate_distribution(theta: float, is_juttner: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced values of |u| in the rest frame, and the probability of each."""
    u = np.linspace(0, 8 * sqrt(theta) + 32 * theta * is_juttner, 4096)
    energy = u * u / (1 + np.sqrt(1 + u * u * is_juttner))
    weights = u * u * np.exp(-energy / theta)
    return u, weights / weights.sum()


def compute_moments(populations: Sequence[Population]) -> dict[str, Float[np.ndarray, "*point"]]:
    """Return the `FLUID_MOMENTS` of the sum of `populations`, each of them a perfect fluid."""
    moments: dict = dict.fromkeys(FLUID_MOMENTS, 0.0)
    for density, drift, theta, is_juttner in populations:
        u, weights = _tabulate_distribution(theta, is_juttner)
        gamma, boost = np.sqrt(1 + u * u), 1 / np.sqrt(1 - (drift * drift).sum(0))
        pressure = density / boost * (weights @ (u * u / gamma)) / 3
        enthalpy = density / boost * (weights @ gamma) + pressure
        velocity = [1.0, *drift]
        for name, (a, *others) in zip(FLUID_MOMENTS, INDICES, strict=False):
            if not others:
                moments[name] += density * velocity[a]
            else:
                metric = (a == others[0]) * (1 if a else -1)
                flux = enthalpy * boost**2 * velocity[a] * velocity[others[0]]
                moments[name] += flux + metric * pressure
    return moments
