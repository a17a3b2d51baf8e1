"""Two force-free current sheets in a periodic box, as in Appendix A of arXiv:2506.14048."""

from dataclasses import KW_ONLY

import numpy as np

from closures.runtime.validation import validated_dataclass
from closures.simulate.pic.populations import Population
from closures.simulate.pic.problem import (
    Amplitude,
    CellCount,
    Coordinate,
    Magnitude,
    Scale,
    Size,
    Times,
    VectorField,
)
from closures.simulate.pic.sheets import SheetProblem


@validated_dataclass
class Reconnection(SheetProblem):
    """Uniform density and |B|. The defaults are the `demo` preset."""

    name = "reconnection"
    version = 2

    _: KW_ONLY
    lx: Scale = 48.0
    ly: Scale = 64.0
    b_reconn: Scale = 0.5
    b_guide: Magnitude = 0.2
    delta_b: Amplitude = 0.01
    sheet_width: Scale = 1.0
    beta: Scale = 0.1
    nx: CellCount = 180
    ny: CellCount = 240
    dt: Scale = 10 / 56
    t_end: Scale = 700.0
    particles_per_cell: Size = 28
    block: Size = 3
    window_times: Times = (230.0, 340.0)

    def compute_magnetic_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        # The bump at lx/4 is wrapped, since as printed it jumps at the boundary.
        from_bump = (x / self.lx + 1 / 4) % 1 - 1 / 2
        bump = np.exp(-((8 * from_bump) ** 2)) / 4
        bx = self.compute_reversing_field(y)
        by = self.delta_b * (np.sin(2 * np.pi * x / self.lx) + bump)
        # The paper's Eq. 20 omits the square on Bx.
        bz = np.sqrt(np.maximum(self.b_reconn**2 + self.b_guide**2 - bx**2, 0))
        return np.array([bx, by, bz])

    def compute_populations(self, index: int, x: Coordinate, y: Coordinate) -> list[Population]:
        # By depends on x alone, and Bx and Bz on y alone, so one diagonal difference gives curl B.
        h = 1e-3 * self.sheet_width
        after, before = (self.compute_magnetic_field(x + step, y + step) for step in (h, -h))
        jx, jz = after[2] - before[2], after[1] - before[1] - after[0] + before[0]
        drift = self.compute_current_factor(index) / (2 * h) * np.array([jx, np.zeros_like(jx), jz])
        return [Population(np.ones(x.shape), drift, self.compute_theta(index))]
