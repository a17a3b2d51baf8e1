"""Write small openPMD series in SI, from values in plasma units."""

import h5py
import numpy as np
from scipy import constants

N0, DT = 4e20, 0.25
C, CHARGE, MASS = constants.c, constants.e, constants.m_e
WP = np.sqrt(N0 * CHARGE**2 / (constants.epsilon_0 * MASS))
# The SI value of one normalised unit, and the powers of length, mass, time and current.
KINDS = {
    "E": (MASS * C * WP / CHARGE, (1, 1, -3, -1)),
    "B": (MASS * WP / CHARGE, (0, 1, -2, -1)),
    "rho": (CHARGE * N0, (-3, 0, 1, 1)),
    "j": (CHARGE * N0 * C, (-2, 0, 0, 1)),
    "P": (N0 * MASS * C**2, (-1, 1, -2, 0)),
    None: (1.0, (0, 0, 0, 0)),
}
CELLS, BOX = {"x": 6, "y": 5, "z": 8}, {"x": 3.0, "y": 4.0, "z": 6.0}


class OpenPMDFiles:
    """`labels` are the axes as the writer indexes them. The box is centred on zero."""

    def __init__(self, directory, labels="zx", order="C", boundary="periodic", software="test"):
        self.directory, self.labels, self.order = directory, labels, order
        self.boundary, self.software = boundary, software
        # Further attributes of the root group, of each iteration and of its meshes.
        self.root_attributes, self.iteration_attributes, self.mesh_attributes = {}, {}, {}
        self.spacing = np.array([BOX[a] / CELLS[a] for a in labels])
        self.low = np.array([-BOX[a] / 2 for a in labels])
        directory.mkdir(parents=True, exist_ok=True)

    def get_path(self, step):
        return self.directory / f"dump_{step:04d}.h5"

    def write_mesh(self, name, values, kind=None, step=0, position=0.0, displacement=0.0):
        """`values` is a number or a function of the coordinates by name. `name` may end in /x."""
        position = np.broadcast_to(position, len(self.labels)).astype(float)
        lines = [
            low + (np.arange(CELLS[axis]) + at) * h
            for axis, low, at, h in zip(self.labels, self.low, position, self.spacing, strict=True)
        ]
        points = np.meshgrid(*lines, indexing="ij")
        values = (
            values(**dict(zip(self.labels, points, strict=True))) if callable(values) else values
        )
        values = np.broadcast_to(values, points[0].shape).astype(float)
        unit, dimension = KINDS[kind]
        with self._open(step) as file:
            meshes = file.require_group(f"data/{step}/meshes")
            file.attrs["meshesPath"] = np.bytes_("meshes/")
            if self.boundary:
                meshes.attrs["fieldBoundary"] = np.array([self.boundary] * 2 * len(lines), "S")
            meshes.attrs.update(self.mesh_attributes)
            meshes.pop(name, None)
            meshes[name] = 2 * (values.T if self.order == "F" else values)
            meshes[name].attrs.update(unitSI=unit / 2, position=position)
            meshes[name.split("/")[0]].attrs.update(
                axisLabels=np.array(list(self.labels), "S"),
                dataOrder=np.bytes_(self.order),
                geometry=np.bytes_("cartesian"),
                gridSpacing=self.spacing,
                gridGlobalOffset=self.low + displacement,
                gridUnitSI=C / WP,
                timeOffset=0.0,
                unitDimension=np.array([*dimension, 0, 0, 0], float),
            )
        return self

    def write_plasma(self, step=0, E=(1, 2, 3), B=(4, 5, 6), **location):
        """Uniform fields, and electrons of density 1."""
        for kind, field in (("E", E), ("B", B)):
            for axis, value in zip("xyz", field, strict=True):
                self.write_mesh(f"{kind}/{axis}", value, kind, step, **location)
        return self.write_mesh("rho_electrons", -1.0, "rho", step, **location)

    def write_particles(
        self, u, step=0, name="electrons", charge=-1, mass=1, density=1.0, lag=0.0, displacement=0.0
    ):
        """A uniform beam, with momenta per macroparticle and positions split as in PIConGPU."""
        lines = [
            ((np.arange(2 * CELLS[a]) + 0.5) / (2 * CELLS[a]) - 0.5) * BOX[a] for a in self.labels
        ]
        points = np.reshape(np.meshgrid(*lines), (len(lines), -1)) + displacement
        count = points.shape[1]
        weight = density * N0 * np.prod([BOX[a] * C / WP for a in self.labels]) / count
        records = {
            "weighting": (np.full(count, weight), 1.0),
            "charge": (np.full(count, float(charge)), CHARGE),
            "mass": (np.full(count, float(mass)), MASS),
        }
        for axis, line in zip(self.labels, points, strict=True):
            records[f"position/{axis}"] = (line % 1, C / WP)
            records[f"positionOffset/{axis}"] = ((line // 1).astype("i4"), C / WP)
        for axis, value in zip("xyz", u, strict=True):
            records[f"momentum/{axis}"] = (np.full(count, value * weight), mass * MASS * C)
        with self._open(step) as file:
            file.attrs["particlesPath"] = np.bytes_("particles/")
            group = file.require_group(f"data/{step}/particles/{name}")
            group.attrs["particleShape"] = 2.0
            for path, (values, unit) in records.items():
                group[path] = values
                group[path].attrs["unitSI"] = unit
                moving = path.startswith("momentum")
                group[path.split("/")[0]].attrs.update(
                    unitDimension=np.zeros(7),
                    timeOffset=-lag if moving else 0.0,
                    macroWeighted=np.uint32(moving),
                    weightingPower=1.0,
                )
        return self

    def _open(self, step):
        file = h5py.File(self.get_path(step), "a")
        texts = {
            "openPMD": "1.1.0",
            "basePath": "/data/%T/",
            "iterationEncoding": "fileBased",
            "iterationFormat": "dump_%04T",
            "software": self.software,
            **self.root_attributes,
        }
        file.attrs.update({key: np.bytes_(text) for key, text in texts.items()})
        file.attrs["openPMDextension"] = np.uint32(0)
        file.require_group(f"data/{step}").attrs.update(time=step * DT, dt=1.0, timeUnitSI=1 / WP)
        file[f"data/{step}"].attrs.update(self.iteration_attributes)
        return file
