"""Assign meshes to slots, and find their units."""

import re
from collections import defaultdict
from dataclasses import dataclass

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.openpmd.api import open_file
from closures.io.readers.openpmd.meshes import Component, list_component_names
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.settings import Settings
from closures.io.readers.slots import (
    list_symmetric_slots,
    list_tensor_slots,
    list_vector_slots,
    map_slots,
    split_slot,
)

SLOTS = (
    *(
        "n",
        "weights",
        "charge",
        *list_vector_slots("j"),
        *list_vector_slots("v"),
        *list_vector_slots("ufl"),
    ),
    *(
        *list_symmetric_slots("vu"),
        *list_tensor_slots("P"),
        *list_vector_slots("heat"),
        *list_vector_slots("e"),
        *list_vector_slots("b"),
    ),
)
# The names that WarpX and PIConGPU give to a species' densities.
_DENSITIES = (
    ("charge", r"rho_(?!lvl\d+$)(.+?)(?<!_lvl\d)"),
    ("charge", r"(.+?)(?:_all)?_chargeDensity"),
    ("n", r"(.+?)(?:_all)?_density"),
)
_NO_DIMENSION = (0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The meshes of a series: each component with the first dump that has it."""

    settings: Settings
    first_dumps: dict[str, Dump]

    @classmethod
    def from_settings(cls, settings: Settings) -> "Catalogue":
        by_dump = defaultdict(list)
        for mesh, dump in sorted(settings.series.meshes.items()):
            by_dump[dump].append(mesh)
        first_dumps: dict[str, Dump] = {}
        for dump, meshes in by_dump.items():
            with open_file(dump.path) as file:
                iteration = file.iterations[dump.step].open()
                first_dumps |= {
                    n: dump for mesh in meshes for n in list_component_names(iteration, mesh)
                }
        return cls(settings, first_dumps)

    def describe_slots(self, slots: dict[str, str]) -> dict[str, Component]:
        described = {}
        for dump in {self.first_dumps[name] for name in slots.values()}:
            with open_file(dump.path) as file:
                iteration = file.iterations[dump.step].open()
                for slot, name in slots.items():
                    if self.first_dumps[name] == dump:
                        described[slot] = Component.from_iteration(dump, iteration, name)
        return {slot: described[slot] for slot in SLOTS if slot in described}

    def fill_slots(self, species: str | None) -> dict[str, str]:
        """Return the component in each slot, whose indices are still those of the files."""
        slots = find_density_meshes(self.settings).get(species or "", {})
        for stem, names in (("e", ["E/%", "E%"]), ("b", ["B/%", "B%"]), ("j", ["j_*/%", "J%_*"])):
            for slot, axis in zip(list_vector_slots(stem), "xyz", strict=True):
                for name in (n.replace("%", axis).replace("*", species or "") for n in names):
                    if name in self.first_dumps:
                        slots[slot] = name
        mapped = map_slots(
            self.settings.options.names,
            SLOTS,
            "xyz",
            lambda n: bool(self._find_component(n, species)),
        )
        for slot, name in mapped.items():
            if (found := self._find_component(name, species)) is None:
                raise InputError(
                    f"data.names.{slot}={name} is not a mesh of {self.settings.series.directory}. "
                    f"Give one of: {', '.join(self.first_dumps)}."
                )
            slots[slot] = found
        if "weights" in mapped:
            slots.pop("n", None)
        return slots

    def _find_component(self, name: str, species: str | None) -> str | None:
        """Find `name`, with or without the species, as a mesh or as a vector's component."""
        stem, last = name[:-1], name[-1:]
        spellings = (name, f"{name}_{species}", f"{stem}/{last}", f"{stem}_{species}/{last}")
        return next((spelling for spelling in spellings if spelling in self.first_dumps), None)

    def get_unit_factor(
        self, slot: str, component: Component, scales: si.PlasmaScales, mass: float
    ) -> float:
        """Return the factor from the stored values to plasma units."""
        c, charge = si.LIGHT_SPEED, si.ELEMENTARY_CHARGE * scales.n0
        stem, options = split_slot(slot)[0], self.settings.options
        if stem == "weights":
            return component.unit / (scales.n0 * self.settings.get_weighted_volume(component))
        by_stem: dict[str, dict[tuple[float, ...], float]] = {
            "n": {(-3, 0, 0, 0): scales.n0},
            "charge": {(-3, 0, 1, 1): charge},
            "j": {(-2, 0, 0, 1): charge * c},
            "v": {(1, 0, -1, 0): c, _NO_DIMENSION: 1},
            "ufl": {(1, 0, -1, 0): c, (1, 1, -1, 0): mass * si.ELECTRON_MASS * c, _NO_DIMENSION: 1},
            "vu": {(2, 0, -2, 0): c * c, _NO_DIMENSION: 1},
            "P": {(-1, 1, -2, 0): scales.pressure},
            "heat": {(0, 1, -3, 0): scales.pressure * c},
            "e": {(1, 1, -3, -1): scales.electric},
            "b": {(0, 1, -2, -1): scales.magnetic},
        }
        units = by_stem[stem]
        if options.units in ("si", "plasma"):
            units.setdefault(
                _NO_DIMENSION, next(iter(units.values())) if options.units == "si" else 1
            )
        if component.dimension in units:
            return component.unit / units[component.dimension]
        if component.dimension == _NO_DIMENSION:
            raise InputError(
                f"The mesh {component.name} states no unit. Set data.units=si, or "
                "data.units=plasma with data.n0."
                + " If it is a sum of weights, map it as data.names.weights."
                * (stem == "n")
            )
        raise InputError(
            f"The mesh {component.name} has the unitDimension {list(component.dimension)}, "
            f"which is not that of {stem}. Check data.names."
        )


def find_density_meshes(settings: Settings) -> dict[str, dict[str, str]]:
    """Return, for each species, the slots that meshes of a standard name fill."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for mesh in sorted(settings.series.meshes):
        for slot, pattern in _DENSITIES:
            if match := re.fullmatch(pattern, mesh, re.IGNORECASE):
                is_valid = settings.has_valid_density(match[1])
                found[match[1]] |= {slot: mesh} if is_valid else {}
    return dict(found)
