"""Convert the variables of a special-relativistic run to rest-frame density, pressure and v / c."""

from dataclasses import replace

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.mesh import Dump
from closures.io.readers.athena.quantities import FIELD, MOMENTUM, VELOCITY

_CONSERVED = ("dens", "Etot", *MOMENTUM)
_BISECTION_COUNT = 60


def convert_four_velocity(dump: Dump) -> Dump:
    """Return `dump` with `vel1` to `vel3`, which hold gamma v, divided by gamma."""
    u = np.stack([dump.variables[name] for name in VELOCITY])
    v = u / np.sqrt(1 + np.square(u).sum(axis=0))
    return replace(dump, variables={**dump.variables, **dict(zip(VELOCITY, v, strict=True))})


def convert_conserved_variables(dump: Dump, gamma: float) -> Dump:
    """Return `dump` with primitive variables in place of its conserved ones."""
    variables = dict(dump.variables)
    if not (dump.is_full_state and all(name in variables for name in _CONSERVED)):
        raise InputError(
            f"{dump.path} holds only part of the conserved variables of a relativistic run, "
            "which does not determine rho, v and p. Dump with variable = prim or cons."
        )
    dtype = variables["dens"].dtype
    D, E, *momentum = (variables.pop(name).astype(float) for name in _CONSERVED)
    B = np.array([variables.get(name, 0 * D) for name in FIELD], float)
    rho, p, v = recover_primitives(D, E, np.array(momentum), B, gamma)
    if (p < -1e-4 * E).any() or not (E > 0).all():
        raise InputError(
            f"{dump.path} is not a special-relativistic state with gamma = {gamma:g}: its pressure "
            "is negative. Check data.gamma and data.relativistic."
        )
    primitives = zip(("rho", "press", *VELOCITY), (rho, p, *v), strict=True)
    return replace(dump, variables={name: x.astype(dtype) for name, x in primitives} | variables)


def recover_primitives(
    D: np.ndarray, E: np.ndarray, M: np.ndarray, B: np.ndarray, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rho, p and v of an ideal gas with the adiabatic index `gamma`, in units of c = 1.

    `D`, `E` and `M` are the lab-frame densities of rest mass, total energy and momentum. With G
    the Lorentz factor and W = (rho + gamma p / (gamma - 1)) G^2, the momentum gives
    v = (M + B (M.B) / W) / (W + B^2), and bisection finds the W for which
    E = W - p + (B^2 (1 + v^2) - (v.B)^2) / 2.
    """
    MM, BB, MB = (M * M).sum(axis=0), (B * B).sum(axis=0), (M * B).sum(axis=0)
    low, high = np.zeros_like(E), gamma * E
    with np.errstate(all="ignore"):
        for _ in range(_BISECTION_COUNT):
            W = (low + high) / 2
            vB_squared = (MB / W) ** 2
            vv = (MM + vB_squared * (2 * W + BB)) / (W + BB) ** 2
            inverse_lorentz = np.sqrt(np.maximum(1 - vv, 0))
            p = (gamma - 1) / gamma * inverse_lorentz * (W * inverse_lorentz - D)
            is_low = (vv >= 1) | (W - p + (BB * (1 + vv) - vB_squared) / 2 < E)
            low, high = np.where(is_low, W, low), np.where(is_low, high, W)
        return D * inverse_lorentz, p, (M + B * (MB / W)) / (W + BB)
