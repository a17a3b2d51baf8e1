"""What the MHD problems share: the grid, the dumps, and their output."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from math import ceil, prod
from pathlib import Path
from typing import Annotated, Any, ClassVar, cast
from warnings import warn

import numba
import numpy as np
from jaxtyping import Float
from pydantic import Field

from closures.errors import InputError
from closures.io.run import Grid, Run, Units
from closures.io.store.writer import Series, StoreWriter, Variable
from closures.runtime.progress import ProgressCallback
from closures.runtime.resources import require_memory
from closures.runtime.validation import (
    Count,
    Integer,
    Number,
    validate_arguments,
    validated_dataclass,
)
from closures.simulate.mhd.layout import GHOSTS, VARIABLES
from closures.simulate.mhd.solver import InitialState, Solver
from closures.simulate.mhd.sweep import SCHEME_VERSION
from closures.simulate.problem import Problem, ResourceEstimate

OUTPUTS = (Variable("rho"), Variable("v", (3,)), Variable("p"), Variable("B", (3,)))
# One core of an AMD EPYC; see docs/mhd.md.
CELL_STEPS_PER_SECOND = 9e6
FLOOR_HEAT_TOLERANCE = 1e-3
MAX_STEPS = 1e9

CellCount = Annotated[Integer, Field(ge=4, le=2**20)]
DumpCount = Annotated[Integer, Field(ge=2, le=10**6)]
AdiabaticIndex = Annotated[Number, Field(gt=1, le=100)]
CourantNumber = Annotated[Number, Field(ge=1e-4)]
Scale = Annotated[Number, Field(ge=1e-30, le=1e30)]
Amplitude = Annotated[Number, Field(ge=-1e30, le=1e30)]
Positions = Float[np.ndarray, "#x #y"]


@dataclass(frozen=True)
class Points:
    """Positions of the centres and the faces of the cells, which broadcast to [x, y]."""

    x: Positions
    y: Positions
    x_faces: Positions
    y_faces: Positions


@validated_dataclass
class MHDProblem(Problem):
    """`dumps` evenly spaced snapshots from t = 0 to `t_end`, of every `stride`-th cell."""

    version: ClassVar[int] = SCHEME_VERSION
    box: ClassVar[tuple[tuple[float, float], ...]]
    periodic: ClassVar[bool]

    _: KW_ONLY
    nx: CellCount
    t_end: Scale | None
    dumps: DumpCount
    stride: Count = 1
    gamma: AdiabaticIndex
    cfl: CourantNumber

    def __post_init__(self) -> None:
        if self.stride >= min(self.shape):
            self.reject("stride", f"It must be less than the {min(self.shape)} cells of an axis.")
        if self.cfl > 1 / len(self.box):
            self.reject("cfl", f"It is unstable above {1 / len(self.box):g} in {len(self.box)}D.")
        if self.periodic and any(cells % self.stride for cells in self.shape):
            self.reject("stride", f"It must divide the {self.shape} cells of a periodic box.")

    @abstractmethod
    def initial(self, points: Points) -> InitialState: ...

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.nx,)

    @property
    def duration(self) -> float:
        return cast(float, self.t_end)

    @property
    def times(self) -> Float[np.ndarray, " dumps"]:
        return np.linspace(0, self.duration, self.dumps)

    @property
    def grid(self) -> Grid:
        """The grid of the dumps."""
        cells = self._get_cell_grid()
        shape = tuple(ceil(n / self.stride) for n in cells.shape)
        spacing = tuple(self.stride * width for width in cells.spacing)
        return Grid(shape, spacing, cells.origin, cells.periodic)

    @validate_arguments
    def create_solver(self, threads: Annotated[Count, Field(le=4096)] | None = None) -> Solver:
        """Return the solver at t = 0. `threads` defaults to NUMBA_NUM_THREADS."""
        if threads is None:
            # Unlike get_num_threads, this starts no thread pool, which a fork would break.
            threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        initial = self.initial(self._get_points(self.shape))
        return Solver(
            self._get_cell_grid(), initial, gamma=self.gamma, cfl=self.cfl, threads=threads
        )

    def cost(self) -> ResourceEstimate:
        """Estimate the resources for one core, from the initial signal speeds."""
        start = self.initial(self._get_points([min(n, 128) for n in self.shape]))
        field2 = sum(np.max(np.square(b)) for b in (start.bx, start.by, start.bz))
        fast = np.sqrt(np.max((self.gamma * start.p + field2) / start.rho))
        speed = fast + max(np.max(np.abs(start.vx)), np.max(np.abs(start.vy)))
        per_dump = self.times[1] * speed / (self.cfl * min(self._get_cell_grid().spacing))
        steps = (self.dumps - 1) * float(np.ceil(per_dump))
        if not steps <= MAX_STEPS:
            raise InputError(
                f"{self.name} would need {steps:.1e} steps, and the limit is {MAX_STEPS:.0e}. "
                "Lower t_end, nx or the signal speeds, or raise cfl."
            )
        padded = prod(n + 2 * GHOSTS for n in (*self.shape, 1)[:2])
        # Two states, and about as much as a third while the first is built.
        memory = 3 * 8 * VARIABLES * padded
        seconds = steps * prod(self.shape) / CELL_STEPS_PER_SECOND
        return ResourceEstimate(seconds, memory, self.series[None].nbytes)

    def run(self, *, threads: int | None = None, progress: ProgressCallback | None = None) -> Run:
        """Return the dumps in memory, with the same values as a store would hold."""
        cost = self.cost()
        needed = cost.memory_bytes + cost.disk_bytes
        require_memory("The run", needed, "Use fewer cells or dumps, or write a store.")
        grid = self.grid
        arrays = {
            output.name: np.empty((self.dumps, *output.components, *grid.shape), output.dtype)
            for output in OUTPUTS
        }
        steps = []
        for index, step, fields in self._generate_dumps(threads, progress):
            steps.append(step)
            for name, values in fields.items():
                arrays[name][index] = values
        return Run.from_arrays(
            arrays,
            times=self.times,
            steps=steps,
            grid=grid,
            units=Units("mhd"),
            source=self.name,
            metadata=self.metadata,
        )

    def _write_store(
        self, out: Path, overwrite: bool, progress: ProgressCallback | None, device: str
    ) -> None:
        times = self.times
        with StoreWriter(
            out,
            self.series,
            units=Units("mhd"),
            metadata=self.metadata,
            overwrite=overwrite,
            keep_partial=False,
        ) as writer:
            for index, step, fields in self._generate_dumps(None, progress):
                values = {name: np.ascontiguousarray(v, "f4") for name, v in fields.items()}
                writer.write(index, times[index], step, values)
            writer.finish()

    def _generate_dumps(
        self, threads: int | None, progress: ProgressCallback | None
    ) -> Iterator[tuple[int, int, dict[str, np.ndarray]]]:
        solver = self.create_solver(threads)
        sampled: Any = (..., *[slice(None, None, self.stride)] * len(self.box))
        fields = {name: values[sampled] for name, values in solver.get_fields().items()}
        for index in solver.advance_through(self.times.tolist()):
            yield index, solver.steps, fields
            if progress is not None:
                progress(index / (self.dumps - 1))
        if solver.floor_heat > FLOOR_HEAT_TOLERANCE:
            warn(
                f"{self.name}: the field or flow is so strong that the pressure fell to its floor, "
                f"which added {solver.floor_heat:.2%} to the initial thermal energy.",
                stacklevel=3,
            )

    def _get_cell_grid(self) -> Grid:
        lower, upper = np.array(self.box).T
        spacing = (upper - lower) / self.shape
        periodic = (self.periodic,) * len(self.box)
        return Grid(self.shape, tuple(spacing), tuple(lower + spacing / 2), periodic)

    def _get_points(self, shape: Sequence[int]) -> Points:
        # Measured from the middle, so that mirror images agree to the last bit.
        x, y = (
            (lower + upper) / 2 + (upper - lower) * (np.arange(n + 1) - n / 2) / n
            for (lower, upper), n in zip((*self.box, (0, 1))[:2], (*shape, 1), strict=False)
        )
        x = x[:, None]
        return Points((x[:-1] + x[1:]) / 2, (y[:-1] + y[1:]) / 2, x, y)

    @property
    def series(self) -> dict[str | None, Series]:
        return {None: Series(self.grid, self.dumps, OUTPUTS)}

    @property
    def metadata(self) -> dict[str, Any]:
        return super().metadata | {"gamma": self.gamma}


@validated_dataclass
class PlaneProblem(MHDProblem):
    """A problem in two dimensions. Without `ny`, the cells are as nearly square as possible."""

    _: KW_ONLY
    ny: CellCount | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        width, height = (upper - lower for lower, upper in self.box)
        return self.nx, self.ny or round(self.nx * height / width)
