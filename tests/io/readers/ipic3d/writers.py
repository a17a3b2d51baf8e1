"""Write the layouts of the iPIC3D family, from quantities in plasma units."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from pathlib import Path

import h5py
import numpy as np

from tests.io.readers.raw_moments.particles import Particles

LAYOUTS = ("h5hut", "npz", "directories", "gpu", "shdf5", "vtk")
LENGTHS, DT = (3.0, 2.5, 1.0), 0.25
MASS_RATIO, FREQUENCY = 64, 8


@dataclass
class Writer:
    directory: Path
    layout: str = "h5hut"
    cells: tuple = (6, 4, 1)
    ratios: tuple = (-MASS_RATIO, 1)
    cycles: tuple = (0, 10)
    periodic: bool = True
    name: str = "GEM"

    @property
    def shape(self):
        return tuple(n + (n > 1 and not self.periodic) for n in self.cells)

    def draw_particles(self, index, cycle):
        mass = MASS_RATIO / abs(self.ratios[index])
        return Particles.draw(self.shape, mass, seed=100 * cycle + index)

    def draw_fields(self, cycle):
        values = np.random.default_rng(cycle).normal(size=(2, 3, *self.shape))
        return {"E": values[0], "B": values[1]}

    def compute_expected(self, cycle, indices=(0,)):
        first, *others = (self.draw_particles(index, cycle) for index in indices)
        values = sum(others, first).compute_central_moments() | self.draw_fields(cycle)
        axes = tuple(axis - 3 for axis in range(3) if self.cells[axis] == 1)
        return {name: array.squeeze(axes) for name, array in values.items()}

    def compute_arrays(self, cycle):
        """Return the code's arrays on the nodes, with axes x, y, z."""
        fields = self.draw_fields(cycle)
        arrays = {f"{x}{'xyz'[a]}": fields[x][a] / FREQUENCY for x in "EB" for a in range(3)}
        for index, ratio in enumerate(self.ratios):
            particles = self.draw_particles(index, cycle)
            u, charge = particles.u, np.sign(ratio) / (4 * np.pi)
            moments = {"rho": 1.0}
            for a, axis in enumerate("xyz"):
                moments |= {f"J{axis}": u[a], f"EF{axis}": u[a] * (u**2).sum(0) / (2 * ratio)}
            for a, b in combinations_with_replacement(range(3), 2):
                moments[f"P{'xyz'[a]}{'xyz'[b]}"] = u[a] * u[b]
            arrays |= {f"{k}_{index}": charge * particles.integrate(x) for k, x in moments.items()}
        padding = [(0, n + 1 - size) for n, size in zip(self.cells, self.shape, strict=True)]
        return {name: np.pad(values, padding, "wrap") for name, values in arrays.items()}

    def write(self, edit=lambda arrays: arrays):
        self.directory.mkdir(exist_ok=True, parents=True)
        self.write_summary()
        for cycle in self.cycles:
            self.write_dump(cycle, edit(self.compute_arrays(cycle)))
        return self.directory

    def write_dump(self, cycle, arrays):
        getattr(self, f"_write_{self.layout}")(cycle, arrays)

    def write_summary(self):
        if self.layout == "directories":
            lines = [
                f"Simulation domain      = {' x '.join(map(str, LENGTHS))}",
                f"Grid resolution        = {' x '.join(map(str, self.cells))}",
                f"Time step size (dt)    = {DT}",
                *(f"   Charge-to-mass ratio  = {ratio}" for ratio in self.ratios),
            ]
        else:
            label = "qom[%d]" if self.layout in ("vtk", "gpu") else "species 0 = 9 (MAX = 9)  QOM"
            lines = [f"Number of species = {len(self.ratios)}", f"Time step   = {DT}"]
            lines += [f"{label} = {ratio}" for ratio in self.ratios]
            for axis, length, count in zip("xyz", LENGTHS, self.cells, strict=True):
                lines += [f"{axis}-Length  = {length}", f"Number of cells ({axis})  = {count}"]
        (self.directory / "SimulationData.txt").write_text("\n".join(lines) + "\n")

    def _write_h5hut(self, cycle, arrays):
        with h5py.File(self.directory / f"{self.name}-Fields_{cycle:06}.h5", "w") as file:
            for name, values in arrays.items():
                file[f"Step#0/Block/{name}/0"] = values.T

    def _write_npz(self, cycle, arrays):
        planes = slice(1 if self.cells[2] == 1 else None)
        arrays = {name: np.ascontiguousarray(x.T[planes]) for name, x in arrays.items()}
        np.savez(self.directory / f"{self.name}-Fields_{cycle:06}.npz", **arrays)

    def _write_gpu(self, cycle, arrays):
        with h5py.File(self.directory / f"{self.name}_{cycle:05}.h5", "w") as file:
            for name, values in arrays.items():
                file[f"Fields/{name}"] = values * (4 * np.pi if name.startswith("rho") else 1)

    def _write_directories(self, cycle, arrays):
        for name, values in arrays.items():
            stem, _, index = name.partition("_")
            group, label = (
                ("Moments", f"{stem[0]}_species_{index}") if index else ("Fields", name[0])
            )
            directory = self.directory / f"{group}_{cycle:05}"
            directory.mkdir(exist_ok=True)
            with h5py.File(directory / f"{label}_{cycle:05}.h5", "a") as file:
                file[f"Moments/species_{index}/{stem}" if index else f"Fields/{name}"] = values

    def _write_shdf5(self, cycle, arrays):
        edges = [np.unique([0, n // 2, n]) for n in self.cells]
        for rank, position in enumerate(product(*(range(len(x) - 1) for x in edges))):
            block = tuple(slice(x[i], x[i + 1] + 1) for x, i in zip(edges, position, strict=True))
            with h5py.File(self.directory / f"proc{rank}.hdf", "a") as file:
                file.require_dataset("topology/cartesian_coord", 3, "i4", data=position)
                for name, values in arrays.items():
                    stem, _, index = name.partition("_")
                    group = f"moments/species_{index}/{stem}" if index else f"fields/{name}"
                    file[f"{group}/cycle_{cycle}"] = values[block]

    def _write_vtk(self, cycle, arrays):
        files = {x: [f"{x}{axis}" for axis in "xyz"] for x in "EB"}
        for index in range(len(self.ratios)):
            kind = "ei"[index % 2]
            files[f"J{kind}{index if index > 1 else ''}"] = [f"J{axis}_{index}" for axis in "xyz"]
            files[f"rho{kind}{index}"] = [f"rho_{index}"]
            for pair in ("xx", "xy", "xz", "yy", "yz", "zz"):
                files[f"P{pair.upper()}{kind}{index}"] = [f"P{pair}_{index}"]
        for label, names in files.items():
            values = np.stack([arrays[name][:-1, :-1, :-1].T for name in names], axis=-1)
            values *= 4 * np.pi if label.startswith("rho") else 1
            header = (
                "# vtk DataFile Version 2.0\niPIC3D\nBINARY\nDATASET STRUCTURED_POINTS\n"
                f"DIMENSIONS {' '.join(map(str, self.cells))}\nORIGIN 0 0 0\nSPACING 9 9 9\n"
                f"POINT_DATA {values[..., 0].size} \n"
            ) + (
                "VECTORS a float\n"
                if len(names) == 3
                else "SCALARS a float\nLOOKUP_TABLE default\n"
            )
            path = self.directory / f"{self.name}_{label}_{cycle}.vtk"
            path.write_bytes(header.encode() + values.astype(">f4").tobytes())
