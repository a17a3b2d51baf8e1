"""Load the frames of one species, and those of the fields at the same times."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.cadence import drop_truncated_dump
from closures.io.readers.gkeyll.deck import Deck
from closures.io.readers.gkeyll.frames import Series, read_frame, read_header
from closures.io.readers.raw_moments.quantities import Slot


class SpeciesFrames:
    """The series that one species needs, on the grid and at the frames of that species."""

    def __init__(self, series: Mapping[str, Series], species: str) -> None:
        self.series, self._species = dict(series), species
        for key, files in series.items():
            paths = drop_truncated_dump([files[frame] for frame in sorted(files)], read_frame)
            kept = sorted(files)[: len(paths)]
            self.series[key] = {x: files[x] for x in kept if key == "ext_em" or x in self.own}
        headers = {frame: read_header(path) for frame, path in self.own.items()}
        self._first, first = self.own[min(headers)], headers[min(headers)]
        if "polyOrder" in first.metadata or "basisType" in first.metadata:
            raise InputError(
                f"{self._first} holds basis coefficients of a kinetic solver (polyOrder). "
                "Only the cell means of the Moments app are read."
            )
        self.layout = first.layout
        self._times = {frame: header.metadata.get("time") for frame, header in headers.items()}
        self._load = lru_cache(maxsize=2)(self._read)

    @property
    def own(self) -> Series:
        return self.series[self._species]

    def list_files(self) -> list[Path]:
        return [path for files in self.series.values() for path in files.values()]

    def get_times(self, deck: Deck, options: ReadOptions) -> dict[int, float]:
        """Older releases record no time. Their frames are at equal intervals."""
        times = {frame: float(x) for frame, x in self._times.items() if isinstance(x, int | float)}
        if len(times) < len(self._times):
            interval = options.spacing.get("t", 1.0 if max(self._times) == 0 else None)
            if interval is None and "tEnd" not in deck.app.fields:
                raise InputError(
                    f"{self._first} records no time. Set data.spacing.t to the time between "
                    "frames, or data.deck to the input file."
                )
            interval = interval or (
                deck.get_number(deck.app, "tEnd") / deck.get_number(deck.app, "nFrame", 1.0)
            )
            return {frame: frame * interval for frame in self._times}
        for earlier, later in pairwise(sorted(times)):
            if not times[later] > times[earlier]:
                raise InputError(
                    f"{self.own[later]} is at t = {times[later]:g}, not after the frame before "
                    f"it at {times[earlier]:g}. Move the frames of the older run away."
                )
        return times

    def get_slot(self, key: str, component: int, scale: float) -> Slot:
        """An external field that does not evolve is dumped only at frame 0."""
        is_static = key == "ext_em" and self.series[key].keys() == {0}

        def read(frame: int) -> np.ndarray:
            return self._load(key, 0 if is_static else frame)[..., component]

        return Slot((self.own if is_static else self.series[key]).keys(), read, scale)

    def _read(self, key: str, frame: int) -> np.ndarray:
        path = self.series[key][frame]
        header, values = read_frame(path)
        count = {"field": 8, "ext_em": 6}.get(key, self.layout.component_count)
        time = header.metadata.get("time")
        if header.layout != (*self.layout[:3], count) or time != self._times.get(frame, time):
            raise InputError(
                f"{path} differs in grid, components or time from the frames of {self._species}. "
                "It belongs to another run: move it away."
            )
        return values
