"""The state of a simulation, and its step."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numba
import numpy as np
from jaxtyping import Float

from closures.io.run import Grid, Species
from closures.simulate.pic import maxwell
from closures.simulate.pic.bins import COORDINATES, Bins, allocate_aligned, insert_overflow
from closures.simulate.pic.maxwell import HALO
from closures.simulate.pic.push import LISTS_PER_THREAD, MigrationBuffers, push_particles
from closures.simulate.pic.row import MOVER, PushParameters
from closures.simulate.pic.shapes import SHAPES, compute_current_stencils
from closures.simulate.pic.simd import WIDTH

STRIP_ROWS = 4
"""The fewest rows for which insertions at the two boundaries of a strip cannot collide."""


class State(NamedTuple):
    """Fields on the Yee mesh and positions at a step, with momenta half a step earlier."""

    bins: Bins
    E: Float[np.ndarray, "3 x y"]
    B: Float[np.ndarray, "3 x y"]
    step: int = 0


def get_thread_count() -> int:
    """Return the number of cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class Plasma:
    """A state that advances in place. Use it in a `with` block, which ends its threads.

    `grid` holds the nodes, and `weight` is the density that one particle gives to a cell.
    `order` is that of the particle shape, and `smooth` enables the current filter.
    """

    def __init__(
        self,
        grid: Grid,
        species: Sequence[Species],
        state: State,
        *,
        weight: float,
        dt: float,
        order: int,
        smooth: bool,
        threads: int | None = None,
    ) -> None:
        self.grid, self.weight, self.dt, self.order = grid, weight, dt, order
        self.bins, E, B, self.step = state
        self.threads = threads or get_thread_count()
        self.pool = ThreadPoolExecutor(self.threads)
        (nx, ny), (dx, dy) = grid.shape, grid.spacing
        halo = [(0, 0), (0, 0), (HALO, HALO)]
        self._E, self._B = (np.pad(np.asarray(f, float), halo, "wrap") for f in (E, B))
        self._row_buffer = np.zeros(ny + 2 * HALO)
        self._taps = maxwell.FILTERS[smooth]
        self._courant = (dt / dx, dt / dy)
        self._currents = maxwell.Currents(
            allocate_aligned(nx, ny, 3, WIDTH),
            *compute_current_stencils(order, (dx / dt, dy / dt)),
            np.zeros(self._E.shape, np.float32),
        )
        self.parameters = PushParameters(
            nodes=allocate_aligned(nx + 2, ny + 2, WIDTH),
            shape=SHAPES[order].astype(np.float32),
            kicks=np.array([s.charge / s.mass * dt / 2 for s in species], np.float32),
            charges=np.array([s.charge * weight for s in species], np.float32),
            courant=np.array(self._courant, np.float32),
        )
        self._buffers = _allocate_buffers(self.bins, self.threads)
        maxwell.centre_fields(self._E, self._B, self.parameters.nodes)

    @property
    def E(self) -> Float[np.ndarray, "3 x y"]:
        return self._E[..., HALO:-HALO]

    @property
    def B(self) -> Float[np.ndarray, "3 x y"]:
        return self._B[..., HALO:-HALO]

    def advance(self) -> None:
        self._push_particles()
        half, current = [0.5 * number for number in self._courant], self._currents.density
        maxwell.advance_magnetic(self._E, self._B, *half)
        maxwell.advance_electric(
            self._E, self._B, current, self._taps, self._row_buffer, self.dt, *self._courant
        )
        maxwell.advance_magnetic(self._E, self._B, *half)
        maxwell.centre_fields(self._E, self._B, self.parameters.nodes)
        self.step += 1

    def synchronize(self) -> None:
        """Bring `bins` and the fields up to `step`, if the steps run on another device."""

    def _push_particles(self) -> None:
        buffers = self._buffers
        for counters in buffers[-5:]:
            counters.fill(0)
        arguments = (self.bins, self.parameters, buffers, self._currents)
        strips = len(buffers.strips) - 1
        threads = min(self.threads, strips)
        # Python's threads, not Numba's: those would make a later fork of the process unsafe.
        firsts = (k * strips // threads for k in range(1, threads))
        running = [self.pool.submit(push_particles, *arguments, first) for first in firsts]
        push_particles(*arguments, 0)
        for job in running:
            job.result()
        if count := buffers.overflow_count[0]:
            self.bins = insert_overflow(
                self.bins, buffers.overflow_bins[:count], buffers.overflow[:count]
            )
            # Released first, since a limit on the address space also counts unused pages.
            del self._buffers, buffers, arguments, counters
            self._buffers = _allocate_buffers(self.bins, self.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(cancel_futures=True)


def _allocate_buffers(bins: Bins, threads: int) -> MigrationBuffers:
    """Allocate for the worst case, in which every particle moves. Unused pages are free."""
    nx = len(bins.counts)
    strips = max(nx // STRIP_ROWS, 1)
    longest_row = WIDTH * np.diff(bins.start[:: bins.counts[0].size]).max()
    particles, lists = bins.counts.sum(), min(LISTS_PER_THREAD * threads, nx)
    return MigrationBuffers(
        strips=np.arange(strips + 1) * nx // strips,
        lists=np.empty((lists, longest_row, MOVER), np.float32),
        list_of_row=np.zeros(nx, np.int64),
        mover_counts=np.zeros(nx, np.int64),
        overflow=np.empty((particles, COORDINATES), np.float32),
        overflow_bins=np.empty(particles, np.int64),
        overflow_count=np.zeros(1, np.int64),
        list_claims=np.zeros(lists, np.int64),
        strip_claims=np.zeros(strips, np.int64),
        boundary_arrivals=np.zeros(strips, np.int64),
        finished_boundaries=np.zeros(strips, np.int64),
    )
