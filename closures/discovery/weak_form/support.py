"""Whether weak-form discovery can use a run, decided from its metadata."""

from collections.abc import Sequence

from closures.errors import InputError
from closures.io.run import Run
from closures.io.support import Support
from closures.sparse.widths import MIN_HALF_WIDTH

MHD_QUANTITIES = ("rho", "v", "p", "B")
MIN_SNAPSHOTS = 2 * MIN_HALF_WIDTH + 1


def check_support(run: Run, experiment: str) -> Support:
    """Raise `InputError` if `run` is unusable. The answer is the same for every `experiment`."""
    find_usable_quantities(run)
    return Support("yes")


def find_usable_quantities(run: Run, quantities: Sequence[str] | None = None) -> tuple[str, ...]:
    """Return the quantities that discovery reads from `run`, or raise an error on what it lacks."""
    run.require_fixed_grid()
    is_mhd = not quantities and is_mhd_run(run)
    if not (is_mhd or quantities or run.units.system == "arbitrary"):
        raise InputError(
            f"{run.source} is not an MHD run. Name the fields whose equations to look for, "
            f"as in data.quantities=[{run.quantities[0]}]."
        )
    required = MHD_QUANTITIES if is_mhd else tuple(dict.fromkeys(quantities or run.quantities))
    if (count := len(run.having(required))) < MIN_SNAPSHOTS:
        raise InputError(
            f"{run.source} has {count} snapshots, and the shortest window is longer than that. "
            f"Dump at least {MIN_SNAPSHOTS}."
        )
    if is_mhd and not {"gamma", "sound_speed"} & run.metadata.keys():
        raise InputError(
            f"{run.source} does not state the adiabatic index, which the energy needs. "
            "Set data.gamma, as in data.gamma=1.6666667."
        )
    return required


def is_mhd_run(run: Run) -> bool:
    return run.units.system == "mhd" or {*MHD_QUANTITIES} <= {*run.quantities}
