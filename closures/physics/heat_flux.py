"""The centred heat flux and the third moment of a species, from the moments of its particles.

V = <v> is the mean velocity and G its Lorentz factor. A prime marks a value in the frame that
moves at V. Both quantities vanish for a distribution that is isotropic in that frame.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float

from closures.physics.moments import get_moment_name

Moments = Mapping[str, Float[np.ndarray, "*grid"]]

_SPACE = (1, 2, 3)
THIRD_MOMENT_INDICES = tuple(combinations_with_replacement(range(3), 3))
"""The order of the ten components: xxx, xxy, xxz, xyy, xyz, xzz, yyy, yyz, yzz, zzz."""


def compute_heat_flux(moments: Moments, mass: float = 1.0) -> Float[np.ndarray, "3 *grid"]:
    """Return q = (m n / G) <(gamma' - 1)(v - V)>, which needs only `FLUID_MOMENTS`.

    At low speeds q tends to (m n / 2) <|v - V|^2 (v - V)>. Since gamma' = G (gamma - V.p) and
    <v - V> = 0, it equals m n <(gamma - V.p)(v - V)>. That is a small difference of terms of size
    m n V, so `moments` should be summed in float64. Empty cells get zeros.
    """
    V = _compute_mean_velocity(moments)
    momentum = np.array([moments[get_moment_name(0, k)] for k in _SPACE])
    stress = np.array([[moments[get_moment_name(j, k)] for k in _SPACE] for j in _SPACE])
    energy = moments["n_gamma"] - (V * momentum).sum(0)
    return mass * (momentum - (stress * V).sum(1) - energy * V)


def compute_third_moment(moments: Moments, mass: float = 1.0) -> Float[np.ndarray, "10 *grid"]:
    """Return Q_ijk = m n' <v'_i p'_j p'_k>', in the order of `THIRD_MOMENT_INDICES`.

    It is the spatial part of the tensor S^abc in the frame of V, and needs all of `MOMENTS`. At
    low speeds it tends to m n <w_i w_j w_k> with w = v - V, and half its trace to the heat flux.
    """
    V = _compute_mean_velocity(moments)
    G = 1 / np.sqrt(1 - (V * V).sum(0))

    def get_component(*indices: int) -> np.ndarray:
        low, middle, high = sorted(indices)
        if middle > 0:
            return moments[get_moment_name(low, middle, high)]
        # The mass shell: gamma^2 = 1 + p.p.
        return moments[get_moment_name(high)] + sum(get_component(high, k, k) for k in _SPACE)

    tensor = np.array([get_component(*abc) for abc in np.ndindex(4, 4, 4)])
    tensor = tensor.reshape(4, 4, 4, *G.shape)
    for _ in range(3):
        # Boost the first index, keep its spatial components, and move it behind the other two.
        shift = G * (G / (G + 1) * (V[:, None, None] * tensor[1:]).sum(0) - tensor[0])
        tensor = np.moveaxis(tensor[1:] + V[:, None, None] * shift, 0, 2)
    return mass * np.array([tensor[indices] for indices in THIRD_MOMENT_INDICES])


def _compute_mean_velocity(moments: Moments) -> Float[np.ndarray, "3 *grid"]:
    flux = np.array([moments[get_moment_name(k)] for k in _SPACE], float)
    return np.divide(flux, moments["n"], out=np.zeros_like(flux), where=moments["n"] != 0)
