"""Whether a run supports the closure experiments. This module does not import torch."""

from closures.data.reference import compute_reference_state
from closures.data.splits import choose_t_max
from closures.io.run import Run
from closures.io.support import Support, report_missing


def list_inputs(experiment: str) -> list[str]:
    """Return the inputs of the closure of `experiment`."""
    if experiment == "unet":
        return ["n", "v", "B"]
    if not experiment.endswith(("_lab", "_boost")):
        return ["n", "B"]
    return ["n", "v", "E", "B"] if experiment.startswith("nn") else ["n", "v", "B"]


def check_support(run: Run, experiment: str) -> Support:
    required = [*list_inputs(experiment), "P"]
    if not set(required) <= set(run.availability):
        return report_missing(run, required)
    if experiment == "unet" and run.grid.ndim != 2:
        return Support("no", "It is not a 2D run.")
    times = run.times[run.having(required)]
    if len(times) < 2:
        return Support("no", "It has one usable snapshot. Training and testing need one each.")
    t_max = choose_t_max(times, compute_reference_state(run))
    return Support("yes", f"data.t_max defaults to {t_max:g}.")
