"""Assign the reports of an OSIRIS run to the slots of the recipes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.osiris.reports import Report
from closures.io.readers.particles import PARTICLES
from closures.io.readers.slots import (
    list_symmetric_slots,
    list_tensor_slots,
    list_vector_slots,
    map_slots,
)

TIME_AVERAGES = "tavg"
"""The value of `series` that selects the time-averaged reports."""
_E, _B, _J, _U, _Q = map(list_vector_slots, ("e", "b", "j", "ufl", "q"))
_T = list_symmetric_slots("T")
FIELD_SLOTS = (*_E, *_B)
# The reports of an unmodified OSIRIS. Its q1-3 are the energy flux, not the heat flux.
STANDARD_SLOTS = {
    **{slot: f"FLD/{slot}" for slot in FIELD_SLOTS},
    **{slot: f"DENSITY/{slot}" for slot in ("charge", "m", "ene", *_J)},
    **{slot: f"UDIST/{slot}" for slot in (*_U, *_T)},
    **{f"cell_{slot}": f"CELL_AVG/{slot}" for slot in _J},
    **{name.upper(): f"DENSITY/{name}" for name in _Q},
}
# The rest are filled only through data.names, since a modified build may mean anything by a name.
SLOTS = (
    *("n", *list_vector_slots("v"), *list_vector_slots("heat")),
    *(*list_tensor_slots("P"), *list_symmetric_slots("vu"), *STANDARD_SLOTS),
)
_REQUIRED_REPORTS = {
    **{"n": ("charge",), "u": _U, "v": _J, "P": _T, "E": _E, "B": _B},
    "q": (*_Q, "ene", *_J, *_T),
}


def select_time_sampling(reports: Sequence[Report], options: ReadOptions) -> list[Report]:
    """Keep the instantaneous reports, or the time averages if they are requested or alone."""
    averages = {report.key for report in reports if report.time_averaged}
    instantaneous = [report for report in reports if not report.time_averaged]
    if options.series != TIME_AVERAGES and instantaneous:
        return instantaneous
    return [report for report in reports if report.time_averaged or report.key not in averages]


def fill_slots(
    source: Path, reports: Sequence[Report], has_deck: bool, options: ReadOptions
) -> dict[str, Report]:
    """Return one report per slot. Other reports of the species get a slot of their own name."""
    variants = {(report.key, report.averaged): report for report in reports}
    counts = {variant: len(report.files) for variant, report in variants.items()}
    keys = {report.key for report in reports}
    chosen = {slot: key for slot, key in STANDARD_SLOTS.items() if key in keys}
    for slot in FIELD_SLOTS:
        # These are the fields at the particles. The deck can replace them if they have gaps.
        plain, total = f"FLD/{slot}", f"FLD/part_{slot}"
        has_gaps = any(counts.get((total, a), 0) < counts.get((plain, a), 0) for a in (True, False))
        if total in keys and not (has_gaps and has_deck):
            chosen[slot] = total
    known = keys | {report.name for report in reports}
    for slot, name in map_slots(options.names, SLOTS, "123", known.__contains__).items():
        chosen[slot] = _find_mapped_key(source, reports, slot, name)
    essential = {key for slot, key in chosen.items() if not slot.startswith("Q")}
    for report in reports:
        if report.species and report.key not in essential and report.name not in (*SLOTS, *chosen):
            chosen[report.name] = report.key

    averaged = options.averaged
    if averaged is None and options.series == PARTICLES and (chosen.get("b1"), False) in variants:
        return {
            slot: variants[key, False] for slot, key in chosen.items() if (key, False) in counts
        }
    if averaged is None:
        averaged = any(counts.get((k, True), 0) > counts.get((k, False), 0) for k in essential)
    elif averaged and not any(report.averaged for report in reports):
        raise InputError(f"{source} has no spatial averages. Unset data.averaged.")
    return {
        slot: variants.get((key, averaged)) or variants[key, not averaged]
        for slot, key in chosen.items()
    }


def get_report_hints(slots: Collection[str], reports: Sequence[Report]) -> dict[str, str]:
    """Return, for each quantity, the reports that it lacks. `reports` are all that exist."""
    averages = {report.name for report in reports if report.time_averaged}
    return {
        quantity: f"Set data.series={TIME_AVERAGES} to read the time averages (n_tavg)."
        if averages.issuperset(missing)
        else f"Have OSIRIS report {', '.join(missing)}, or map other names to them with data.names."
        for quantity, required in _REQUIRED_REPORTS.items()
        if (missing := [slot for slot in required if slot not in slots])
    }


def format_keys(reports: Sequence[Report]) -> str:
    return ", ".join(sorted({report.key for report in reports})) or "none"


def _find_mapped_key(source: Path, reports: Sequence[Report], slot: str, name: str) -> str:
    name = name.removesuffix("-savg")
    candidates = [report for report in reports if (report.species is None) == (slot in FIELD_SLOTS)]
    keys = sorted({report.key for report in candidates if name in (report.name, report.key)})
    if len(keys) != 1:
        cause = f"could be {' or '.join(keys)}" if keys else f"is not a report of {source}"
        raise InputError(
            f"data.names.{slot}={name} {cause}. Give one of: {format_keys(candidates)}."
        )
    return keys[0]
