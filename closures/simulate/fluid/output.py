"""Write the frames of a fluid run to a store."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import torch

from closures.io.run import FIELDS, Run, Species
from closures.io.store.layout import Series, Variable
from closures.io.store.writer import StoreWriter
from closures.physics.tensors import UNPACKED
from closures.simulate.fluid.moments import MomentSystem
from closures.simulate.fluid.state import FluidFields

FluidFrame = dict[str, np.ndarray]
"""n [species, x, y], v [species, 3, x, y], P [species, 3, 3, x, y], and E and B [3, x, y]."""

_COMPONENTS = {"n": (), "v": (3,), "P": (3, 3), "E": (3,), "B": (3,)}


def create_frame(system: MomentSystem, fields: FluidFields, shape: Sequence[int]) -> FluidFrame:
    """Interpolate `fields` to a grid of `shape`, as float32 arrays."""
    frame = {name: system.grid.resample(fields[name], shape) for name in ("n", "v", "E", "B")}
    P = system.export_pressure(fields, shape)
    frame["P"] = P[torch.tensor(UNPACKED, device=P.device)]
    frame |= {name: frame[name].movedim(-3, 0) for name in ("v", "P")}
    return {name: values.float().numpy(force=True) for name, values in frame.items()}


class FrameSpool:
    """Holds frames on disk until their number is known, since a store is laid out in advance."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.frame_count = file, 0

    @classmethod
    @contextmanager
    def open_in(cls, directory: Path) -> Iterator[Self]:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as file:
            yield cls(file)

    def append(self, frame: FluidFrame) -> None:
        for name in _COMPONENTS:
            np.save(self.file, frame[name])
        self.frame_count += 1

    def write_store(
        self,
        path: Path,
        run: Run,
        species: Sequence[Species],
        metadata: Mapping[str, Any],
        overwrite: bool,
    ) -> None:
        """Write the frames with the grid, the units and the first times of `run`."""
        variables = {
            name: [Variable(name, shape)]
            if name in FIELDS
            else [Variable(name, shape, s.name) for s in species]
            for name, shape in _COMPONENTS.items()
        }
        series = Series(run.grid, self.frame_count, [v for x in variables.values() for v in x])
        self.file.seek(0)
        with StoreWriter(
            path,
            {None: series},
            units=run.units,
            species=species,
            metadata=metadata,
            overwrite=overwrite,
            keep_partial=False,
        ) as writer:
            for index in range(self.frame_count):
                values = {}
                for name, group in variables.items():
                    array = np.load(self.file)
                    parts = [array] if name in FIELDS else array
                    values.update({v.name: part for v, part in zip(group, parts, strict=True)})
                writer.write(index, run.times[index], run.steps[index], values)
            writer.finish()
