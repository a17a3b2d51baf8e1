"""The rules for applying a closure to a run, in training, evaluation, export and rollouts."""

from collections.abc import Sequence
from math import inf

from closures.data.provenance import RunRecord, find_seen_records
from closures.data.reference import NO_OVERRIDES, ReferenceOverrides, compute_reference_state
from closures.errors import InputError
from closures.io.run import Run
from closures.physics.reference_state import ReferenceState


def require_compatible(run: Run, records: Sequence[RunRecord]) -> None:
    """Refuse `run` if its unit system or species differs from the training runs in `records`.

    Another species is accepted if the `species` option of the reader names it, or if the
    training runs have several.
    """
    trained = [record for record in records if record.role != "test"]
    if not trained:
        return
    if run.units.system != (system := trained[0].units["system"]):
        raise InputError(
            f"{run.source} is in {run.units.system} units, and the training data is in {system} "
            f"units. Give a run in {system} units, or set data.units."
        )
    species = trained[0].species
    kinds = {(x.species["charge"], x.species["mass"]) for x in trained if x.species}
    is_known = len(kinds) > 1 or trained[0].has_species(run)
    if species and run.species and not is_known and run.options.species is None:
        raise InputError(
            f"The training data has {species['name']} of charge {species['charge']:+g} and mass "
            f"{species['mass']:g}, and {run.source} gives {run.species.name} of charge "
            f"{run.species.charge:+g} and mass {run.species.mass:g}. Set data.species to select "
            "the species."
        )


def find_reference_state(
    run: Run, records: Sequence[RunRecord], overrides: ReferenceOverrides = NO_OVERRIDES
) -> ReferenceState:
    """Return the reference state of `run`, after `require_compatible`.

    A training run keeps its recorded state, even after its first snapshots have been cropped.
    """
    require_compatible(run, records)
    for record in find_seen_records(records, run):
        if record.has_species(run):
            return overrides.apply(record.get_reference(run))
    return compute_reference_state(run, overrides)


def find_last_seen_time(run: Run, records: Sequence[RunRecord]) -> float:
    """Return the last time of `run` that was used for training or validation, or -inf."""
    return max((record.get_t_max(run) for record in find_seen_records(records, run)), default=-inf)
