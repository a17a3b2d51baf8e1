"""Choose one grid for a run's reports, and resample each report onto it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from closures.errors import InputError
from closures.io.operations.resample import compute_block_mean, shift
from closures.io.options import ReadOptions
from closures.io.readers.osiris.deck import Deck
from closures.io.readers.osiris.reports import Report
from closures.io.run import Grid


@dataclass(frozen=True, eq=False)
class Sampling:
    """The points of the moments, in a box whose lower corner is `low`.

    Each is the mean of `block` simulation cells, and the first cell's sample lies `offset` cells
    past `low`. With `grid_center`, the `part_` reports are on these points too.
    """

    grid: Grid
    low: np.ndarray
    block: np.ndarray
    offset: np.ndarray
    staggering: str | None
    grid_center: bool

    @classmethod
    def from_reports(
        cls, slots: Mapping[str, Report], deck: Deck, options: ReadOptions
    ) -> "Sampling":
        reports = list(slots.values())
        anchor = next((report for report in reports if report.species), reports[0])
        header = anchor.header
        for report in reports:
            report.require_same_box(min(report.files), anchor)
        anchor.require_same_box(max(anchor.files), anchor)
        block = np.max([report.header.block for report in reports], axis=0)
        if header.offset is None:
            offset = np.full(len(block), 0.5 if deck.particle_shape in (2, 4) else 0.0)
        elif anchor.species is None and options.staggering != "none":
            offset = header.offset - _get_yee_position(next(iter(slots)), len(block))
        else:
            offset = header.offset
        # An average that omits the last cells no longer spans the period.
        periodic = header.periodic & (header.cells % block == 0)
        grid = Grid(
            shape=tuple(header.cells // block),
            spacing=tuple(block * header.cell_size),
            origin=tuple(header.low + ((block - 1) / 2 + offset) * header.cell_size),
            periodic=options.resolve_periodic(periodic.tolist()),
        )
        grid_center = deck.get_section("particles").get_flag("grid_center")
        return cls(grid, header.low, block, offset, options.staggering, grid_center)

    def fits(self, report: Report) -> bool:
        """Return whether averaging the samples of `report` gives the run's grid."""
        header = report.header
        return np.array_equal(header.cells.size, self.block.size) and not np.any(
            (self.block % header.block) | (header.cells // self.block - self.grid.shape)
        )

    def get_displacement(self, slot: str, report: Report) -> np.ndarray:
        """Return how far the samples of `report` lie past the moments', in simulation cells."""
        if self.staggering == "yee" and report.species is None and slot[-1] in "123":
            return _get_yee_position(slot, self.grid.ndim)
        if self.staggering is not None or (self.grid_center and report.name.startswith("part_")):
            return np.zeros(self.grid.ndim)
        if report.header.offset is None:
            raise InputError(
                f"{report.first_file} lacks the attribute OFFSET_X, so its positions are unknown. "
                "Set data.staggering=yee, or none if E and B are already centred."
            )
        return report.header.offset - self.offset

    def read_report(self, slot: str, report: Report, number: int, step: int) -> np.ndarray:
        values = compute_block_mean(
            report.read_values(number, step), (self.block // report.header.block).tolist()
        )
        cells = -self.get_displacement(slot, report) / self.block
        return np.ascontiguousarray(shift(values, cells.tolist(), self.grid.periodic))


def _get_yee_position(slot: str, ndim: int) -> np.ndarray:
    """Return the position of a component of E or B within its cell."""
    along = np.arange(ndim) == int(slot[-1]) - 1
    return 0.5 * (~along if slot.startswith("b") else along)
