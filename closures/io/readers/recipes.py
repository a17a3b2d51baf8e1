"""Build n, v, u, P, q, E and B from the slots that a PIC run's files fill.

The slots, in plasma units, with u = gamma v and <a> the mean over particles:

    n, charge, m   n, q n, m n          v1-3, ufl1-3   <v>, <u>
    j1-3           q n <v>              cell_j1-3      sign(q) <v>
    P11-33         the pressure         vu11-23        <v u>
    T11-23         rest-frame temperature per unit mass
    ene            m n <gamma - 1>      Q1-3           m n <(gamma - 1) v>
    heat1-3        the heat flux        e1-3, b1-3     E, B
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from closures.io.operations.resample import divide_by_density
from closures.io.readers.slots import list_symmetric_slots, list_tensor_slots, list_vector_slots
from closures.io.run import Snapshot, Species
from closures.physics.pressure import (
    compute_heat_flux,
    compute_heat_flux_from_temperature,
    compute_pressure_from_temperature,
)

ReadSlot = Callable[[str], np.ndarray]
"""Returns one slot of the current snapshot, on the run's grid."""


@dataclass(frozen=True)
class Recipe:
    """Builds one quantity from `slots` and the quantities in `dependencies`."""

    slots: tuple[str, ...]
    build: Callable[[ReadSlot, Snapshot, Species], np.ndarray]
    dependencies: tuple[str, ...] = ()
    caveat: str = ""


def make_scalar_recipe(slot: str) -> Recipe:
    return Recipe((slot,), lambda read, *_: read(slot))


def make_vector_recipe(stem: str) -> Recipe:
    return Recipe(list_vector_slots(stem), lambda read, *_: read_vector(read, stem))


def read_vector(read: ReadSlot, stem: str) -> np.ndarray:
    return np.stack([read(slot) for slot in list_vector_slots(stem)])


def read_symmetric_tensor(read: ReadSlot, stem: str) -> np.ndarray:
    entries = np.stack([read(slot) for slot in list_symmetric_slots(stem)])
    return entries[np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])]


def _build_flow_from_current(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    return divide_by_density(read_vector(read, "j") / species.charge, snapshot["n"])


def _build_flow_from_average(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    return read_vector(read, "cell_j") * (1 if species.charge > 0 else -1)


def _build_flow_from_momentum(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    return snapshot["u"] / np.sqrt(1 + np.square(snapshot["u"]).sum(axis=0))


def _read_pressure(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    entries = np.stack([read(slot) for slot in list_tensor_slots("P")])
    return entries.reshape(3, 3, *entries.shape[1:])


def _build_pressure_from_flux(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    centred = read_symmetric_tensor(read, "vu") - snapshot["v"][:, None] * snapshot["u"]
    return species.mass * snapshot["n"] * centred


def _build_lab_pressure(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    n = snapshot["n"]
    gamma = 1 + divide_by_density(read("ene") / species.mass, n)
    return species.mass * compute_pressure_from_temperature(
        n, read_symmetric_tensor(read, "T"), snapshot["v"], snapshot["u"], gamma
    )


def _build_rest_pressure(read: ReadSlot, snapshot: Snapshot, species: Species) -> np.ndarray:
    return species.mass * snapshot["n"] * read_symmetric_tensor(read, "T")


def _build_heat_flux(read: ReadSlot, snapshot: Snapshot, species: Species, stem: str) -> np.ndarray:
    moments = read_vector(read, "Q"), read("ene"), snapshot["v"]
    if stem == "P":
        return compute_heat_flux(*moments, snapshot["P"])
    rest_pressure = _build_rest_pressure(read, snapshot, species)
    return compute_heat_flux_from_temperature(*moments, rest_pressure)


_J, _T = list_vector_slots("j"), list_symmetric_slots("T")
_ENERGY = (*list_vector_slots("Q"), "ene")
# In order of preference. A quantity follows its dependencies.
RECIPES: dict[str, list[Recipe]] = {
    "n": [
        make_scalar_recipe("n"),
        Recipe(("charge",), lambda read, _, species: read("charge") / species.charge),
        Recipe(("m",), lambda read, _, species: read("m") / species.mass),
    ],
    "u": [make_vector_recipe("ufl")],
    "v": [
        make_vector_recipe("v"),
        Recipe(_J, _build_flow_from_current, ("n",)),
        Recipe(list_vector_slots("cell_j"), _build_flow_from_average),
        Recipe(
            (), _build_flow_from_momentum, ("u",), "v is ufl / sqrt(1 + ufl^2), for want of j1-3."
        ),
    ],
    "P": [
        Recipe(list_tensor_slots("P"), _read_pressure),
        Recipe(list_symmetric_slots("P"), lambda read, *_: read_symmetric_tensor(read, "P")),
        Recipe(list_symmetric_slots("vu"), _build_pressure_from_flux, ("n", "v", "u")),
        Recipe((*_T, "ene", *_J), _build_lab_pressure, ("n", "v", "u")),
        Recipe(
            _T,
            _build_rest_pressure,
            ("n",),
            "P is m n T without the flow's correction, for want of ene, j1-3 or ufl1-3.",
        ),
    ],
    # q is a small difference of large terms, so it needs the exact flow from j or v.
    "q": [
        make_vector_recipe("heat"),
        *(
            Recipe((*_ENERGY, *flow, *slots), partial(_build_heat_flux, stem=stem), required)
            for stem, slots, required in (("T", _T, ("n", "v")), ("P", (), ("v", "P")))
            for flow in map(list_vector_slots, ("v", "j", "cell_j"))
        ),
    ],
    "E": [make_vector_recipe("e")],
    "B": [make_vector_recipe("b")],
}


def choose_recipes(
    slots: Collection[str], candidates: Mapping[str, list[Recipe]] = RECIPES
) -> dict[str, Recipe]:
    """Return the first of the `candidates` for each quantity that `slots` allow."""
    chosen: dict[str, Recipe] = {}
    for quantity, recipes in candidates.items():
        for recipe in recipes:
            if set(recipe.slots) <= set(slots) and set(recipe.dependencies) <= set(chosen):
                chosen.setdefault(quantity, recipe)
    return chosen


def list_used_slots(recipes: Mapping[str, Recipe]) -> list[str]:
    return [slot for recipe in recipes.values() for slot in recipe.slots]


def compute_availability(
    recipes: Mapping[str, Recipe], is_dumped: Callable[[str], np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a mask over the snapshots for each quantity, from the mask of each slot."""
    masks: dict[str, np.ndarray] = {}
    for quantity, recipe in recipes.items():
        inputs = [*map(is_dumped, recipe.slots), *(masks[name] for name in recipe.dependencies)]
        masks[quantity] = np.all(inputs, axis=0)
    return {quantity: mask for quantity, mask in masks.items() if mask.any()}


def get_cadence_hints(recipes: Mapping[str, Recipe], available: Collection[str]) -> dict[str, str]:
    """Return a hint for each quantity whose inputs all exist, but never at the same time."""
    return {
        quantity: f"Its inputs {', '.join((*recipe.slots, *recipe.dependencies))} are never dumped "
        "at the same time. Dump them at a common cadence."
        for quantity, recipe in recipes.items()
        if quantity not in available
    }
