"""Assemble a Run from the diagnostics of Smilei, whose units are already the plasma units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isclose, prod
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.operations.resample import divide_by_density
from closures.io.operations.rescale import rescale_density
from closures.io.options import ReadOptions
from closures.io.readers.decks import describe_settings
from closures.io.readers.raw_moments.quantities import (
    CURRENT,
    FLUX,
    MOMENTUM,
    Quantity,
    Slot,
    add_slots,
    build_run,
    choose_quantities,
    intersect_steps,
)
from closures.io.readers.si import PlasmaScales, round_significant
from closures.io.readers.smilei.box import Box
from closures.io.readers.smilei.diagnostics import NAMELIST, Binning, Fields, find_diagnostics
from closures.io.readers.smilei.meshes import Meshes
from closures.io.readers.smilei.namelist import Namelist
from closures.io.readers.smilei.species import SpeciesTable
from closures.io.run import AXES, Grid, Run, Species, Units

# The slot that each deposited_quantity fills, and the power of the charge that it holds.
_DEPOSITS = {
    "weight": ("density", 0),
    "weight_charge": ("density", 1),
    "weight_ekin": ("energy", 0),
    **{f"weight_charge_v{axis}": (slot, 1) for axis, slot in zip(AXES, CURRENT, strict=True)},
    **{f"weight_p{axis}": (slot, 0) for axis, slot in zip(AXES, MOMENTUM, strict=True)},
    **{f"weight_v{AXES[int(x[-2]) - 1]}_p{AXES[int(x[-1]) - 1]}": (x, 0) for x in FLUX},
}
_SOURCE_BLOCKS = ("Collisions", "Antenna", "ParticleInjector", "PartWall")
_SPECIES_SOURCES = (
    "time_frozen",
    "radiation_model",
    "ionization_model",
    "multiphoton_Breit_Wheeler",
)
_PRESSURE_HINT = (
    "Add a DiagParticleBinning over all spatial axes for each of weight, weight_charge_vx to _vz, "
    "weight_px to _pz and the six of weight_vx_px to weight_vz_pz, with equal bins and steps."
)
_HINTS = {
    "n": "Dump Rho_SPECIES in DiagFields, or bin weight.",
    "v": "Dump Rho_SPECIES and Jx_SPECIES to Jz_SPECIES, or bin weight_charge_vx to _vz too.",
    "P": _PRESSURE_HINT,
    "q": f"{_PRESSURE_HINT} Also bin weight_ekin.",
    "E": "Dump Ex, Ey and Ez in a DiagFields whose subgrid covers the run's grid.",
    "B": "Dump Bx_m, By_m and Bz_m in a DiagFields whose subgrid covers the run's grid.",
}
BinningGroup = tuple[Grid, int]
"""The bins and the time_average that the binnings of one set of moments have in common."""


def open_smilei(path: Path, options: ReadOptions) -> Run:
    directory = path if path.is_dir() else path.parent
    deck = Path(options.deck) if options.deck else directory / NAMELIST
    namelist = Namelist.from_file(deck if options.deck or deck.exists() else None)
    fields, binnings = find_diagnostics(path, namelist)
    box = Box.from_files(path, fields, namelist, options)
    diagnostics: list[Fields | Binning] = [*fields, *binnings]
    anchor = _find_anchor(path, options.series, diagnostics)
    table = SpeciesTable.from_diagnostics(namelist, fields, binnings)
    if isinstance(anchor, Binning) and options.species is None and len(table.members[anchor]) == 1:
        options = replace(options, species=min(table.members[anchor]))
    choice, species, all_species = table.choose_species(path, options) or (None, None, ())
    members = choice.members if choice else ()

    own = {x: names for x, names in table.members.items() if names and names <= set(members)}
    groups, rejected = _group_binnings(own, box, anchor)
    moments = {key: _choose_binnings(group, members) for key, group in groups.items()}
    key = max(moments, key=lambda key: _rank_binnings(key, moments[key]), default=None)
    meshes_have_density = any(f"Rho_{name}" in x.names for x in fields for name in members)
    is_binned = (
        key is not None
        and "density" in moments[key]
        and not (isinstance(anchor, Fields) and options.series)
        and (
            moments[key].keys() >= set(FLUX)
            or isinstance(anchor, Binning)
            or not meshes_have_density
        )
    )
    used: dict[str, list[Binning]] = moments[key] if key and is_binned else {}
    if key and is_binned:
        meshes = Meshes(fields, box, *key, used["density"][0].datasets.keys(), anchor, True)
    else:
        meshes = Meshes.from_nodes(path, fields, box, members, anchor)

    slots: dict[str, Slot] = {}
    caveats = list(table.caveats)
    if species:
        slots = {name: _make_binned_slot(x, box, meshes.grid, species) for name, x in used.items()}
        slots = _complete_moments(slots, meshes, members, species, caveats)
    quantities = choose_quantities(slots, species.mass if species else 1.0)
    if not used.keys() >= set(CURRENT):  # q is a small difference, so it needs the exact flow.
        quantities.pop("q", None)
    time_offsets = dict.fromkeys(quantities, -0.5) | ({"n": 0.0} if "n" in quantities else {})
    quantities |= _choose_fields(meshes, namelist, time_offsets, caveats)
    if not quantities:
        raise InputError(f"{path} has no density, E or B. {_HINTS['n']} {' '.join(rejected)}")

    averages = {"the moments": meshes.time_average} if used else {}
    averages |= {x.file.path.name: x.time_average for x in meshes.used}
    caveats += [
        f"time_average makes {name} a mean over the last {count} steps."
        for name, count in averages.items()
        if count > 1
    ]
    if len(members) > 1:
        caveats.append(f"The moments are those of {' and '.join(members)} together.")
    in_use = {binning for group in used.values() for binning in group}
    metadata = RunMetadata(
        dt=box.dt,
        particle_shape=0 if used else namelist.main.get("interpolation_order", int, 2),
        moving_window=box.is_moving,
        staggering=meshes.staggering,
        time_offsets={k: x - (meshes.time_average - 1) / 2 for k, x in time_offsets.items()},
        unread=[x.file.path.name for x in fields if x not in meshes.used]
        + [x.file.path.name for x in own if x not in in_use],
    )
    metadata |= describe_settings(caveats, _list_source_terms(namelist), _list_prescribed(namelist))
    hints = _HINTS | {name: " ".join([_HINTS[name], *rejected[:3]]) for name in "Pq"}
    if unnamed := [name for name in table.names if name[0].isdigit() and name not in members]:
        hints["P"] = (
            f"No {NAMELIST} names the binned species {', '.join(unnamed)}. Put it beside the "
            "dumps, or set data.species to the number, with data.charge and data.mass."
        )
    density_si = _find_density_si(fields, namelist)
    run = build_run(
        quantities,
        lambda step: step * box.dt,
        source=str(path),
        format="smilei",
        grid=meshes.grid,
        units=Units("plasma", density_si),
        species=species,
        all_species=all_species,
        other_species=choice.other_names if choice else (),
        metadata=metadata,
        missing_quantity_hints=hints,
        source_files=(*(entry.file.path for entry in diagnostics), *filter(None, [namelist.path])),
    )
    if options.n0 and density_si and not isclose(options.n0, density_si):
        return rescale_density(run, options.n0 / density_si)
    return run


def _find_anchor(
    path: Path, series: str | None, diagnostics: Sequence[Fields | Binning]
) -> Fields | Binning | None:
    """Return the diagnostic that `series` or `path` names, whose grid is preferred."""
    by_name = {entry.file.path.stem.lower(): entry for entry in diagnostics}
    if series is None:
        return None if path.is_dir() else by_name.get(path.stem.lower())
    if (anchor := by_name.get(series.lower().removesuffix(".h5"))) is None:
        names = ", ".join(entry.file.path.stem for entry in diagnostics[:20])
        raise InputError(f"{path} has no series {series}. Set data.series to one of: {names}.")
    return anchor


def _group_binnings(
    binnings: Mapping[Binning, frozenset[str]], box: Box, anchor: Fields | Binning | None
) -> tuple[dict[BinningGroup, dict[Binning, frozenset[str]]], list[str]]:
    """Return the usable binnings by group, and the reason against each other one."""
    groups: dict[BinningGroup, dict[Binning, frozenset[str]]] = {}
    rejected = []
    for binning, names in binnings.items():
        try:
            if binning.quantity not in _DEPOSITS:
                raise InputError(f"its deposited_quantity {binning.quantity} is not needed")
            key = box.get_bin_grid(binning), binning.time_average
            groups.setdefault(key, {})[binning] = names
        except InputError as error:
            rejected.append(f"{binning.file.path.name} is not read: {error}.")
            if binning is anchor:
                raise InputError(f"{binning.file.path} is not read: {error}.") from None
    return {key: group for key, group in groups.items() if anchor in group} or groups, rejected


def _choose_binnings(
    group: Mapping[Binning, frozenset[str]], members: Sequence[str]
) -> dict[str, list[Binning]]:
    """Return for each slot the binnings of one quantity that hold each of `members` once."""
    chosen: dict[str, list[Binning]] = {}
    for quantity, (slot, _) in _DEPOSITS.items():
        candidates = [binning for binning in group if binning.quantity == quantity]
        remaining, parts = set(members), []
        for binning in sorted(candidates, key=lambda x: (-len(group[x]), -len(x.datasets))):
            if group[binning] <= remaining and binning.datasets:
                remaining -= group[binning]
                parts.append(binning)
        if not remaining:
            chosen.setdefault(slot, parts)
    return chosen


def _rank_binnings(key: BinningGroup, slots: Mapping[str, list[Binning]]) -> tuple[float, ...]:
    """Prefer a density, the pressure, no time_average, more moments, and more bins."""
    grid, time_average = key
    return (
        "density" in slots,
        slots.keys() >= set(FLUX),
        -time_average,
        len(slots),
        prod(grid.shape),
    )


def _make_binned_slot(binnings: Sequence[Binning], box: Box, grid: Grid, species: Species) -> Slot:
    def make_slot(binning: Binning) -> Slot:
        spatial = box.find_spatial_axes(binning)
        others = tuple(axis for axis in range(len(binning.axes)) if axis not in spatial)

        def read(step: int) -> np.ndarray:
            values = binning.read(step).transpose(*spatial, *others)
            return values.sum(tuple(range(grid.ndim, values.ndim))) if others else values

        scale = 1 / (prod(grid.spacing) * species.charge ** _DEPOSITS[binning.quantity][1])
        return Slot(binning.datasets.keys(), read, scale)

    return add_slots(list(map(make_slot, binnings)))


def _complete_moments(
    binned: dict[str, Slot],
    meshes: Meshes,
    members: Sequence[str],
    species: Species,
    caveats: list[str],
) -> dict[str, Slot]:
    """Add the density and current that `binned` lacks, from the meshes or else the momentum."""
    has_momentum = binned.keys() >= set(MOMENTUM)
    if binned.keys() >= set(FLUX) and not has_momentum:
        caveats.append("P is centred with u = v, since weight_px to weight_pz are not binned.")
    if binned.keys() >= set(CURRENT):
        return binned
    stems = {"density": "Rho"} | {x: f"J{axis}" for x, axis in zip(CURRENT, AXES, strict=True)}
    found = {
        x: meshes.get_slots([f"{stem}_{name}" for name in members]) for x, stem in stems.items()
    }
    gridded = {
        x: add_slots(terms).rescale(1 / species.charge) for x, terms in found.items() if terms
    }
    if not binned:
        return gridded
    density = binned["density"]

    def scale_to_density(flux: Slot, divisor: Slot) -> Slot:
        def read(step: int) -> np.ndarray:
            return density.read(step) * divide_by_density(flux.read(step), divisor.read(step))

        steps = intersect_steps([density, flux, divisor])
        return Slot(steps, read, density.scale * flux.scale / divisor.scale)

    if len(gridded) == len(stems):
        caveats.append("v is J / Rho of the Fields, since weight_charge_vx to _vz are not binned.")
        return binned | {x: scale_to_density(gridded[x], gridded["density"]) for x in CURRENT}
    if not has_momentum:
        return binned
    caveats.append("v is u / sqrt(1 + u^2), since weight_charge_vx to _vz are not binned.")
    terms = [density.rescale(species.mass), *(binned[name] for name in MOMENTUM)]

    def read_energy(step: int) -> np.ndarray:
        return np.sqrt(sum(np.square(term.scale * term.read(step)) for term in terms))

    energy = Slot(intersect_steps(terms), read_energy)
    pairs = zip(CURRENT, MOMENTUM, strict=True)
    return binned | {current: scale_to_density(binned[name], energy) for current, name in pairs}


def _choose_fields(
    meshes: Meshes, namelist: Namelist, time_offsets: dict[str, float], caveats: list[str]
) -> dict[str, Quantity]:
    """Return E and B. Only E and B_m are at the dump's time, and hold any PrescribedField."""
    quantities = {}
    is_prescribed = any(
        not (block.get("field", str) or "B").startswith("E")
        for block in namelist.list_blocks("PrescribedField")
    )
    candidates = [("E", "E{}", 0.0), ("B", "B{}_m", 0.0)] + [("B", "B{}", 0.5)] * (
        not is_prescribed
    )
    for name, template, offset in candidates:
        if name not in quantities and (
            vector := meshes.get_vector(list(map(template.format, AXES)))
        ):
            quantities[name], time_offsets[name] = vector, offset
            caveats += ["B is half a step ahead, since Bx_m to Bz_m are not dumped."] * bool(offset)
    return quantities


def _list_prescribed(namelist: Namelist) -> list[str]:
    return ["PrescribedField"] * bool(namelist.list_blocks("PrescribedField"))


def _list_source_terms(namelist: Namelist) -> list[str]:
    kinds = [block.kind for block in namelist.blocks]
    terms = [kind for kind in kinds if kind in _SOURCE_BLOCKS or kind.startswith("LaserEnvelope")]
    terms += ["time_fields_frozen"] * namelist.main.sets("time_fields_frozen")
    species = namelist.list_blocks("Species")
    return terms + [key for key in _SPECIES_SOURCES if any(block.sets(key) for block in species)]


def _find_density_si(fields: Sequence[Fields], namelist: Namelist) -> float | None:
    """Smilei writes timeUnitSI = 1 if the run has no reference frequency."""
    frequency = namelist.main.get("reference_angular_frequency_SI", int | float)
    if fields and (time_unit := fields[0].get_step_attribute("timeUnitSI")):
        frequency = 1 / time_unit
    if not frequency or frequency == 1:
        return None
    return round_significant((frequency * PlasmaScales(1).time) ** 2)
