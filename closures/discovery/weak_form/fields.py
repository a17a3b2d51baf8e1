"""The input fields of weak-form discovery in one run or several. Does not import torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import hypot
from typing import Annotated

import numpy as np
from pydantic import Field

from closures.discovery.weak_form.support import find_usable_quantities, is_mhd_run
from closures.errors import InputError, ParameterError
from closures.io.run import Run, Snapshot
from closures.physics import mhd
from closures.runtime.validation import Count, NonNegative
from closures.sparse.samples import Chunk, Range, Samples

NoiseRatio = Annotated[NonNegative, Field(le=100)]
DrawCount = Annotated[Count, Field(le=10_000)]
# A field that varies by less than this fraction of its magnitude is constant: float32 rounding.
_CONSTANT_TOLERANCE = 3e-7


@dataclass(frozen=True)
class Variables:
    """What the libraries are built from, as plain values.

    `names` are the fields that vary, and `constants` the values of the others. `steady` fields
    differ between pooled runs but are constant within each. `rms_speed` is that of the fastest run.
    `coordinates` are among the `names`, as are the `static` fields, which have no time axis.
    """

    names: tuple[str, ...]
    axes: tuple[str, ...]
    constants: dict[str, float]
    steady: tuple[str, ...]
    is_mhd: bool
    rms_speed: float
    coordinates: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    is_relativistic: bool = False


@dataclass(frozen=True, eq=False)
class FieldSet:
    """The `samples` and `ranges` of each run, and the `variables` that all runs have."""

    samples: tuple[Samples, ...]
    ranges: tuple[dict[str, Range], ...]
    variables: Variables

    @classmethod
    def from_runs(
        cls,
        runs: Sequence[Run],
        quantities: Sequence[str] | None = None,
        t_max: float | None = None,
        coordinates: Sequence[str] = (),
    ) -> FieldSet:
        """Read the ranges of `quantities` up to `t_max`, and add `coordinates` as fields.

        `quantities` default to the MHD variables, or to all that a run of plain arrays has.
        """
        if len({run.grid.ndim for run in runs}) > 1:
            sizes = ", ".join(f"{run.source} is {run.grid.ndim}D" for run in runs)
            raise InputError(f"{sizes}. Pool only runs with the same number of dimensions.")
        is_mhd = not quantities and is_mhd_run(runs[0])
        usable = [find_usable_quantities(run, quantities) for run in runs]
        if any(set(names) != set(usable[0]) for names in usable):
            listed = "; ".join(
                f"{r.source}: {', '.join(n)}" for r, n in zip(runs, usable, strict=True)
            )
            raise InputError(f"The runs hold different fields ({listed}). Set data.quantities.")
        selected = [_select_times(run, usable[0], t_max) for run in runs]
        samples = [_open_samples(run, usable[0], is_mhd).with_cache(len(runs)) for run in selected]
        ranges = tuple(part.compute_ranges() for part in samples)
        variables = _classify_fields(ranges, samples[0].axes, is_mhd)
        if len(variables.names) == len(variables.steady):
            raise InputError(f"{runs[0].source}: every field is constant. Use a run that evolves.")
        metadata = runs[0].metadata
        # An isothermal gas has no energy equation.
        excluded = "E" if is_mhd and "sound_speed" in metadata else None
        names = tuple(name for name in variables.names if name != excluded)
        samples = [part.select(names) for part in samples]
        if coordinates := tuple(dict.fromkeys(coordinates)):
            _check_coordinates(coordinates, variables)
            samples = list(map(partial(_add_coordinates, coordinates), samples, selected))
        variables = replace(
            variables,
            names=(*names, *coordinates),
            coordinates=tuple(coordinates),
            static=tuple(name for name in metadata.get("static", ()) if name in names),
            is_relativistic=metadata.get("relativistic", False),
        )
        return cls(tuple(samples), ranges, variables)

    def with_noise(self, ratio: float, seed: Sequence[int]) -> FieldSet:
        """Add Gaussian noise to each field, of `ratio` times its root mean square in that run."""
        noisy, exact = [], (*self.variables.steady, *self.variables.coordinates)
        for index, (samples, ranges) in enumerate(zip(self.samples, self.ranges, strict=True)):
            sigmas = [0 if name in exact else ratio * ranges[name].rms for name in samples.names]
            noisy.append(samples.with_noise(sigmas, [*seed, index]).with_cache())
        return replace(self, samples=tuple(noisy)) if ratio else self


def _check_coordinates(coordinates: Sequence[str], variables: Variables) -> None:
    axes, listed = (*variables.axes, "t"), f"[{','.join(coordinates)}]"
    if variables.is_mhd:
        reason = "The MHD libraries have no coordinates. Name the fields in data.quantities."
        raise ParameterError.from_value("coordinates", listed, reason)
    if not {*coordinates} <= {*axes} - {*variables.names}:
        reason = f"Use axes of the run that are not also names of fields: {', '.join(axes)}."
        raise ParameterError.from_value("coordinates", listed, reason)


def _add_coordinates(coordinates: Sequence[str], samples: Samples, run: Run) -> Samples:
    origins = dict(zip(samples.axes, run.grid.origin, strict=True), t=run.times[0])
    return samples.with_coordinates({name: origins[name] for name in coordinates})


def _classify_fields(
    ranges: Sequence[dict[str, Range]], axes: tuple[str, ...], is_mhd: bool
) -> Variables:
    constants, steady = {}, []
    for name in ranges[0]:
        rounding = 1e-12 * max(_get_scale(name, run) for run in ranges) if is_mhd else 0.0
        spans = [run[name] for run in ranges]
        low, high = min(span.low for span in spans), max(span.high for span in spans)
        if _is_constant(low, high, rounding):
            constants[name] = (low + high) / 2 if max(-low, high) > rounding else 0.0
        elif all(_is_constant(span.low, span.high, rounding) for span in spans):
            steady.append(name)
    names = tuple(name for name in ranges[0] if name not in constants)
    speed = max(hypot(*(run[v].rms for v in mhd.VELOCITY if v in run)) for run in ranges)
    return Variables(names, axes, constants, tuple(steady), is_mhd, speed)


def _is_constant(low: float, high: float, rounding: float) -> bool:
    return high - low <= _CONSTANT_TOLERANCE * max(-low, high) + rounding


def _get_scale(name: str, ranges: dict[str, Range]) -> float:
    """Return the scale of a solver's rounding errors in a component that should be zero."""
    field = np.sqrt(ranges["E"].rms)
    if name in mhd.VELOCITY:
        return field / np.sqrt(ranges["rho"].rms or 1.0)
    return field if name in mhd.FIELD else 0.0


def _select_times(run: Run, quantities: Sequence[str], t_max: float | None) -> Run:
    indices = run.having(quantities)
    if t_max is not None and run.times[indices[0]] > t_max:
        start = f"{run.source} starts, at t = {run.times[indices[0]]:g}"
        raise ParameterError("t_max", f"={t_max} is before {start}. Raise it.")
    return run.select(indices if t_max is None else indices[run.times[indices] <= t_max])


def _open_samples(run: Run, quantities: Sequence[str], is_mhd: bool) -> Samples:
    grid, read = run.grid, partial(_read_chunk, run, quantities, is_mhd)
    names = mhd.VARIABLES if is_mhd else _list_components(run[0], quantities)
    return Samples(names, read, run.times, grid.shape, grid.spacing, grid.periodic, run.source)


def _read_chunk(run: Run, quantities: Sequence[str], is_mhd: bool, start: int, stop: int) -> Chunk:
    def read_snapshot(snapshot: Snapshot) -> np.ndarray:
        parts = [snapshot.get_finite(name) for name in quantities]
        parts = [part.astype(np.result_type(part, np.float32), copy=False) for part in parts]
        if is_mhd:
            rho, v, p, b = parts
            # Without gamma the gas is isothermal, and the energy serves only as a scale.
            gamma = 2.0 if "sound_speed" in run.metadata else run.metadata["gamma"]
            return mhd.compute_variables(rho, v, p, b, gamma)
        return np.concatenate([part.reshape(-1, *run.grid.shape) for part in parts])

    return np.stack([read_snapshot(run[index]) for index in range(start, stop)], axis=1)


def _list_components(snapshot: Snapshot, quantities: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        name + "".join(mhd.DIRECTIONS[i] for i in index)
        for name in quantities
        for index in np.ndindex(snapshot[name].shape[: -snapshot.run.grid.ndim])
    )
