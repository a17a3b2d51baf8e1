"""Open iterations with openpmd-api, and name the file when that fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from closures.errors import InputError, make_missing_extra_error


def import_api() -> ModuleType:
    # openpmd-api has its own HDF5, whose locks fail on many parallel file systems.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    try:
        import openpmd_api
    except ImportError as error:
        raise make_missing_extra_error("Reading openPMD", "openpmd") from error
    return openpmd_api


@contextmanager
def open_file(path: Path) -> Iterator[Any]:
    """Open one file as a series, so that the cost does not grow with the number of dumps."""
    api = import_api()
    try:
        series = api.Series(str(path), api.Access.read_only, {"defer_iteration_parsing": True})
        try:
            yield series
        finally:
            series.close()
    except (api.openpmd_api_cxx.Error, RuntimeError, IndexError, KeyError) as error:
        raise make_unreadable_error(path, error) from error


def make_unreadable_error(path: Path, error: Exception) -> InputError:
    cause = str(error).splitlines()[-1].rpartition("\t")[2]
    return InputError(
        f"{path} is not a complete openPMD file: {cause}. If it is truncated, move it away."
    )


def get_attribute(item: Any, name: str, default: Any = None) -> Any:
    return item.get_attribute(name) if item.contains_attribute(name) else default


def get_scalar_component(record: Any) -> Any:
    return record[import_api().Record_Component.SCALAR]
