"""Choose the species, and the series that supply its meshes and its particles."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from warnings import warn

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.openpmd.catalogue import find_density_meshes
from closures.io.readers.openpmd.particles import Particles
from closures.io.readers.openpmd.picongpu import PIConGPUSettings
from closures.io.readers.openpmd.series import Series, find_series
from closures.io.readers.openpmd.settings import Settings
from closures.io.readers.openpmd.warpx import WarpXSettings
from closures.io.readers.particles import GRIDS, PARTICLES
from closures.io.readers.species import choose_species
from closures.io.run import Species

_SETTINGS_BY_SOFTWARE = {"WarpX": WarpXSettings, "PIConGPU": PIConGPUSettings}


@dataclass(frozen=True)
class Selection:
    """`settings` are those of the series that supplies the meshes.

    `all_species` holds each species' charge and mass where they are known. With `particles_only`,
    the requested path holds no meshes.
    """

    species: str | None
    all_species: dict[str, Species | None]
    settings: Settings
    particles: Particles | None
    particles_only: bool


def select_series(path: Path, options: ReadOptions) -> Selection:
    found = [_read_settings(series, options) for series in find_series(path)]
    # These hold the particles that WarpX removed at a boundary.
    found = [s for s in found if not s.series.directory.name.startswith("particles_at_")]
    if not found:
        raise InputError(f"{path} is a BoundaryScraping diagnostic. Give a Full diagnostic.")
    particles_only = not any(settings.series.meshes for settings in found)
    if particles_only and any(settings.series.species for settings in found):
        found += _find_meshes_of_run(found[0], options)
    gridded = _select_run(path, [s for s in found if s.series.meshes], options.series)
    others = {s.run_root for s in found if s.series.meshes} - {gridded[0].run_root}
    found = [s for s in found if _is_same_run(s, gridded[0], is_only_run=not others)]

    dumped = {name for settings in found for name in settings.series.species}
    names = dumped | {name for settings in gridded for name in find_density_meshes(settings)}
    if options.names and options.species and not names:
        names = {options.species}
    species = choose_species(path, dumped if particles_only else names, options.species, dumped)
    sources = {
        name: max(
            (Particles(settings, name) for settings in found if name in settings.series.species),
            key=lambda particles: (
                particles.is_unbiased,
                particles.settings in gridded,
                len(particles.dumps),
            ),
        )
        for name in dumped
    }
    particles = sources.get(species or "")

    def rank_series(settings: Settings) -> tuple[int, ...]:
        series = settings.series
        steps = {step for step, dump in series.dumps.items() if dump.meshes}
        if particles and (particles_only or options.series == PARTICLES):
            steps &= set(particles.dumps)
        try:
            settings.require_snapshots()
        except InputError:
            return ()
        field_count = len({"E", "B"} & set(series.meshes))
        return field_count, not settings.is_time_averaged, len(steps), len(series.meshes)

    best = max(gridded, key=rank_series)
    best.require_snapshots()
    if unread := [settings.series.name for settings in gridded if settings is not best]:
        warn(
            f"{path}: reading the meshes of {best.series.name}. Set data.series to read "
            f"{', '.join(unread)}.",
            stacklevel=2,
        )
    if particles and species in best.series.species and particles.settings in gridded:
        particles = own if (own := Particles(best, species)).is_unbiased else particles
    all_species = {
        name: (sources[name].traits.species if name in sources else None) or best.get_species(name)
        for name in sorted(names)
    }
    return Selection(species, all_species, best, particles, particles_only)


def _read_settings(series: Series, options: ReadOptions) -> Settings:
    return _SETTINGS_BY_SOFTWARE.get(series.header.software, Settings)(series, options)


def _find_meshes_of_run(particles: Settings, options: ReadOptions) -> list[Settings]:
    """Return the series that can give a grid to particles that were dumped without one."""
    nearby = [_read_settings(series, options) for series in find_series(particles.run_root)]
    return [s for s in nearby if s.run_root == particles.run_root and s.series.meshes]


def _select_run(path: Path, gridded: Sequence[Settings], label: str | None) -> Sequence[Settings]:
    """Return those of `gridded` that match `label`, which must all be of one run."""
    if not gridded:
        raise InputError(f"{path} has no mesh, so there is no grid. Dump E and B as well.")
    names = ", ".join(settings.series.name for settings in gridded)
    if label is not None and label not in (PARTICLES, GRIDS):
        gridded = [settings for settings in gridded if settings.series.matches(label)]
    if not gridded:
        raise InputError(
            f"{path} has no series {label!r}. Its series: {names}, {PARTICLES}, {GRIDS}."
        )
    if len({settings.run_root for settings in gridded}) > 1:
        raise InputError(
            f"{path} may hold several runs. Give the path of one, "
            f"or set data.series to one of: {names}."
        )
    return gridded


def _is_same_run(settings: Settings, meshes: Settings, is_only_run: bool) -> bool:
    """Without input files, particles beside the only directory of meshes are of the same run."""
    is_sibling = settings.run_root.parent == meshes.run_root.parent
    is_implied = is_only_run and is_sibling and settings.run_root == settings.series.directory
    return settings.run_root == meshes.run_root or (is_implied and not settings.files)
