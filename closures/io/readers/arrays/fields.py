"""Read arrays one snapshot at a time, and assemble the components of each quantity."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Literal

import numpy as np

from closures.errors import InputError
from closures.io.readers.arrays.axes import Axes
from closures.io.readers.arrays.inventory import COMPONENT, TIME
from closures.io.readers.arrays.quantities import Parts, list_components
from closures.io.readers.frame import Frame
from closures.io.run import AXES

# Where time is not the slowest index, one snapshot costs as much to read as this many values.
_SLAB_SIZE = 1 << 22
_SAMPLE_SIZE, _MAX_SAMPLE_COUNT = 1 << 14, 17
# Spectral codes leave a rounding error in the imaginary part of a real field.
_IMAGINARY_TOLERANCE = 1e-4


class Field:
    """One array, indexed by time. Components come first, then the spatial axes of the run.

    Along a spatial axis that the array lacks, the result has length 1.
    """

    def __init__(self, axes: Axes, name: str, component_count: int = 3) -> None:
        self.inventory, self.name = axes.inventory, name
        self.shape = self.inventory[name].shape
        self.labels = axes.require_labelling(name, component_count)
        self.sizes = {label: self.shape[k] for k, label in self.labels.items()}
        labels = list(self.labels.values())
        self.rank = labels.count(COMPONENT)
        self.is_static = TIME not in labels and TIME in axes.labels
        self.is_complete = set(axes.labels) <= set(labels)
        self._order = sorted(range(len(labels)), key=lambda k: "tixyz".index(labels[k]))
        self._snapshot_shape = (component_count,) * self.rank + tuple(
            self.sizes.get(label, 1) for label in AXES if label in axes.axes
        )
        self._snapshot_size = max(prod(self._snapshot_shape), 1)
        slab_length = max(_SLAB_SIZE // self._snapshot_size, 1)
        self._slab_length = 1 if labels[0] == TIME else slab_length
        # None marks the time axis.
        parts: dict[str | None, int | None] = {None: 0, TIME: None}
        self._index = [parts.get(self.labels.get(k), slice(None)) for k in range(len(self.shape))]
        self._get_slab = lru_cache(maxsize=1)(self._read_slab)

    def __getitem__(self, index: int) -> np.ndarray:
        """Return a new array."""
        if self._slab_length == 1:
            return self._read_slab(index)[0]
        slab, offset = divmod(index if TIME in self.sizes else 0, self._slab_length)
        return self._get_slab(slab)[offset].copy()

    def sample_lines(self, label: str) -> np.ndarray:
        """Return a bounded number of lines along the axis `label`, which comes first.

        They are spread over the other axes, and include the last time.
        """
        time_count = min(_SAMPLE_SIZE // self._snapshot_size + 2, _MAX_SAMPLE_COUNT)
        index: list[slice] = []
        for k, size in enumerate(self.shape):
            count = time_count if self.labels.get(k) == TIME else _MAX_SAMPLE_COUNT
            step = 1 if self.labels.get(k) == label else max(-(-(size - 1) // (count - 1)), 1)
            index.append(slice((size - 1) % step, None, step))
        axis = next(k for k in self.labels if self.labels[k] == label)
        return np.moveaxis(self.inventory.read(self.name, tuple(index)), axis, 0)

    def is_complex(self) -> bool:
        labels = [x for x in self.sizes if x in AXES] or self.sizes
        may_be_complex = self.inventory[self.name].may_be_complex
        return may_be_complex and any(_has_imaginary_part(self.sample_lines(x)) for x in labels)

    def _read_slab(self, number: int) -> np.ndarray:
        times = slice(number * self._slab_length, (number + 1) * self._slab_length)
        index = tuple([times if part is None else part for part in self._index])
        values = self.inventory.read(self.name, index).transpose(self._order)
        return np.ascontiguousarray(values).reshape(-1, *self._snapshot_shape)


@dataclass(frozen=True)
class Quantity:
    """A tensor of `rank` from `parts`. `part` selects one half of a complex array."""

    parts: Parts
    fields: Mapping[str, Field]
    rank: int
    part: Literal["real", "imag"] | None = None

    def read(self, index: int, frame: Frame, shape: tuple[int, ...]) -> np.ndarray:
        """Return the snapshot `index` on a grid of `shape`, rotated into `frame`."""
        if isinstance(self.parts, str) and not (self.rank and frame.metadata):
            return self._read_field(self.parts, index, shape)
        components, values = list_components(self.rank), []
        if isinstance(self.parts, str):
            stacked = self._read_field(self.parts, index, shape).reshape(-1, *shape)
        for sign, indices in map(frame.get_file_component, components):
            key = tuple(sorted(indices)) if self.rank == 3 else indices
            if isinstance(self.parts, str):
                values.append(sign * stacked[components.index(key)])
            elif name := self.parts[key]:
                values.append(sign * self._read_field(name, index, shape))
            else:
                values.append(np.zeros(shape, np.float32))
        return np.stack(values).reshape(*((10,) if self.rank == 3 else (3,) * self.rank), *shape)

    def _read_field(self, name: str, index: int, shape: tuple[int, ...]) -> np.ndarray:
        field = self.fields[name]
        values = field[index]
        if self.part is None and _has_imaginary_part(values):
            raise InputError(
                f"{field.inventory.source}: {name} is complex at snapshot {index}. Save its real "
                "and imaginary parts as two arrays."
            )
        values = values.imag if self.part == "imag" else values.real
        if field.is_complete:
            return values
        return np.broadcast_to(values, values.shape[: field.rank] + shape).copy()


def build_quantities(
    axes: Axes, parts: Mapping[str, Parts], standard_ranks: Mapping[str, int]
) -> dict[str, Quantity]:
    """Return each quantity of `parts`. A complex u that is not standard gives u_re and u_im."""
    quantities: dict[str, Quantity] = {}
    for name, entry in parts.items():
        rank = standard_ranks.get(name)
        if isinstance(entry, str):
            fields = {entry: Field(axes, entry, 10 if rank == 3 else 3)}
            rank = fields[entry].rank if rank is None else rank
            expected_rank = 1 if rank == 3 else rank
        else:
            fields = {key: Field(axes, key) for key in entry.values() if key}
            rank, expected_rank = len(next(iter(entry))), 0
        for field in (field for field in fields.values() if field.rank != expected_rank):
            raise InputError(
                f"{axes.inventory.source}: {field.name} has {field.rank} component axes, and "
                f"{name} needs it to have {expected_rank}. Check data.names; a name such as v% "
                "stands for vx, vy and vz."
            )
        quantity = Quantity(entry, fields, rank)
        halves = {f"{name}_re": replace(quantity, part="real")}
        halves[f"{name}_im"] = replace(quantity, part="imag")
        can_split = name not in standard_ranks and parts.keys().isdisjoint(halves)
        is_complex = can_split and any(field.is_complex() for field in fields.values())
        quantities |= halves if is_complex else {name: quantity}
    return quantities


def _has_imaginary_part(values: np.ndarray) -> bool:
    if values.dtype.kind != "c":
        return False
    imaginary, real = (np.fmax.reduce(abs(x), axis=None) for x in (values.imag, values.real))
    return bool(imaginary > _IMAGINARY_TOLERANCE * real)
