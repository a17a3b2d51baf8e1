"""Exact Lorentz boosts of the 30 moments, of E and B, and of their derivatives, with c = 1.

A boost is linear in all of them, so each is a matrix. Primes mark what an observer moving at
`velocity` measures at the same event.
"""

from itertools import product

import numpy as np
from jaxtyping import Float

from closures.physics.moments import INDICES, MOMENTS

FIELD_COMPONENTS = ("Ex", "Ey", "Ez", "Bx", "By", "Bz")
VARIABLES = (*MOMENTS, *FIELD_COMPONENTS)

_METRIC = np.array([1.0, -1.0, -1.0, -1.0])
# Each field is the component F^ab of the field tensor with these indices.
_FIELD_INDICES = ((1, 0), (2, 0), (3, 0), (3, 2), (1, 3), (2, 1))


def build_boost_matrix(
    velocity: Float[np.ndarray, "*boosts 3"],
) -> Float[np.ndarray, "*boosts 4 4"]:
    """Return the matrix that takes a four-vector (t, x, y, z) into the moving frame."""
    speed_squared = np.square(velocity).sum(axis=-1, keepdims=True)
    if not (speed_squared < 1).all():
        raise ValueError("The boost velocity must be below the speed of light, |velocity| < 1.")
    gamma = (1 - speed_squared) ** -0.5
    u = gamma * velocity
    matrix = np.empty((*u.shape[:-1], 4, 4))
    matrix[..., 0, :1] = gamma
    matrix[..., 0, 1:] = matrix[..., 1:, 0] = -u
    matrix[..., 1:, 1:] = np.eye(3) + u[..., :, None] * (u / (1 + gamma))[..., None, :]
    return matrix


def build_derivative_matrix(
    boost: Float[np.ndarray, "*boosts 4 4"],
) -> Float[np.ndarray, "*boosts 4 4"]:
    """Row a gives d/dx'^a from (d/dt, d/dx, d/dy, d/dz): the boost's inverse, transposed."""
    return _METRIC[:, None] * boost * _METRIC


def build_variable_matrix(
    boost: Float[np.ndarray, "*boosts 4 4"],
) -> Float[np.ndarray, "*boosts 36 36"]:
    """Row i gives the primed `VARIABLES[i]` from the unprimed ones."""
    rows = []
    for components, tensor in _TENSORS:
        first, *others = np.transpose(components)
        weights = boost[..., first, :]
        for index in others:
            weights = weights[..., None] * boost[..., index, None, :]
            weights = weights.reshape(*weights.shape[:-2], -1)
        flat = weights.reshape(-1, len(tensor)) @ tensor
        rows.append(flat.reshape(*weights.shape[:-1], len(VARIABLES)))
    return np.concatenate(rows, axis=-2)


def _expand_moment(*indices: int) -> Float[np.ndarray, " 36"]:
    """Return a component of N, T or S as a linear combination of `VARIABLES`."""
    key = tuple(sorted(indices))
    if key in INDICES:
        return np.eye(len(VARIABLES))[INDICES.index(key)]
    # On the mass shell gamma^2 = 1 + p^2, so S^00a = N^a + S^iia.
    return _expand_moment(key[-1]) + sum(_expand_moment(i, i, key[-1]) for i in (1, 2, 3))


def _build_moment_tensor(rank: int) -> tuple[list[tuple[int, ...]], np.ndarray]:
    components = [_expand_moment(*indices) for indices in product(range(4), repeat=rank)]
    return [indices for indices in INDICES if len(indices) == rank], np.array(components)


def _build_field_tensor() -> tuple[list[tuple[int, ...]], np.ndarray]:
    tensor = np.zeros((4, 4, len(VARIABLES)))
    for index, (a, b) in enumerate(_FIELD_INDICES, start=len(MOMENTS)):
        tensor[a, b, index], tensor[b, a, index] = 1, -1
    return list(_FIELD_INDICES), tensor.reshape(16, -1)


# For each tensor: the indices of its variables, and all its components in terms of variables.
_TENSORS = (*map(_build_moment_tensor, (1, 2, 3)), _build_field_tensor())
