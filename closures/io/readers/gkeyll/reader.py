"""Assemble a Run from the frames of Gkeyll's Moments app.

A frame holds cell means: rho and rho v, then the total energy (Euler) or the components xx, xy, xz,
yy, yz, zz of P + rho v v (TenMoment). The field holds E, B and two correction potentials.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import isclose, sqrt
from pathlib import Path
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import FileUnits
from closures.io.options import ReadOptions
from closures.io.readers.cadence import find_missing_dumps
from closures.io.readers.decks import describe_settings
from closures.io.readers.gkeyll.deck import DECK_HINT, Deck
from closures.io.readers.gkeyll.frames import Layout, Series, find_runs, read_frame
from closures.io.readers.gkeyll.lua import Table
from closures.io.readers.gkeyll.series import SpeciesFrames
from closures.io.readers.raw_moments.quantities import (
    CURRENT,
    Quantity,
    Slot,
    add_slots,
    build_run,
    choose_quantities,
    make_scalar,
)
from closures.io.readers.si import VACUUM_PERMITTIVITY, round_significant
from closures.io.readers.slots import list_vector_slots
from closures.io.readers.species import choose_species
from closures.io.run import Grid, Run, Snapshot, Species, Units

_FIELD_SERIES = ("field", "ext_em", "app_current")
_FLUX = ("flux11", "flux12", "flux13", "flux22", "flux23", "flux33")
_UNSCALED = FileUnits(name="Gkeyll input units", n=1, v=1, E=1, B=1, p=1, length=1)


def open_gkeyll(path: Path, options: ReadOptions) -> Run:
    directory = path if path.is_dir() else path.parent
    prefix, series = _choose_run(path, directory, options.series)
    if (directory / f"{prefix}-mapc2p.gkyl").exists():
        raise InputError(f"{directory} has {prefix}-mapc2p.gkyl. Only uniform grids are read.")
    deck_path = Path(options.deck) if options.deck else directory / f"{prefix}.lua"
    deck = Deck.from_file(deck_path if options.deck or deck_path.exists() else None)
    names = [name for name in series if name not in _FIELD_SERIES and "-" not in name]
    is_plasma = bool(deck.path) and "field" in series
    known, electrons = _read_species(deck, names) if is_plasma else ({}, None)
    named = [name for name in names if path in series[name].values()]
    preferred = [electrons] if electrons else [name for name in names if name.startswith("el")]
    requested = options.species if options.species is not None else next(iter(named), None)
    if (name := choose_species(path, names, requested, preferred)) is None:
        raise InputError(f"{directory} has no frames of a fluid, such as {prefix}-elc_0.gkyl.")

    frames = SpeciesFrames(
        {key: series[key] for key in (name, "field", "ext_em") if key in series}, name
    )
    layout = frames.layout
    equation = deck.get_equation(name, layout.component_count)
    times = frames.get_times(deck, options)
    species, scales, density_si = None, _UNSCALED, None
    if electrons and name in known and known[name].charge:
        scales, density_si = _compute_scales(deck, known[electrons], series[electrons], options)
        known = {key: _normalise(x, known[electrons]) for key, x in known.items() if x.charge}
        species = replace(
            known[name],
            charge=options.charge or known[name].charge,
            mass=options.mass or known[name].mass,
        )
    mass = species.mass if species else 1.0
    mass_density = scales["p"] / scales["v"] ** 2 * mass
    slots = {"density": frames.get_slot(name, 0, 1 / mass_density)}
    for index, slot in enumerate(CURRENT, 1):
        slots[slot] = frames.get_slot(name, index, 1 / (mass_density * scales["v"]))
    if equation.kind == "TenMoment":
        slots |= {x: frames.get_slot(name, i, 1 / scales["p"]) for i, x in enumerate(_FLUX, 4)}
    hints = {"q": "The five- and ten-moment models evolve no heat flux."}
    has_external = "ext_em" in series or deck.field.sets("externalFieldInit")
    if has_external and "ext_em" not in series:
        hints |= dict.fromkeys("EB", f"Restore {prefix}-ext_em_0.gkyl, of externalFieldInit.")
    elif "field" in series:
        slots |= _get_field_slots(frames, deck, scales, times)
    quantities = choose_quantities(slots, mass, are_fields_interleaved=True)

    gamma = options.gamma
    if equation.kind == "Euler" and deck.path:
        gamma = gamma or deck.get_number(equation, "gasGamma", 1.4)
    if equation.kind != "TenMoment":
        quantities |= _choose_scalar_pressure(frames, name, deck, equation, gamma, mass, scales)
        hints["p"] = "It needs the adiabatic index. Set data.gamma or data.deck."
    units = Units("plasma", density_si)
    if species is None:
        quantities = {"rho" if key == "n" else key: x for key, x in quantities.items()}
        units = Units("arbitrary" if "field" in series else "mhd")
        hints["n"] = "The fluid is neutral." if deck.path else f"It needs the masses. {DECK_HINT}"
    metadata = describe_settings(
        (), deck.list_source_terms(series), ["externalFieldInit"] * has_external
    )
    if species:
        metadata["file_units"] = scales
    if gamma and equation.kind == "Euler":
        metadata["gamma"] = gamma
    run = build_run(
        quantities,
        lambda frame: times[frame] * scales["v"] / scales["length"],
        source=str(path),
        format="gkeyll",
        grid=_build_grid(directory, layout, scales["length"], deck, options),
        units=units,
        species=species,
        all_species=tuple((known | {name: species}).values()) if species else (),
        other_species=tuple(x for x in names if x != name and x in known) if species else (),
        metadata=metadata,
        missing_quantity_hints=hints,
        source_files=(
            *frames.list_files(),
            *([series[electrons][min(series[electrons])]] if density_si and electrons else ()),
            *filter(None, [deck.path]),
        ),
    )
    if missing := find_missing_dumps(run.steps.tolist()):
        warn(f"{directory} lacks {len(missing)} frames, from frame {missing[0]}.", stacklevel=2)
    return run


def _choose_run(
    path: Path, directory: Path, requested: str | None
) -> tuple[str, dict[str, Series]]:
    runs = find_runs(directory)
    if requested is not None:
        names = [name for name in runs if name == requested]
    elif path.is_dir():
        names = list(runs)
    else:
        names = [
            name for name, run in runs.items() if any(path in x.values() for x in run.values())
        ]
    if len(names) != 1:
        cause = "holds several runs" if names else f"has no frames of {requested or path.name}"
        raise InputError(
            f"{directory} {cause}. Give the path of one frame, or set data.series to one of: "
            f"{', '.join(runs)}."
        )
    return names[0], runs[names[0]]


def _read_species(deck: Deck, names: Sequence[str]) -> tuple[dict[str, Species], str | None]:
    """Return the species in the deck's units, and the name of that which sets e and m_e."""
    known = {
        name: Species(name, deck.get_number(x, "charge", 0.0), deck.get_number(x, "mass", 1.0))
        for name, x in deck.species.items()
        if name in names
    }
    charged = [species for species in known.values() if species.charge and species.mass > 0]
    lightest = max(charged, key=lambda x: (x.charge < 0, abs(x.charge) / x.mass), default=None)
    return known, lightest.name if lightest else None


def _normalise(species: Species, electrons: Species) -> Species:
    charge, mass = species.charge / abs(electrons.charge), species.mass / electrons.mass
    return Species(species.name, float(f"{charge:.12g}"), float(f"{mass:.12g}"))


def _compute_scales(
    deck: Deck, electrons: Species, frames: Series, options: ReadOptions
) -> tuple[FileUnits, float | None]:
    """Return the plasma units in those of the deck, and n0 if these are SI.

    n0 is 1, but in SI it is `options.n0` or the electrons' mean density in the first frame.
    """
    epsilon0, mu0 = (deck.get_number(deck.field, key, 1.0) for key in ("epsilon0", "mu0"))
    if min(epsilon0, mu0) <= 0:
        raise InputError(f"{deck.path}: epsilon0 and mu0 must be positive.")
    density_si = None
    if isclose(epsilon0, VACUUM_PERMITTIVITY, rel_tol=1e-2):
        density_si = options.n0 or round_significant(
            read_frame(frames[min(frames)])[1][..., 0].mean() / electrons.mass
        )
    n0, speed = density_si or 1.0, 1 / sqrt(epsilon0 * mu0)
    magnetic = sqrt(n0 * electrons.mass / epsilon0)
    frequency = magnetic * abs(electrons.charge) / electrons.mass
    scales = FileUnits(
        name="SI" if density_si else _UNSCALED["name"],
        n=n0,
        v=speed,
        E=speed * magnetic,
        B=magnetic,
        p=n0 * electrons.mass * speed**2,
        length=speed / frequency,
    )
    return scales, density_si


def _get_field_slots(
    frames: SpeciesFrames, deck: Deck, scales: FileUnits, times: Mapping[int, float]
) -> dict[str, Slot]:
    """Return E and B with their external parts. That of E rises linearly over the ramp time."""
    ramp_time = deck.get_number(deck.field, "externalFieldRampTime", 0.0)

    def apply_ramp(slot: Slot) -> Slot:
        return replace(slot, read=lambda x: min(1, times[x] / ramp_time) * slot.read(x))

    slots = {}
    for index, name in enumerate((*list_vector_slots("e"), *list_vector_slots("b"))):
        scale = 1 / (scales["E"] if index < 3 else scales["B"])
        terms = [frames.get_slot("field", index, scale)]
        if "ext_em" in frames.series:
            external = frames.get_slot("ext_em", index, scale)
            terms.append(apply_ramp(external) if ramp_time and index < 3 else external)
        slots[name] = add_slots(terms)
    return slots


def _choose_scalar_pressure(
    frames: SpeciesFrames,
    name: str,
    deck: Deck,
    equation: Table,
    gamma: float | None,
    mass: float,
    scales: FileUnits,
) -> dict[str, Quantity]:
    """Return p, or P = p I in plasma units. Without `gamma`, return the total energy instead."""
    build: Callable[[Snapshot], np.ndarray]
    density = "rho" if scales is _UNSCALED else "n"
    if equation.kind == "IsoEuler":
        if deck.path is None:
            return {}
        factor = mass * (deck.get_number(equation, "vThermal") / scales["v"]) ** 2

        def build(snapshot: Snapshot) -> np.ndarray:
            return factor * snapshot[density]
    else:
        energy = frames.get_slot(name, 4, 1 / scales["p"])
        if gamma is None:
            return {"energy": make_scalar(energy)}

        def build(snapshot: Snapshot) -> np.ndarray:
            pressure = np.einsum("i...,i...->...", snapshot["v"], snapshot["v"])
            pressure *= -0.5 * mass * (gamma - 1) * snapshot[density]
            pressure += (gamma - 1) * energy.scale * energy.read(snapshot.step)
            return pressure

    def build_tensor(snapshot: Snapshot) -> np.ndarray:
        pressure = build(snapshot)
        tensor = np.zeros((3, 3, *pressure.shape), pressure.dtype)
        tensor[0, 0] = tensor[1, 1] = tensor[2, 2] = pressure
        return tensor

    steps = frames.own.keys()
    return (
        {"p": Quantity(steps, build)} if density == "rho" else {"P": Quantity(steps, build_tensor)}
    )


def _build_grid(
    directory: Path, layout: Layout, length: float, deck: Deck, options: ReadOptions
) -> Grid:
    recorded = deck.get_periodic(len(layout.cells))
    if recorded is None and options.periodic is None:
        warn(
            f"{directory}: no axis is taken as periodic, because no input file gives periodicDirs. "
            "Set data.periodic or data.deck.",
            stacklevel=2,
        )
    lower, upper = np.array(layout.lower) / length, np.array(layout.upper) / length
    spacing = (upper - lower) / layout.cells
    periodic = options.resolve_periodic(recorded or [False] * len(layout.cells))
    return Grid(layout.cells, tuple(spacing), tuple(lower + spacing / 2), periodic)
