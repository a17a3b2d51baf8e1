"""Rebuild a built-in problem from the plain values of `Problem.to_record`."""

from collections.abc import Mapping
from typing import Any

from closures.errors import InputError, prefix_keys
from closures.simulate.mhd import Blast, BrioWu, OrszagTang, ShockCloud
from closures.simulate.pic.harris import Harris
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.pic.turbulence import Turbulence
from closures.simulate.problem import Problem

PROBLEMS: dict[str, type[Problem]] = {
    problem.name: problem
    for problem in (Reconnection, Harris, Turbulence, BrioWu, Blast, OrszagTang, ShockCloud)
}


def rebuild_problem(name: str, version: int, fields: Mapping[str, Any]) -> Problem:
    """Return the problem whose output has the values of the recorded run.

    A field that was added since then takes its default, which must preserve the earlier values.
    """
    if name not in PROBLEMS:
        raise InputError(f"{name} is not a built-in problem. They are {', '.join(PROBLEMS)}.")
    if version != PROBLEMS[name].version:
        raise InputError(
            f"The run was made by version {version} of problem={name}, and this release has "
            f"version {PROBLEMS[name].version}, which gives other values."
        )
    with prefix_keys("problem"):
        return PROBLEMS[name](**fields)
