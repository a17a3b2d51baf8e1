"""Build rho, v, p and B from primitive or conserved variables."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.mesh import Dump

VELOCITY = ("vel1", "vel2", "vel3")
MOMENTUM = ("mom1", "mom2", "mom3")
FIELD = ("Bcc1", "Bcc2", "Bcc3")
STATE = ("rho", "v", "p", "B")
# The fluid's variables, scalars, chemical species, gravity, radiation and cosmic rays.
_NOT_MAGNETIC = re.compile(
    r"(dens|Etot|eint|press|mom|vel|v$|[rs]|phi|grav_phi|defect|user_out_var"
    r"|[EFP]r|[EFV]c|Sigma|ecr|zeta|col_|ir_).*"
)

ReadVariable = Callable[[str], np.ndarray]
"""Returns an Athena++ variable of one dump on the uniform grid."""
Recipe = Callable[[ReadVariable], np.ndarray]


def choose_recipes(
    dump: Dump, gamma: float | None, sound_speed: float | None = None
) -> dict[str, Recipe]:
    """Return the recipe of each quantity. Variables that enter none keep their own names.

    `gamma` is the adiabatic index, and `sound_speed` that of an isothermal run.
    """
    names, source = list(dump.variables), dump.path
    found: dict[str, Recipe] = {}
    used: set[str] = set()
    density = "rho" if "rho" in names else "dens"
    # A full state with no variable that could be B comes from a build without magnetic fields.
    unmagnetised = dump.is_full_state and all(map(_NOT_MAGNETIC.fullmatch, names))
    field = () if unmagnetised else FIELD

    def add_recipe(quantity: str, needs: Collection[str], recipe: Recipe) -> None:
        if quantity not in found and all(name in names for name in needs):
            found[quantity] = recipe
            used.update(needs)

    def build_velocity(get: ReadVariable) -> np.ndarray:
        return _divide_by_density(_read_vector(get, MOMENTUM), get(density))

    def build_pressure(get: ReadVariable) -> np.ndarray:
        if gamma is None:
            raise InputError(
                f"{source} holds conserved variables, so the pressure needs the adiabatic index. "
                "Set data.gamma, or put the run's athinput beside the dumps."
            )
        total = get("Etot")
        kinetic = _divide_by_density(
            sum(get(name).astype(float) ** 2 for name in MOMENTUM), get(density)
        )
        magnetic = sum(get(name).astype(float) ** 2 for name in field)
        thermal = total - (kinetic + magnetic) / 2
        if (thermal < -1e-3 * abs(total)).any():
            raise InputError(
                f"{source}: in this run Etot is less than the kinetic and magnetic energy, so the "
                "equations are not Newtonian. For special relativity set data.relativistic=true."
            )
        return ((gamma - 1) * thermal).astype(total.dtype)

    add_recipe("rho", [density], lambda get: get(density))
    add_recipe("v", VELOCITY, lambda get: _read_vector(get, VELOCITY))
    add_recipe("v", [density, *MOMENTUM], build_velocity)
    add_recipe("p", ["press"], lambda get: get("press"))
    add_recipe("p", [density, "Etot", *MOMENTUM, *field], build_pressure)
    if sound_speed:
        add_recipe("p", [density], lambda get: sound_speed**2 * get(density))
    add_recipe("B", FIELD, lambda get: _read_vector(get, FIELD))
    if unmagnetised:
        add_recipe("B", [density], lambda get: np.stack(3 * [np.zeros_like(get(density))]))
    for name in names:
        if name not in used:
            add_recipe(name, [name], partial(_read_unchanged, name))
    return found


def _read_unchanged(name: str, get: ReadVariable) -> np.ndarray:
    return get(name)


def _read_vector(get: ReadVariable, components: Collection[str]) -> np.ndarray:
    return np.stack([get(name) for name in components])


def _divide_by_density(values: Any, density: np.ndarray) -> np.ndarray:
    """Return zero in a vacuum."""
    return np.divide(values, density, out=np.zeros_like(values), where=density != 0)
