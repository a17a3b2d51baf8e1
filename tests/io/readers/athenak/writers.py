"""Write AthenaK's .bin dumps, and the .athdf files that its converter makes of them."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import h5py
import numpy as np

GAMMA = 1.4
VARIABLES = {
    "w": ["dens", "velx", "vely", "velz", "eint"],
    "u": ["dens", "mom1", "mom2", "mom3", "ener"],
    "bcc": ["bcc1", "bcc2", "bcc3"],
}


@dataclass
class Writer:
    directory: Path
    cells: tuple = (8, 12, 1)
    block: tuple = (4, 6, 1)
    parameters: dict = field(default_factory=dict)
    is_magnetised: bool = True

    def draw_state(self, number):
        values = np.random.default_rng(number).uniform(0.5, 1, (8, *self.cells))
        return {
            "rho": values[0],
            "v": values[1:4],
            "p": values[4],
            "B": values[5:] * self.is_magnetised,
        }

    def compute_expected(self, number):
        shape = [count for count in self.cells if count > 1]
        return {k: x.reshape(*x.shape[:-3], *shape) for k, x in self.draw_state(number).items()}

    def compute_variables(self, variable, number):
        rho, v, p, B = self.draw_state(number).values()
        energy = p / (GAMMA - 1)
        total = energy + (rho * v**2 + B**2).sum(axis=0) / 2
        values = {"w": [rho, *v, energy], "u": [rho, *rho * v, total], "bcc": B}
        return {
            name: array
            for part in variable.split("_")[1:]
            for name, array in zip(VARIABLES[part], values[part], strict=True)
        }

    def format_parameters(self, variable, output):
        values = {"job/basename": "run", f"{'mhd' if self.is_magnetised else 'hydro'}/gamma": GAMMA}
        for axis, (count, size) in enumerate(zip(self.cells, self.block, strict=True), 1):
            values |= {f"mesh/nx{axis}": count, f"meshblock/nx{axis}": size}
            values |= {f"mesh/x{axis}min": -1.0, f"mesh/x{axis}max": count / 4 - 1}
            values[f"mesh/ix{axis}_bc"] = "periodic" if axis == 1 else "reflect"
        output = {"file_type": "bin", "variable": variable} | output
        values |= {f"output1/{key}": value for key, value in output.items()} | self.parameters
        blocks = {}
        for key, value in values.items():
            block, name = key.split("/")
            blocks.setdefault(block, [f"<{block}>"]).append(f"{name:<12} = {value}   # comment")
        return [*(line for lines in blocks.values() for line in lines), "<par_end>"]

    def list_blocks(self, variables, ghosts):
        """Return (location and level, values [variable, z, y, x]) of each block."""
        widths = [ghosts * (count > 1) for count in self.cells]
        values = np.pad(list(variables.values()), [(0, 0), *((x, x) for x in widths)])
        blocks = []
        for location in product(*map(range, np.floor_divide(self.cells, self.block))):
            index = [
                slice(i * n, (i + 1) * n + 2 * g)
                for i, n, g in zip(location, self.block, widths, strict=True)
            ]
            blocks.append(((*location, 0), values[:, *index].transpose(0, 3, 2, 1)))
        return blocks

    def write(
        self, variable="mhd_w_bcc", suffix="bin", count=2, ranks=1, ghosts=0, edit=list, **output
    ):
        for number in range(count):
            variables = self.compute_variables(variable, number)
            blocks = edit(self.list_blocks(variables, ghosts))
            lines = self.format_parameters(variable, output)
            for rank in range(ranks):
                directory = self.directory / "bin" / (f"rank_{rank:08}" if ranks > 1 else "")
                directory.mkdir(exist_ok=True, parents=True)
                path = directory / f"run.{output.get('id', variable)}.{number:05}.{suffix}"
                write_file = self._write_athdf if suffix == "athdf" else self._write_binary
                write_file(path, number, list(variables), lines, blocks[rank::ranks])
        return self.directory

    def _write_binary(self, path, number, names, lines, blocks):
        text = "\n".join(lines) + "\n"
        header = (
            "Athena binary output version=1.1\n  size of preheader=5\n"
            f"  time={number / 4:.16e}\n  cycle={10 * number}\n  size of location=8\n"
            f"  size of variable=4\n  number of variables={len(names)}\n"
            f"  variables:  {'  '.join(names)}  \n  header offset={len(text)}\n{text}"
        )
        with path.open("wb") as file:
            file.write(header.encode())
            for location, values in blocks:
                bounds = [x for size in values.shape[:0:-1] for x in (2, size + 1)]
                file.write(np.array([*bounds, *location], "<i4").tobytes() + bytes(48))
                file.write(values.astype("<f4").tobytes())

    def _write_athdf(self, path, number, names, lines, blocks):
        values = np.stack([values for _, values in blocks], axis=1).astype("<f4")
        with h5py.File(path, "w") as file:
            file.attrs.update(Header=lines, Time=number / 4, NumCycles=10 * number, MaxLevel=0)
            file.attrs.update(RootGridSize=self.cells, MeshBlockSize=self.block)
            file.attrs.update(
                Coordinates=np.bytes_("cartesian"), VariableNames=np.array(names, "S")
            )
            file.attrs["DatasetNames"] = np.array(["uov", "B"][: 1 + (len(names) > 5)], "S")
            for axis, count in enumerate(self.cells, 1):
                file.attrs[f"RootGridX{axis}"] = [-1.0, count / 4 - 1, 1.0]
            file["uov"], file["B"] = values[:5], values[5:]
            file["Levels"] = np.zeros(len(blocks), ">i4")
            file["LogicalLocations"] = np.array([location[:3] for location, _ in blocks], ">i8")
            file["x1f"] = [
                -1 + (x[0] * self.block[0] + np.arange(self.block[0] + 1)) / 4 for x, _ in blocks
            ]
