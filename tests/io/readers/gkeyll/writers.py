"""Write the frames of Gkeyll's Moments app, from quantities in plasma units."""

import struct
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path

import msgpack
import numpy as np

from tests.io.readers.raw_moments.particles import Particles

SPECIES = {"elc": (-1, 1), "ion": (2, 25)}
DECK = """
local Moments = G0.Moments
local Equation = G0.Moments.Eq.{equation}
--[[ me = 7 ]]
e, me = {e!r}, {mass!r} -- mass = 3
app = Moments.App.new {{
  tEnd = 8.0, nFrame = 4, periodicDirs = {{ 1 }}, {app}
  elc = Moments.Species.new {{
    charge = -e, mass = me, equation = Equation.new {{ gasGamma = 5.0 / 3.0, vThermal = 0.5 }},
    init = function (t, xn) if t > 0 then me = 9 end return 1.0, 0.0 end, {species}
  }},
  ion = Moments.Species.new {{ charge = 2 * e, mass = me * 5^2, equation = Equation.new {{}} }},
  field = Moments.Field.new {{ epsilon0 = {epsilon0!r}, mu0 = {mu0!r}, {field} }},
}}
app:run()
"""


def write_frame(path, values, lengths, metadata, range_count=1):
    """`values` is [components, *cells]. A `range_count` of 0 gives file type 1."""
    values = np.ascontiguousarray(np.moveaxis(values, 0, -1), "<f8")
    *cells, component_count = values.shape
    ndim, packed = len(cells), msgpack.packb(metadata) if metadata else b""
    data = struct.pack("<5s3Q", b"gkyl0", 1, 3 if range_count else 1, len(packed)) + packed
    numbers = 2, ndim, *cells, *[0] * ndim, *lengths, 8 * component_count, np.prod(cells)
    data += struct.pack(f"<{2 + ndim}Q{2 * ndim}d2Q", *numbers)
    data += struct.pack("<Q", range_count) if range_count else values.tobytes()
    for index in np.array_split(np.arange(cells[-1]), range_count) if range_count else ():
        part = values[..., index[0] : index[-1] + 1, :]
        corners = *[1] * (ndim - 1), index[0] + 1, *cells[:-1], index[-1] + 1
        data += struct.pack(f"<{2 * ndim + 1}Q", *corners, part[..., 0].size) + part.tobytes()
    path.write_bytes(data)


@dataclass
class Writer:
    """The fields after `equation` are the constants of the input file's units."""

    directory: Path
    cells: tuple = (6, 4)
    equation: str = "TenMoment"
    e: float = 3.0
    mass: float = 0.04
    epsilon0: float = 0.5
    mu0: float = 0.125
    n0: float = 1.0
    name: str = "gem"

    def __post_init__(self):
        self.directory.mkdir(exist_ok=True, parents=True)
        self.c = (self.epsilon0 * self.mu0) ** -0.5
        self.frequency = (self.n0 * self.e**2 / (self.epsilon0 * self.mass)) ** 0.5

    def draw_particles(self, name, frame):
        return Particles.draw(self.cells, SPECIES[name][1], seed=10 * frame + (name == "ion"))

    def draw_fields(self, frame):
        return np.random.default_rng(frame).normal(size=(6, *self.cells))

    def compute_expected(self, name, frame):
        expected = self.draw_particles(name, frame).compute_central_moments()
        if self.equation == "Euler":
            expected["P"] = np.multiply.outer(np.eye(3), np.trace(expected["P"]) / 3)
        del expected["q"]
        return expected | dict(zip("EB", np.split(self.draw_fields(frame), 2), strict=True))

    def write_deck(self, app="", species="", field=""):
        text = DECK.format(app=app, species=species, field=field, **vars(self))
        (self.directory / f"{self.name}.lua").write_text(text)
        return self.directory

    def write_series(self, series, frame, values, range_count=1, metadata=None):
        """Cells are half a skin depth wide, and frames are 10 / wp apart."""
        lengths = np.multiply(self.cells, 0.5 * self.c / self.frequency)
        metadata = {"time": 10 * frame / self.frequency} if metadata is None else metadata
        path = self.directory / f"{self.name}-{series}_{frame}.gkyl"
        write_frame(path, values, lengths, metadata, range_count)

    def scale_fields(self, fields):
        magnetic = self.mass * self.frequency / self.e
        return magnetic * np.concatenate([self.c * fields[:3], fields[3:]])

    def compute_state(self, name, frame):
        particles = self.draw_particles(name, frame)
        w = self.c * particles.u
        second = {
            "TenMoment": [w[a] * w[b] for a, b in combinations_with_replacement(range(3), 2)],
            "Euler": [(w**2).sum(axis=0) / 2],
        }.get(self.equation, [])
        moments = [particles.integrate(x) for x in (1.0, *w, *second)]
        return self.n0 * self.mass * particles.mass * np.array(moments)

    def write(self, frames=(0, 1), **options):
        for frame in frames:
            for name in SPECIES:
                self.write_series(name, frame, self.compute_state(name, frame), **options)
            fields = [*self.scale_fields(self.draw_fields(frame)), *np.ones((2, *self.cells))]
            self.write_series("field", frame, fields, **options)
        return self.write_deck()
