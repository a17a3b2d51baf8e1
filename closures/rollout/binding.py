"""Bind closures to the species and the reference states of the run that they are rolled out on."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

from closures.data.compatibility import find_reference_state, require_compatible
from closures.data.provenance import read_records
from closures.data.reference import ReferenceOverrides
from closures.errors import InputError
from closures.io.run import Run, Species
from closures.models.analytic import AnalyticClosure
from closures.models.base import BaseClosure
from closures.physics.reference_state import PLASMA_PARAMETERS, ReferenceState
from closures.simulate.fluid.initial import InitialCondition


def find_reference_states(
    initial: InitialCondition, closures: Sequence[BaseClosure], overrides: ReferenceOverrides
) -> list[ReferenceState]:
    """Return the reference state of each species, after checking each closure against the run.

    `overrides` describe the run's own species and its antiparticle; others take only B from them.
    A species without a stored pressure gets the pressure of the run's own species.
    """
    records = []
    for closure in closures:
        trained = read_records(closure.calibration.runs)
        known = (run for run in initial.runs if any(x.has_species(run) for x in trained))
        require_compatible(next(known, initial.snapshot.run), trained)
        records += trained

    def find_state(run: Run, overrides: ReferenceOverrides) -> ReferenceState:
        return find_reference_state(run, [x for x in records if x.has_species(run)], overrides)

    own, states = find_state(initial.snapshot.run, overrides), []
    for species, snapshot in initial.snapshots.items():
        if snapshot is not None and "P" in snapshot.run.quantities:
            applied = overrides if species.mass == own.mass else ReferenceOverrides(B=overrides.B)
            states.append(find_state(snapshot.run, applied))
        else:
            n = own.n * abs(own.charge / species.charge)
            states.append(replace(own, n=n, charge=species.charge, mass=species.mass))
    return states


def assign_closures(
    closures: Sequence[BaseClosure], species: Sequence[Species]
) -> list[BaseClosure | None]:
    """Return the closure of each of `species`, which are sorted by mass and charge.

    One closure for each species: they are matched by the mass and charge of their training
    species, and in the given order where those are equal. A single closure: it serves the species
    nearest in mass to its training range, or every species if it is analytic.
    """
    if not closures:
        return [None] * len(species)
    if len(closures) == len(species):
        states = [closure.calibration.upstream for closure in closures]
        keys = [(state.mass, state.charge, index) for index, state in enumerate(states)]
        return [closures[index] for *_, index in sorted(keys)]
    if len(closures) > 1:
        raise InputError(
            f"{len(closures)} closures were given for {len(species)} species "
            f"({', '.join(s.name for s in species)}). Give one closure, or one for each species."
        )
    (closure,) = closures
    if isinstance(closure, AnalyticClosure):
        return [closure] * len(species)
    index = PLASMA_PARAMETERS.index("mass")
    low, high = (limits[index] for limits in closure.calibration.get_parameter_range())
    distances = [max(log(low / s.mass), log(s.mass / high), 0.0) for s in species]
    return [closure if distance < min(distances) + 1e-3 else None for distance in distances]
