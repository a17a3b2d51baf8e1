"""Decide which arrays make which quantity, and in which units."""

import re
from collections.abc import Mapping
from math import sqrt
from typing import Literal
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import FileUnits
from closures.io.options import ReadOptions
from closures.io.readers import si
from closures.io.readers.arrays.axes import LABELS, SPELLINGS, Axes
from closures.io.readers.arrays.inventory import COMPONENT, TIME, Inventory
from closures.io.readers.slots import expand_template
from closures.io.run import AXES, RANKS
from closures.physics.moments import MOMENTS

STEP = "step"
STANDARD_RANKS = {
    "plasma": RANKS | {"Q": 3} | dict.fromkeys(MOMENTS, 0),
    "mhd": {"rho": 0, "v": 1, "p": 0, "B": 1},
    "arbitrary": {},
}
"""For each system of units, the rank of each quantity that is found by its name."""
_ZERO = "0"

Parts = str | dict[tuple[int, ...], str | None]
"""One array with all components, or the array of each component, with None for zero."""


def choose_unit_system(
    inventory: Inventory, options: ReadOptions
) -> Literal["plasma", "mhd", "arbitrary"]:
    """Arrays with the names of a plasma could be in any units, so those have to be stated."""
    if options.units is not None and options.units != "si":
        return options.units

    def has_any(*names: str) -> bool:
        return any(name in options.names or inventory.find(name) for name in names)

    if options.units == "si":
        return "mhd" if has_any("rho") and not has_any("n") else "plasma"
    if has_any("n", "rho") and has_any("B", "Bx", "By", "Bz", "P", "Pxx", "n_vx"):
        raise InputError(
            f"{inventory.source} does not state its units. Set data.units to plasma (c/wp, n0, "
            "m c wp/e), mhd (magnetic pressure B^2/2), si, or arbitrary."
        )
    return "arbitrary"


def list_components(rank: int) -> list[tuple[int, ...]]:
    """Return the indices of the stored components. Rank 3 is symmetric."""
    return [index for index in np.ndindex((3,) * rank) if rank < 3 or index == tuple(sorted(index))]


def choose_parts(axes: Axes, system: str, options: ReadOptions) -> dict[str, Parts]:
    """Return the mapped and the standard quantities, or else every array that fits the axes."""
    inventory, ranks = axes.inventory, STANDARD_RANKS[system]
    names = {key: name for key, name in options.names.items() if key not in (*LABELS, STEP)}
    chosen, standard_keys = {}, set(ranks)
    for quantity, rank in ranks.items():
        keys = list(_name_components(quantity + "%" * rank, rank, "xyz").values())
        standard_keys.update(keys)
        is_mapped = not names.keys().isdisjoint([quantity, *keys])
        if quantity in ("q", "Q") and not is_mapped and not _has_heat_flux(axes, quantity, keys):
            continue
        if parts := _find_parts(inventory, quantity, rank, names):
            chosen[quantity] = parts
    for key, name in names.items():
        if key not in standard_keys:
            if not key.isidentifier():
                raise InputError(f"data.names.{key} is not valid. Use letters, digits and _.")
            chosen[key] = _find_parts(inventory, key, min(name.count("%"), 2), names) or name
    if not chosen and system == "arbitrary":
        chosen.update(_find_fitting_arrays(axes))
    if not chosen:
        expected = f" as {', '.join(list(ranks)[:6])}" if ranks else ""
        raise InputError(
            f"No array fits the axes {', '.join(axes.axes)}{expected} in {inventory}. Name the "
            "quantities with data.names, and check data.axes; n in it stands for trajectories."
        )
    return chosen


def _has_heat_flux(axes: Axes, quantity: str, keys: list[str]) -> bool:
    """The letter also names charges, and q1 to q3 of OSIRIS are not centred, so be strict."""
    if entry := axes.inventory.find(quantity):
        count = 10 if quantity == "Q" else 3
        labellings = axes.inventory.entries[entry] and axes.list_labellings(
            entry, axes.labels, count
        )
        return any(list(x.values()).count(COMPONENT) == 1 for x in labellings or ())
    return all((axes.inventory.find(key) or "").endswith(key) for key in keys)


def _find_fitting_arrays(axes: Axes) -> dict[str, str]:
    """Return the entry of each field, and of each scalar that has all axes but time."""
    inventory = axes.inventory
    aliases = {entry: name for name, entry in inventory.aliases.items()}
    coordinates = {axis.source for axis in axes.axes.values()} | {inventory.find(STEP)}
    space = [label for label in axes.labels if label != TIME]
    fields: dict[str, str] = {}
    coefficients: dict[str, str] = {}
    skipped = []
    for entry, array in inventory.entries.items():
        if array is None or entry in coordinates:
            continue
        name = aliases.get(entry, entry.rpartition("/")[2])
        ndim = sum(size != 1 for size in array.shape)
        is_field = bool(axes.list_labellings(entry, axes.labels))
        is_coefficient = ndim == len(space) and bool(axes.list_labellings(entry, space))
        if not is_field and any(name in spellings for spellings in SPELLINGS.values()):
            continue
        if is_coefficient and axes.axes[TIME].values is not None:
            # Where x and t have equal lengths, it could be a time series.
            is_coefficient = not axes.list_labellings(entry, [TIME])
        identifier = _make_identifier(name)
        is_unique = inventory.find(name) == entry and identifier not in fields | coefficients
        if (is_field or is_coefficient) and is_unique:
            (fields if is_field else coefficients)[identifier] = entry
        elif ndim >= len(axes.labels) or axes.list_labellings(entry, space):
            skipped.append(f"{entry} {list(array.shape)}")
    if fields and skipped:
        warn(
            f"{inventory.source}: {', '.join(skipped[:10])} are not read, since their axes or "
            "names are ambiguous or do not fit. List the arrays to read with data.names.",
            stacklevel=2,
        )
    return fields and fields | coefficients


def _make_identifier(name: str) -> str:
    """Names appear in equations, where n-e would read as a difference."""
    identifier = "".join(x if f"_{x}".isidentifier() else "_" for x in name)
    return re.sub(r"^(?=\d|$)", "_", identifier)


def _name_components(template: str, rank: int, labels: str) -> dict[tuple[int, ...], str]:
    names = dict(expand_template(template, rank, labels))
    return {index: names[index] for index in list_components(rank)}


def _find_parts(
    inventory: Inventory, quantity: str, rank: int, names: Mapping[str, str]
) -> Parts | None:
    mapped = names.get(quantity)
    if mapped is not None and "%" not in mapped:
        return inventory.require(quantity, mapped)
    keys = _name_components(quantity + "%" * rank, rank, "xyz")
    if mapped is None and not set(keys.values()) & set(names):
        entry = inventory.find(quantity)
        if entry or not rank:
            return entry

    template = mapped or quantity + "%" * rank
    letters, digits = (_name_components(template, rank, labels) for labels in ("xyz", "123"))
    parts: dict[tuple[int, ...], str | None] = {}
    for index, key in keys.items():
        if key in names:
            parts[index] = None if names[key] == _ZERO else inventory.require(key, names[key])
        elif entry := inventory.find(letters[index], digits[index]):
            parts[index] = entry
    if not parts and mapped is None:
        return None
    for index, key in keys.items():
        if index not in parts and index[::-1] not in parts:
            raise InputError(
                f"There is no {letters[index]} in {inventory}. Name it with data.names.{key}, "
                f"or set data.names.{key}=0 if it is zero."
            )
    return {index: parts[index if index in parts else index[::-1]] for index in keys}


def compute_si_units(n0: float | None) -> tuple[dict[str, float], FileUnits]:
    """Return the SI value of the unit of each quantity and axis. Without `n0`, in MHD units."""
    if n0 is None:
        magnetic = sqrt(si.VACUUM_PERMEABILITY)
        return {"B": magnetic}, FileUnits(
            name="SI", n=1, v=1, E=magnetic, B=magnetic, p=1, length=1
        )
    scales, c = si.PlasmaScales(n0), si.LIGHT_SPEED
    units = {name: n0 * c ** (name.count("_v") + name.count("_p")) for name in MOMENTS}
    units |= {"v": c, "u": c, "E": scales.electric, "B": scales.magnetic, TIME: scales.time}
    units |= dict.fromkeys(("P", "p_par", "p_perp"), scales.pressure)
    units |= dict.fromkeys(("q", "Q"), scales.pressure * c) | dict.fromkeys(AXES, scales.length)
    return units, scales.file_units
