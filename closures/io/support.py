"""The result type of the `check_support(run, experiment)` function of each feature package."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from closures.io.run import Run


class Support(NamedTuple):
    """Whether an experiment can use a run. `reason` says what is missing or has to be set."""

    level: Literal["yes", "partly", "no"]
    reason: str = ""


def report_missing(run: Run, required: Iterable[str]) -> Support:
    """Return the "no" for a run that lacks some of the `required` quantities of a species."""
    if run.units.system == "mhd":
        return Support("no", "It is an MHD run, without the moments of a species.")
    missing = [name for name in required if name not in run.availability]
    hints = dict.fromkeys(filter(None, map(run.missing_quantity_hints.get, missing)))
    return Support("no", " ".join([f"It lacks {', '.join(missing)}.", *hints]))
