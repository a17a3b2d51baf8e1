"""The data layout of the kernels.

The state is an array [row, variable, column]: rows run along y, columns along x, and both have
ghost cells. A face field belongs to the lower face of its cell.

Work is done on pencils: flat buffers that hold `SPAN` numbers for each variable of a segment of one
row. Offsets that are known at compile time let LLVM prove that loads and stores do not overlap,
without which it would not vectorise the long loops.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from numba import njit

State = Float[np.ndarray, "row variable column"]
Pencil = Float[np.ndarray, " values"]

GHOSTS = 2
RHO, P, VX, VY, VZ, BX, BY, BZ, FACE_BX, FACE_BY = range(10)
VARIABLES = 10

TILE_COLUMNS = 512
SPAN = TILE_COLUMNS + 8

# Offsets in a pencil. N is the axis normal to the face and T the other one in the plane.
DENSITY, PRESSURE, V_N, V_T, V_Z, B_T, B_Z, B_N = range(0, 8 * SPAN, SPAN)
# A flux has the offset of the variable that it changes.
MASS, ENERGY, MOMENTUM_N, MOMENTUM_T, MOMENTUM_Z = DENSITY, PRESSURE, V_N, V_T, V_Z
CONTACT_SPEED = B_N
PENCIL = 8 * SPAN

# No fastmath: mirror images stay exact, and results are the same on every processor.
# Kernels allocate nothing, so reference counts (`_nrt`) would only cost time.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other kernels call."""
    return njit(**_INNER)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of scalars into the loops that call it."""
    return njit(forceinline=True, **_INNER)(function)
