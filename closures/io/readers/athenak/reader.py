"""Select an output stream of AthenaK, apply its input parameters, and open it as a Run."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.athena.assembly import DumpFormat, RunSettings, build_mhd_run
from closures.io.readers.athena.mesh import Dump
from closures.io.readers.athena.quantities import (
    MOMENTUM,
    VELOCITY,
    ReadVariable,
    Recipe,
    choose_recipes,
)
from closures.io.readers.athena.relativistic import (
    convert_conserved_variables,
    convert_four_velocity,
)
from closures.io.readers.athena.streams import Stream, choose_stream
from closures.io.readers.athenak.dumps import (
    SUFFIXES,
    VECTORS,
    list_streams,
    read_dump,
    read_header,
    read_inputs,
)
from closures.io.readers.decks import describe_settings
from closures.io.run import Run

_SOURCE_BLOCKS = (
    "shearing_box",
    "turb_driving",
    "gravity",
    "radiation",
    "ion-neutral",
    "particles",
)
# Older releases have these keys in <hydro> and <mhd>, and newer ones some in <*_srcterms>.
_SOURCE_KEYS = re.compile(
    r"(hydro|mhd)(_srcterms)?/(viscosity|\w*conductivity|ohmic_resistivity|(nu|alpha)_(an)?iso"
    r"|alpha_spitzer|eta_(ohm|ad)|const_accel|\w+_cooling|self_gravity|shearing_box)"
)
_STATE_VARIABLES = ("mhd_w_bcc", "mhd_u_bcc", "mhd_w", "mhd_u", "hydro_w", "hydro_u")
_HINT = "Dump variable = mhd_w_bcc, or hydro_w without a field."


def open_athenak(path: Path, options: ReadOptions) -> Run:
    """Open a run's directory, or the stream that the dump at `path` belongs to."""
    streams = _join_field_streams(list_streams(path))
    stream = choose_stream(path, streams, options.series, _rank_stream)
    if stream.suffix == ".cbin":
        raise InputError(f"{stream.first_files[0]} is coarsened (cbin). Dump file_type = bin.")
    inputs = read_inputs(stream.first_files[0])
    parameters = inputs.files[stream.first_files[0]]
    blocks = {key.partition("/")[0] for key in parameters}
    output = _get_output(stream, parameters)
    _require_supported(stream.first_files[0], parameters, blocks, output)

    is_hydro = "mhd" not in blocks or "hydro" in output.get("variable", stream.id).split("_")
    fluid = "hydro" if is_hydro else "mhd"
    is_isothermal = parameters.get(f"{fluid}/eos") == "isothermal"
    sound_speed = inputs.get_number(f"{fluid}/iso_sound_speed", above=0) if is_isothermal else None
    gamma = None if is_isothermal else options.gamma or inputs.get_number(f"{fluid}/gamma", above=1)
    is_relativistic = _is_set(parameters.get("coord/special_rel", ""))
    read = partial(_read_relativistic_dump, gamma=gamma, is_hydro=is_hydro)
    dump_format = DumpFormat(read_header, read if is_relativistic else read_dump)
    first = dump_format.read_dump(stream.first_files)
    recipes = _choose_recipes(replace(first, is_full_state=is_hydro), gamma, sound_speed)
    if is_hydro and "mhd" in blocks:  # The field acts on the ions only, but is not zero.
        recipes.pop("B", None)

    terms = [f"<{block}>" for block in _SOURCE_BLOCKS if block in blocks]
    terms += [key for key in parameters if _SOURCE_KEYS.fullmatch(key) and _is_set(parameters[key])]
    if (evolution := parameters.get("time/evolution", "dynamic")) != "dynamic":
        terms.append(f"evolution = {evolution}")
    metadata = describe_settings(source_terms=terms)
    if is_relativistic:
        metadata["relativistic"] = True
        metadata["caveats"].append("The run is relativistic: rho and p are in the fluid's frame.")
    settings = RunSettings(
        gamma=gamma,
        sound_speed=sound_speed,
        periodic=options.periodic or inputs.get_periodic(first.mesh.ndim),
        metadata=metadata,
    )
    run = build_mhd_run(path, "athenak", stream, dump_format, first, settings, options, recipes)
    return replace(run, missing_quantity_hints=dict.fromkeys(run.missing_quantity_hints, _HINT))


def _is_set(text: str) -> bool:
    with suppress(ValueError):
        return float(text) != 0
    return text.lower() not in ("", "false", "none")


def _get_output(stream: Stream, parameters: Mapping[str, str]) -> dict[str, str]:
    """Return the keys of the <output> block of `stream`. Its id defaults to its variable."""
    outputs: dict[str, dict[str, str]] = {}
    for key, value in parameters.items():
        block, _, name = key.partition("/")
        if block.startswith("output"):
            outputs.setdefault(block, {})[name] = value
    for output in outputs.values():
        if (
            output.get("file_type") == "bin"
            and output.get("id", output.get("variable")) == stream.id
        ):
            return output
    return {}


def _describe_stream(stream: Stream) -> tuple[str, bool]:
    """Return the variable of `stream`, and whether it holds the full mesh."""
    try:
        (parameters,) = read_inputs(stream.first_files[0]).files.values()
    except InputError:
        return "", False
    output = _get_output(stream, parameters)
    return output.get("variable", stream.id), _find_selection(output) is None


def _find_selection(output: Mapping[str, str]) -> str | None:
    keys = [key for key in output if key.startswith("slice_x")]
    return next(iter(keys + ["gid"] * (output.get("gid", "-1") != "-1")), None)


def _rank_stream(stream: Stream) -> tuple[Any, ...]:
    """Prefer the full mesh and state, then many dumps, and then the native format."""
    variable, is_full_mesh = _describe_stream(stream)
    if len({file.name for file in stream.first_files}) > 1:
        variable += "_bcc"
    order = _STATE_VARIABLES.index(variable) if variable in _STATE_VARIABLES else np.inf
    return is_full_mesh, -order, len(stream.dumps), -SUFFIXES.index(stream.suffix)


def _join_field_streams(streams: Sequence[Stream]) -> list[Stream]:
    """Add the files of a stream mhd_bcc to those of mhd_w or mhd_u, if their dumps coincide."""
    variables = [_describe_stream(stream) for stream in streams] if len(streams) > 1 else []
    fields = [x for x, kind in zip(streams, variables, strict=False) if kind == ("mhd_bcc", True)]
    joined = list(streams)
    for index, kind in enumerate(variables):
        stream = streams[index]
        for field in fields if kind in (("mhd_w", True), ("mhd_u", True)) else ():
            numbers = sorted(stream.dumps.keys() & field.dumps.keys())
            is_same_run = (field.problem_id, field.suffix) == (stream.problem_id, stream.suffix)
            # A killed job may have written the last dump of only one stream.
            if not (is_same_run and numbers and len(numbers) >= len(stream.dumps) - 1):
                continue
            with suppress(InputError):
                middle = numbers[len(numbers) // 2]
                if read_header(stream.dumps[middle]) == read_header(field.dumps[middle]):
                    dumps = {x: stream.dumps[x] + field.dumps[x] for x in numbers}
                    joined[index] = replace(stream, dumps=dumps)
                    joined[streams.index(field)] = joined[index]
    return list({id(stream): stream for stream in joined}.values())


def _require_supported(
    path: Path, parameters: Mapping[str, str], blocks: set[str], output: Mapping[str, str]
) -> None:
    causes = [f"<{block}>" for block in ("adm", "z4c") if block in blocks]
    causes += ["general_rel"] * _is_set(parameters.get("coord/general_rel", ""))
    if causes:
        raise InputError(
            f"{path} is from a general-relativistic run ({causes[0]}). Only flat spacetime is read."
        )
    if key := _find_selection(output):
        raise InputError(
            f"{path} holds part of the mesh ({key} = {output[key]}), which obeys no fluid "
            "equation of its own. Dump the full mesh."
        )
    for key in ("hydro/eos", "mhd/eos"):
        if parameters.get(key, "ideal") not in ("ideal", "isothermal"):
            raise InputError(
                f"{path} has {key} = {parameters[key]}. Only ideal and isothermal are read."
            )


def _choose_recipes(
    dump: Dump, gamma: float | None, sound_speed: float | None
) -> dict[str, Recipe]:
    recipes = choose_recipes(dump, gamma, sound_speed)
    recipes |= {x: partial(_read_vector, x) for x in VECTORS if x in dump.variables}

    def build_pressure(read: ReadVariable, factor: float) -> np.ndarray:
        return np.multiply(energy := read("eint"), factor, out=energy)

    if gamma and recipes.pop("eint", None):
        recipes["p"] = partial(build_pressure, factor=gamma - 1)
    return recipes


def _read_vector(name: str, read: ReadVariable) -> np.ndarray:
    return read(name)


def _read_relativistic_dump(files: Sequence[Path], gamma: float | None, is_hydro: bool) -> Dump:
    """Return primitive variables with the three-velocity. The dumped energy lacks the rest mass."""
    dump = read_dump(files)
    variables = {name: values for name, values in dump.variables.items() if name != "v"}
    if variables.keys() >= set(VELOCITY):
        return convert_four_velocity(replace(dump, variables=variables))
    if variables.keys().isdisjoint(("Etot", *MOMENTUM)):
        return dump
    if not (gamma and variables.keys() >= {"dens", "Etot"} and (is_hydro or "B" in variables)):
        raise InputError(f"{dump.path} has too few conserved variables for special_rel. {_HINT}")
    variables["Etot"] = variables["Etot"].astype(float) + variables["dens"]
    return convert_conserved_variables(
        replace(dump, variables=variables, is_full_state=True), gamma
    )
