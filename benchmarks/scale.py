"""Time and peak memory of training and evaluation at the paper's size, and at ten times that.

python benchmarks/scale.py RUN [EXPERIMENT [SNAPSHOTS ...]]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from scipy.ndimage import zoom

from closures import Run, open_run, write_store
from closures.io.run import Grid

SHAPE, DISTINCT = (480, 640), 5


def write_large_store(source: str, directory: Path, count: int) -> Path:
    """`count` snapshots to t = 1000, as virtual datasets over a few enlarged ones of `source`."""
    seeds = directory / "seeds.h5"
    if not seeds.exists():
        run = open_run(source)
        factors = np.divide(SHAPE, run.grid.shape)
        chosen = [run[int(index)] for index in np.linspace(0, len(run) - 1, DISTINCT)]
        arrays = {
            name: np.stack(
                [zoom(s[name], (*[1] * (s[name].ndim - 2), *factors), order=1) for s in chosen]
            )
            for name in "nvPEB"
        }
        grid = Grid(SHAPE, run.spacing / factors, run.grid.origin, run.periodic)
        details = {"units": run.units, "species": run.species, "all_species": run.all_species}
        write_store(Run.from_arrays(arrays, times=range(DISTINCT), grid=grid, **details), seeds)
    path = directory / f"large-{count}.h5"
    with h5py.File(seeds) as small, h5py.File(path, "w") as large:
        large.attrs.update({k: x for k, x in small.attrs.items() if not k.startswith("_")})
        large.update(complete=1, time=np.linspace(0, 1000, count), step=np.arange(count))
        for name, dataset in small.items():
            if "quantity" in dataset.attrs:
                layout = h5py.VirtualLayout((count, *dataset.shape[1:]), dataset.dtype)
                for index in range(count):
                    layout[index] = h5py.VirtualSource(dataset)[index % DISTINCT]
                virtual = large.create_virtual_dataset(name, layout)
                virtual.attrs.update({k: x for k, x in dataset.attrs.items() if k.islower()})
    return path


def measure_command(
    *arguments: str, environment: dict[str, str] | None = None
) -> tuple[float, float]:
    """Seconds by the clock, and peak megabytes, of one command."""
    start = time.perf_counter()
    process = subprocess.Popen(["closures", *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"closures {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(source: str, experiment: str = "nn_boost", *counts: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for count in map(int, counts or (101, 1010)):
            path, fit = write_large_store(source, Path(scratch), count), f"{scratch}/fit-{count}"
            for verb, *keys in (
                ("train", f"experiment={experiment}", f"data.path={path}", f"hydra.run.dir={fit}"),
                ("evaluate", f"ckpt={fit}", f"hydra.run.dir={fit}-again"),
            ):
                seconds, megabytes = measure_command(verb, *keys)
                print(
                    f"{verb:9} {count:5} snapshots {seconds:7.1f} s {megabytes:6.0f} MB", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
