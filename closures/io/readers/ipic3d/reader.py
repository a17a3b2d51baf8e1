"""Assemble a Run from the dumps of iPIC3D or ECsim.

The codes use Gaussian units with c = 1, in which |rho| = 1 / 4 pi at unit density. With qom_e the
electrons' charge-to-mass ratio, their plasma frequency at that density is sqrt(|qom_e|).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import copysign, pi, sqrt
from pathlib import Path
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import FileUnits, RunMetadata
from closures.io.options import ReadOptions
from closures.io.readers.cadence import find_missing_dumps
from closures.io.readers.decks import describe_settings
from closures.io.readers.frame import Frame
from closures.io.readers.ipic3d.discovery import get_run_directory, open_layout
from closures.io.readers.ipic3d.layouts import Layout, ProcessLayout
from closures.io.readers.ipic3d.settings import Settings, read_settings
from closures.io.readers.raw_moments.populations import SpeciesChoice, choose_populations
from closures.io.readers.raw_moments.quantities import (
    CURRENT,
    ENERGY_FLUX,
    FLUX,
    Quantity,
    Slot,
    add_slots,
    build_run,
    choose_quantities,
    intersect_steps,
)
from closures.io.readers.slots import list_vector_slots, split_slot
from closures.io.run import AXES, Grid, Run, Snapshot, Species, Units

_SOURCE_TERMS = ("Gravity", "LambdaDamping", "AddExternalCurlB", "AddExternalCurlE")
_EXTERNAL_FIELD_CASES = ("Dipole", "Dipole2D", "Coils", "CoilsMono", "TwoCoils", "FluxRope")
_HINTS = {
    "n": "Dump rho of each population of this species.",
    "v": "Dump rho, Jx, Jy and Jz of each population of this species.",
    "P": "Dump rho, J and all six of Pxx to Pzz of each population of this species.",
    "q": "Dump rho, J, Pxx to Pzz and EFx to EFz (E_flux) of each population of this species.",
    "E": "Dump Ex, Ey and Ez.",
    "B": "Dump Bx, By and Bz.",
}


def open_ipic3d(path: Path, options: ReadOptions) -> Run:
    directory = get_run_directory(path)
    settings = read_settings(directory, options.deck)
    _require_supported(settings)
    ratios = settings.get_charge_to_mass_ratios()
    electron_ratio = -min(ratios) if min(ratios) < 0 else max(ratios)
    frequency = sqrt(electron_ratio)
    cells = [int(settings.get_positive(f"n{axis}c")) for axis in AXES]
    layout = open_layout(path, cells, len(ratios), options.series)
    arrays = _Arrays(directory, layout, settings, cells, frequency, options)
    choice, species, all_species = _choose_species(directory, ratios, electron_ratio, options)

    density, energy = 4 * pi / species.charge, 4 * pi * electron_ratio
    stems = {
        "density": ("rho", density / layout.density_factor),
        **dict.fromkeys(CURRENT, ("j", density)),
        **dict.fromkeys(FLUX, ("p", density * species.mass)),
        **dict.fromkeys(ENERGY_FLUX, ("ef", energy)),
    }
    suffixes = [f"_{member}" for member in choice.members]
    slots = {name: arrays.get_slot(name, *stems[name], suffixes) for name in stems}
    hints, caveats, external = dict(_HINTS), [], []
    if cause := _find_relativistic_setting(settings, slots, species):
        slots |= dict.fromkeys(FLUX + ENERGY_FLUX)
        hints |= dict.fromkeys(
            "Pq", f"The run is relativistic ({cause}) and dumps no momentum density to centre it."
        )
    for field in "EB":
        components, terms = _get_field(field, arrays, settings, frequency)
        slots |= components
        if components:
            external += terms
        elif terms:
            hints[field] = f"The dumps lack the external field that {', '.join(terms)} adds."
    filled = {name: slot for name, slot in slots.items() if slot}
    quantities = choose_quantities(filled, species.mass)
    if "v" in quantities and "P" not in quantities:
        quantities |= _choose_pressure_components(filled, quantities["v"], species.mass)
    if not quantities:
        raise InputError(
            f"{directory} has no complete density, E or B. Its arrays: {', '.join(layout.cycles)}."
        )
    if len(choice.members) > 1:
        caveats.append(f"{species.name} is the sum of the species {', '.join(choice.members)}.")

    others = tuple(f"_{index}" for index in range(len(ratios)) if f"_{index}" not in suffixes)
    dt = settings.get_positive("dt") * frequency
    metadata = RunMetadata(
        dt=dt,
        particle_shape=1,
        unread=sorted(
            name for name in layout.cycles.keys() - arrays.used if not name.endswith(others)
        ),
        file_units=FileUnits(
            name="iPIC3D code units",
            n=1 / (4 * pi),
            v=1,
            E=1 / frequency,
            B=1 / frequency,
            p=1 / energy,
            length=1 / frequency,
        ),
    )
    metadata |= describe_settings(caveats, filter(settings.is_enabled, _SOURCE_TERMS), external)
    if arrays.frame.directions != AXES:
        metadata["frame"] = list(arrays.frame.directions)
    run = build_run(
        quantities,
        lambda cycle: cycle * dt,
        source=str(path),
        format="ipic3d",
        grid=arrays.grid,
        units=Units("plasma"),
        species=species,
        all_species=all_species,
        other_species=choice.other_names,
        metadata=metadata,
        missing_quantity_hints=hints,
        source_files=(*layout.list_files(arrays.used), *settings.files),
    )
    if missing := find_missing_dumps(run.steps.tolist()):
        warn(f"{directory} lacks {len(missing)} dumps, from cycle {missing[0]}.", stacklevel=2)
    return run


class _Arrays:
    """Presents the arrays of a layout as slots on the run's grid, and records those in use."""

    def __init__(
        self,
        directory: Path,
        layout: Layout,
        settings: Settings,
        cells: Sequence[int],
        frequency: float,
        options: ReadOptions,
    ) -> None:
        self.layout, self.used = layout, set[str]()
        active = [axis for axis in range(3) if cells[axis] > 1]
        extra = [size - count for size, count in zip(layout.shape, cells, strict=False)]
        if len(layout.shape) != 3 or not set(extra) <= {0, 1} or not active:
            raise InputError(
                f"The dumps in {directory} have {' x '.join(map(str, layout.shape))} samples, and "
                f"{settings.values['nxc'][1].name} states {' x '.join(map(str, cells))} cells. "
                "Give the cells and lengths of these dumps there."
            )
        recorded, is_padded = self._find_boundaries(settings, active, extra, options)
        periodic = options.resolve_periodic(recorded)
        shape = [
            cells[axis] + extra[axis] * (not is_periodic and not is_padded)
            for axis, is_periodic in zip(active, periodic, strict=True)
        ]
        spacing = [settings.get_positive(f"l{AXES[a]}") / cells[a] * frequency for a in active]
        origin = [h / 2 * layout.is_cell_centred for h in spacing]
        self.grid = Grid(tuple(shape), tuple(spacing), tuple(origin), periodic)
        self.frame = Frame.from_labels(AXES[axis] for axis in active)
        self._index = tuple(slice(shape[active.index(a)]) if a in active else 0 for a in range(3))

    def _find_boundaries(
        self, settings: Settings, active: list[int], extra: list[int], options: ReadOptions
    ) -> tuple[list[bool], bool]:
        """Return which axes are periodic, and whether a converter has zeroed their last nodes.

        Unless the settings tell, an axis is periodic if its last node repeats its first. B need
        not do so at cycle 0, so the last dump is used, and the density if there is one.
        """
        cycles = self.layout.cycles
        candidates = ("rho_0", "rho_1", "ex", "ey", "ez", "bx", "by", "bz", *cycles)
        name = next(name for name in candidates if cycles.get(name))
        self.used.add(name)
        values = self.layout.read(name, max(cycles[name]))
        ends = [(values.take(0, axis), values.take(-1, axis)) for axis in active]
        is_padded = all(first.any() and not last.any() for first, last in ends)
        flags = []
        for axis, (first, last) in zip(active, ends, strict=True):
            key = f"periodic{AXES[axis]}"
            if key in settings.values:
                particles = f"{key}_p" if f"{key}_p" in settings.values else key
                flags.append(settings.is_enabled(key) and settings.is_enabled(particles))
            elif extra[axis] and not is_padded:
                flags.append(bool(abs(first - last).max() <= 1e-6 * abs(first).max()))
            else:
                flags.append(False)
                if options.periodic is None:
                    warn(
                        f"{settings.files[0].parent}: no file tells whether {AXES[axis]} is "
                        "periodic, so it is not taken to be. Set data.periodic or data.deck.",
                        stacklevel=2,
                    )
        return flags, is_padded

    def get_slot(self, slot: str, stem: str, scale: float, suffixes: Sequence[str]) -> Slot | None:
        """Return the sum over `suffixes` of the component `slot`, or None if one is not dumped."""
        sign, indices = self.frame.get_file_component(split_slot(slot)[1])
        prefix = stem + "".join(AXES[index] for index in sorted(indices))
        names = [prefix + suffix for suffix in suffixes]
        if not all(name in self.layout.cycles for name in names):
            return None
        self.used.update(names)
        return add_slots([self._make_slot(name, sign * scale) for name in names])

    def _make_slot(self, name: str, scale: float) -> Slot:
        read, index = self.layout.read, self._index
        return Slot(self.layout.cycles[name], lambda cycle: read(name, cycle)[index], scale)


def _require_supported(settings: Settings) -> None:
    if settings.is_enabled("cylindrical"):
        raise InputError(f"{settings.deck} sets cylindrical. Only Cartesian runs are read.")
    if "c" in settings.values and settings.get_positive("c") != 1:
        text, path = settings.values["c"]
        raise InputError(f"{path} sets c = {text}. Only runs with c = 1 are read.")


def _choose_species(
    source: Path, ratios: Sequence[float], electron_ratio: float, options: ReadOptions
) -> tuple[SpeciesChoice, Species, tuple[Species, ...]]:
    """The files state only charge over mass, so the charge is +-e unless `options` tell more."""
    known = {
        str(index): Species(str(index), copysign(1, ratio), electron_ratio / abs(ratio))
        for index, ratio in enumerate(ratios)
    }
    ion_kinds = {(x.charge, x.mass) for x in known.values() if x.mass != 1}

    def name_group(members: Sequence[str]) -> str:
        first = known[members[0]]
        if first.mass == 1:
            return "electrons" if first.charge < 0 else "positrons"
        return "ions" if len(ion_kinds) == 1 else f"ions_{first.name}"

    choice = choose_populations(source, list(known), known, options, name_group)
    unit = known[choice.members[0]]
    multiple = abs(options.charge or (options.mass or unit.mass) / unit.mass)
    species = replace(
        unit, name=choice.name, charge=unit.charge * multiple, mass=unit.mass * multiple
    )
    stated = options.charge or species.charge, options.mass or species.mass
    if not np.allclose(stated, (species.charge, species.mass), rtol=1e-3):
        raise InputError(
            f"data.charge and data.mass contradict qom in {source}, by which charge / mass of "
            f"{choice.name} is {unit.charge / unit.mass:.6g}. Correct or unset them."
        )
    return choice, species, choice.list_species(species, known)


def _find_relativistic_setting(
    settings: Settings, slots: Mapping[str, Slot | None], species: Species
) -> str | None:
    """Return the evidence that the run is relativistic, if any.

    No output records the setting. But EF is then m n <gamma^2 w>, of at least the size of the mass
    flux m n <w>, whereas a Newtonian EF is smaller by the square of the particles' speed.
    """
    if settings.is_enabled("Relativistic"):
        return "Relativistic = true"
    if settings.get_text("Case") in ("Relativistic", "GEMRelativity"):
        return f"Case = {settings.get_text('Case')}"
    current, flux = slots[CURRENT[0]], slots[ENERGY_FLUX[0]]
    is_stated = "relativistic" in settings.values
    if not is_stated and current and flux and (steps := intersect_steps([current, flux])):
        x, y = (slot.scale * slot.read(max(steps))[::4].astype(float) for slot in (current, flux))
        if (x * y).sum() > 0.95 * species.mass * (x * x).sum():
            return "EF exceeds the mass flux, as with Relativistic = true"
    return None


def _get_field(
    field: str, arrays: _Arrays, settings: Settings, frequency: float
) -> tuple[dict[str, Slot | None], list[str]]:
    """Return the slots of the total E or B, and the arrays or settings of its external part.

    There are no slots if the settings add a field that the dumps lack.
    """
    stem, layout = field.lower(), arrays.layout
    requested = list(filter(settings.is_enabled, [f"{field}0{axis}_ext" for axis in AXES]))
    if field == "B" and settings.get_text("Case") in _EXTERNAL_FIELD_CASES:
        requested.append(f"Case = {settings.get_text('Case')}")
    # The branch that has test particles, and records their number, writes the total B.
    is_total = layout.has_total_field or (
        isinstance(layout, ProcessLayout) and "nstestpart" in settings.values
    )
    slots, terms = list_vector_slots(stem), []
    suffixes: dict[str, tuple[str, ...]]
    if field == "E" and settings.is_enabled("Gravity"):  # The external E then holds gravity.
        suffixes = dict.fromkeys(slots, ("",))
    elif field == "B" and layout.cycles.keys() >= {"btx", "bty", "btz"}:
        stem, suffixes, terms = "bt", dict.fromkeys(slots, ("",)), requested
    else:
        labels = [f"{stem}{direction[-1]}_ext" for direction in arrays.frame.directions]
        dumped = [label for label in labels if label in layout.cycles]
        if requested and not dumped and not (field == "B" and is_total):
            return {}, requested
        suffixes = {
            slot: ("", "_ext") if label in dumped else ("",)
            for slot, label in zip(slots, labels, strict=True)
        }
        # ECsim always writes these arrays, so only those that are not zero are reported.
        last = {label: layout.read(label, max(layout.cycles[label])) for label in dumped}
        terms = requested or [label.capitalize() for label in dumped if last[label].any()]
    return {slot: arrays.get_slot(slot, stem, frequency, suffixes[slot]) for slot in slots}, terms


def _choose_pressure_components(
    slots: Mapping[str, Slot], flow: Quantity, mass: float
) -> dict[str, Quantity]:
    """Return the components of an incomplete pressure tensor as scalars, such as Pxx."""

    def make_component(slot: Slot, a: int, b: int) -> Quantity:
        def build(snapshot: Snapshot) -> np.ndarray:
            n, v = snapshot["n"], snapshot["v"]
            return slot.scale * slot.read(snapshot.step) - mass * n * v[a] * v[b]

        return Quantity(intersect_steps([slot, flow]), build)

    indices = {name: split_slot(name)[1] for name in FLUX if name in slots}
    return {
        f"P{AXES[a]}{AXES[b]}": make_component(slots[name], a, b)
        for name, (a, b) in indices.items()
    }
