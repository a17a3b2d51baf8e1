"""Determine the unit of density from the dumps, and convert particles to plasma units."""

from collections.abc import Iterator, Mapping

import numpy as np

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.openpmd.catalogue import Catalogue, find_density_meshes
from closures.io.readers.openpmd.meshes import Component, read_components
from closures.io.readers.openpmd.particles import Particles
from closures.io.readers.openpmd.selection import Selection
from closures.io.readers.openpmd.window import Window
from closures.io.readers.particles import Batch, ParticleDumps
from closures.io.readers.species import is_electrons
from closures.io.run import Species

# Values of particlePush that ignore the fields.
FREE_PUSHERS = ("free", "free-streaming", "none")


def measure_mean_density(
    selection: Selection,
    catalogue: Catalogue,
    components: Mapping[str, Component],
    species: Species | None,
    window: Window,
) -> float:
    """Return the electrons' density per cubic metre, or else that which neutralises `species`.

    It is the mean over the box, in the first dump that has any plasma.
    """
    settings, particles = selection.settings, selection.particles
    charge, mass = (abs(species.charge), species.mass) if species else (1.0, 1.0)
    meshes = [(s, components[s], charge) for s in ("charge", "n", "weights") if s in components]
    for name, slots in find_density_meshes(settings).items():
        if is_electrons(name) and not is_electrons(selection.species or ""):
            meshes = [
                (slot, c, 1.0) for slot, c in catalogue.describe_slots(slots).items()
            ] + meshes
    for slot, component, z in meshes:
        if (
            settings.options.units == "plasma"
            and not any(component.dimension)
            and slot != "weights"
        ):
            continue
        factor = catalogue.get_unit_factor(slot, component, si.PlasmaScales(1.0), mass)
        for dump in (d for d in settings.series.dumps.values() if component.mesh in d.meshes):
            mean = read_components(dump, [component])[component.name].mean(dtype=np.float64)
            if abs(mean) > 0:
                return si.round_significant(abs(mean) * factor * (1 if slot == "charge" else z))
    extent = window.anchor.shape * window.anchor.spacing
    for step in particles.dumps if particles else ():
        assert particles is not None
        volume = extent.prod() * (particles.get_fraction() or 1)
        total, centre = 0.0, np.c_[window.read_corner(step) + extent / 2]
        for positions, _, weights in particles.read_batches(step, window.anchor.axes, mass):
            total += weights[
                (abs(positions - centre) <= 0.500001 * np.c_[extent]).all(axis=0)
            ].sum()
        if total > 0:
            return si.round_significant(charge * total / volume)
    raise InputError(
        f"{settings.series.directory} has no density from which to take the plasma frequency. "
        "Set data.n0, per cubic metre."
    )


def normalise_time(seconds: float, scales: si.PlasmaScales) -> float:
    # Rounded, so that a dump meant for t = 250 is not after t_max = 250.
    return float(f"{seconds / scales.time:.8g}")


def normalise_particles(
    particles: Particles, window: Window, scales: si.PlasmaScales, mass: float
) -> ParticleDumps:
    """Describe `particles` in plasma units, with positions in the box of the first dump."""
    anchor, traits = window.anchor, particles.traits
    lags, caveat = particles.settings.get_lags(particles.name, traits.lag)
    is_pushed = traits.pusher.lower() not in FREE_PUSHERS
    unit_weight = scales.n0 * scales.length ** len(anchor.axes)

    def read_batches(step: int) -> Iterator[Batch]:
        displacement = np.c_[window.read_corner(step) - window.low]
        for positions, momenta, weights in particles.read_batches(step, anchor.axes, mass):
            yield Batch((positions - displacement) / scales.length, momenta, weights / unit_weight)

    return ParticleDumps(
        files={step: dump.path for step, dump in particles.dumps.items()},
        times={step: normalise_time(dump.time, scales) for step, dump in particles.dumps.items()},
        lags={step: is_pushed * lags[step] / scales.time for step in particles.dumps},
        read_batches=read_batches,
        low=window.low / scales.length,
        high=(window.low + anchor.shape * anchor.spacing) / scales.length,
        order=traits.order,
        fraction=particles.get_fraction(),
        caveats=(caveat,) if caveat else (),
    )
