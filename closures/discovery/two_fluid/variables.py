"""A run's quantities as named scalars, and the moments that follow from n, v, u and P."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from closures.io.operations.resample import shift
from closures.io.run import AXES, Run, Snapshot
from closures.physics.moments import INDICES, get_moment_name

_FLUID = ("n", "v", "u", "P")


@dataclass(frozen=True)
class Variable:
    """A scalar that `read` computes from `quantities`, valid `offset` steps after its snapshot."""

    quantities: tuple[str, ...]
    offset: float
    read: Callable[[Snapshot], np.ndarray]

    @property
    def is_dumped(self) -> bool:
        return len(self.quantities) == 1


def list_variables(run: Run) -> dict[str, Variable]:
    """Return the scalars of `run`: components such as `Ex` and `Pxy`, and moments as `n_vx_py`."""
    variables = _list_fluid_moments(run)
    for name, is_available in run.availability.items():
        for index in np.ndindex(run[int(is_available.argmax())][name].shape[: -run.grid.ndim]):
            component = name + "".join(AXES[i] for i in index)
            read = partial(_read_component, name, index)
            variables[component] = Variable((name,), _get_offset(run, name), read)
    return variables


def _get_offset(run: Run, quantity: str) -> float:
    return float(run.metadata.get("time_offsets", {}).get(quantity, 0))


def _read_component(name: str, index: tuple[int, ...], snapshot: Snapshot) -> np.ndarray:
    return snapshot[name][index]


def _list_fluid_moments(run: Run) -> dict[str, Variable]:
    """Return the components of N and T, except n and the energy, that n, v, u and P give."""
    has_flux = run.species is not None and {*_FLUID} <= {*run.availability}
    lag = (_get_offset(run, "n") - _get_offset(run, "v")) * run.metadata.get("dt", 0) * has_flux
    moments = {}
    for indices in INDICES:
        is_flux = len(indices) == 2 and all(indices)
        if len(indices) > 2 or not any(indices) or (is_flux and not has_flux):
            continue
        quantities = _FLUID if is_flux else ("n", "u") if 0 in indices else ("n", "v")
        if {*quantities} <= {*run.availability}:
            read = (
                partial(_compute_shifted_moment, indices, lag)
                if lag
                else partial(_compute_moment, indices)
            )
            offset = _get_offset(run, quantities[-1])
            moments[get_moment_name(*indices)] = Variable(
                _FLUID if lag else quantities, offset, read
            )
    return moments


def _compute_moment(indices: tuple[int, ...], snapshot: Snapshot) -> np.ndarray:
    n, last = snapshot["n"], indices[-1] - 1
    if len(indices) == 1:
        return n * snapshot["v"][last]
    if 0 in indices:
        return n * snapshot["u"][last]
    # n <v_j p_k> is symmetric, although P is not quite.
    first, v, u = indices[0] - 1, snapshot["v"], snapshot["u"]
    return (
        _compute_thermal_stress(first, last, snapshot)
        + n * (v[first] * u[last] + v[last] * u[first]) / 2
    )


def _compute_thermal_stress(j: int, k: int, snapshot: Snapshot) -> np.ndarray:
    assert snapshot.run.species is not None
    return (snapshot["P"][j, k] + snapshot["P"][k, j]) / (2 * snapshot.run.species.mass)


def _compute_shifted_moment(indices: tuple[int, ...], lag: float, snapshot: Snapshot) -> np.ndarray:
    """Correct a moment that was deposited at positions a time `lag` later than the momenta.

    Moving the particles back along their velocities adds lag * div(flux). The flux is estimated
    without heat flow, a small error in a term that is of the order of the time step.
    """
    grid, moment = snapshot.run.grid, _compute_moment(indices, snapshot)
    for axis, spacing in enumerate(grid.spacing):
        half = 0.5 * np.eye(grid.ndim)[axis]
        flux = _compute_flux(indices, axis, snapshot)
        ahead, behind = (shift(flux, (side * half).tolist(), grid.periodic) for side in (1, -1))
        moment = moment + lag / spacing * (ahead - behind)
    return moment


def _compute_flux(indices: tuple[int, ...], axis: int, snapshot: Snapshot) -> np.ndarray:
    v, k = snapshot["v"], indices[-1] - 1
    if len(indices) == 2 and all(indices):
        j = indices[0] - 1
        thermal = v[j] * _compute_thermal_stress(axis, k, snapshot) + v[
            k
        ] * _compute_thermal_stress(axis, j, snapshot)
        return v[axis] * _compute_moment(indices, snapshot) + thermal
    stress = _compute_moment((axis + 1, k + 1), snapshot)
    return stress if 0 in indices else stress / np.sqrt(1 + np.square(snapshot["u"]).sum(axis=0))
