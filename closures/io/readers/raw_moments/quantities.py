"""Build the quantities of a Run from raw moments on the grid.

The slots, in the run's units, with w a particle's velocity, u = gamma w and <a> the particle mean:

    density     n              current1-3   n <w>          momentum1-3      m n <u>
    flux11-23   m n <w u>      energy       m n <gamma-1>  energy_flux1-3   m n <w^2 w> / 2
    e1-3, b1-3  E, B

Without `momentum`, the moments are Newtonian (u = w).
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from closures.io.operations.resample import divide_by_density
from closures.io.readers.slots import list_symmetric_slots, list_vector_slots
from closures.io.run import Run, Snapshot
from closures.runtime.resources import require_memory

CURRENT, MOMENTUM, ENERGY_FLUX = map(list_vector_slots, ("current", "momentum", "energy_flux"))
FLUX = list_symmetric_slots("flux")


@dataclass(frozen=True)
class Slot:
    """One scalar at each of `steps`: `scale` times the array that `read` returns for the step.

    The array has the grid's shape, and may be a read-only view in any memory order.
    """

    steps: Set[int]
    read: Callable[[int], np.ndarray]
    scale: float = 1.0

    def rescale(self, factor: float) -> "Slot":
        return replace(self, scale=self.scale * factor)


@dataclass(frozen=True)
class Quantity:
    """`build` returns a new array for a snapshot whose step is in `steps`."""

    steps: Set[int]
    build: Callable[[Snapshot], np.ndarray]


def intersect_steps(parts: Sequence[Slot | Quantity]) -> frozenset[int]:
    return frozenset(parts[0].steps).intersection(*(part.steps for part in parts[1:]))


def add_slots(terms: Sequence[Slot]) -> Slot:
    """Return the sum of `terms`, at the steps that all of them have."""
    first, *others = terms

    def read(step: int) -> np.ndarray:
        total = first.read(step)
        for term in others:
            ratio = term.scale / first.scale
            total = total + (term.read(step) if ratio == 1 else ratio * term.read(step))
        return total

    return Slot(intersect_steps(terms), read, first.scale) if others else first


def make_scalar(slot: Slot) -> Quantity:
    return Quantity(slot.steps, lambda snapshot: slot.scale * slot.read(snapshot.step))


def make_vector(components: Sequence[Slot]) -> Quantity:
    def build(snapshot: Snapshot) -> np.ndarray:
        return _run_kernel("scale_components", components, snapshot.step, [3])[0]

    return Quantity(intersect_steps(components), build)


def choose_quantities(
    slots: Mapping[str, Slot], mass: float, are_fields_interleaved: bool = False
) -> dict[str, Quantity]:
    """Return those of n, v, u, P, q, E and B that `slots` determine, for particles of `mass`."""

    def select(*names: str) -> list[Slot]:
        return [slots[name] for name in names] if slots.keys() >= set(names) else []

    quantities: dict[str, Quantity] = {}
    if "density" in slots:
        quantities["n"] = make_scalar(slots["density"])
    if flow := select("density", *CURRENT):
        momentum = select(*MOMENTUM)
        energy = select("energy") if momentum else select(*ENERGY_FLUX)
        quantities |= _CentralMoments(flow, select(*FLUX), momentum, energy, mass).get_quantities()
        if momentum:
            quantities["u"] = _make_mean_momentum(flow[0], make_vector(momentum), mass)
    fields = {name: select(*list_vector_slots(name.lower())) for name in "EB"}
    if are_fields_interleaved and all(fields.values()):
        return quantities | _make_field_pair(fields["E"] + fields["B"])
    return quantities | {name: make_vector(x) for name, x in fields.items() if x}


def build_run(
    quantities: Mapping[str, Quantity], get_time: Callable[[int], float], **details: Any
) -> Run:
    """Return a Run with a snapshot at each step of any quantity. `details` are its other fields."""
    steps = sorted(set().union(*(quantity.steps for quantity in quantities.values())))
    availability = {
        name: np.array([step in quantity.steps for step in steps])
        for name, quantity in quantities.items()
        if quantity.steps
    }
    hint = "Its inputs are never dumped at the same step. Dump them at a common cadence."
    hints = dict.fromkeys(quantities.keys() - availability.keys(), hint)
    return Run(
        times=np.array([get_time(step) for step in steps], float),
        steps=np.array(steps, np.int64),
        availability=availability,
        read=lambda snapshot, name: quantities[name].build(snapshot),
        missing_quantity_hints=details.pop("missing_quantity_hints") | hints,
        **details,
    )


class _Batch:
    """Holds the arrays that `compute` returns together for a step, each until it is requested."""

    def __init__(self, compute: Callable[[int], dict[str, np.ndarray]]) -> None:
        self._compute = compute
        self._pending: dict[tuple[int, str], np.ndarray] = {}

    def build(self, name: str, snapshot: Snapshot) -> np.ndarray:
        if (values := self._pending.pop((snapshot.step, name), None)) is None:
            self._pending = {}  # Its memory is released first.
            results = self._compute(snapshot.step)
            values = results.pop(name)
            self._pending = {(snapshot.step, key): x for key, x in results.items()}
        return values


class _CentralMoments:
    """Computes n, v and P in one pass, and q too once it has been requested for any snapshot."""

    def __init__(
        self,
        flow: list[Slot],
        flux: list[Slot],
        momentum: list[Slot],
        energy: list[Slot],
        mass: float,
    ) -> None:
        stress = flow + flux + momentum
        self._inputs = {"v": flow} | ({"P": stress} if flux else {})
        self._inputs |= {"q": stress + energy} if flux and energy else {}
        self._steps = {name: intersect_steps(slots) for name, slots in self._inputs.items()}
        self._constants, self._needs_heat_flux = (mass, bool(momentum)), False
        self._batch = _Batch(self._compute)

    def get_quantities(self) -> dict[str, Quantity]:
        steps = {"n": self._inputs["v"][0].steps} | self._steps
        return {name: Quantity(x, partial(self._build, name)) for name, x in steps.items()}

    def _build(self, name: str, snapshot: Snapshot) -> np.ndarray:
        if snapshot.step not in self._steps["v"]:
            return make_scalar(self._inputs["v"][0]).build(snapshot)
        self._needs_heat_flux |= name == "q"
        return self._batch.build(name, snapshot)

    def _compute(self, step: int) -> dict[str, np.ndarray]:
        names = [
            x for x in self._steps if step in self._steps[x] and (x != "q" or self._needs_heat_flux)
        ]
        slots = self._inputs[names[-1]]
        counts = [1, 3, 9 * ("P" in names), 3 * ("q" in names)]
        # The kernel takes 14 arrays, and does not read those that its outputs do not need.
        padded = slots + slots[:1] * (14 - len(slots))
        n, v, P, q = _run_kernel("centre_moments", padded, step, counts, self._constants)
        results = {"v": v, "P": P.reshape(len(P) // 3, 3, *P.shape[1:]), "q": q}
        return {"n": n[0]} | {name: results[name] for name in names}


def _make_field_pair(components: Sequence[Slot]) -> dict[str, Quantity]:
    def compute(step: int) -> dict[str, np.ndarray]:
        (values,) = _run_kernel("scale_components", components, step, [6])
        return {"E": values[:3], "B": values[3:]}

    batch = _Batch(compute)
    return {x: Quantity(intersect_steps(components), partial(batch.build, x)) for x in "EB"}


def _make_mean_momentum(density: Slot, momentum: Quantity, mass: float) -> Quantity:
    def build(snapshot: Snapshot) -> np.ndarray:
        return divide_by_density(momentum.build(snapshot), mass * snapshot["n"])

    return Quantity(intersect_steps([density, momentum]), build)


def _run_kernel(
    name: str,
    slots: Sequence[Slot],
    step: int,
    component_counts: Sequence[int],
    constants: Sequence[float] = (),
) -> list[np.ndarray]:
    """Return one array for each of `component_counts`, in the memory order of the first slot.

    The kernel takes the slots' arrays, their scales followed by `constants`, and its outputs.
    """
    # Importing Numba takes half a second, which other formats should not pay.
    from closures.io.readers.raw_moments.kernels import compile_kernel

    loaded = {read: read(step) for read in dict.fromkeys([slot.read for slot in slots])}
    first = loaded[slots[0].read]
    dtype = np.result_type(np.float32, *loaded.values())
    is_reversed, padding = first.strides[0] < first.strides[-1], (None,) * (3 - first.ndim)
    for read, values in loaded.items():
        assert values.shape == first.shape  # The kernels check no bounds.
        loaded[read] = (values.T if is_reversed else values)[padding].astype(dtype, copy=False)
    byte_count = sum(component_counts) * first.size * dtype.itemsize
    require_memory("One snapshot", byte_count, "Use a machine with more memory.", recurring=True)
    outputs = [np.empty((count, first.size), dtype) for count in component_counts]
    compile_kernel(name, dtype, len(slots), len(outputs))(
        tuple([loaded[slot.read] for slot in slots]),
        np.array([*[slot.scale for slot in slots], *constants], float),
        *outputs,
    )
    if not is_reversed:
        return [x.reshape(len(x), *first.shape) for x in outputs]
    return [
        x.reshape(len(x), *first.T.shape).transpose(0, *range(first.ndim, 0, -1)) for x in outputs
    ]
