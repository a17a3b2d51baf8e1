"""Write the diagnostics of Smilei."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from pathlib import Path

import h5py
import numpy as np

from tests.io.readers.raw_moments.particles import Particles

DT, SPACING = 0.2, 0.5
SPECIES = {"eon": (-1, 1), "ion": (2, 25), "background": (-1, 1)}
FIELD_NAMES = ("Ex", "Ey", "Ez", "Bx_m", "By_m", "Bz_m")


def compute_deposits(particles, charge):
    """Return the density of each deposited_quantity."""
    w, p = particles.velocity, particles.mass * particles.u
    values = {"weight": 1.0, "weight_ekin": particles.mass * (particles.gamma - 1)}
    for a, axis in enumerate("xyz"):
        values |= {f"weight_charge_v{axis}": charge * w[a], f"weight_p{axis}": p[a]}
    for a, b in combinations_with_replacement(range(3), 2):
        values[f"weight_v{'xyz'[a]}_p{'xyz'[b]}"] = w[a] * p[b]
    return {name: particles.integrate(x) for name, x in values.items()}


@dataclass
class Writer:
    directory: Path
    cells: tuple = (32, 16)
    bins: tuple = (8, 4)
    steps: tuple = (0, 10)
    boundary: str = "periodic"
    counts: dict = field(default_factory=dict)

    def __post_init__(self):
        self.directory.mkdir(exist_ok=True, parents=True)
        self.lengths = [count * SPACING for count in self.cells]

    def evaluate_mesh(self, name, coordinates):
        """A product of sines of the box's period, with a phase that depends on `name`."""
        phase = sum(name.removesuffix("_m").encode())
        pairs = zip(np.ix_(*coordinates), self.lengths, strict=True)
        wave = np.prod(
            np.broadcast_arrays(*(np.sin(2 * np.pi * x / L + phase) for x, L in pairs)), 0
        )
        return 0.1 * wave + (-1 if name.startswith("Rho") else 0.2)

    def evaluate_fields(self, grid):
        coordinates = [grid.get_coordinates(axis) for axis in range(grid.ndim)]
        values = np.array([self.evaluate_mesh(name, coordinates) for name in FIELD_NAMES])
        return {"E": values[:3], "B": values[3:]}

    def draw_particles(self, name, step):
        seed = 10 * step + list(SPECIES).index(name)
        return Particles.draw(self.bins, SPECIES[name][1], True, seed)

    def write_namelist(self, extra="", **settings):
        lines = [f"Main(cell_length={[SPACING] * len(self.cells)}, grid_length={self.lengths})"]
        for name, (charge, mass) in SPECIES.items():
            lines.append(
                f"Species(name={name!r}, charge={charge}, mass={mass}, {settings.get(name, '')})"
            )
        (self.directory / "smilei.py").write_text("\n".join([*lines, extra]))
        return self

    def _create_file(self, kind):
        self.counts[kind] = index = self.counts.get(kind, -1) + 1
        return h5py.File(self.directory / f"{kind}{index}.h5", "w")

    def write_fields(self, names=FIELD_NAMES, subgrid=None, steps=None, digits=1, **attributes):
        slices = subgrid or [slice(None)] * len(self.cells)
        nodes = [SPACING * np.arange(n + 1)[x] for n, x in zip(self.cells, slices, strict=True)]
        meshes = {}
        for name in names:
            is_dual = [name[0] != "R" and (name[1] == x) != (name[0] == "B") for x in "xyz"]
            positions = [x - dual * SPACING / 2 for x, dual in zip(nodes, is_dual, strict=False)]
            meshes[name] = self.evaluate_mesh(name, positions)
        with self._create_file("Fields") as file:
            file.attrs.update(software=np.bytes_("Smilei"), openPMD=np.bytes_("1.0.0"))
            for step in steps or self.steps:
                group = file.create_group(f"data/{step:0{digits}}")
                group.attrs.update(dt=DT, timeUnitSI=1.0, patchSize=self.cells, x_moved=0.0)
                group.attrs["fieldBoundary"] = np.array([self.boundary] * 2 * len(nodes), "S10")
                group.attrs.update(attributes)
                for name, values in meshes.items():
                    group[name] = values
                    group[name].attrs["gridSpacing"] = [SPACING * (x.step or 1) for x in slices]
                    group[name].attrs["gridGlobalOffset"] = [x[0] for x in nodes]
        return self

    def write_binnings(self, *names, omit=(), axes=None, arrange=np.asarray, **attributes):
        """Write one file for each deposited_quantity, of the species `names` together."""
        volume = np.prod(np.divide(self.lengths, self.bins))
        limits = zip("xyz", self.lengths, self.bins, strict=False)
        axes = axes or [f"{axis} 0 {length:g} {count} 0 0 []" for axis, length, count in limits]
        deposits = {
            step: [compute_deposits(self.draw_particles(x, step), SPECIES[x][0]) for x in names]
            for step in self.steps
        }
        for quantity in deposits[self.steps[0]][0]:
            if quantity.startswith(omit):
                continue
            texts = {f"axis{index}": text for index, text in enumerate(axes)}
            texts["species"] = "".join(f"{list(SPECIES).index(name)} " for name in names)
            with self._create_file("ParticleBinning") as file:
                for key, value in (texts | {"deposited_quantity": quantity} | attributes).items():
                    file.attrs[key] = np.bytes_(value) if isinstance(value, str) else value
                for step, parts in deposits.items():
                    file[f"timestep{step:08}"] = arrange(volume * sum(x[quantity] for x in parts))
        return self
