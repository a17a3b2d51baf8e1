"""The pressure tensor, its components relative to the magnetic field, and the heat flux."""

import numpy as np
from jaxtyping import Float

Scalar = Float[np.ndarray, "*cells"]
Vector = Float[np.ndarray, "3 *cells"]
Matrix = Float[np.ndarray, "3 3 *cells"]


def compute_gyrotropic_pressures(P: Matrix, B: Vector) -> tuple[Scalar, Scalar]:
    """Return p_par = b.P.b with b = B/|B|, and p_perp = (tr P - p_par)/2.

    At a magnetic null both are tr P / 3, their mean over all directions.
    """
    trace = P[0, 0] + P[1, 1] + P[2, 2]
    square = np.einsum("i...,i...->...", B, B)
    parallel = np.einsum("i...,i...->...", np.einsum("ij...,j...->i...", P, B), B)
    p_par = np.divide(parallel, square, out=np.asarray(trace / 3, parallel.dtype), where=square > 0)
    return p_par, (trace - p_par) / 2


def compute_pressure_from_temperature(
    n: Scalar, T: Matrix, v: Vector, u: Vector, gamma: Scalar
) -> Matrix:
    """Return P_jk = n <(v_j - <v_j>)(u_k - <u_k>)> per unit mass, from the rest-frame `T`.

    `v`, `u` and `gamma` are the particle means of velocity, gamma * velocity and gamma. With
    G = 1/sqrt(1 - v.v) and M = I - v v' G/(1 + G), P = (n/G) M T M + n (u - gamma v) v'.
    """
    speed_squared = np.einsum("i...,i...->...", v, v)
    lorentz = 1 / np.sqrt(np.maximum(1 - speed_squared, np.finfo(v.dtype).eps))
    contracted = v * (lorentz / (1 + lorentz))
    left_product = T - contracted[:, None] * np.einsum("i...,ij...->j...", v, T)
    product = left_product - np.einsum("ij...,j...->i...", left_product, v)[:, None] * contracted
    return n * (product / lorentz + (u - gamma * v)[:, None] * v)


def build_gyrotropic_tensor(p_par: Scalar, p_perp: Scalar, B: Vector) -> Matrix:
    """Return p_perp I + (p_par - p_perp) b b, with b = B/|B|."""
    square = np.maximum(np.einsum("i...,i...->...", B, B), np.finfo(B.dtype).tiny)
    isotropic = np.multiply.outer(np.eye(3, dtype=B.dtype), p_perp)
    return isotropic + (p_par - p_perp) * (B[:, None] * B / square)


def compute_heat_flux(energy_flux: Vector, energy: Scalar, v: Vector, P: Matrix) -> Vector:
    """Return the centred heat flux q = energy_flux - energy v - P.v.

    With w a particle's velocity, `energy` is the kinetic energy density m n <gamma - 1>,
    `energy_flux` is m n <(gamma - 1) w>, `v` is <w>, and P_jk = m n <(w_j - v_j) gamma w_k>.
    Then q = (m n / G) <(gamma' - 1)(w - v)> exactly, where G = 1/sqrt(1 - v.v) and gamma' is the
    particle's Lorentz factor in the frame of `v`. Newtonian moments give its low-speed limit,
    (m n / 2) <|w - v|^2 (w - v)>.
    """
    return energy_flux - energy * v - np.einsum("jk...,k...->j...", P, v)


def compute_heat_flux_from_temperature(
    energy_flux: Vector, energy: Scalar, v: Vector, rest_pressure: Matrix
) -> Vector:
    """Return the q of `compute_heat_flux` as (1 - v.v)(energy_flux - energy v - M rest_pressure v).

    `rest_pressure` is m n T, with T and M as in `compute_pressure_from_temperature`.
    """
    deficit = np.maximum(1 - np.einsum("i...,i...->...", v, v), np.finfo(v.dtype).eps)
    work = np.einsum("jk...,k...->j...", rest_pressure, v)
    work -= v * (np.einsum("i...,i...->...", v, work) / (1 + np.sqrt(deficit)))
    return deficit * (energy_flux - energy * v - work)
