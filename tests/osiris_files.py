"""Write small runs in the layout of OSIRIS."""

import h5py
import numpy as np

PAIRS = {"11": (0, 0), "22": (1, 1), "33": (2, 2), "12": (0, 1), "13": (0, 2), "23": (1, 2)}
DT, STEPS_PER_DUMP = 0.25, 40


class OsirisFiles:
    """`cells` and `box` are ordered x, y, z; moments sit `offset` cells into each cell."""

    def __init__(self, root, cells=(6, 10), box=(3.0, 10.0), offset=0.5, periodic=True):
        self.root, self.cells, self.box = root, np.array(cells), np.array(box)
        self.offset, self.periodic = offset, periodic
        # Further attributes of the SIMULATION group, and the travel of a moving window.
        self.attributes, self.displacement = {}, 0.0

    def get_offsets(self, name):
        axes, name = np.arange(len(self.cells)), name.removeprefix("part_").removeprefix("ext_")
        if name[0] not in "eb" or not name[1:].isdigit():
            return np.full(len(axes), self.offset)
        along = axes == int(name[1]) - 1
        return self.offset + 0.5 * (along if name[0] == "e" else ~along)

    def get_positions(self, name="charge"):
        lines = [
            (np.arange(count) + offset) * length / count - length / 2
            for count, offset, length in zip(
                self.cells, self.get_offsets(name), self.box, strict=True
            )
        ]
        return np.meshgrid(*lines, indexing="ij")

    def write(
        self, group, name, values, number=0, species="electrons", average=None, step=None, suffix=""
    ):
        """`values` is a number, an array on the full grid, or a function of x, y, z."""
        values = values(*self.get_positions(name)) if callable(values) else values
        values = np.broadcast_to(values, self.cells)
        label = name + suffix
        if average:
            label += "-savg"
            split = [n for count in self.cells for n in (count // average, average)]
            values = values.reshape(split).mean(axis=tuple(range(1, len(split), 2)))
        owner = [] if group == "FLD" else [species]
        directory = self.root.joinpath("MS", group, *owner, label)
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{'-'.join([label, *owner])}-{number:06d}.h5"
        step = number * STEPS_PER_DUMP if step is None else step
        with h5py.File(path, "w") as file:
            file[name] = values.T.astype("f4")
            for axis, edges in enumerate(
                np.outer(self.box / 2, [-1, 1]) + np.reshape(self.displacement, (-1, 1))
            ):
                file[f"AXIS/AXIS{axis + 1}"] = edges
            file.attrs.update(
                NAME=np.array([name.encode()], "S256"),
                TYPE=np.array([b"grid"]),
                TIME=[step * DT],
                ITER=np.array([step], "i4"),
                OFFSET_X=self.get_offsets(name),
                OFFSET_T=[0.0 if group == "FLD" or name == "charge" else -0.5],
            )
            self._write_simulation_group(file)
        return path

    def write_raw(self, positions, momenta, charges, number=0, species="electrons", step=None):
        """`charges` is the charge density that each particle gives to one cell."""
        directory = self.root / "MS" / "RAW" / species
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"RAW-{species}-{number:06d}.h5"
        step = number * STEPS_PER_DUMP if step is None else step
        with h5py.File(path, "w") as file:
            for stem, rows in (("x", positions), ("p", momenta)):
                for i, row in enumerate(rows, 1):
                    file[f"{stem}{i}"] = row
            file["q"] = np.broadcast_to(charges, momenta.shape[1])
            file.attrs.update(
                NAME=np.array([species.encode()]), TIME=[step * DT], ITER=np.array([step], "i4")
            )
            self._write_simulation_group(file)
        return path

    def _write_simulation_group(self, file):
        file.create_group("SIMULATION").attrs.update(
            DT=[DT],
            NX=self.cells.astype("i4"),
            XMIN=-self.box / 2,
            XMAX=self.box / 2,
            PERIODIC=np.full(len(self.cells), self.periodic, "i4"),
            INPUT_FILE=np.array([b"os-stdin"], "S1024"),
        )
        file["SIMULATION"].attrs.update(self.attributes)

    def write_plasma(self, number=0, species="electrons", sign=-1, average=None):
        """n = 2, v = (0.1, -0.2, 0.3), T_ij = ij / 1000, E = (1, 2, 3), B = (4, 5, 6)."""
        location = {"number": number, "species": species, "average": average}
        self.write("DENSITY", "charge", 2.0 * sign, **location)
        for i, speed in enumerate((0.1, -0.2, 0.3), 1):
            self.write("DENSITY", f"j{i}", 2.0 * sign * speed, **location)
            self.write("FLD", f"e{i}", i, **location)
            self.write("FLD", f"b{i}", i + 3, **location)
        for pair in PAIRS:
            self.write("UDIST", f"T{pair}", int(pair) / 1000, **location)
        return self
