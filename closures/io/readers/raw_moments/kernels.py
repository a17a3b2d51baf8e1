"""Numba kernels that convert the arrays of a file in one pass over memory.

Inputs are 3D arrays of any strides and alignment. Outputs are [component, cell]. A kernel works on
one chunk of cells at a time, component after component: the chunk stays in the cache, and each
loop has few enough streams for the prefetcher.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, njit, types

Array = np.ndarray
Arrays = tuple[np.ndarray, ...]

_CHUNK_SIZE = 2048
_compile = njit(cache=True, nogil=True, error_model="numpy")


@_compile
def _load_cells(source: Array, start: int, scale: float, out: Array) -> None:
    """Fill `out` with `scale` times the cells of `source` from the flat index `start`."""
    _, row_count, length = source.shape
    index, column = divmod(start, length)
    i, j = divmod(index, row_count)
    position = np.uint64(0)
    while position < len(out):
        count = np.uint64(min(length - column, len(out) - np.int64(position)))
        row = source[i, j, column:]
        if row.strides[0] == row.itemsize:
            contiguous = np.ascontiguousarray(row)  # A view, of a type that can be vectorised.
            for k in range(count):
                out[position + k] = scale * contiguous[k]
        else:
            for k in range(count):
                out[position + k] = scale * row[k]
        position, column = position + count, 0
        i, j = (i, j + 1) if j + 1 < row_count else (i + 1, 0)


@_compile
def _subtract_product(minuend: Array, a: Array, b: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = minuend[k] - a[k] * b[k]


def scale_components(raw: Arrays, scales: Array, out: Array) -> None:
    """out[a] = scales[a] * raw[a]."""
    for start in range(0, out.shape[1], _CHUNK_SIZE):
        for a in range(len(raw)):
            _load_cells(raw[a], start, scales[a], out[a, start : start + _CHUNK_SIZE])


def centre_moments(raw: Arrays, scales: Array, n: Array, v: Array, P: Array, q: Array) -> None:
    """Fill n and v = <w>, and those of P (nine components) and q that are not empty.

    With w a particle's velocity and u = gamma w, P_ab = m n <w_a u_b> - v_a m n <u_b>, and
    q = Q - e v - P.v as in `physics.pressure.compute_heat_flux`. v is zero where n is.

    `raw` times `scales` gives n, the three n <w>, m n <w u> in the order xx, yy, zz, xy, xz, yz,
    a vector X and a scalar Y. Two more `scales` are m, and 1 if the moments are relativistic.
    If so, X = m n <u>, Y = e and Q = X - m n v. If not, X = Q, u = w and e = tr(m n <w u>) / 2.
    """
    mass, is_relativistic = scales[14], scales[15]
    scratch = np.empty((6, _CHUNK_SIZE), n.dtype)
    for start in range(0, n.shape[1], _CHUNK_SIZE):
        stop = min(start + _CHUNK_SIZE, n.shape[1])
        count = stop - start
        density, inverse = n[0, start:stop], scratch[3, :count]
        flux, energy = scratch[4, :count], scratch[5, :count]
        _load_cells(raw[0], start, scales[0], density)
        for k in range(count):
            inverse[k] = 1 / density[k] if density[k] != 0 else 0
            energy[k] = 0
        for a in range(3):
            flow, momentum = v[a, start:stop], scratch[a, :count]
            _load_cells(raw[1 + a], start, scales[1 + a], flux)
            for k in range(count):
                flow[k], momentum[k] = flux[k] * inverse[k], mass * flux[k]
            if is_relativistic and len(P):
                _load_cells(raw[10 + a], start, scales[10 + a], momentum)
        for a in range(3 if len(P) else 0):
            for b in range(a, 3):
                index = 4 + a if a == b else 6 + a + b
                _load_cells(raw[index], start, scales[index], flux)
                _subtract_product(flux, v[a, start:stop], scratch[b], P[3 * a + b, start:stop])
                if a != b:
                    _subtract_product(flux, v[b, start:stop], scratch[a], P[3 * b + a, start:stop])
                elif len(q):
                    for k in range(count):
                        energy[k] += flux[k] / 2
        if len(q) and is_relativistic:
            _load_cells(raw[13], start, scales[13], energy)
            for k in range(count):
                energy[k] += mass * density[k]
        for a in range(len(q)):
            _load_cells(raw[10 + a], start, scales[10 + a], flux)
            result, vx, vy, vz = q[a, start:stop], v[0, start:], v[1, start:], v[2, start:]
            flow, x, y, z = (
                v[a, start:],
                P[3 * a, start:],
                P[3 * a + 1, start:],
                P[3 * a + 2, start:],
            )
            for k in range(count):
                work = x[k] * vx[k] + y[k] * vy[k] + z[k] * vz[k]
                result[k] = flux[k] - energy[k] * flow[k] - work


@cache
def compile_kernel(name: str, dtype: np.dtype, input_count: int, output_count: int) -> Callable:
    """Return the kernel `name` for one signature, which accepts all strides and alignments."""
    element = from_dtype(dtype)
    source = types.Array(element, 3, "A", readonly=True, aligned=False)
    outputs: list[Any] = [element[:, ::1]] * output_count
    signature = types.void(types.UniTuple(source, input_count), types.float64[::1], *outputs)
    # The entry point skips the dispatcher's type inference, which takes 1 microsecond per array.
    return _compile(globals()[name]).compile(signature)
