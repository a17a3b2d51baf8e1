"""Run a built-in problem once, and keep its store in the user's cache."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from closures.io.store.reader import FORMAT_VERSION
from closures.runtime.cache import ensure_cached, get_cache_path
from closures.simulate.problem import Problem
from closures.simulate.runner import run_simulation


def get_store_path(problem: Problem) -> Path:
    """Return the cache path of the store of `problem`, keyed by its versions and its fields."""
    key = [problem.version, problem.output_version, FORMAT_VERSION, asdict(problem)]
    return get_cache_path(problem.name, key, ".h5")


def ensure_simulated(problem: Problem, progress: bool = True) -> Path:
    """Return the cached store of `problem`, and simulate it first if there is none."""
    simulate = partial(run_simulation, problem, progress=progress)
    return ensure_cached(get_store_path(problem), simulate)
