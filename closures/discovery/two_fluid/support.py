"""Whether a run supports the two-fluid experiments. This does not import torch."""

from dataclasses import replace

import numpy as np

from closures.discovery.two_fluid.availability import EquationAvailability, select_best_series
from closures.io.run import COMPONENT_SHAPES, Run
from closures.io.support import Support, report_missing

# The experiments that compare frames, and the equations that they boost (None: all).
STUDY_EQUATIONS = {
    "two_fluid_compare": None,
    "two_fluid_gamma": ["continuity", "momentum_z", "energy_zz"],
    "two_fluid_samples": ["continuity"],
    "two_fluid_spurious": ["energy_xy"],
}


def check_support(run: Run, experiment: str) -> Support:
    """Return whether `experiment` can run on any series of `run`. No values are read."""
    run = select_best_series(run)
    availability = EquationAvailability.from_runs([_make_zero_run(run)])
    if not availability.problems:
        return report_missing(run, ["n", "v", "E", "B"])
    if experiment in STUDY_EQUATIONS:
        required = STUDY_EQUATIONS[experiment] or availability.problems
        if not availability.mixed.keys() >= {*required}:
            hints = availability.format_hints()
            return Support("no", f"It lacks moments that boosts mix in. {hints}")
    notes = []
    if not all(segment.is_consecutive for segment in availability.find_segments()):
        notes.append("Its snapshots are not consecutive steps, so time derivatives are coarse.")
    if availability.missing:
        names = ", ".join(availability.problems)
        frames = "" if availability.mixed else ", in the lab frame"
        notes.append(f"It allows {names}{frames}. {availability.format_hints()}")
    return Support("partly" if notes else "yes", " ".join(notes))


def _make_zero_run(run: Run) -> Run:
    """Return `run` with zeros of the right shapes as its values."""

    def read(_: object, name: str) -> np.ndarray:
        return np.broadcast_to(0.0, COMPONENT_SHAPES.get(name, ()) + run.grid.shape)

    return replace(run, read=read)
