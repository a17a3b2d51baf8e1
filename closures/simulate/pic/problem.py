"""What the PIC problems share: parameters, the loading of the first state, and the output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from jaxtyping import Float
from pydantic import Field
from scipy.ndimage import convolve1d

from closures.io.run import Grid, Species
from closures.io.store.writer import Series
from closures.physics.heat_flux import compute_heat_flux
from closures.physics.moments import compute_fluid_state
from closures.runtime.progress import ProgressCallback
from closures.runtime.validation import Count, Integer, Number, validated_dataclass
from closures.simulate.pic import driver, loading
from closures.simulate.pic.maxwell import FILTERS
from closures.simulate.pic.output import Output
from closures.simulate.pic.plasma import Plasma, State
from closures.simulate.pic.populations import Population, compute_moments, sample_momenta
from closures.simulate.pic.shapes import CELL_CENTRES
from closures.simulate.problem import Problem, ResourceEstimate

# The limits are far beyond any run that could finish, and well within the range of float32.
Scale = Annotated[Number, Field(ge=1e-6, le=1e6)]
Magnitude = Annotated[Number, Field(ge=0, le=1e6)]
Amplitude = Annotated[Number, Field(ge=-1e6, le=1e6)]
MassRatio = Annotated[Number, Field(ge=1, le=1e6)]
CellCount = Annotated[Integer, Field(ge=4, le=10**6)]
Size = Annotated[Count, Field(le=10**6)]
Times = Annotated[tuple[Magnitude, ...], Field(max_length=1000)]
MAX_STEPS = 1e9
MAX_DRIFT = 0.99

Coordinate = Float[np.ndarray, "*point"]
VectorField = Float[np.ndarray, "3 *point"]

# The positions of the components of E on the Yee mesh, in cells from a node. B is at 1/2 - these.
_E_OFFSETS = np.array([[0.5, 0], [0, 0.5], [0, 0]])


@validated_dataclass
class PICProblem(Problem, ABC):
    """Electrons and one positive species in a periodic box that is centred on 0.

    A subclass defines the initial fields and particle distributions as functions of position.
    Species 0 is the electrons. docs/pic.md defines each parameter.
    """

    output_version: ClassVar[int] = 2
    devices = ("cpu", "cuda")
    drift_remedy: ClassVar[tuple[str, str]]
    """The parameter to report when the initial current needs a drift near c, and the remedy."""

    _: KW_ONLY
    lx: Scale
    ly: Scale
    b_guide: Magnitude
    beta: Scale
    mass_ratio: MassRatio = 1.0
    temperature_ratio: Scale = 1.0
    nx: CellCount
    ny: CellCount
    dt: Scale
    t_end: Scale
    particles_per_cell: Size
    shape_order: Annotated[Count, Field(le=2)] = 2
    smooth_current: bool = True
    seed: Annotated[Integer, Field(ge=0, lt=2**63)] = 1
    dump_every: Scale = 10.0
    block: Size
    third_moment: bool = False
    window_times: Times = ()
    window_steps: Annotated[Integer, Field(ge=2, le=10_000)] = 36
    window_species: tuple[str, ...] = ("electrons",)

    def __post_init__(self) -> None:
        # Equal problems must have equal keys in the cache.
        object.__setattr__(self, "window_times", tuple(sorted(self.window_times)))
        object.__setattr__(self, "window_species", tuple(dict.fromkeys(self.window_species)))
        names = [species.name for species in self.species]
        if not set(self.window_species) <= set(names):
            self.reject("window_species", f"The species are {', '.join(names)}.")
        if self.nx % self.block or self.ny % self.block:
            self.reject(
                "block", f"It does not divide the {self.nx} x {self.ny} grid. Give a divisor, or 1."
            )
        if self.t_end > MAX_STEPS * self.dt:
            self.reject("t_end", f"It is more than {MAX_STEPS:.0e} steps of dt={self.dt:g}.")
        if self.dump_every > self.t_end:
            self.reject(
                "dump_every", f"It exceeds t_end={self.t_end:g}, so only t = 0 would be written."
            )
        (dx, dy), peaks = self.grid.spacing, self._sample_densities().max((1, 2))
        # The vacuum limit, tightened by the plasma frequency in the dispersion of light waves.
        limit = (dx**-2 + dy**-2 + (peaks[0] + peaks[1] / self.mass_ratio) / 4) ** -0.5
        if self.dt >= limit:
            self.reject(
                "dt",
                f"It exceeds the CFL limit of {limit:.4g} for cells of {dx:g} x {dy:g}. "
                f"Give a smaller step, such as {0.95 * limit:.3g}.",
            )

    @property
    @abstractmethod
    def reference_field(self) -> float:
        """The field strength by which `beta` is defined."""

    @abstractmethod
    def compute_magnetic_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        """Return B at t = 0. `x` and `y` have the same shape."""

    def compute_electric_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        """Return E at t = 0, whose divergence must be the charge density of the populations."""
        return np.zeros((3, *x.shape))

    @abstractmethod
    def compute_populations(self, index: int, x: Coordinate, y: Coordinate) -> Sequence[Population]:
        """Return the populations whose sum is the distribution of species `index` at t = 0."""

    def compute_initial_state(
        self, index: int, x: Coordinate, y: Coordinate
    ) -> dict[str, np.ndarray]:
        """Return n, v, P and q of species `index`, and E and B, at t = 0 without particle noise.

        `x` and `y` are positions in the box that broadcast together. Components come first.
        """
        x, y = np.broadcast_arrays(x, y)
        moments = compute_moments(self.compute_populations(index, x, y))
        return compute_fluid_state(moments, self.species[index].mass) | {
            "q": compute_heat_flux(moments, self.species[index].mass),
            "E": self.compute_electric_field(x, y),
            "B": self.compute_magnetic_field(x, y),
        }

    @property
    def species(self) -> tuple[Species, Species]:
        positive = "positrons" if self.mass_ratio == 1 else "ions"
        return Species("electrons", -1.0, 1.0), Species(positive, 1.0, self.mass_ratio)

    @property
    def grid(self) -> Grid:
        """The nodes, which lie at the centres of the cells."""
        dx, dy = self.lx / self.nx, self.ly / self.ny
        origin = ((dx - self.lx) / 2, (dy - self.ly) / 2)
        return Grid((self.nx, self.ny), (dx, dy), origin, (True, True))

    def compute_theta(self, index: int) -> float:
        """Return T / m of species `index` where its density is 1."""
        temperature = self.beta * self.reference_field**2 / 2 * self.temperature_ratio**index
        return temperature / self.species[index].mass

    def compute_current_factor(self, index: int) -> float:
        """Return n v / J for species `index`, such that a current J carries no net momentum."""
        species = self.species[index]
        return species.charge / species.mass / (1 + 1 / self.mass_ratio)

    def _get_populations(self, index: int, x: Coordinate, y: Coordinate) -> Sequence[Population]:
        populations = self.compute_populations(index, x, y)
        speed = max(np.linalg.norm(p.drift, axis=0).max(initial=0) for p in populations)
        if not speed < MAX_DRIFT:
            key, remedy = self.drift_remedy
            name = self.species[index].name
            self.reject(key, f"The {name} would need {speed:.2g} c to carry the current. {remedy}")
        return populations

    def _compute_densities(self, x: Coordinate, y: Coordinate) -> Float[np.ndarray, "2 *point"]:
        return np.array([sum(p.density for p in self._get_populations(s, x, y)) for s in (0, 1)])

    def _sample_densities(self) -> Float[np.ndarray, "2 x y"]:
        """Return the densities at a bounded number of points, which include y = +-ly / 4."""
        x, y = np.mgrid[:64, :256] / [[[64]], [[256]]] - 0.5
        return self._compute_densities(self.lx * x, self.ly * y)

    def _get_points(self, offsets: Any) -> list[Float[np.ndarray, "x y"]]:
        """Return x and y at `offsets`, in cells, from each node."""
        grid = self.grid
        axes = (grid.get_coordinates(axis) + offsets[axis] * grid.spacing[axis] for axis in (0, 1))
        return list(np.meshgrid(*axes, indexing="ij"))

    def load_state(self) -> State:
        """Return the particles and the fields on the Yee mesh at t = 0."""
        grid, order, rng = self.grid, self.shape_order, np.random.default_rng(self.seed)
        densities = self._compute_densities(*self._get_points([CELL_CENTRES[order]] * 2))
        counts = [loading.round_counts(self.particles_per_cell * n) for n in densities]
        bins = loading.load_particles(
            grid,
            np.stack(counts, -1),
            order,
            lambda index, x, y: sample_momenta(rng, self._get_populations(index, x, y)),
        )
        E, B = np.zeros((2, 3, *grid.shape))
        for k, offsets in enumerate(_E_OFFSETS):
            E[k] = self.compute_electric_field(*self._get_points(offsets))[k]
            B[k] = self.compute_magnetic_field(*self._get_points(0.5 - offsets))[k]
        electrons, positive = (loading.deposit_lattices(count, order) for count in counts)
        charge = (positive - electrons) / self.particles_per_cell
        for axis in (0, 1):
            charge = convolve1d(charge, FILTERS[self.smooth_current], axis, mode="wrap")
        # A step preserves the errors of div E and div B, so they must start at zero.
        loading.correct_divergence(E, charge, grid.spacing, -1)
        loading.correct_divergence(B, 0.0, grid.spacing, 1)
        return State(bins, E, B)

    def create_plasma(
        self, state: State, threads: int | None = None, plasma_class: type[Plasma] = Plasma
    ) -> Plasma:
        return plasma_class(
            self.grid,
            self.species,
            state,
            weight=1 / self.particles_per_cell,
            dt=self.dt,
            order=self.shape_order,
            smooth=self.smooth_current,
            threads=threads,
        )

    @property
    def output(self) -> Output:
        """Times are rounded to steps. Windows that would end after `t_end` are omitted."""
        last, interval = round(self.t_end / self.dt), max(round(self.dump_every / self.dt), 1)
        starts = [round(time / self.dt) for time in self.window_times if self.window_species]
        starts = [start for start in starts if start + self.window_steps <= last + 1]
        steps = sorted({start + k for start in starts for k in range(self.window_steps)})
        dumps = range(0, max(last, interval) + 1, interval)
        return Output(
            self.grid,
            self.species,
            self.block,
            self.third_moment,
            dumps,
            steps,
            self.window_species,
        )

    @property
    def series(self) -> dict[str | None, Series]:
        return self.output.series

    @property
    def metadata(self) -> dict[str, Any]:
        numerics = {"dt": self.dt, "particle_shape": self.shape_order, "gather": "nodes"}
        return super().metadata | numerics

    def _compute_mean_count(self) -> float:
        return self.particles_per_cell * float(self._sample_densities().mean())

    def cost(self) -> ResourceEstimate:
        return driver.estimate_resources(self.output, self._compute_mean_count())

    def _write_store(
        self, out: Path, overwrite: bool, progress: ProgressCallback | None, device: str
    ) -> None:
        plasma_class = Plasma
        if device == "cuda":
            # Imported here because numba.cuda is slow to import.
            from closures.simulate.pic.cuda_plasma import CudaPlasma, require_device

            cells, plasma_class = self.nx * self.ny, CudaPlasma
            require_device(2 * cells * self._compute_mean_count(), cells)
        driver.run_to_store(
            self.load_state,
            partial(self.create_plasma, plasma_class=plasma_class),
            self.output,
            out,
            metadata=self.metadata,
            overwrite=overwrite,
            progress=progress,
        )
