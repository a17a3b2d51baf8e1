"""The settings of an Athena++ run that change the equations or the meaning of its variables."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.athena.athinput import InputFiles
from closures.io.readers.athena.mesh import Dump
from closures.io.readers.athena.quantities import FIELD, MOMENTUM, VELOCITY
from closures.io.readers.athena.relativistic import (
    convert_conserved_variables,
    convert_four_velocity,
)
from closures.io.readers.athena.streams import Stream

_OLD_FIELD = ("cc-B1", "cc-B2", "cc-B3")
_MAPPED_NAMES = {"rho": ("rho",), "p": ("press",), "v": VELOCITY, "B": FIELD}
# Each adds a term unless it is zero.
_COEFFICIENTS = (
    *(f"problem/{name}" for name in ("nu_iso", "nu_aniso", "kappa_iso", "kappa_aniso")),
    *(f"problem/{name}" for name in ("eta_ohm", "eta_hall", "eta_ad", "GM", "Omega0")),
    *("orbital_advection/Omega0", "hydro/grav_acc1", "hydro/grav_acc2", "hydro/grav_acc3"),
)
_BUILD_OPTIONS = (
    *(r"--grav[= ](?!none)\S+", r"--chemistry[= ]\S+", r"--eos[= ]general/(?!ideal)\S+"),
    *("-nr_radiation", "-implicit_radiation", "-cr", "-crdiff"),
)


def rename_variables(dump: Dump, inputs: InputFiles, names: Mapping[str, str]) -> Dump:
    """Return `dump` with the names of today's Athena++. `names` is the option of that name."""
    if not names and FIELD[0] in dump.variables:
        return dump
    renamed = dict(zip(_OLD_FIELD, FIELD, strict=True))
    variables = dict(dump.variables)
    for quantity, template in names.items():
        if (targets := _MAPPED_NAMES.get(quantity)) is None:
            raise InputError(f"data.names.{quantity} is not known. Map rho, v, p or B.")
        if (quantity, template) == ("B", "0"):
            variables |= dict.fromkeys(FIELD, np.zeros_like(next(iter(variables.values()))))
            continue
        template += "%" * (len(targets) > 1 and "%" not in template)
        for index, target in enumerate(targets, 1):
            if (name := template.replace("%", str(index))) not in variables:
                raise InputError(
                    f"data.names.{quantity}: {dump.path} has no variable {name}. "
                    f"It has {', '.join(dump.variables)}."
                )
            renamed[name] = target
    replaced = {renamed[name] for name in variables if name in renamed} - renamed.keys()
    variables = {renamed.get(k, k): values for k, values in variables.items() if k not in replaced}
    lacks_field = FIELD[0] not in variables and inputs.find_build_option("-b")
    return replace(dump, variables=variables, is_full_state=dump.is_full_state and not lacks_field)


def is_relativistic(inputs: InputFiles, options: ReadOptions) -> bool:
    """No dump tells. Without a `configure` line, only relativistic builds read `gamma_max`."""
    if options.relativistic is not None:
        return options.relativistic
    if inputs.has_configure_line:
        return bool(inputs.find_build_option("-s"))
    return inputs.get_value("hydro/gamma_max", "data.relativistic") is not None


def choose_relativistic_conversion(
    first: Dump, read_last: Callable[[], Dump], gamma: float | None, options: ReadOptions
) -> Callable[[Dump], Dump]:
    """Return the function that gives a relativistic dump the variables rho, press and v / c."""
    if first.variables.keys() & {"dens", "Etot", *MOMENTUM}:
        if gamma is None:
            raise InputError(
                f"{first.path} holds the conserved variables of a relativistic run, which need "
                "an ideal gas and its adiabatic index. Set data.gamma."
            )
        return partial(convert_conserved_variables, gamma=gamma)
    if not first.variables.keys() >= set(VELOCITY):
        return lambda dump: dump

    def exceeds_light_speed(dump: Dump) -> bool:
        return bool(np.max(sum(dump.variables[name] ** 2 for name in VELOCITY)) > 1.00001)

    if options.relativistic or exceeds_light_speed(first) or exceeds_light_speed(read_last()):
        return convert_four_velocity
    raise InputError(
        f"{first.path} is of a relativistic run, whose vel1 to vel3 hold gamma v from Athena++ "
        "21.0 on, and v before. Set data.relativistic=true for the former, or false for the latter."
    )


def has_general_eos(inputs: InputFiles) -> bool:
    return bool(
        inputs.find_build_option(r"--eos[= ]general/(?!ideal)\S+")
        or (inputs.get_value("hydro/eos_file_name") and not inputs.has_configure_line)
    )


def get_sound_speed(first: Dump, inputs: InputFiles) -> float | None:
    """Return it for an isothermal run. Input files of adiabatic runs often state it too."""
    if first.variables.keys() & {"press", "Etot"}:
        return None
    if not (first.is_full_state or inputs.find_build_option("--eos[= ]isothermal")):
        return None
    return inputs.get_number("hydro/iso_sound_speed", above=0)


def get_omitted_shear(stream: Stream, inputs: InputFiles) -> float:
    """Return d v_y / dx of the orbital flow, if the output block of `stream` subtracts it."""
    blocks = {key.partition("/")[0] for values in inputs.files.values() for key in values}
    for block in (block for block in blocks if re.fullmatch(r"output\d+", block)):
        identifier = inputs.get_value(f"{block}/id") or block.replace("output", "out")
        is_subtracted = (inputs.get_value(f"{block}/orbital_system") or "").lower() in ("true", "1")
        if (
            identifier == stream.id
            and is_subtracted
            and inputs.get_number("orbital_advection/oaorder")
        ):
            shear, rate = (
                inputs.get_number(f"orbital_advection/{k}") for k in ("qshear", "omega0")
            )
            return -(shear or 0) * (rate or 0)
    return 0.0


def list_source_terms(first: Dump, inputs: InputFiles) -> list[str]:
    """Return the settings under which the equations of ideal MHD do not hold."""
    terms = [key for key in _COEFFICIENTS if inputs.get_number(key.lower())]
    # A turb_flag of 1 only perturbs the initial state.
    forcing = ("turbulence/turb_flag", "problem/turb_flag")
    terms += [key for key in forcing if (inputs.get_number(key) or 0) > 1]
    if (inputs.get_value("hydro/active") or "true").lower() != "true":
        terms.append("hydro/active")
    terms += filter(None, map(inputs.find_build_option, _BUILD_OPTIONS))
    if has_general_eos(inputs) and not inputs.has_configure_line:
        terms.append("hydro/eos_file_name")
    if "phi" in first.variables and not any(term.startswith("--grav") for term in terms):
        terms.append("self-gravity (phi)")
    return terms
