"""Seconds that other tools take for the jobs in commands.py, their start-up included.

None draws figures or writes a report. They have no readers, so they use ours.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from functools import cache
from pathlib import Path

import closure_fits
import h5py
import mhd_solver
import numpy as np
import pic
import pysindy
import two_fluid
import wsindy_peers
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

import closures
from closures.discovery.weak_form.fields import FieldSet
from closures.simulate.mhd import OrszagTang


def time_call(work, *arguments) -> float:
    start = time.perf_counter()
    # pysindy is several times slower with more BLAS threads.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        work(*arguments)
    return time.perf_counter() - start


@cache
def time_import(module: str) -> float:
    return time_call(subprocess.check_call, [sys.executable, "-c", f"import {module}"])


def time_sparse_closure(path: str, copies: int) -> float:
    """pysindy's SSR in ten folds on the same rows, then the held-out error of one of its models."""

    def work() -> None:
        rows, target = closure_fits.sample_training_rows(path, copies)
        library = PolynomialFeatures(2)
        columns = library.fit_transform(rows[:, [0, 1, 2, 3, 7, 8, 9]].double())
        for fold in range(10):
            kept = np.arange(len(rows)) % 10 != fold
            model = pysindy.SSR(max_iter=columns.shape[1], normalize_columns=True)
            model.fit(columns[kept], target.numpy()[kept])
        for snapshot in closures.open_run(path):
            cells = np.vstack([snapshot[name].reshape(-1, snapshot["n"].size) for name in "nvB"])
            predicted = library.transform(cells.T) @ model.coef_[0].astype(cells.dtype)
            np.abs(predicted - snapshot["p_par"].ravel()).mean()

    return time_import("pysindy") + time_call(work)


def time_neural_closure(path: str, copies: int) -> float:
    """The paper's recipe in plain PyTorch, scaled up from one epoch. Nothing is scored."""
    return time_import("torch") + closure_fits.time_paper_recipe(
        *closure_fits.sample_training_rows(path, copies)
    )


def time_moment_equations(*overrides: str) -> float:
    """pysindy's STLSQ at ten thresholds on our finished rows, scaled up from one fold of ten."""
    rows = two_fluid.collect_rows(two_fluid.compose_config(overrides))
    return time_import("pysindy") + 10 * time_call(two_fluid.select_terms, "STLSQ", rows, 1)


def time_weak_form(cells: int) -> float:
    fields = FieldSet.from_runs([OrszagTang(nx=cells).run()])
    return time_import("pysindy") + time_call(wsindy_peers.prepare_pysindy(), fields)


def time_copy(path: str) -> float:
    """A bare h5py loop that copies every snapshot into one synced file, converting nothing."""

    def work(out: h5py.File) -> None:
        for number, name in enumerate([path] if Path(path).is_file() else Path(path).rglob("*.h5")):
            with h5py.File(name) as file:
                for key, item in file.items():
                    if isinstance(item, h5py.Dataset) and item.ndim > 1:
                        for index, values in enumerate(item if item.ndim > 2 else [item[...]]):
                            out[f"{number}-{key}-{index}"] = values
        out.flush()
        os.fsync(out.id.get_vfd_handle())

    with tempfile.TemporaryDirectory() as directory, h5py.File(f"{directory}/copy.h5", "w") as out:
        return time_import("h5py") + time_call(work, out)


def time_vortex(athena: Path, cells: int) -> float:
    """To t = 1, with the same 101 dumps."""
    dumps = {"file_type": "vtk", "variable": "prim", "dt": 0.01}
    return time_call(mhd_solver.run_athena, athena, cells, {"tlim": 1}, {"output1": dumps})


def time_osiris(osiris: Path, cells: int, steps: int) -> float:
    """As many cells, particles and steps in a uniform plasma, without output."""
    return pic.run_osiris(Namespace(osiris=osiris, cells=cells, side=6, order=2), steps)
