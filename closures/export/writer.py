"""Export a closure to a file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from closures.data.compatibility import find_reference_state
from closures.data.provenance import read_records
from closures.data.reference import ReferenceOverrides
from closures.data.sources import open_with_records
from closures.errors import InputError, ParameterError
from closures.export import graph, source, symbolic
from closures.export.convention import AxisChoice, Convention, RunDescription, UnitChoice
from closures.io.run import Grid
from closures.models.base import BaseClosure
from closures.runtime.files import open_output_file
from closures.runtime.resources import require_memory
from closures.runtime.validation import Count, Positive, validate_arguments, validated_dataclass
from closures.training.loading import LoadedCheckpoint

Format = Literal["torch", "onnx", "c", "fortran", "latex", "sympy"]
SUFFIXES: dict[Format, str] = {
    "torch": ".pt2",
    "onnx": ".onnx",
    "c": ".c",
    "fortran": ".f90",
    "latex": ".tex",
    "sympy": ".py",
}
_AXIS_COUNT = Field(min_length=1, max_length=3)
# The example inputs of the tracing and their copies in double precision.
_BYTES_PER_CELL = 200


@validated_dataclass
class GridOverrides:
    """One value per axis, in place of the run's. `spacing` is in the export's unit of length."""

    shape: Annotated[list[Annotated[Count, Field(le=1_000_000)]], _AXIS_COUNT] | None = None
    spacing: Annotated[list[Positive], _AXIS_COUNT] | None = None
    periodic: Annotated[list[bool], _AXIS_COUNT] | None = None

    def apply(self, convention: Convention) -> Grid:
        """Return the grid of the export, in its units."""
        grid = convention.run.grid or Grid((), (), (), ())
        spacing = tuple(size * convention.factors["length"] for size in grid.spacing)
        given = {key: values for key, values in asdict(self).items() if values is not None}
        grid = replace(replace(grid, spacing=spacing), **given)
        for key in asdict(self):
            if not grid.ndim or len(values := getattr(grid, key)) != grid.ndim:
                values = list(getattr(grid, key))
                reason = f"Give one value for each axis of grid.shape={list(grid.shape)}."
                raise ParameterError.from_value(f"grid.{key}", values, reason)
        subject = f"The export for grid.shape={list(grid.shape)}"
        require_memory(subject, _BYTES_PER_CELL * prod(grid.shape), "Give a smaller grid.")
        return grid


@validate_arguments
def export_closure(
    ckpt: Any,
    out: Path | None = None,
    *,
    format: Format | None = None,
    name: str = "closure",
    run: Any = None,
    read_options: dict[str, Any] | None = None,
    reference: ReferenceOverrides | None = None,
    units: UnitChoice = "run",
    axes: AxisChoice | None = None,
    n0: Positive | None = None,
    grid: GridOverrides | None = None,
    overwrite: bool = False,
    protected_files: Sequence[Path] = (),
) -> str:
    """Write a closure to `out`, and return a description of the file's inputs and outputs.

    Args:
        ckpt: a checkpoint, a job's output directory, or a closure.
        out: the file to write; by default `closure` with the suffix of `format`.
        format: by default, the suffix of `out` selects it.
        name: the name of the C function or the Fortran subroutine.
        run: a path or a `Run` whose reference state, grid, units and axes replace those of the
            training run.
        read_options: the options of `open_run` for a path in `run`.
        reference: upstream values, in the run's units, that replace the estimates.
        units: those of `open_run` (`run`), of the simulation's `files`, or `si`.
        axes: the vector components of `open_run` (`run`) or of the `files`. The default is
            `run` for `units="run"`, and `files` otherwise.
        n0: for `units="si"`, the run's density unit per cubic metre, if it states none.
        grid: the grid of a non-local closure, where it differs from the run's.
        overwrite: replace an existing `out`, unless it is an input.
        protected_files: further inputs that `out` must not replace.
    """
    out, format = _resolve_output(out, format)
    closure, inputs, notes = ckpt, list(protected_files), []
    if not isinstance(closure, BaseClosure):
        loaded = LoadedCheckpoint.from_file(closure)
        closure, inputs = loaded.closure, [*inputs, loaded.file]
        notes = ["The checkpoint is from an unfinished fit."] * (not loaded.record["finished"])
    records, reference = read_records(closure.calibration.runs), reference or ReferenceOverrides()
    if run is None:
        if read_options:
            key, value = next(iter(read_options.items()))
            raise InputError(f"data.{key}={value} has no run to apply to. Set data.path.")
        state, description = (
            reference.apply(closure.reference),
            RunDescription.from_records(records),
        )
        inputs += [Path(record.path) for record in records if record.path]
    else:
        run = open_with_records(records, run, read_options or {})[0]
        state, description = (
            find_reference_state(run, records, reference),
            RunDescription.from_run(run),
        )
        inputs += run.source_files
    closure = closure.with_reference(state)
    convention = replace(Convention.from_choices(description, units, axes, n0), notes=notes)
    fixed_grid = None if closure.is_local else (grid or GridOverrides()).apply(convention)

    with open_output_file(out, overwrite, inputs) as temporary:
        if format in ("torch", "onnx"):
            write_graph = graph.write_torch if format == "torch" else graph.write_onnx
            write_graph(closure, convention, fixed_grid, temporary)
        elif format in ("c", "fortran"):
            format_source = source.format_c if format == "c" else source.format_fortran
            temporary.write_text(format_source(closure, convention, name), encoding="utf-8")
        else:
            format_formula = symbolic.format_latex if format == "latex" else symbolic.format_sympy
            temporary.write_text(format_formula(closure, convention), encoding="utf-8")
    return "\n".join([f"Wrote {out}", *convention.describe(closure, fixed_grid)])


def _resolve_output(out: Path | None, format: Format | None) -> tuple[Path, Format]:
    if format is not None:
        return (out or Path(f"closure{SUFFIXES[format]}")).expanduser(), format
    for format, suffix in SUFFIXES.items():
        if out and out.suffix.lower() == suffix:
            return out.expanduser(), format
    raise ParameterError(
        "out",
        f"={out or 'null'} names no format. End it in {', '.join(SUFFIXES.values())}, or set "
        f"format to one of: {', '.join(SUFFIXES)}.",
    )
