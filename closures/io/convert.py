"""Open every species and series of a run, reduced as they will be written to a store."""

from collections.abc import Callable, Sequence
from itertools import chain
from warnings import warn

import numpy as np

from closures.errors import InputError, ParameterError
from closures.io.operations.reduce import Reduction
from closures.io.run import Run
from closures.io.store.writer import require_snapshot_memory


def collect_series(
    main: Run,
    reduction: Reduction,
    quantities: Sequence[str] | None = None,
    other_series: bool = True,
) -> dict[str | None, list[Run]]:
    """Return one run per species for the main series (key None) and for each other series.

    The runs of a series have the same steps, and only the first holds the shared quantities.
    `quantities` and the averaging and striding of `reduction` apply to the main series only.
    """
    if len(main.trajectories) > 1:
        raise InputError(
            f"{main.source} holds {len(main.trajectories)} trajectories, and a store holds one. "
            "Select it as in data.trajectories=[0]."
        )
    series: dict[str | None, list[Run]] = {None: _open_all_species(main, is_main=True)}
    if quantities is not None:
        series[None] = _select_quantities(series[None], quantities)
    for name in main.other_series if other_series else ():
        if (run := _open_or_warn(main.open_series, name, "series")) is None:
            continue
        runs = _open_all_species(run, is_main=False)
        if any(len(reduction.find_snapshots(run)) for run in runs):
            series[name] = runs
        else:
            warn(f"The series {name} is left out: t={reduction.t} misses it.", stacklevel=2)
    for run in chain.from_iterable(series.values()):
        require_snapshot_memory(run)
    return {
        name: [(reduction.get_crop() if name else reduction)(run) for run in _align_species(runs)]
        for name, runs in series.items()
    }


def _open_all_species(first: Run, is_main: bool) -> list[Run]:
    runs = [first]
    for name in first.other_species if first.options.species is None else ():
        # Another series need not have every species.
        run = _open_or_warn(first.open_species, name, "species" if is_main else None)
        if run is not None and run.grid == first.grid:
            runs.append(run)
        elif run is not None:
            warn(
                f"Left out: the species {name}, which is on another grid. "
                f"Convert it on its own with data.species={name}.",
                stacklevel=2,
            )
    return runs


def _open_or_warn(open_part: Callable[[str], Run], name: str, kind: str | None) -> Run | None:
    """Return `open_part(name)`, or None if it fails. Without `kind`, there is no warning."""
    try:
        return open_part(name)
    except InputError as error:
        if kind:
            warn(f"Left out: the {kind} {name}. {error}", stacklevel=2)
        return None


def _select_quantities(runs: list[Run], quantities: Sequence[str]) -> list[Run]:
    known = {name: None for run in runs for name in (*run.availability, *run.derived_availability)}
    if not quantities or not set(quantities) <= set(known):
        raise ParameterError.from_value(
            "quantities", quantities, f"List some of: {', '.join(known)}."
        )
    return [run.select_quantities(quantities) for run in runs]


def _align_species(runs: list[Run]) -> list[Run]:
    """Give all `runs` the same steps, and leave the shared quantities to the first."""
    first = runs[0]
    runs = [
        first,
        *(run.select_quantities(run.availability.keys() - first.shared) for run in runs[1:]),
    ]
    if all(np.array_equal(run.steps, first.steps) for run in runs):
        return runs
    times = {s: t for run in runs for s, t in zip(run.steps.tolist(), run.times, strict=True)}
    return [run.insert_steps(times) for run in runs]
