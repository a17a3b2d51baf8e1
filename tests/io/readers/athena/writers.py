"""Write small runs in Athena++'s three formats, from fields that are known everywhere."""

from dataclasses import dataclass
from itertools import product

import h5py
import numpy as np

GAMMA = 1.4
LOWER = np.array([-0.5, 1.0, -2.0])
UPPER = np.array([0.7, 3.0, -1.0])


def compute_state(x, y, z, time):
    """Every component differs, and depends on every axis in its own way."""
    ramp = np.sin(2 * x + time) + 0.3 * y + 0.1 * z
    return {
        "rho": 3 + ramp,
        "v": np.stack([0.1 * ramp, 1 - 0.2 * ramp, 0.3 * ramp - 1]),
        "p": 5 - ramp,
        "B": np.stack([1 + 0.4 * ramp, -0.5 * ramp, 0.6 - 0.1 * ramp]),
    }


def compute_expected(shape, time):
    axes = [
        low + (high - low) * (np.arange(n) + 0.5) / n
        for low, high, n in zip(LOWER, UPPER, [*shape, 1, 1], strict=False)
    ]
    fields = compute_state(*np.meshgrid(*axes, indexing="ij"), time)
    return {name: values.reshape(*values.shape[:-3], *shape) for name, values in fields.items()}


@dataclass
class Writer:
    directory: object
    root: tuple = (12, 8, 1)
    block: tuple = (6, 4, 1)
    ghosts: int = 0
    conserved: bool = False
    omit: tuple = ()
    dtype: str = "f4"
    problem: str = "Run"
    stream: str = "out1"
    stretch: float = 1.0

    def __post_init__(self):
        self.active = np.array(self.root) > 1
        self.directory.mkdir(parents=True, exist_ok=True)

    def write_series(self, suffix, times=(0.0, 0.11, 0.2)):
        for number, time in enumerate(times):
            self.write_dump(suffix, number, time)
        return self.directory

    def write_dump(self, suffix, number, time, refined=()):
        """`refined` lists the root blocks that are split."""
        keys = []
        for location in product(*map(range, np.array(self.root) // self.block)):
            if location in refined:
                children = product(*(range(1 + on) for on in self.active))
                keys += [(1, 2 * np.array(location) + child) for child in children]
            else:
                keys.append((0, np.array(location)))
        blocks = [self._compute_block(level, location, time) for level, location in keys]
        name = f"{self.stream}.{number:05d}.{suffix}"
        cycle = round(100 * time)
        if suffix == "athdf":
            return self._write_athdf(
                self.directory / f"{self.problem}.{name}", keys, blocks, time, cycle
            )
        kind = "cons" if self.conserved else "prim"
        title = f"# Athena++ data at time={time:e}  cycle={cycle}  variables={kind} \n"
        for index, (faces, variables) in enumerate(blocks):
            path = self.directory / f"{self.problem}.block{index}.{name}"
            getattr(self, f"_write_{suffix}")(path, title, faces, variables)
        return path

    def write_athinput(self, name="athinput", gamma=GAMMA, bc=("periodic", "outflow", "periodic")):
        mesh = "".join(
            f"nx{axis} = {n}\nix{axis}_bc = {kind}  # inner\nox{axis}_bc = {kind}\n"
            for axis, n, kind in zip("123", self.root, bc, strict=True)
        )
        path = self.directory / name
        path.write_text(
            f"<job>\nproblem_id = {self.problem}\n\n<mesh>\n{mesh}\n<meshblock>\nnx1 = 2\n"
            f"<hydro>\ngamma = {gamma} # = Cp/Cv\n<problem>\ngamma = 7\n"
        )
        return path

    def _compute_block(self, level, location, time):
        faces = []
        for axis, on in enumerate(self.active):
            size, pad = self.block[axis], self.ghosts * on
            fraction = (location[axis] * size + np.arange(-pad, size + pad + 1)) / self.root[axis]
            fraction = (fraction / 2 ** (level * on)) ** self.stretch
            faces.append(LOWER[axis] + (UPPER[axis] - LOWER[axis]) * fraction)
        z, y, x = np.meshgrid(*map(_compute_centres, faces[::-1]), indexing="ij")
        rho, v, p, field = compute_state(x, y, z, time).values()
        if self.conserved:
            energy = p / (GAMMA - 1) + rho * (v**2).sum(0) / 2
            energy += 0 if "Bcc" in self.omit else (field**2).sum(0) / 2
            variables = {"dens": rho, "Etot": energy, "mom": rho * v, "Bcc": field}
        else:
            variables = {"rho": rho, "press": p, "vel": v, "Bcc": field}
        return faces, {name: data for name, data in variables.items() if name not in self.omit}

    def _write_athdf(self, path, keys, blocks, time, cycle):
        flat = [_split_components(variables) for _, variables in blocks]
        names = list(flat[0])
        datasets = {
            "cons" if self.conserved else "prim": [n for n in names if not n.startswith("Bcc")],
            "B": [n for n in names if n.startswith("Bcc")],
        }
        datasets = {name: members for name, members in datasets.items() if members}
        with h5py.File(path, "w") as file:
            attrs = file.attrs
            attrs["Coordinates"] = np.bytes_("cartesian")
            attrs["DatasetNames"] = np.array(list(datasets), "S21")
            attrs["VariableNames"] = np.array(names, "S21")
            attrs["NumVariables"] = np.array([len(v) for v in datasets.values()], ">i4")
            attrs["MaxLevel"] = np.int32(max(level for level, _ in keys))
            attrs["NumCycles"] = np.int32(cycle)
            attrs["NumMeshBlocks"] = np.int32(len(blocks))
            attrs["Time"] = np.array(time, self.dtype)
            attrs["RootGridSize"] = np.array(self.root, ">i4")
            attrs["MeshBlockSize"] = (self.block + 2 * self.ghosts * self.active).astype(">i4")
            file["Levels"] = np.array([level for level, _ in keys], ">i4")
            file["LogicalLocations"] = np.array([location for _, location in keys], ">i8")
            for axis in range(3):
                limits = [LOWER[axis], UPPER[axis], self.stretch]
                attrs[f"RootGridX{axis + 1}"] = np.array(limits, self.dtype)
                file[f"x{axis + 1}f"] = np.array([f[axis] for f, _ in blocks], self.dtype)
                file[f"x{axis + 1}v"] = np.array(
                    [_compute_centres(f[axis]) for f, _ in blocks], self.dtype
                )
            for name, members in datasets.items():
                file[name] = np.array([[b[member] for b in flat] for member in members], self.dtype)
        return path

    def _write_vtk(self, path, title, faces, variables):
        points = [f if len(f) > 2 else _compute_centres(f) for f in faces]
        text = f"# vtk DataFile Version 2.0\n{title}BINARY\nDATASET RECTILINEAR_GRID\n"
        data = f"{text}DIMENSIONS {' '.join(str(len(p)) for p in points)}".encode()
        for axis, values in zip("XYZ", points, strict=True):
            data += f"\n{axis}_COORDINATES {len(values)} float\n".encode()
            data += values.astype(">f4").tobytes()
        data += f"\nCELL_DATA {np.prod([len(f) - 1 for f in faces])}".encode()
        for name, values in variables.items():
            if values.ndim == 3:
                data += f"\nSCALARS {name} float\nLOOKUP_TABLE default\n".encode()
            else:
                data += f"\nVECTORS {name} float\n".encode()
                values = np.moveaxis(values, 0, -1)
            data += values.astype(">f4").tobytes()
        path.write_bytes(data)

    def _write_tab(self, path, title, faces, variables):
        columns = _split_components(variables)
        axes = [axis for axis in range(3) if len(faces[axis]) > 2]
        head = "".join(f" {'ijk'[axis]}       x{axis + 1}v     " for axis in axes)
        lines = [f"{title}#{head}" + "".join(f"    {name}      " for name in columns)]
        for cell in np.ndindex(*(len(f) - 1 for f in faces[::-1])):
            entry = " ".join(
                f"{cell[2 - a] + (0 if self.ghosts else 2):04d} "
                f"{_compute_centres(faces[a])[cell[2 - a]]:12.5e}"
                for a in axes
            )
            lines.append(entry + "".join(f" {values[cell]:12.5e}" for values in columns.values()))
        path.write_text("\n".join(lines) + "\n")


def _compute_centres(faces):
    return (faces[:-1] + faces[1:]) / 2


def _split_components(variables):
    flat = {}
    for name, values in variables.items():
        parts = (
            {name: values} if values.ndim == 3 else {f"{name}{i + 1}": values[i] for i in range(3)}
        )
        flat |= parts
    return flat
