"""Deposit the moments of particles on a grid of one to three dimensions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Float
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from closures.physics.moments import FLUID_MOMENTS, MOMENTS

_intrinsic: Any = intrinsic  # Numba's stubs count the typing context as an argument.


class MomentDeposit:
    """Sums moments over batches of particles, each spread by a B-spline of the given order.

    Order 0 is the nearest point, 1 linear and 2 quadratic. Along an axis that is not periodic,
    the weight outside the grid is added to the edge. Without `third_order`, only the moments that
    give n, v, P and q are kept.
    """

    def __init__(
        self, shape: Sequence[int], periodic: Sequence[bool], order: int, third_order: bool = True
    ) -> None:
        self.names = MOMENTS if third_order else FLUID_MOMENTS
        self._accumulate = _compile_kernel(len(shape), int(order))
        self._periodic = np.array(periodic, bool)
        # Padded to a multiple of the SIMD vector length.
        self._sums = np.zeros((*shape, 32 if third_order else 16))

    def add(
        self,
        positions: Float[np.ndarray, "axis particle"],
        momenta: Float[np.ndarray, "3 particle"],
        weights: float | Float[np.ndarray, " particle"],
        later_momenta: Float[np.ndarray, "3 particle"] | None = None,
    ) -> None:
        """Add particles.

        Positions are in cells from the first grid point, momenta are gamma v, and a weight is
        the density that the particle would give to one cell. With `later_momenta`, each particle
        counts half with either momentum.
        """
        count = momenta.shape[1]

        def to_float64(values: np.ndarray, *shape: int) -> np.ndarray:
            if values.shape != (*shape, count):
                raise ValueError(f"expected an array of shape {(*shape, count)}: {values.shape}")
            return np.require(values, np.float64, ["C", "W"])

        if not np.isfinite(positions).all():
            raise ValueError("particle positions must be finite")
        self._accumulate(
            self._sums,
            self._periodic,
            to_float64(positions, self._sums.ndim - 1),
            to_float64(np.broadcast_to(weights, count)),
            to_float64(momenta, 3),
            None if later_momenta is None else to_float64(later_momenta, 3),
        )

    @property
    def sums(self) -> Float[np.ndarray, "moment *grid"]:
        """The accumulated moments, in the order of `names`."""
        return np.moveaxis(self._sums, -1, 0)[: len(self.names)]

    @property
    def moments(self) -> dict[str, Float[np.ndarray, "*grid"]]:
        return dict(zip(self.names, self.sums, strict=True))


@_intrinsic
def _add_scaled(_: Any, sums: Any, start: Any, weight: Any, first: Any, second: Any) -> Any:
    """Add weight * (first + second), two tuples, to sums.flat[start:] in vector instructions."""
    kind = ir.VectorType(ir.DoubleType(), len(first))

    def lower(context: Any, builder: Any, call: Any, arguments: Any) -> None:
        def pack_vector(scalars: Any) -> Any:
            vector = kind(ir.Undefined)
            for lane, scalar in enumerate(scalars):
                vector = builder.insert_element(vector, scalar, ir.IntType(32)(lane))
            return vector

        array, offset, factor, *pair = arguments
        terms = builder.fadd(*(pack_vector(cgutils.unpack_tuple(builder, one)) for one in pair))
        data = context.make_array(sums)(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())
        product = builder.fmul(pack_vector([factor] * len(first)), terms, flags=("contract",))
        total = builder.fadd(builder.load(address, align=8), product, flags=("contract",))
        builder.store(total, address, align=8)

    return types.none(sums, types.intp, types.float64, first, second), lower


@register_jitable(forceinline=True, error_model="numpy", fastmath={"contract", "arcp"})
def _compute_terms(x: float, y: float, z: float, half: int) -> tuple[float, ...]:
    """Return one half of a particle's moments, in the order of MOMENTS."""
    xx, xy, xz, yy, yz, zz = x * x, x * y, x * z, y * y, y * z, z * z
    gamma = np.sqrt(1 + xx + yy + zz)
    vx, vy, vz = x / gamma, y / gamma, z / gamma
    # fmt: off
    if half == 0:
        return (1.0, vx, vy, vz, gamma, x, y, z,
                vx * x, vx * y, vx * z, vy * y, vy * z, vz * z, xx, xy)
    return (xz, yy, yz, zz, vx * xx, vx * xy, vx * xz, vx * yy,
            vx * yz, vx * zz, vy * yy, vy * yz, vy * zz, vz * zz, 0.0, 0.0)
    # fmt: on


@cache
def _compile_kernel(ndim: int, order: int) -> Callable[..., None]:
    """Return the kernel for fixed `ndim` and `order`, so that its short loops unroll."""
    support = order + 1
    corners = support**ndim

    @njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp"})
    def accumulate(
        sums: np.ndarray,
        periodic: np.ndarray,
        positions: np.ndarray,
        weights: np.ndarray,
        momenta: np.ndarray,
        later: np.ndarray | None,
    ) -> None:
        factors, starts = np.empty((ndim, support)), np.empty((ndim, support), np.intp)
        for p in range(len(weights)):
            for axis in range(ndim):
                shifted = positions[axis, p] + 0.5 * (1 - order)
                first = np.floor(shifted)
                # de Boor's recursion raises the spline's order one at a time.
                factors[axis, 0] = 1.0
                for degree in range(1, support):
                    carried = 0.0
                    for k in range(degree):
                        rising = factors[axis, k] * (shifted - first + (degree - k - 1)) / degree
                        factors[axis, k] += carried - rising
                        carried = rising
                    factors[axis, degree] = carried
                size = sums.shape[axis]
                for k in range(support):
                    point = int(first) + k
                    if not 0 <= point < size:
                        point = point % size if periodic[axis] else min(max(point, 0), size - 1)
                    starts[axis, k] = point * (sums.strides[axis] >> 3)

            for half in range(sums.shape[-1] // 16):
                early = late = _compute_terms(momenta[0, p], momenta[1, p], momenta[2, p], half)
                if later is not None:
                    late = _compute_terms(later[0, p], later[1, p], later[2, p], half)
                for corner in range(corners):
                    weight, start, rest = 0.5 * weights[p], 16 * half, corner
                    for axis in range(ndim):
                        rest, k = divmod(rest, support)
                        weight *= factors[axis, k]
                        start += starts[axis, k]
                    _add_scaled(sums, start, weight, early, late)

    return accumulate
