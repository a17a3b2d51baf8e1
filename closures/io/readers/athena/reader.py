"""Select an output stream of Athena++ and open it as a Run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.athena import athdf, physics, tab, vtk
from closures.io.readers.athena.assembly import DumpFormat, RunSettings, build_mhd_run
from closures.io.readers.athena.athinput import InputFiles
from closures.io.readers.athena.block_files import BlockFormat
from closures.io.readers.athena.mesh import Dump
from closures.io.readers.athena.quantities import STATE, choose_recipes
from closures.io.readers.athena.streams import SUFFIXES, Stream, choose_stream, find_streams
from closures.io.readers.decks import describe_settings
from closures.io.run import Run, Snapshot


def open_athena(path: Path, options: ReadOptions) -> Run:
    """Open a run's directory, or the stream that the dump at `path` belongs to."""
    if path.is_file() and path.is_symlink() and path.resolve().suffix == path.suffix:
        path = path if path.resolve().name == path.name else path.resolve()
    streams = find_streams(path if path.is_dir() else path.parent)
    stream = choose_stream(path, streams, options.series, lambda s: _rank_stream(s, options))
    inputs = InputFiles.from_stream(stream, options.deck)
    read_header, read_stored = _get_dump_format(stream, inputs, options)
    first = read_stored(stream.first_files)
    gamma = options.gamma
    if physics.has_general_eos(inputs) and not gamma:
        if "Etot" in first.variables and "press" not in first.variables:
            raise InputError(
                f"{inputs.names} is for a general equation of state (--eos), so Etot does not give "
                "the pressure. Dump with variable = prim."
            )
    elif not gamma and not physics.get_sound_speed(first, inputs):
        gamma = inputs.get_number("hydro/gamma", "data.gamma", above=1)
    source_terms, conversions = physics.list_source_terms(first, inputs), []
    if physics.is_relativistic(inputs, options):
        source_terms.append("special relativity (-s)")
        last_files = list(stream.dumps.values())[-1]
        conversions.append(
            physics.choose_relativistic_conversion(
                first, lambda: read_stored(last_files), gamma, options
            )
        )

    def convert_dump(dump: Dump) -> Dump:
        return conversions[0](dump) if conversions else dump

    settings = RunSettings(
        files=tuple(inputs.files),
        gamma=gamma,
        sound_speed=physics.get_sound_speed(first, inputs),
        periodic=options.periodic or inputs.get_periodic(first.mesh.ndim),
        root_size=inputs.get_root_size(),
        metadata=describe_settings(source_terms=source_terms)
        | ({"relativistic": True} if conversions else {}),
    )
    dump_format = DumpFormat(read_header, lambda files: convert_dump(read_stored(files)))
    run = build_mhd_run(path, "athena", stream, dump_format, convert_dump(first), settings, options)
    shear = physics.get_omitted_shear(stream, inputs)
    return _add_shear_flow(run, shear) if shear else run


def _add_shear_flow(run: Run, shear: float) -> Run:
    """Return `run` with `shear` times x added to v_y."""
    flow = shear * run.grid.get_coordinates(0).reshape(-1, *[1] * (run.grid.ndim - 1))

    def read(snapshot: Snapshot, name: str) -> np.ndarray:
        values = run.read(snapshot, name)
        if name == "v":
            values[1] += flow
        return values

    return replace(run, read=read)


def _get_dump_format(stream: Stream, inputs: InputFiles, options: ReadOptions) -> DumpFormat:
    read_header, read_stored = DumpFormat(athdf.read_header, athdf.read_dump)
    if stream.suffix != ".athdf":
        inputs.require_cartesian()
        module = vtk if stream.suffix == ".vtk" else tab
        blocks = BlockFormat(module.read_title, module.read_block, inputs.get_root_size())
        read_header, read_stored = blocks.read_header, blocks.read_dump

    def read_dump(files: Sequence[Path]) -> Dump:
        return physics.rename_variables(read_stored(files), inputs, options.names)

    return DumpFormat(read_header, read_dump)


def _rank_stream(stream: Stream, options: ReadOptions) -> tuple[Any, ...]:
    """Prefer the full state, then many dumps, a precise format, and the least conversion."""
    try:
        inputs = InputFiles.from_stream(stream, options.deck)
        dump = _get_dump_format(stream, inputs, options).read_dump(stream.first_files)
    except InputError:
        return ()
    return (
        len(choose_recipes(dump, None).keys() & STATE),
        len(stream.dumps),
        -SUFFIXES.index(stream.suffix),
        "press" in dump.variables,
        -dump.mesh.ghosts,
    )
