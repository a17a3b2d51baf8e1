"""Decide what a run takes from its particles and what from its grids."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.options import ReadOptions
from closures.io.readers.particles.dumps import ParticleDumps
from closures.io.readers.recipes import RECIPES
from closures.io.run import FIELDS, Run, Snapshot
from closures.physics.moments import MOMENTS

# Values of data.series: every moment from the particles, or none.
PARTICLES, GRIDS = "particles", "grids"
MAX_CELLS = 2**24
_ALL_QUANTITIES = (*MOMENTS, "v", "P", "q")


def add_particles(
    grids: Run, open_dumps: Callable[[], ParticleDumps] | None, options: ReadOptions
) -> Run:
    """Complete the run of the grid dumps from the particles, if `open_dumps` is given.

    The particles supply every moment where the grids have neither v nor P, and P and q where they
    have only v. Otherwise they are a series of their own.
    """
    if options.series == PARTICLES:
        if open_dumps is None:
            raise InputError(f"{grids.source} has no particles of this species. Unset data.series.")
        dumps = _check_dumps(grids, open_dumps(), options)
        run = _add_deposits(grids, dumps, _ALL_QUANTITIES, options)
        found = np.flatnonzero(np.isin(run.steps, list(dumps.times)))
        return run.select_quantities((*_ALL_QUANTITIES, *FIELDS)).select(found)
    if open_dumps is None:
        hint = "Dump the particles, and E and B, at consecutive steps."
        return replace(
            grids,
            missing_quantity_hints=dict.fromkeys(MOMENTS, hint)
            | dict(grids.missing_quantity_hints),
        )
    if options.series == GRIDS:
        return grids
    hint = f"Set data.series={PARTICLES}."
    hints = dict.fromkeys(MOMENTS[1:], hint) | dict(grids.missing_quantity_hints) | {"q": hint}
    with_series = replace(
        grids, other_series=(*grids.other_series, PARTICLES), missing_quantity_hints=hints
    )
    try:
        dumps = _check_dumps(grids, open_dumps(), options)
    except InputError as error:
        if not grids.availability:
            raise
        if "P" not in grids.availability:
            warn(f"The particles are left out. {error}", stacklevel=2)
        return replace(grids, missing_quantity_hints=hints | dict.fromkeys(MOMENTS[1:], str(error)))
    if "P" in grids.availability:
        return with_series
    if "v" in grids.availability:
        missing = [name for name in ("n", "P", "q") if name not in grids.availability]
        return _add_deposits(with_series, dumps, missing, options)
    return _add_deposits(
        with_series if max(_get_block(grids)) > 1 else grids, dumps, _ALL_QUANTITIES, options
    )


def _get_block(run: Run) -> list[int]:
    return run.metadata.get("block", [1] * run.grid.ndim)


def _check_dumps(grids: Run, dumps: ParticleDumps, options: ReadOptions) -> ParticleDumps:
    cells = prod(grids.grid.shape) * prod(_get_block(grids))
    if cells > MAX_CELLS:
        raise InputError(
            f"{grids.source} has {cells:,} cells, and particles are deposited on at most "
            f"{MAX_CELLS:,}. Have the simulation dump the moments on its grid."
        )
    for step, time in zip(grids.steps.tolist(), grids.times, strict=True):
        if abs(dumps.times.get(step, time) - time) > 1e-6 * abs(time):
            raise InputError(
                f"{dumps.files[step]} and the grid dumps give step {step} different times. "
                "Keep one run per directory."
            )
    return replace(dumps, fraction=options.fraction or dumps.fraction)


def _add_deposits(
    grids: Run, dumps: ParticleDumps, names: Sequence[str], options: ReadOptions
) -> Run:
    """Return the run with `names` from the particles, at the steps that have them."""
    base = grids.insert_steps(dumps.times)
    found = np.isin(base.steps, list(dumps.times))
    references = {
        index: _find_reference_snapshot(base, index) for index in np.flatnonzero(found).tolist()
    }
    if dumps.fraction is None and set(references.values()) == {None}:
        warn(
            f"Nothing in {grids.source} tells whether its dumps hold every particle, so they are "
            "taken to. Set data.fraction to the fraction that they hold.",
            stacklevel=2,
        )

    @lru_cache(maxsize=1)
    def compute_moments(index: int) -> dict[str, np.ndarray]:
        # Imported here so that opening a run does not wait for Numba.
        from closures.io.readers.particles.moments import deposit_dump

        values, count = deposit_dump(dumps, base[index], _get_block(base))
        if options.fraction is None and (reference := references[index]) is not None:
            _require_complete_dump(dumps, base.steps[index], values["n"], count, base[reference])
        return values

    def read(snapshot: Snapshot, name: str) -> np.ndarray:
        if name in names and found[snapshot.index]:
            return compute_moments(snapshot.index)[name]
        return base.read(snapshot, name)

    return replace(
        base,
        availability=dict(base.availability)
        | {name: found | base.availability.get(name, False) for name in names},
        read=read,
        source_files=tuple(dict.fromkeys([*base.source_files, *dumps.files.values()])),
        metadata=_build_metadata(base, dumps, found, names),
    )


def _find_reference_snapshot(run: Run, index: int) -> int | None:
    """Return a snapshot whose mean grid density the particles at `index` must reproduce."""
    dense = np.flatnonzero(run.availability.get("n", []))
    nearest = int(dense[abs(dense - index).argmin()]) if len(dense) else None
    return nearest if nearest == index or all(run.periodic) else None


def _require_complete_dump(
    dumps: ParticleDumps, step: int, density: np.ndarray, count: int, reference: Snapshot
) -> None:
    """Refuse a dump whose particles do not add up to the density on the grid."""
    grid, fraction = reference.run.grid, dumps.fraction or 1.0
    found, expected = (float(n.mean(dtype=np.float64)) for n in (density, reference["n"]))
    edges = sum(
        1 / size
        for size, is_periodic in zip(grid.shape, grid.periodic, strict=True)
        if not is_periodic
    )
    sampling_error = 5 * np.sqrt((1 - fraction) / max(count, 1))
    if expected > 0 and abs(found / expected - 1) > 0.01 + edges + sampling_error:
        raise InputError(
            f"{dumps.files[step]} holds {fraction * found / expected:.3g} of the density on the "
            "grid. If its particles were drawn at random, set data.fraction to their fraction; "
            f"if not, set data.series={GRIDS}."
        )


def _build_metadata(
    base: Run, dumps: ParticleDumps, found: np.ndarray, names: Sequence[str]
) -> RunMetadata:
    replaced = [recipe.caveat for name in names for recipe in RECIPES.get(name, ())]
    caveats: list[str] = []
    has_fields = np.logical_and(base.availability.get("E", 0), base.availability.get("B", 0))
    uncentred = np.isin(base.steps, [step for step, lag in dumps.lags.items() if lag]) & ~has_fields
    offset = 0.0
    if uncentred.any():
        caveats.append(
            f"{uncentred.sum()} of {found.sum()} particle dumps have no E and B at their "
            "step, so their momenta stay half a step early."
        )
        offset = -0.5 * float(uncentred.sum() == found.sum())
    if "n" in names and (base.availability.get("n", False) & ~found).any():
        caveats.append("At the snapshots without particles, n is the grid's.")
    if dumps.fraction not in (None, 1):
        caveats.append(f"Only {dumps.fraction:g} of the particles were dumped, which adds noise.")
    caveats += dumps.caveats
    offsets = {name: 0.0 if name == "n" else offset for name in names}
    return base.metadata | {
        "particle_shape": dumps.order,
        "deposited": list(names),
        "time_offsets": base.metadata.get("time_offsets", {}) | offsets,
        "caveats": [*caveats, *(c for c in base.metadata.get("caveats", ()) if c not in replaced)],
    }
