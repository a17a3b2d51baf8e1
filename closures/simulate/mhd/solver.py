"""Ideal MHD in one or two dimensions, with all three components of v and B.

The scheme is that of Stone and Gardiner, New Astronomy 14 (2009) 139: van Leer's predictor and
corrector, piecewise linear states, HLLD fluxes and constrained transport.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
from jaxtyping import Float, Int

from closures.errors import InputError
from closures.io.run import Grid
from closures.simulate.mhd.layout import (
    BX,
    BY,
    BZ,
    FACE_BX,
    FACE_BY,
    GHOSTS,
    RHO,
    TILE_COLUMNS,
    VARIABLES,
    VX,
    VY,
    VZ,
    P,
    State,
)  # fmt: skip
from closures.simulate.mhd.sweep import allocate_workspace, fill_ghosts, sweep_tile

# Relative to the lowest initial pressure.
PRESSURE_FLOOR = 1e-8
# A smaller part of a stage takes less time than waking a thread for it.
CELLS_PER_THREAD = 6000
# A step this much shorter than the first one means that a cell has emptied.
COLLAPSED_STEP = 1e-4

Tile = tuple[int, int, int, int]


@dataclass(frozen=True)
class InitialState:
    """Arrays [x, y], or anything that broadcasts to them; y has one cell in one dimension.

    `bx` and `by` are on the faces, with one more value along their own axis. The solver keeps
    the divergence that they have.
    """

    rho: Float[np.ndarray, "x y"] | float
    p: Float[np.ndarray, "x y"] | float
    vx: Float[np.ndarray, "x y"] | float = 0.0
    vy: Float[np.ndarray, "x y"] | float = 0.0
    vz: Float[np.ndarray, "x y"] | float = 0.0
    bx: Float[np.ndarray, "x+1 y"] | float = 0.0
    by: Float[np.ndarray, "x y+1"] | float = 0.0
    bz: Float[np.ndarray, "x y"] | float = 0.0


class Solver:
    def __init__(
        self, grid: Grid, initial: InitialState, *, gamma: float, cfl: float, threads: int = 1
    ) -> None:
        """Axes that are not periodic have outflow boundaries."""
        self.grid, self.gamma, self.cfl = grid, float(gamma), cfl
        self.time = 0.0
        self.steps = 0
        # The heat that the pressure floor has added, as a fraction of the initial heat.
        self.floor_heat = 0.0
        nx, ny = (*grid.shape, 1)[:2]
        self._inverse_spacing = (*(1 / width for width in grid.spacing), 0.0)[:2]
        self._columns = _list_ghost_pairs(nx, grid.periodic[0])
        self._rows = _list_ghost_pairs(ny, grid.periodic[-1])[: 2 * GHOSTS * (grid.ndim - 1)].copy()
        self._state = _pack_state(initial, nx, ny, grid.periodic)
        fill_ghosts(self._state, self._rows, self._columns)
        self._half = self._state.copy()
        self._floor = PRESSURE_FLOOR * float(np.min(initial.p))
        self._initial_heat = float(self.get_fields()["p"].sum())
        bands = max(1, min(threads, ny, nx * ny // CELLS_PER_THREAD))
        self._bands = [
            [(*rows, *columns) for columns in _split_range(nx, ceil(nx / TILE_COLUMNS))]
            for rows in _split_range(ny, bands)
        ]
        self._workspaces = [allocate_workspace() for _ in self._bands]
        # A stage of no length changes nothing, and measures the signal speeds.
        self._initial_rate = self._rate = max(
            self._sweep_band(band, 0.0, True)[0] for band in range(bands)
        )

    def advance_through(self, times: Iterable[float]) -> Iterator[int]:
        """Advance to each of the increasing `times` exactly, and yield its index there."""
        with ThreadPoolExecutor(max(1, len(self._bands) - 1)) as pool:
            for index, time in enumerate(times):
                while self.time < time:
                    # Equal steps, so that no very short one remains before a dump.
                    step_count = ceil((time - self.time) * self._rate / self.cfl)
                    dt = (time - self.time) / step_count
                    self._run_stage(pool, dt / 2, False)
                    self._rate = self._run_stage(pool, dt, True)
                    self.time = time if step_count == 1 else self.time + dt
                    self.steps += 1
                    self._check_time_step()
                yield index

    def get_fields(self) -> dict[str, np.ndarray]:
        """Views of rho, v, p and B at the cell centres, which the next step overwrites."""
        cells = self._state[GHOSTS:-GHOSTS, :, GHOSTS:-GHOSTS].transpose(1, 2, 0)
        cells = cells if self.grid.ndim == 2 else cells[..., 0]
        return {"rho": cells[RHO], "v": cells[VX : VZ + 1], "p": cells[P], "B": cells[BX : BZ + 1]}

    def compute_divergence(self) -> Float[np.ndarray, "x y"]:
        """div B in each cell, from the fields on its faces."""
        bx = self._state[GHOSTS:-GHOSTS, FACE_BX, GHOSTS : 1 - GHOSTS].T
        by = self._state[GHOSTS : 1 - GHOSTS, FACE_BY, GHOSTS:-GHOSTS].T
        per_dx, per_dy = self._inverse_spacing
        return np.diff(bx, axis=0) * per_dx + np.diff(by, axis=1) * per_dy

    def _run_stage(self, pool: Executor, dt: float, corrector: bool) -> float:
        bands = range(1, len(self._bands))
        others = [pool.submit(self._sweep_band, band, dt, corrector) for band in bands]
        results = [self._sweep_band(0, dt, corrector), *(other.result() for other in others)]
        fill_ghosts(self._state if corrector else self._half, self._rows, self._columns)
        if corrector:
            self.floor_heat += sum(added for _, added in results) / self._initial_heat
        return max(results)[0]

    def _sweep_band(self, band: int, dt: float, corrector: bool) -> tuple[float, float]:
        source, target = (self._half, self._state) if corrector else (self._state, self._half)
        rate = added = 0.0
        for tile in self._bands[band]:
            tile_rate, tile_added = sweep_tile(
                self._state, source, target, tile, *self._workspaces[band], dt,
                *self._inverse_spacing, self.gamma, self._floor, corrector,
            )  # fmt: skip
            rate, added = max(rate, tile_rate), added + tile_added
        return rate, added

    def _check_time_step(self) -> None:
        if not self._rate * COLLAPSED_STEP < self._initial_rate:
            raise InputError(
                f"The MHD solver stopped at t = {self.time:g} (step {self.steps}): the flow has "
                "emptied a cell. Lower cfl, the speed or the field."
            )


def _pack_state(initial: InitialState, nx: int, ny: int, periodic: tuple[bool, ...]) -> State:
    state = np.zeros((ny + 2 * GHOSTS, VARIABLES, nx + 2 * GHOSTS))
    inside = state.transpose(1, 2, 0)[:, GHOSTS:, GHOSTS:]
    bx, by = inside[FACE_BX, : nx + 1, :ny], inside[FACE_BY, :nx, : ny + 1]
    bx[:], by[:] = initial.bx, initial.by
    # The two ends of a periodic axis are one face, and must agree to the last bit.
    if periodic[0]:
        bx[-1] = bx[0]
    if periodic[-1]:
        by[:, -1] = by[:, 0]
    centred = {
        RHO: initial.rho,
        P: initial.p,
        VX: initial.vx,
        VY: initial.vy,
        VZ: initial.vz,
        BX: (bx[:-1] + bx[1:]) / 2,
        BY: (by[:, :-1] + by[:, 1:]) / 2,
        BZ: initial.bz,
    }
    for variable, values in centred.items():
        inside[variable, :nx, :ny] = values
    return state


def _list_ghost_pairs(cells: int, periodic: bool) -> Int[np.ndarray, "ghost 2"]:
    ghosts = np.r_[-GHOSTS:0, cells : cells + GHOSTS]
    sources = ghosts % cells if periodic else ghosts.clip(0, cells - 1)
    return np.column_stack([ghosts, sources]) + GHOSTS


def _split_range(cells: int, parts: int) -> Iterator[tuple[int, int]]:
    return pairwise(GHOSTS + cells * part // parts for part in range(parts + 1))
