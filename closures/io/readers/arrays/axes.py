"""Find the coordinates, and label the dimensions of each array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.arrays.inventory import COMPONENT, TIME, TRAJECTORY, Inventory

LABELS = (TIME, "x", "y", "z")
SPELLINGS = {TIME: ("t", "time", "times"), "x": ("x", "X"), "y": ("y", "Y"), "z": ("z", "Z")}
_SYNONYMS = {"time": TIME, "j": COMPONENT, "n": TRAJECTORY}

Labelling = dict[int, str]
"""The label of each dimension of an array that is longer than 1."""


@dataclass(frozen=True)
class Axis:
    """`values` come from the array `source`, if there is one. `dimensions` are its names."""

    dimensions: frozenset[str]
    source: str | None = None
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Axes:
    """The axes of a run by label. `order` is the order of dimensions that the user stated."""

    inventory: Inventory
    axes: Mapping[str, Axis]
    order: Sequence[str] | None

    @classmethod
    def from_inventory(cls, inventory: Inventory, options: ReadOptions) -> "Axes":
        order = parse_axis_order(options.axes)
        axes = {}
        for label in (label for label in LABELS if order is None or label in order):
            axis = _find_axis(inventory, label, options)
            if axis.source or label in options.spacing:
                axes[label] = axis
            elif order or label == TIME:
                raise _make_missing_coordinates_error(inventory, label)
        # A direction with one point is no axis of the grid.
        axes = {k: a for k, a in axes.items() if k == TIME or a.values is None or len(a.values) > 1}
        if len(axes) == 1:
            raise _make_missing_coordinates_error(inventory, "x")
        return cls(inventory, axes, order)

    @property
    def labels(self) -> list[str]:
        """The axes that a time-dependent field extends along."""
        return [k for k, axis in self.axes.items() if axis.values is None or len(axis.values) > 1]

    def list_labellings(
        self, name: str, labels: Sequence[str], component_count: int = 3
    ) -> list[Labelling]:
        """Return every way in which the array `name` spans `labels` and up to two components."""
        array = self.inventory[name]
        dimensions = [k for k, size in enumerate(array.shape) if size != 1]
        if not 0 <= (rank := len(dimensions) - len(labels)) <= 2:
            return []
        names = array.dimensions or (None,) * len(array.shape)
        candidates = (
            dict(zip(dimensions, permutation, strict=True))
            for permutation in sorted(set(permutations([*labels, *[COMPONENT] * rank])))
            if self._follows_order(permutation)
        )
        return [
            labelling
            for labelling in candidates
            if all(
                self._can_label(label, array.shape[k], names[k], component_count)
                for k, label in labelling.items()
            )
        ]

    def require_labelling(self, name: str, component_count: int = 3) -> Labelling:
        """Return the only labelling with the most axes. The array is uniform along the others."""
        source, shape = self.inventory.source, list(self.inventory[name].shape)
        for count in range(len(self.labels), 0, -1):
            labellings = [
                labelling
                for labels in combinations(self.labels, count)
                for labelling in self.list_labellings(name, labels, component_count)
            ]
            if len(labellings) == 1:
                return labellings[0]
            if labellings:
                first, second = (f"[{','.join(x.values())}]" for x in labellings[:2])
                remedy = "State their order with data.axes."
                if count < len(self.labels) and self.order:
                    remedy = "Repeat it along the other axes."
                raise InputError(
                    f"{source}: {name} has the shape {shape}, so its axes could be {first} or "
                    f"{second}. {remedy}"
                )
        raise self.make_shape_error(name)

    def make_shape_error(self, name: str) -> InputError:
        sizes = [
            f"{k} {'any' if a.values is None else len(a.values)}" for k, a in self.axes.items()
        ]
        return InputError(
            f"{self.inventory.source}: {name} has the shape {list(self.inventory[name].shape)}, "
            f"which does not fit the axes ({', '.join(sizes)}). Check data.axes and data.names."
        )

    def _can_label(
        self, label: str, size: int, dimension: str | None, component_count: int
    ) -> bool:
        owners = [k for k, axis in self.axes.items() if dimension in axis.dimensions]
        if owners and label not in owners:
            return False
        if label == COMPONENT:
            return size == component_count
        values = self.axes[label].values
        return values is None or len(values) == size

    def _follows_order(self, labels: Sequence[str]) -> bool:
        """`order` need not mention the components."""
        if self.order is None:
            return True
        merged = [x for k, x in enumerate(labels) if labels[k - 1 : k] != (x,) and x in self.order]
        return merged == [x for x in dict.fromkeys(self.order) if x in labels]


def parse_axis_order(axes: Sequence[str] | None) -> list[str] | None:
    """Return the labels of the option `axes`."""
    if axes is None:
        return None
    order = [_SYNONYMS.get(word, word) for word in axes]
    labels = [label for label in order if label != COMPONENT]
    if TIME not in labels or len(set(labels) & {*LABELS, TRAJECTORY}) != len(labels):
        raise InputError(
            f"data.axes={axes} is not valid. List t and the axes among x, y and z once each, with "
            "i for components and n for trajectories, as in data.axes=[t,y,x]."
        )
    return order


def _find_axis(inventory: Inventory, label: str, options: ReadOptions) -> Axis:
    mapped = options.names.get(label)
    spellings = SPELLINGS[label] if mapped is None else (mapped,)
    source = None
    if label not in options.spacing:
        source = inventory.find(*spellings) if mapped is None else inventory.require(label, mapped)
    if source is None:
        return Axis(frozenset(spellings))
    array = inventory[source]
    if sum(size > 1 for size in array.shape) > 1 or 0 in array.shape:
        raise InputError(
            f"{inventory.source}: {source} has the shape {list(array.shape)}. Give one line of "
            f"coordinates with data.names.{label}, or the step with data.spacing.{label}."
        )
    values = inventory.read(source).ravel().real
    for index in np.flatnonzero(~np.isfinite(values)):
        raise InputError(
            f"{inventory.source}: {source}[{index}] is missing or not finite. If the file is "
            "half-written, write it again."
        )
    return Axis(frozenset({*spellings, *filter(None, array.dimensions or ())}), source, values)


def _make_missing_coordinates_error(inventory: Inventory, label: str) -> InputError:
    return InputError(
        f"There are no coordinates for {label} in {inventory}. Name their array with "
        f"data.names.{label}=NAME, or give the step with data.spacing.{label}=STEP."
    )
