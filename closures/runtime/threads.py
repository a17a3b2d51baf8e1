"""Threads for work on many small matrices, which BLAS's own threads only slow down."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401 (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> AbstractContextManager:
    return _get_blas_controller().limit(limits=1)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items` in as many threads as BLAS has, so OMP_NUM_THREADS holds."""
    thread_count = max(
        (library["num_threads"] for library in _get_blas_controller().info()), default=1
    )
    with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))
