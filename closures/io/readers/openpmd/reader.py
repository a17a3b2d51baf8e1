"""Assemble a Run in plasma units from openPMD series."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.operations.resample import shift
from closures.io.options import ReadOptions
from closures.io.readers import si
from closures.io.readers.decks import describe_settings
from closures.io.readers.frame import Frame
from closures.io.readers.openpmd.api import import_api
from closures.io.readers.openpmd.catalogue import Catalogue
from closures.io.readers.openpmd.meshes import Component, read_components
from closures.io.readers.openpmd.scales import (
    FREE_PUSHERS,
    measure_mean_density,
    normalise_particles,
    normalise_time,
)
from closures.io.readers.openpmd.selection import Selection, select_series
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.settings import Profile
from closures.io.readers.openpmd.window import Window
from closures.io.readers.particles import PARTICLES, add_particles
from closures.io.readers.recipes import (
    Recipe,
    choose_recipes,
    compute_availability,
    get_cadence_hints,
    list_used_slots,
)
from closures.io.readers.slots import join_slot, split_slot
from closures.io.readers.species import get_stated_species
from closures.io.run import AXES, Grid, Run, Snapshot, Species, Units

_HINTS = {
    "n": "Dump the species' particles or its rho, or map n or weights with data.names.",
    "v": "Dump the species' particles, or map v with data.names.",
    "P": "Dump the species' particles, or map P, or else v, u and vu, with data.names.",
    "q": "Dump the species' particles, or map q with data.names.",
    "E": "Dump all three components of E.",
    "B": "Dump all three components of B.",
}


def open_openpmd(path: Path, options: ReadOptions) -> Run:
    import_api()
    selection = select_series(path, options)
    settings, particles = selection.settings, selection.particles
    catalogue = Catalogue.from_settings(settings)
    components = catalogue.describe_slots(catalogue.fill_slots(selection.species))
    if not components:
        raise InputError(
            f"{path} has no mesh of a known name. Map E, B and the moments with data.names; "
            f"its meshes: {', '.join(catalogue.first_dumps)}."
        )
    settings.check_meshes(components, selection.species)
    anchor = _choose_anchor(catalogue, components)
    window, frame = Window(settings, anchor), Frame.from_labels(anchor.axes)
    species = _identify_species(path, selection, components, options)
    scales = si.PlasmaScales(
        options.n0 or measure_mean_density(selection, catalogue, components, species, window)
    )
    mass = species.mass if species else 1.0
    factors = {s: catalogue.get_unit_factor(s, c, scales, mass) for s, c in components.items()}
    sources = _rotate_slots(components, frame)
    recipes = choose_recipes(sources)
    used = {slot: components[sources[slot][1]] for slot in list_used_slots(recipes)}
    displacements = {slot: _get_displacement(slot, c, anchor, options) for slot, c in used.items()}
    external = settings.get_external_fields() if recipes.keys() & {"E", "B"} else {}
    grid = Grid(
        shape=tuple(anchor.shape),
        spacing=tuple(anchor.spacing / scales.length),
        origin=tuple((window.low + anchor.position * anchor.spacing) / scales.length),
        periodic=settings.get_periodic(anchor),
    )
    meshes = {component.mesh for component in used.values()}
    dumps = [dump for dump in settings.series.dumps.values() if dump.meshes & meshes]
    availability = compute_availability(
        recipes, lambda slot: np.array([used[slot].mesh in dump.meshes for dump in dumps])
    )

    @lru_cache(maxsize=1)
    def read_meshes(index: int) -> dict[str, np.ndarray]:
        # Opening a file costs more than reading most meshes, so all are read together.
        present = [c for c in used.values() if c.mesh in dumps[index].meshes]
        return read_components(dumps[index], present)

    def read(snapshot: Snapshot, quantity: str) -> np.ndarray:
        def read_slot(slot: str) -> np.ndarray:
            (sign, file_slot), dump = sources[slot], dumps[snapshot.index]
            values = read_meshes(snapshot.index)[used[slot].name] * (sign * factors[file_slot])
            if split_slot(slot)[0] == "v" and abs(values).max() > 1:
                raise InputError(
                    f"{dump.path}: {used[slot].name} exceeds the speed of light. "
                    "A mesh without a unit has to hold v / c: check data.names."
                )
            values = shift(values, (-displacements[slot]).tolist(), grid.periodic)
            if file_slot in external:
                unit = scales.electric if slot[0] == "e" else scales.magnetic
                values += _sample_profile(external[file_slot][1], window, dump) * (sign / unit)
            return np.ascontiguousarray(values)

        return recipes[quantity].build(read_slot, snapshot, species or Species("", 1.0, 1.0))

    metadata = _describe_run(selection, recipes, external) | {
        "file_units": scales.file_units,
        "moving_window": window.is_moving,
        "staggering": {slot: x.tolist() for slot, x in displacements.items() if x.any()},
        "unread": sorted(set(settings.series.meshes) - meshes),
        "time_offsets": {},
    }
    if frame.metadata:
        metadata["frame"] = frame.metadata["frame"]
    if dt := settings.get_time_step():
        metadata["dt"] = normalise_time(dt, scales)
        metadata["time_offsets"] = {
            quantity: round(used[recipe.slots[0]].time_offset / dt, 3)
            for quantity, recipe in recipes.items()
            if recipe.slots
        }
    others = {
        name: found for name, found in selection.all_species.items() if name != selection.species
    }
    # The first dump of the particles gives their charge and mass.
    inputs = [*dumps, *(list(particles.dumps.values())[:1] if particles else ())]
    run = Run(
        source=str(path),
        format="openpmd",
        grid=grid,
        times=np.array([normalise_time(dump.time, scales) for dump in dumps]),
        steps=np.array([dump.step for dump in dumps], np.int64),
        availability=availability,
        read=read,
        units=Units("plasma", scales.n0),
        species=species,
        all_species=tuple(filter(None, [species, *others.values()])),
        other_species=tuple(others),
        metadata=metadata,
        source_files=(*(dump.path for dump in inputs), *settings.files),
        missing_quantity_hints=_HINTS | get_cadence_hints(recipes, availability),
    )
    if selection.particles_only and options.series is None:
        options = replace(options, series=PARTICLES)
    open_dumps = (
        partial(normalise_particles, particles, window, scales, mass) if particles else None
    )
    run = add_particles(run, open_dumps, options)
    # An ADIOS2 "file" is a directory.
    paths = dict.fromkeys(run.source_files)
    return replace(
        run,
        source_files=tuple(f for p in paths for f in (sorted(p.iterdir()) if p.is_dir() else [p])),
    )


def _choose_anchor(catalogue: Catalogue, components: Mapping[str, Component]) -> Component:
    """Return the grid of the moments, or else the points about which E and B are staggered."""
    slot, anchor = next(iter(components.items()))
    for other in components.values():
        is_same_dump = catalogue.first_dumps[other.name] == catalogue.first_dumps[anchor.name]
        if not other.has_same_cells(anchor) or (
            is_same_dump and abs((other.low - anchor.low) / anchor.spacing).max() > 1
        ):
            raise InputError(
                f"{catalogue.first_dumps[other.name].path}: {other.name} and {anchor.name} are on "
                "different grids. Dump them on the same cells."
            )
    if split_slot(slot)[0] in ("e", "b", "j"):
        return replace(anchor, position=np.min([c.position for c in components.values()], axis=0))
    return anchor


def _identify_species(
    path: Path, selection: Selection, components: Mapping[str, Component], options: ReadOptions
) -> Species | None:
    if (name := selection.species) is None:
        if any(split_slot(slot)[0] not in ("e", "b") for slot in components):
            raise InputError(f"{path} does not say whose moments it holds. Set data.species.")
        return None
    record = selection.particles and selection.particles.traits.ionisation_record
    if (cause := selection.settings.find_ionisation_setting(name) or record) and not options.charge:
        raise InputError(
            f"{path}: the charge of {name!r} varies between particles ({cause}), so they are not "
            "one fluid. If all are in one charge state, set data.charge and data.mass."
        )
    return get_stated_species(path, name, selection.all_species[name], options)


def _rotate_slots(components: Mapping[str, Component], frame: Frame) -> dict[str, tuple[int, str]]:
    """Return, for each slot in the run's frame, a sign and the slot in the files' frame."""
    sources = {}
    for stem, rank in {(split_slot(slot)[0], len(split_slot(slot)[1])) for slot in components}:
        is_triangle = rank == 2 and not all(
            join_slot(stem, ij) in components for ij in np.ndindex(3, 3)
        )
        for indices in np.ndindex((3,) * rank):
            sign, file_indices = frame.get_file_component(indices)
            slot = join_slot(stem, tuple(sorted(file_indices)) if is_triangle else file_indices)
            if slot in components:
                sources[join_slot("n" if stem == "weights" else stem, indices)] = (sign, slot)
    return sources


def _get_displacement(
    slot: str, component: Component, anchor: Component, options: ReadOptions
) -> np.ndarray:
    """Return how many cells the samples of `component` lie past the run's points."""
    stem, indices = split_slot(slot)
    if options.staggering is None:
        offset = (component.low - anchor.low) / anchor.spacing
        # A larger offset is the travel of a moving window between the first dumps of the two.
        offset = np.where(abs(offset) < 0.99, offset, 0)
        return np.round(component.position - anchor.position + offset, 4)
    if options.staggering == "yee" and stem in ("e", "b", "j"):
        along = np.arange(len(anchor.axes)) == indices[0]
        return 0.5 * (~along if stem == "b" else along)
    return np.zeros(len(anchor.axes))


def _sample_profile(profile: Profile, window: Window, dump: Dump) -> np.ndarray:
    """Return `profile` at the run's points. The coordinates that the grid lacks are zero."""
    anchor = window.anchor
    first = window.read_corner(dump.step) + anchor.position * anchor.spacing
    points = np.ix_(
        *(x + h * np.arange(n) for x, h, n in zip(first, anchor.spacing, anchor.shape, strict=True))
    )
    coordinates = dict(zip(anchor.axes, points, strict=True))
    return profile({**dict.fromkeys(AXES, 0.0), **coordinates, "t": dump.time})


def _describe_run(
    selection: Selection, recipes: Mapping[str, Recipe], external: Mapping[str, tuple[str, Profile]]
) -> RunMetadata:
    settings, name = selection.settings, selection.species
    pusher = selection.particles.traits.pusher if selection.particles else ""
    has_other_force = pusher.lower() in (*FREE_PUSHERS, "llrk4")
    return describe_settings(
        [
            *filter(None, (recipe.caveat for recipe in recipes.values())),
            *settings.list_caveats(name),
        ],
        settings.list_source_terms(name) + [f"particlePush = {pusher}"] * has_other_force,
        (setting for setting, _ in external.values()),
    )
