"""The external fields of `ext_fld`, which the particles feel but the reports e1-3 and b1-3 omit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from closures.errors import InputError
from closures.io.readers.expressions import ExpressionError, evaluate_expression
from closures.io.readers.osiris.deck import Deck
from closures.io.readers.osiris.namelist import Section
from closures.io.readers.osiris.reports import Report
from closures.io.readers.osiris.sampling import Sampling
from closures.io.readers.osiris.slots import FIELD_SLOTS
from closures.io.run import Snapshot

Profile = Callable[[Sequence[np.ndarray], float], np.ndarray]
"""Returns one component of a field, given the coordinates along each axis and the time."""


@dataclass(frozen=True, eq=False)
class ExternalFields:
    """For each slot to which a field is added, its `ext_` report or its profile in the deck."""

    sampling: Sampling
    reports: dict[str, Report] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)
    is_static: bool = True
    _cache: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_deck(
        cls, deck: Deck, slots: Mapping[str, Report], reports: Sequence[Report], sampling: Sampling
    ) -> "ExternalFields":
        """Find what the reports in `slots` lack, or raise if that cannot be determined."""
        section = deck.get_section("el_mag_fld")
        mode = section.get_choice("ext_fld", "none")
        fields = cls(sampling, is_static=mode == "static")
        for slot, base in slots.items():
            if slot not in FIELD_SLOTS or base.name != slot:
                continue
            dumped = [
                report
                for report in reports
                if (report.name, report.time_averaged) == (f"ext_{slot}", base.time_averaged)
                and report.files.keys() >= base.files.keys()
                and sampling.fits(report)
            ]
            related = (f"ext_{slot[0]}", f"part_{slot[0]}")
            try:
                if dumped:
                    fields.reports[slot] = dumped[0]
                elif deck.path is None and any(r.name.startswith(related) for r in reports):
                    raise ExpressionError("the input deck was not found (set data.deck)")
                elif mode != "none" and (profile := _build_profile(section, slot)):
                    if base.time_averaged and mode == "dynamic":
                        raise ExpressionError(f"it is dynamic, and {slot} is a time average")
                    profile(np.c_[np.array(sampling.grid.origin)], 0.0)
                    fields.profiles[slot] = profile
            except ExpressionError as error:
                raise InputError(
                    f"{deck.path or base.first_file.parent}: the part of {slot} that ext_fld adds "
                    f"is unknown, because {error}. Have OSIRIS report part_{slot[0]}1 to "
                    f"part_{slot[0]}3, and set data.names.{slot[0].upper()}=part_{slot[0]}."
                ) from None
        return fields

    def add_field(
        self, values: np.ndarray, slot: str, base: Report, number: int, snapshot: Snapshot
    ) -> np.ndarray:
        """Return `values`, dump `number` of the report `base`, plus the external part of `slot`."""
        if slot in self.reports:
            return values + self.sampling.read_report(
                slot, self.reports[slot], number, snapshot.step
            )
        if slot not in self.profiles:
            return values
        if base.header.moving.any():
            displacement = base.read_window_corner(number) - self.sampling.low
            self._cache[slot] = self._average_profile(slot, snapshot.time, displacement)
        elif slot not in self._cache or not self.is_static:
            self._cache[slot] = self._average_profile(slot, snapshot.time, 0.0)
        return values + self._cache[slot].astype(values.dtype)

    def _average_profile(
        self, slot: str, time: float, displacement: np.ndarray | float
    ) -> np.ndarray:
        """Return the mean over the simulation cells of each point of the run."""
        grid, block = self.sampling.grid, self.sampling.block
        points = np.ix_(*map(grid.get_coordinates, range(grid.ndim)))
        total = np.zeros(())
        for cell in np.ndindex(*block):
            offsets = (cell - (block - 1) / 2) / block * grid.spacing + displacement
            total = total + self.profiles[slot](list(map(np.add, points, offsets)), time)
        return total / block.prod()


def _build_profile(section: Section, slot: str) -> Profile | None:
    letter, index = slot[0], int(slot[1]) - 1
    kind = section.get_choice(f"type_ext_{letter}", "uniform", index)
    if kind == "math func":
        return partial(_evaluate_function, section.get_text(f"ext_{letter}_mfunc", index=index))
    if kind == "dipole":
        return partial(_evaluate_dipole, section, letter, index)
    if kind not in ("uniform", "none"):
        raise ExpressionError(f"type_ext_{letter} = {kind} is not known")
    value = section.get_number(f"ext_{letter}0", index=index) if kind == "uniform" else 0
    return (lambda *_: np.asarray(value)) if value else None


def _evaluate_function(text: str, position: Sequence[np.ndarray], time: float) -> np.ndarray:
    variables = {"t": time} | {f"x{axis + 1}": x for axis, x in enumerate(position)}
    return evaluate_expression("".join(text.lower().split()), variables.__getitem__, True)


def _evaluate_dipole(
    section: Section, letter: str, index: int, position: Sequence[np.ndarray], _time: float
) -> np.ndarray:
    """Return (3 n (n.m) - m) / r^3, or 8 pi m / 3 within r0. OSIRIS halves it for E."""
    prefix = f"ext_dipole_{letter}_"
    moment = [section.get_number(prefix + ("m" if letter == "b" else "p"), 0, i) for i in range(3)]
    offset = [x - section.get_number(prefix + "x0", 0, i) for i, x in enumerate(position)]
    radius, core = np.sqrt(sum(x * x for x in offset)), section.get_number(prefix + "r0", 0.001)
    along = sum(m * x for m, x in zip(moment, offset, strict=False))
    component = offset[index] if index < len(offset) else 0.0
    with np.errstate(all="ignore"):
        outside = (3 * component * along / radius**2 - moment[index]) / radius**3
    values = np.where(radius >= core, outside, 8 * np.pi / 3 * moment[index])
    return values if letter == "b" else values / 2
