"""Select one run of a file that holds several along a trajectory axis."""

from collections.abc import Mapping
from dataclasses import replace
from warnings import warn

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.arrays.axes import parse_axis_order
from closures.io.readers.arrays.inventory import COMPONENT, TRAJECTORY, Array, Inventory

_DIMENSION_NAMES = (TRAJECTORY, "traj", "sample", "batch", "member", "realization", "realisation")
_DEFAULT_MAX_COUNT = 32


def choose_trajectories(source: object, count: int, options: ReadOptions) -> tuple[int, ...]:
    """Return `options.trajectories`, or by default the first of the file's `count`."""
    if options.trajectories is None:
        if count > _DEFAULT_MAX_COUNT:
            warn(
                f"{source} holds {count} trajectories, and the first {_DEFAULT_MAX_COUNT} are "
                "read. List others with data.trajectories.",
                stacklevel=2,
            )
        return tuple(range(min(count, _DEFAULT_MAX_COUNT)))
    if max(options.trajectories) >= count:
        raise InputError(
            f"data.trajectories={options.trajectories} is not valid. {source} has the "
            f"trajectories 0 to {count - 1}."
        )
    return tuple(dict.fromkeys(options.trajectories))


def select_trajectory(inventory: Inventory, options: ReadOptions) -> Inventory:
    """Return the arrays of the first selected trajectory, without the trajectory axis."""
    arrays = {name: array for name, array in inventory.entries.items() if array}
    axes = _find_named_axes(arrays) or _find_stated_axes(arrays, parse_axis_order(options.axes))
    counts = {arrays[name].shape[axis]: name for name, axis in axes.items()}
    if not counts:
        return inventory
    if len(counts) > 1 or 0 in counts:
        sizes = ", ".join(f"{name} has {count}" for count, name in counts.items())
        raise InputError(
            f"{inventory.source}: the arrays need one positive number of trajectories, and "
            f"{sizes}. Check data.axes."
        )
    indices = choose_trajectories(inventory.source, min(counts), options)
    taken = {name: arrays[name].take(axis, indices[0]) for name, axis in axes.items()}
    return replace(inventory, entries={**inventory.entries, **taken}, trajectories=indices)


def _find_named_axes(arrays: Mapping[str, Array]) -> dict[str, int]:
    return {
        name: axis
        for name, array in arrays.items()
        for axis, dimension in enumerate(array.dimensions or ())
        if str(dimension).lower() in _DIMENSION_NAMES
    }


def _find_stated_axes(arrays: Mapping[str, Array], order: list[str] | None) -> dict[str, int]:
    """Arrays of fewer dimensions, such as coefficients, have the axis if its length fits."""
    if order is None or TRAJECTORY not in order:
        return {}
    labels = [label for label in order if label != COMPONENT]
    is_last = order[-1] == TRAJECTORY

    def get_axis(array: Array) -> int:
        stated = order if len(array.shape) >= len(order) else labels
        last = len(array.shape) - 1
        return last if is_last else min(stated.index(TRAJECTORY), last)

    counts = {x.shape[get_axis(x)] for x in arrays.values() if len(x.shape) >= len(labels)}
    return {
        name: get_axis(array)
        for name, array in arrays.items()
        if len(array.shape) > 1 and array.shape[get_axis(array)] in counts
    }
