"""Read the RAW particle dumps of OSIRIS."""

from collections.abc import Iterator, Sequence

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.osiris.deck import Deck
from closures.io.readers.osiris.reports import Report, open_dump
from closures.io.readers.osiris.sampling import Sampling
from closures.io.readers.osiris.timeline import read_timeline
from closures.io.readers.particles import BATCH_SIZE, Batch, ParticleDumps, reject_selection
from closures.io.run import Species


def open_raw_dumps(
    report: Report,
    grids: Sequence[Report],
    species: Species,
    sampling: Sampling,
    deck: Deck,
    options: ReadOptions,
) -> ParticleDumps:
    """Describe the particles of `report`, with positions in the box of the first dump.

    `grids` are the run's grid reports, which record the position of a moving window.
    """
    header, group = report.header, deck.get_species(species.name)
    motion, diagnostic = group.get_section("species"), group.get_section("diag_species")
    if diagnostic.get_number("raw_gamma_limit") > 1:
        reject_selection(deck.path, "raw_gamma_limit", options)
    if diagnostic.get_text("raw_math_expr"):
        reject_selection(deck.path, "raw_math_expr", options)
    numbers, times, steps = read_timeline([report])
    number_at = dict(zip(steps.tolist(), numbers, strict=True))
    reference = grids[0] if grids else report
    report.require_same_box(numbers[0], reference)
    axes = range(len(header.cells))
    is_relative = np.array([diagnostic.get_flag("raw_if_pos_ref_box", axis) for axis in axes])
    windows = {number: grid for grid in grids for number in grid.files}
    is_moving = header.moving & ~is_relative
    if is_moving.any() and not windows.keys() >= set(numbers):
        raise InputError(
            f"{report.first_file.parent}: with if_move, only grid dumps record the position of the "
            "window. Dump E and B with the particles, or run with raw_if_pos_ref_box."
        )
    # q is the charge density that a particle adds to one cell.
    weight_per_charge = header.cell_size.prod() / abs(species.charge)

    def read_batches(step: int) -> Iterator[Batch]:
        number = number_at[step]
        report.require_same_box(number, reference)
        corner = windows[number].read_window_corner(number) if is_moving.any() else sampling.low
        with open_dump(report.files[number]) as file:
            positions = [file[f"x{axis + 1}"] for axis in axes]
            momenta, charges = [file[f"p{i}"] for i in "123"], file["q"]
            batches = [
                slice(start, start + BATCH_SIZE)
                for start in range(0, charges.size if charges.shape else 0, BATCH_SIZE)
            ]
            shift = sampling.low - corner
            for axis in np.flatnonzero(is_relative):
                # OSIRIS counts from the centre of the first cell, so its positions end half a
                # cell short of the box length. Larger ones count from the edge.
                largest = max((positions[axis][batch].max() for batch in batches), default=0)
                from_centre = largest / header.cell_size[axis] < header.cells[axis] - 0.49
                shift[axis] = sampling.low[axis] + from_centre * header.cell_size[axis] / 2
            for batch in batches:
                yield Batch(
                    np.stack([dataset[batch] for dataset in positions]) + np.c_[shift],
                    np.stack([dataset[batch] for dataset in momenta]),
                    np.abs(charges[batch], dtype=np.float64) * weight_per_charge,
                )

    # Momenta that are not pushed are equal before and after the step.
    push_start = (
        np.inf if motion.get_flag("free_stream") else motion.get_number("push_start_time", -1)
    )
    time_at = dict(zip(number_at, times.tolist(), strict=True))
    return ParticleDumps(
        files={step: report.files[number] for step, number in number_at.items()},
        times=time_at,
        lags={step: header.dt / 2 * (time >= push_start) for step, time in time_at.items()},
        read_batches=read_batches,
        low=sampling.low,
        high=sampling.low + header.high - header.low,
        # Even shapes put the moments at the cell centres.
        order=deck.particle_shape or (2 if sampling.offset.any() else 1),
        fraction=diagnostic.get_number("raw_fraction", 1) if group.sections else None,
    )
