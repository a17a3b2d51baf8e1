"""Select one of a run's species, and determine its charge and mass."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.run import Species

_CHARGE_AND_MASS = {"electron": (-1.0, 1.0), "positron": (1.0, 1.0)}


def find_named_species(source: Path, names: Sequence[str], requested: str) -> str:
    """Return the entry of `names` that equals `requested`, ignoring case."""
    for name in (str(requested), *names):
        if name in names and name.lower() == str(requested).lower():
            return name
    remedy = f"Set data.species to one of: {', '.join(names)}" if names else "Unset data.species"
    raise InputError(f"{source} has no species {requested!r}. {remedy}.")


def choose_species(
    source: Path, names: Iterable[str], requested: str | None, *preferred: Iterable[str]
) -> str | None:
    """Return `requested`, else the only name, the electrons, or the only one of a preferred set."""
    names = sorted(set(names))
    if requested is not None:
        return find_named_species(source, names, requested)
    for candidates in map(set, (names, filter(is_electrons, names), *preferred)):
        if len(candidates) == 1:
            return candidates.pop()
    if names:
        raise InputError(
            f"{source} has several species. Set data.species to one of: {', '.join(names)}."
        )
    return None


def is_electrons(name: str) -> bool:
    return name.lower().startswith("electron") or name == "e"


def get_known_species(name: str) -> Species | None:
    """Return the species if `name` determines it. Protons often have a reduced mass."""
    known = _CHARGE_AND_MASS.get(name.lower().removesuffix("s"))
    return Species(name, *known) if known else None


def get_stated_species(
    source: object, name: str, found: Species | None, options: ReadOptions
) -> Species:
    """Take charge and mass from `options`, else from `found` in the files, else from `name`."""
    found = found or get_known_species(name)
    charge = options.charge or (found and found.charge)
    mass = options.mass or (found and found.mass)
    if not (charge and mass):
        raise InputError(
            f"{source} does not state the charge and mass of {name!r}. "
            "Set data.charge (in e) and data.mass (in electron masses)."
        )
    return Species(name, float(charge), float(mass))
