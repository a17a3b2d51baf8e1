"""`closures inspect`: show what a run holds and which experiments it supports."""

import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from typing import Any

import numpy as np
from omegaconf import DictConfig

from closures.cli.settings import parse_settings
from closures.data.reference import compute_reference_state
from closures.errors import InputError, ParameterError
from closures.io.options import Name
from closures.io.readers import si
from closures.io.registry import deduplicate_warnings, open_run
from closures.io.run import AXES, Run, Snapshot
from closures.io.store.writer import require_snapshot_memory
from closures.physics.moments import MOMENTS
from closures.runtime.validation import validated_dataclass

_UNITS = {
    "plasma": "plasma: time 1/wp, length c/wp, density n0, velocity c, fields m c wp/e",
    "mhd": "MHD: any consistent units with a magnetic pressure of B^2/2",
    "arbitrary": "arbitrary",
}


@validated_dataclass
class InspectSettings:
    """The keys of conf/inspect.yaml. `data` holds the options of `open_run`."""

    path: Name | None = None
    data: dict[str, Any] = field(default_factory=dict)

    def open_run(self) -> Run:
        if not self.path:
            raise ParameterError("path", " is not set. Give one run, as in path=RUN.")
        return open_run(self.path, **{k: x for k, x in self.data.items() if k != "path"})


def run(config: DictConfig) -> None:
    with deduplicate_warnings():
        main = parse_settings(InspectSettings, config).open_run()
        _print_rows(_describe_run(main))
        cached = _make_cached_view(main)
        _print_rows(_describe_reference_state(cached))
        _print_rows(("note", caveat) for caveat in main.metadata.get("caveats", ()))
        for name in main.other_series:
            print(f"\nSeries {name} (data.series={name})")
            _print_rows(_describe_series(main, name))
        print("\nExperiments")
        _print_rows(_describe_support(cached))


def _make_cached_view(run: Run) -> Run:
    """Return a view that keeps its latest snapshot for all checks, if that fits in memory."""

    def read(snapshot: Snapshot, name: str) -> np.ndarray:
        require_snapshot_memory(run)
        return view.read(snapshot, name)

    view = run[:]
    return replace(view, read=read)


def _describe_support(run: Run) -> Iterator[tuple[str, str]]:
    # Imported here so that neither convert nor the rows above wait for Numba and SciPy.
    from closures.cli.commands.support import check_experiments

    groups = defaultdict(list)
    for name, support in check_experiments(run).items():
        groups[support].append(name)
    for support in sorted(groups, key=lambda x: ("yes", "partly", "no").index(x.level)):
        yield support.level, ", ".join(groups[support])
        if support.reason:
            yield "", f"  {support.reason}"


def _describe_series(main: Run, name: str) -> Iterator[tuple[str, str]]:
    try:
        series = main.open_series(name)
    except InputError as error:
        yield "not read", str(error)
        return
    yield from (*_describe_quantities(series), *_describe_grid(series), *_describe_times(series))


def _describe_reference_state(run: Run) -> Iterator[tuple[str, str]]:
    if run.units.system == "plasma" and {"n", "B", "P"} <= set(run.availability):
        try:
            yield "reference", str(compute_reference_state(run))
        except InputError as error:
            yield "reference", str(error)


def _print_rows(rows: Iterable[tuple[str, str]]) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    for label, text in rows:
        indent = 14 + len(text) - len(text.lstrip())
        lines = textwrap.wrap(text.lstrip(), max(width - indent, 20), break_long_words=False)
        print(f"  {label}".ljust(indent) + f"\n{' ' * indent}".join(lines))


def _describe_run(run: Run) -> Iterator[tuple[str, str]]:
    yield "run", run.source
    yield "format", run.format
    yield from _describe_species(run)
    yield from _describe_quantities(run)
    if run.derived_availability:
        yield "derived", ", ".join(run.derived_availability)
    if static := run.metadata.get("static"):
        yield "static", ", ".join(static)
    if run.trajectories:
        yield "trajectory", f"{', '.join(map(str, run.trajectories))}; the first is shown"
    if unread := run.metadata.get("unread"):
        yield "not read", ", ".join(unread)
    yield from _describe_grid(run)
    yield from _describe_times(run)
    yield from _describe_units(run)
    yield from _describe_staggering(run)


def _describe_species(run: Run) -> Iterator[tuple[str, str]]:
    known = {s.name: f"{s.name} (charge {s.charge:+g}, mass {s.mass:g})" for s in run.all_species}
    if run.species:
        yield "species", known.get(run.species.name, run.species.name)
    if others := [known.get(name, f"{name} (mass unknown)") for name in run.other_species]:
        yield "", f"data.species chooses another: {', '.join(others)}"


def _describe_quantities(run: Run) -> Iterator[tuple[str, str]]:
    """Group the quantities by their number of snapshots, and by whether they are deposited."""
    groups = defaultdict(list)
    for name, mask in run.availability.items():
        groups[int(mask.sum()), name in run.metadata.get("deposited", ())].append(name)
    for row, ((count, deposited), names) in enumerate(groups.items()):
        if set(MOMENTS[1:]) <= set(names):
            names = [*(name for name in names if name not in MOMENTS[1:]), "the 30 moments"]
        remarks = ["from particles"] * deposited + [f"{count} snapshots"] * (count < len(run))
        yield "quantities" * (not row), ", ".join(names) + f" ({'; '.join(remarks)})" * any(remarks)


def _describe_grid(run: Run) -> Iterator[tuple[str, str]]:
    grid, block = run.grid, run.metadata.get("block", [1])
    means = f", means over {' x '.join(map(str, block))} cells" * (max(block) > 1)
    yield "grid", " x ".join(map(str, grid.shape)) + means
    for axis, is_periodic in enumerate(grid.periodic):
        first, last = grid.get_coordinates(axis)[[0, -1]]
        edges = "periodic" if is_periodic else "not periodic"
        yield "", f"{AXES[axis]} from {first:g} to {last:g} by {grid.spacing[axis]:g}, {edges}"
    if frame := run.metadata.get("frame"):
        yield "", f"(x, y, z) is the files' ({', '.join(frame)})"
    if run.metadata.get("moving_window"):
        yield "", "the window moves, and positions are those of the first dump"


def _describe_times(run: Run) -> Iterator[tuple[str, str]]:
    text, gaps = f"one snapshot, at {run.times[0]:g}", np.diff(run.times)
    if len(gaps):
        is_uniform = np.ptp(gaps) <= 1e-3 * gaps.mean()
        every = f"{gaps.mean():g}" if is_uniform else f"{gaps.min():.4g} to {gaps.max():.4g}"
        text = f"{len(run)} snapshots from {run.times[0]:g} to {run.times[-1]:g}, every {every}"
    yield "times", text
    if (dt := run.metadata.get("dt")) is not None:
        lengths = [len(window) for window in run.windows()]
        consecutive = (
            f"; {sum(lengths)} are consecutive steps, at most {max(lengths or [0])} in a row"
        )
        yield "", f"time step {dt:g}" + consecutive * bool(lengths)


def _describe_units(run: Run) -> Iterator[tuple[str, str]]:
    yield "units", _UNITS[run.units.system]
    if run.units.density_si:
        scales = si.PlasmaScales(run.units.density_si)
        values = f"1/wp = {scales.time:g} s, c/wp = {scales.length:g} m, B = {scales.magnetic:g} T"
        yield "", f"n0 = {scales.n0:g} m^-3, {values}"
    if "gamma" in run.metadata:
        yield "", f"adiabatic index {run.metadata['gamma']:g}"
    if "sound_speed" in run.metadata:
        yield "", f"isothermal, sound speed {run.metadata['sound_speed']:g}"


def _describe_staggering(run: Run) -> Iterator[tuple[str, str]]:
    shifts = [
        f"{slot} ({', '.join(f'{x:g}' for x in cells)})"
        for slot, cells in run.metadata.get("staggering", {}).items()
    ]
    text = f"moved back by these cells: {', '.join(shifts)}"
    yield "staggering", text if shifts else "none: all quantities are read at the same points"
    offsets = defaultdict(list)
    for name, offset in run.metadata.get("time_offsets", {}).items():
        if offset and name in run.availability:
            offsets[offset].append(name)
    for offset, names in offsets.items():
        yield "", f"{abs(offset):g} steps {'early' if offset < 0 else 'late'}: {', '.join(names)}"
