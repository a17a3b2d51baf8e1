"""Time each reader against a bare h5py or NumPy loop over the same arrays of the same files.

    python benchmarks/reading.py [FORMAT ...] [OSIRIS_RUN ...]

The reader opens the run and builds every quantity of every snapshot. The bare loop only loads the
arrays of each snapshot. Figures are the least CPU time of several turns, with the files in the
page cache, and speed is the bare time over the reader's.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from closures import Run, open_run, write_store
from closures.io.run import Grid, Species, Units

sys.path.append(str(Path(__file__).parents[1]))
from tests.io.readers.athenak import writers as athenak
from tests.io.readers.gkeyll import writers as gkeyll
from tests.io.readers.ipic3d import writers as ipic3d
from tests.io.readers.smilei import writers as smilei

COMPONENTS = {"n": (), "v": (3,), "P": (3, 3), "E": (3,), "B": (3,)}
QUANTITIES = ("n", "rho", "v", "p", "P", "q", "E", "B")
# The cells and the number of snapshots.
SIZES = [((64, 64), 100), ((512, 512), 20), ((64, 64, 64), 20)]
Shape = tuple[int, ...]
BareLoop = Callable[[], Iterator[object]]
"""Yields the arrays of each snapshot."""


def prepare_store(directory: Path, shape: Shape, count: int) -> tuple[Path, BareLoop]:
    random, ones, path = np.random.default_rng(0), (1,) * len(shape), directory / "run.h5"
    arrays = {
        name: np.broadcast_to(random.random((*lead, *shape), np.float32), (count, *lead, *shape))
        for name, lead in COMPONENTS.items()
    }
    grid, species = Grid(shape, ones, ones, (True,) * len(shape)), Species("electrons", -1, 1)
    run = Run.from_arrays(
        arrays, times=range(count), grid=grid, units=Units("plasma"), species=species
    )
    write_store(run, path)

    def load() -> Iterator[object]:
        with h5py.File(path) as file:
            datasets = [file[name if name in "EB" else f"{name}_electrons"] for name in COMPONENTS]
            for index in range(count):
                yield [dataset[index] for dataset in datasets]

    return path, load


def prepare_ipic3d(layout: str, directory: Path, shape: Shape, count: int) -> tuple[Path, BareLoop]:
    writer = ipic3d.Writer(directory, layout, (*shape, 1)[:3], ratios=(-64,))
    writer.write_summary()
    arrays = writer.compute_arrays(0)
    for cycle in range(count):
        writer.write_dump(cycle, arrays)

    def load_cycle_files() -> Iterator[object]:
        for path in sorted(directory.glob("*-Fields_*")):
            with np.load(path) if layout == "npz" else h5py.File(path) as file:
                keys = [x if layout == "npz" else f"Step#0/Block/{x}/0" for x in arrays]
                yield [file[key][()] for key in keys]

    def load_process_files() -> Iterator[object]:
        groups = [f"moments/species_0/{x[:-2]}" if "_" in x else f"fields/{x}" for x in arrays]
        files = [h5py.File(path) for path in directory.glob("proc*.hdf")]
        for cycle in range(count):
            yield [file[f"{group}/cycle_{cycle}"][()] for file in files for group in groups]

    return directory, load_process_files if layout == "shdf5" else load_cycle_files


def prepare_smilei(
    is_binned: bool, directory: Path, shape: Shape, count: int
) -> tuple[Path, BareLoop]:
    names = smilei.FIELD_NAMES + (() if is_binned else ("Rho_eon", "Jx_eon", "Jy_eon", "Jz_eon"))
    writer = smilei.Writer(directory, shape, shape, tuple(range(count)))
    writer.write_namelist().write_fields(names)
    if is_binned:
        writer.write_binnings("eon")

    def load() -> Iterator[object]:
        binnings = [h5py.File(path) for path in directory.glob("ParticleBinning*.h5")]
        with h5py.File(directory / "Fields0.h5") as fields:
            for step in range(count):
                meshes = [fields[f"data/{step}/{name}"][()] for name in names]
                yield meshes + [file[f"timestep{step:08}"][()] for file in binnings]

    return directory, load


def prepare_athenak(
    suffix: str, directory: Path, shape: Shape, count: int
) -> tuple[Path, BareLoop]:
    block = (*[32] * len(shape), 1)[:3]
    athenak.Writer(directory, (*shape, 1)[:3], block).write(suffix=suffix, count=count)
    record = np.dtype([("header", "V88"), ("values", "<f4", (8, *block))])

    def load() -> Iterator[object]:
        for path in sorted(directory.glob("bin/*")):
            with h5py.File(path) if suffix == "athdf" else path.open("rb") as file:
                if suffix == "athdf":
                    yield [file[name][()] for name in ("uov", "B", "LogicalLocations")]
                else:
                    line = next(line for line in file if b"header offset" in line)
                    yield np.fromfile(file, record, offset=int(line.partition(b"=")[2]))

    return directory, load


def prepare_gkeyll(
    equation: str, directory: Path, shape: Shape, count: int
) -> tuple[Path, BareLoop]:
    writer = gkeyll.Writer(directory, shape, equation)
    states = {"elc": writer.compute_state("elc", 0), "field": np.ones((8, *shape))}
    for frame in range(count):
        for series, values in states.items():
            writer.write_series(series, frame, values)

    def load_file(series: str, frame: int) -> np.ndarray:
        path = directory / f"gem-{series}_{frame}.gkyl"
        return np.fromfile(path, offset=path.stat().st_size - states[series].nbytes)

    def load() -> Iterator[object]:
        return ([load_file(series, frame) for series in states] for frame in range(count))

    return writer.write_deck(), load


FORMATS = {
    "store": prepare_store,
    **{f"ipic3d-{x}": partial(prepare_ipic3d, x) for x in ("h5hut", "npz", "shdf5")},
    "smilei-fields": partial(prepare_smilei, False),
    "smilei-binning": partial(prepare_smilei, True),
    **{f"athenak-{x}": partial(prepare_athenak, x) for x in ("bin", "athdf")},
    "gkeyll-5": partial(prepare_gkeyll, "Euler"),
    "gkeyll-10": partial(prepare_gkeyll, "TenMoment"),
}


def load_osiris(directory: Path) -> Iterator[object]:
    for path in directory.glob("MS/**/*.h5"):
        with h5py.File(path, "r", locking=False) as file:
            yield file[path.name.partition("-")[0]][...]


def load_run(path: Path) -> Iterator[object]:
    run = open_run(path)
    names = [name for name in QUANTITIES if name in run.quantities]
    return ([snapshot[name] for name in names if name in snapshot] for snapshot in run)


def measure_seconds(loop: BareLoop) -> float:
    start = time.process_time()
    for _ in loop():
        pass
    return time.process_time() - start


def print_comparison(label: str, path: Path, bare: BareLoop, repeat_count: int = 5) -> None:
    loops = [partial(load_run, path), bare]
    ours, theirs = np.min([list(map(measure_seconds, loops)) for _ in range(repeat_count)], axis=0)
    print(f"{label:<40}{ours * 1e3:9.1f} ms{theirs * 1e3:9.1f} ms{theirs / ours:8.2f}", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    print(f"{'':<40}{'closures':>12}{'bare':>12}{'speed':>8}")
    for name in sys.argv[1:] or FORMATS:
        if name not in FORMATS:
            print_comparison("OSIRIS", Path(name), partial(load_osiris, Path(name)), 2)
            continue
        for shape, count in SIZES:
            with tempfile.TemporaryDirectory() as directory:
                label = f"{name}, {count} of {' x '.join(map(str, shape))}"
                print_comparison(label, *FORMATS[name](Path(directory), shape, count))


if __name__ == "__main__":
    main()
