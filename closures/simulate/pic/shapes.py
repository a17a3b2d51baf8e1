"""Particle shapes as polynomials, which lets one kernel serve both orders.

Within a cell, the weight of a particle at offset x on each of three nodes is a quadratic in
x. The push therefore turns fields into polynomial coefficients once per cell, and sums only
monomials of the particles' paths. `compute_current_stencils` turns those sums into the current.
"""

import numpy as np
from jaxtyping import Float, Float32

from closures.simulate.pic.simd import WIDTH

# Rows are the nodes i - 1, i and i + 1 of cell i, columns the powers 1, x and x^2.
SHAPES = {
    1: np.array([[0, 0, 0], [1 / 2, -1, 0], [1 / 2, 1, 0]]),
    2: np.array([[1 / 8, -1 / 2, 1 / 2], [3 / 4, 0, -1], [1 / 8, 1 / 2, 1 / 2]]),
}
CELL_CENTRES = {1: 0.5, 2: 0.0}
"""The offset of the centre of cell i from node i, in cells."""


def compute_current_stencils(
    order: int, cell_speeds: tuple[float, float]
) -> tuple[Float32[np.ndarray, "node lane"], Float32[np.ndarray, "node power lane"]]:
    """Return the weights along x and y of the sums of `motion.compute_path_terms`.

    The flux through the edge past a node is what that node and the earlier ones lose, which
    conserves charge exactly. `cell_speeds` are dx/dt and dy/dt.
    """
    nodes: Float[np.ndarray, "node power"] = SHAPES[order]
    # A step d about the midpoint X changes x by d, and x^2 by 2 d X.
    edges = -np.cumsum(nodes, axis=0)[:, [1, 2, 0]] * [1, 2, 0]
    along_x = np.hstack([cell_speeds[0] * edges[:, :2], cell_speeds[1] * nodes, nodes])
    along_y = np.repeat(nodes[:, :, None], WIDTH, axis=2)
    along_y[:, :, 2:5] = edges[:, :, None]
    return along_x.astype(np.float32, order="C"), along_y.astype(np.float32, order="C")
