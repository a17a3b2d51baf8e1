"""Determine the charge and mass of each species, which the dumps do not state."""

from collections.abc import Sequence

import numpy as np

from closures.io.readers.osiris.deck import Deck
from closures.io.readers.osiris.reports import Report
from closures.io.readers.species import get_known_species
from closures.io.run import Species


def identify_species(
    name: str,
    reports: Sequence[Report],
    deck: Deck,
    mass: float | None = None,
    charge: float | None = None,
) -> Species | None:
    """Return species `name`, or None if its mass is unknown.

    `mass` and `charge` override the deck's `rqm` and `q_real`. The sign is always that of `rqm`.
    """
    section = deck.get_species(name).get_section("species")
    ratio = section.get_number("rqm") or _measure_mass_over_charge(name, reports, mass)
    if ratio is None and (known := get_known_species(name)):
        ratio = known.mass / known.charge
    if ratio is None and mass is not None:
        ratio = mass * np.sign(charge or (-1 if name.lower().startswith("e") else 1))
    if ratio is None:
        return None
    charge = float(np.copysign(charge or section.get_number("q_real") or 1, ratio))
    return Species(name, charge, mass or ratio * charge)


def _measure_mass_over_charge(
    name: str, reports: Sequence[Report], mass: float | None
) -> float | None:
    """Use the densities of mass and charge, or else `mass` and the sign of the charge density."""
    densities = [r for r in reports if r.species == name and r.group == "DENSITY"]
    variants = {(r.name, r.averaged, r.time_averaged): r for r in densities}
    for (quantity, *variant), charges in variants.items():
        masses = variants.get(("m", variant[0], variant[1]))
        if quantity != "charge" or not (masses or mass):
            continue
        for number in sorted(charges.files.keys() & (masses or charges).files.keys()):
            if charge := charges.read_values(number).sum(dtype=np.float64):
                if masses:
                    return float(masses.read_values(number).sum(dtype=np.float64) / charge)
                return float(np.copysign(mass or 1, charge))
    return None
