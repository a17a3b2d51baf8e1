"""Assemble a Run from an OSIRIS output directory."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.options import ReadOptions
from closures.io.readers.decks import describe_settings
from closures.io.readers.osiris.deck import Deck
from closures.io.readers.osiris.external_fields import ExternalFields
from closures.io.readers.osiris.raw import open_raw_dumps
from closures.io.readers.osiris.reports import (
    RAW,
    Report,
    find_output_directory,
    find_reports,
    list_unread_reports,
)
from closures.io.readers.osiris.sampling import Sampling
from closures.io.readers.osiris.slots import (
    FIELD_SLOTS,
    TIME_AVERAGES,
    fill_slots,
    format_keys,
    get_report_hints,
    select_time_sampling,
)
from closures.io.readers.osiris.species import identify_species
from closures.io.readers.osiris.timeline import read_timeline, remove_truncated_dump
from closures.io.readers.particles import GRIDS, PARTICLES, add_particles
from closures.io.readers.recipes import (
    RECIPES,
    Recipe,
    choose_recipes,
    compute_availability,
    get_cadence_hints,
    list_used_slots,
    make_scalar_recipe,
)
from closures.io.readers.species import choose_species
from closures.io.run import Run, Snapshot, Species, Units


def open_osiris(path: Path, options: ReadOptions) -> Run:
    location = find_output_directory(path)
    assert location is not None
    output, parts = location
    source = output.parent if output.name == "MS" else output
    all_reports = find_reports(output)
    series = [PARTICLES, GRIDS, *[TIME_AVERAGES] * any(r.time_averaged for r in all_reports)]
    if options.series not in (None, *series):
        raise InputError(
            f"data.series={options.series} is not known. Choose one of: {', '.join(series)}."
        )
    names = sorted({report.species for report in all_reports if report.species})
    name = _choose_species(source, names, all_reports, options.species, parts)
    remove_truncated_dump([report for report in all_reports if report.species in (None, name)])
    all_reports = [report for report in all_reports if report.files]
    candidates = [report for report in all_reports if report.species in (None, name)]
    raw = next((report for report in candidates if report.group == RAW), None)
    grids = [
        r for r in candidates if r is not raw and (options.averaged is not False or not r.averaged)
    ]
    reports = select_time_sampling(grids, options)
    # Without any report, the error below applies.
    deck = Deck.from_reports(output, candidates, options) if candidates else Deck()

    slots = fill_slots(source, reports, deck.path is not None, options)
    recipes = choose_recipes(slots)
    anchors = {s: slots[s] for s in list_used_slots({k: r for k, r in recipes.items() if k != "q"})}
    if not anchors and raw and options.series != GRIDS:
        anchors = {RAW: raw}
    if not anchors:
        raise InputError(
            f"{source} has no density, E or B in HDF5 files (file_format) on a usable grid. Its "
            f"reports: {format_keys(reports)}. Map a modified build's names with data.names, or "
            "unset data.averaged."
        )
    sampling = Sampling.from_reports(anchors, deck, options)
    recipes = _complete_recipes(slots, anchors, sampling)
    used = {slot: slots[slot] for slot in list_used_slots(recipes)}
    external = ExternalFields.from_deck(deck, used, reports, sampling)
    inputs = [*used.values(), *external.reports.values()]
    species = (
        name and identify_species(name, all_reports, deck, options.mass, options.charge)
    ) or None
    if name and not species:
        raise InputError(
            f"{source} does not state the mass of {name!r}. Set data.mass, or "
            + (
                f"give it a name and rqm in {deck.path}."
                if deck.path
                else "put the input deck beside MS/."
            )
        )
    others = tuple(other for other in names if other != name)
    all_species = [species, *(identify_species(other, all_reports, deck) for other in others)]
    numbers, times, steps = read_timeline(list(used.values()))
    availability = compute_availability(recipes, lambda s: np.isin(numbers, list(used[s].files)))

    def read(snapshot: Snapshot, quantity: str) -> np.ndarray:
        def read_slot(slot: str) -> np.ndarray:
            number = numbers[snapshot.index]
            values = sampling.read_report(slot, used[slot], number, snapshot.step)
            return external.add_field(values, slot, used[slot], number, snapshot)

        return recipes[quantity].build(read_slot, snapshot, species or Species("", 1.0, 1.0))

    header = next(iter(anchors.values())).header
    displacements = {slot: sampling.get_displacement(slot, report) for slot, report in used.items()}
    run = Run(
        source=str(source),
        format="osiris",
        grid=sampling.grid,
        times=times,
        steps=steps,
        availability=availability,
        read=read,
        units=Units("plasma"),
        species=species,
        all_species=tuple(filter(None, all_species)),
        other_species=others,
        metadata=_describe_run(deck, name, recipes, used, external)
        | {
            "dt": header.dt,
            "particle_shape": deck.particle_shape,
            "block": sampling.block.tolist(),
            "moving_window": bool(header.moving.any()),
            "staggering": {slot: x.tolist() for slot, x in displacements.items() if x.any()},
            "unread": list_unread_reports(output, name, inputs),
        },
        source_files=(
            *(file for report in inputs for _, file in sorted(report.files.items())),
            *filter(None, [deck.path]),
        ),
        missing_quantity_hints=get_report_hints(slots, grids)
        | get_cadence_hints(recipes, availability),
    )
    if raw is None or species is None or options.series == TIME_AVERAGES:
        return add_particles(run, None, options)
    return add_particles(
        run, partial(open_raw_dumps, raw, inputs, species, sampling, deck, options), options
    )


def _choose_species(
    source: Path,
    names: Sequence[str],
    reports: Sequence[Report],
    requested: str | None,
    parts: Sequence[str],
) -> str | None:
    """The default is the species whose directory is among `parts`, the path below MS/."""
    requested = requested or next((part for part in parts[1:2] if part in names), None)
    thermal = [r.species for r in reports if r.species and r.group == "UDIST"]
    gridded = [r.species for r in reports if r.species and r.group != RAW]
    return choose_species(source, names, requested, thermal, gridded)


def _complete_recipes(
    slots: Mapping[str, Report], anchors: Mapping[str, Report], sampling: Sampling
) -> dict[str, Recipe]:
    """Return the recipes that fit the grid of `anchors`, and one for each further report."""
    for report in anchors.values():
        if not sampling.fits(report):
            raise InputError(
                f"{report.first_file} is averaged over {report.header.block.tolist()} cells and "
                f"other reports over {sampling.block.tolist()}. Dump all with one n_ave."
            )
    usable = [slot for slot, report in slots.items() if sampling.fits(report)]
    extra = [s for s in usable if s not in (*anchors, *RECIPES) and not s.startswith(("Q", "heat"))]
    return choose_recipes(usable) | {slot: make_scalar_recipe(slot) for slot in extra}


def _describe_run(
    deck: Deck,
    species: str | None,
    recipes: Mapping[str, Recipe],
    used: Mapping[str, Report],
    external: ExternalFields,
) -> RunMetadata:
    """Return the caveats, the settings of the deck, and the time offset of each quantity."""
    first = {quantity: used[(r.slots or ("ufl1",))[0]] for quantity, r in recipes.items()}
    caveats = [recipe.caveat for recipe in recipes.values() if recipe.caveat]
    if averaged := [name for name, report in first.items() if report.time_averaged]:
        caveats.append(f"{', '.join(averaged)} are means over the n_tavg steps before each dump.")
    fields = deck.get_section("el_mag_fld")
    totals = [used[slot].name.startswith("part_") for slot in FIELD_SLOTS if slot in used]
    if (smoothing := fields.get_choice("smooth_type")) in ("stand", "nci") and not all(totals):
        caveats.append(
            f"With smooth_type = {smoothing}, the particles felt filtered fields, which only the "
            "part_e and part_b reports hold."
        )
    is_external = fields.get_choice("ext_fld", "none") != "none" or bool(external.reports)
    metadata = describe_settings(
        [*caveats, *deck.caveats], deck.list_source_terms(species), ["ext_fld"] * is_external
    )
    # The first dump of a time average is instantaneous.
    metadata["time_offsets"] = {
        quantity: (
            report.read_header(max(report.files)) if report.time_averaged else report.header
        ).time_offset
        for quantity, report in first.items()
    }
    return metadata
