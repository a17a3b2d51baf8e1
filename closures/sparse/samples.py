"""Named fields on one grid, read a few snapshots at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from jaxtyping import Float

from closures.errors import RegressionError

SPACE_AXES = ("x", "y", "z")
MAX_CELLS = 2**24
# One product over a chunk of this many values stays in the processor's cache.
_CHUNK_VALUES = 2**16
_MAX_CACHED_VALUES = 2**25

Chunk = Float[np.ndarray, "fields time *grid"]
ChunkReader = Callable[[int, int], Chunk]


@dataclass(frozen=True, eq=False)
class Samples:
    """`read(start, stop)` gives the fields at those snapshots, in the order of `names`."""

    names: tuple[str, ...]
    read: ChunkReader
    times: Float[np.ndarray, " time"]
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    periodic: tuple[bool, ...]
    source: str = "arrays"

    def __post_init__(self) -> None:
        if not 1 <= len(self.shape) <= len(SPACE_AXES):
            raise RegressionError(
                f"The fields have {len(self.shape)} space axes. Give time first, then 1 to 3."
            )
        if not len(self.shape) == len(self.spacing) == len(self.periodic):
            raise RegressionError(
                f"Give one spacing and one periodic flag for each of {len(self.shape)} space axes."
            )
        if not all(0 < h < np.inf for h in self.spacing):
            raise RegressionError(f"The spacing {self.spacing} is not valid. Give positive steps.")
        if not (np.isfinite(self.times).all() and (np.diff(self.times) > 0).all()):
            raise RegressionError("The times do not increase. Sort them and remove repeats.")
        if prod(self.shape) > MAX_CELLS:
            raise RegressionError(
                f"{self.source} has {prod(self.shape):,} cells, and the limit is {MAX_CELLS:,}. "
                "Crop it or keep every second point."
            )

    @classmethod
    def from_arrays(
        cls,
        fields: Mapping[str, np.ndarray],
        times: float | Sequence[float] | np.ndarray,
        spacing: float | Sequence[float],
        periodic: bool | Sequence[bool] = False,
    ) -> Samples:
        """Wrap fields of shape [time, *grid], or [*grid] if they are static.

        `times` has one entry per snapshot, or is their even step.
        """
        fields = dict(part for item in fields.items() for part in _split_complex(*item))
        full_shape = max((values.shape for values in fields.values()), key=len, default=())
        arrays = [
            np.broadcast_to(values, full_shape) if values.shape == full_shape[1:] else values
            for values in fields.values()
        ]
        shapes = {values.shape for values in arrays}
        if len(shapes) != 1 or () in shapes:
            raise RegressionError(
                f"The fields have the shapes {sorted(shapes)}. Give each as [time, *grid]."
            )
        count, *shape = shapes.pop()
        time_values = np.arange(count) * times if np.ndim(times) == 0 else np.ravel(times)
        if len(time_values) != count:
            raise RegressionError(
                f"{len(time_values)} times do not fit {count} snapshots. Put the time axis first."
            )

        def expand(value: Any, kind: type) -> tuple:
            listed = np.ravel(value).tolist()
            return tuple(map(kind, listed * len(shape) if np.ndim(value) == 0 else listed))

        steps, wraps = expand(spacing, float), expand(periodic, bool)
        read = partial(_read_arrays, dict(zip(fields, arrays, strict=True)))
        return cls(tuple(fields), read, time_values.astype(float), tuple(shape), steps, wraps)

    @property
    def axes(self) -> tuple[str, ...]:
        return SPACE_AXES[: len(self.shape)]

    def iter_chunks(self) -> Iterator[tuple[int, Chunk]]:
        """All snapshots in order, as (index of the first, fields)."""
        size = max(1, _CHUNK_VALUES // prod(self.shape))
        for start in range(0, len(self.times), size):
            yield start, self.read(start, min(start + size, len(self.times)))

    def with_cache(self, run_count: int = 1) -> Samples:
        """Keep the chunks in memory, if `run_count` runs of this size are small enough."""
        values = run_count * len(self.names) * len(self.times) * prod(self.shape)
        return replace(self, read=_ChunkCache(self.read)) if values <= _MAX_CACHED_VALUES else self

    def select(self, names: Sequence[str]) -> Samples:
        rows = [self.names.index(name) for name in names]
        return replace(self, names=tuple(names), read=partial(_read_rows, self.read, rows))

    def with_coordinates(self, origins: Mapping[str, float]) -> Samples:
        """Append the coordinates that `origins` names as fields. It gives their first values.

        A coordinate jumps at a periodic edge, so its axis no longer counts as periodic.
        """
        lines = {"t": self.times - self.times[0]}
        lines |= {
            a: h * np.arange(n) for a, h, n in zip(self.axes, self.spacing, self.shape, strict=True)
        }
        grids = dict(zip(lines, np.ix_(*lines.values()), strict=True))
        values = [grids[name] + origin for name, origin in origins.items()]
        read = partial(_read_with_coordinates, self.read, values)
        periodic = tuple(
            p and a not in origins for a, p in zip(self.axes, self.periodic, strict=True)
        )
        return replace(self, names=(*self.names, *origins), read=read, periodic=periodic)

    def with_noise(self, sigmas: Sequence[float], seed: Sequence[int]) -> Samples:
        """Add Gaussian noise of standard deviation `sigmas[i]` to field i, equal on every pass."""
        read = partial(_read_with_noise, self.read, sigmas, seed)
        return replace(self, read=read) if any(sigmas) else self

    def compute_ranges(self) -> dict[str, Range]:
        low, high, square = [], [], []
        for _, chunk in self.iter_chunks():
            flat = chunk.reshape(len(chunk), -1)
            low.append(flat.min(axis=1))
            high.append(flat.max(axis=1))
            square.append(np.einsum("fp,fp->f", flat, flat, dtype=float))
        rms = np.sqrt(np.sum(square, axis=0) / (len(self.times) * prod(self.shape)))
        columns = np.array([np.min(low, axis=0), np.max(high, axis=0), rms]).T.tolist()
        return {name: Range(*values) for name, values in zip(self.names, columns, strict=True)}


@dataclass(frozen=True)
class Range:
    """A field's extremes and root mean square over all space and time."""

    low: float
    high: float
    rms: float


@dataclass
class _ChunkCache:
    read: ChunkReader
    chunks: dict[tuple[int, int], Chunk] = field(default_factory=dict)

    def __call__(self, start: int, stop: int) -> Chunk:
        if (start, stop) not in self.chunks:
            self.chunks[start, stop] = self.read(start, stop)
        return self.chunks[start, stop]

    def __reduce__(self) -> tuple:
        return _ChunkCache, (self.read,)


def _read_arrays(arrays: Mapping[str, np.ndarray], start: int, stop: int) -> Chunk:
    return np.stack(
        [_convert_to_float(name, values[start:stop]) for name, values in arrays.items()]
    )


def _read_rows(read: ChunkReader, rows: list[int], start: int, stop: int) -> Chunk:
    return read(start, stop)[rows]


def _read_with_coordinates(
    read: ChunkReader, lines: Sequence[np.ndarray], start: int, stop: int
) -> Chunk:
    chunk = read(start, stop)
    parts = (line[start:stop] if len(line) > 1 else line for line in lines)
    return np.array([*chunk, *(np.broadcast_to(part, chunk.shape[1:]) for part in parts)])


def _read_with_noise(
    read: ChunkReader, sigmas: Sequence[float], seed: Sequence[int], start: int, stop: int
) -> Chunk:
    clean = read(start, stop)
    rng = np.random.Generator(np.random.SFC64([*seed, start]))
    noisy = rng.standard_normal(clean.shape, np.float32).astype(clean.dtype, copy=False)
    for values, sigma in zip(noisy, sigmas, strict=True):
        values *= sigma
    noisy += clean
    return noisy


def _split_complex(name: str, array: Any) -> list[tuple[str, np.ndarray]]:
    values = np.asarray(array)
    # Spectral solvers leave imaginary parts many orders below the real ones.
    if np.iscomplexobj(values) and np.abs(values.imag).max() > 1e-5 * np.abs(values.real).max():
        return [(f"{name}_re", values.real), (f"{name}_im", values.imag)]
    return [(name, values.real)]


def _convert_to_float(name: str, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise RegressionError(f"{name} holds NaN or infinite values. Repair or crop the data.")
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)
