"""Read the particles of one species."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.frame import Frame
from closures.io.readers.openpmd.api import get_attribute, get_scalar_component, open_file
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.settings import Settings
from closures.io.readers.particles import BATCH_SIZE, Batch
from closures.io.run import AXES, Species

# The records in which WarpX and PIConGPU keep the charge state of each particle.
_IONISATION_RECORDS = ("ionizationLevel", "boundElectrons")


@dataclass(frozen=True)
class Traits:
    """What the first dump states.

    `order` is that of the particle shape, `lag` the seconds by which the momenta trail the
    positions, `pusher` is `particlePush`, and `ionisation_record` holds the charge states.
    """

    species: Species | None
    order: int
    lag: float
    pusher: str
    ionisation_record: str | None


@dataclass(frozen=True, eq=False)
class Particles:
    """The particles of species `name` in the series of `settings`."""

    settings: Settings
    name: str

    @property
    def _group_name(self) -> str:
        return self.settings.series.species[self.name]

    @cached_property
    def dumps(self) -> dict[int, Dump]:
        dumps = self.settings.series.dumps
        return {step: dump for step, dump in dumps.items() if self._group_name in dump.species}

    def get_fraction(self) -> float | None:
        """Return the dumped fraction if it is known, or raise if the dumps are not the plasma's."""
        self.settings.require_snapshots()
        stated = self.settings.get_fraction(self.name)
        return self.settings.options.fraction or stated

    @property
    def is_unbiased(self) -> bool:
        try:
            self.get_fraction()
        except InputError:
            return False
        return True

    @cached_property
    def traits(self) -> Traits:
        dump = next(iter(self.dumps.values()))
        with open_file(dump.path) as file:
            iteration = file.iterations[dump.step].open()
            group = iteration.particles[self._group_name]
            charge = _read_uniform_value(file, group, "charge", si.ELEMENTARY_CHARGE)
            mass = _read_uniform_value(file, group, "mass", si.ELECTRON_MASS)
            position, momentum = (
                group[name].time_offset if name in group else 0 for name in ("position", "momentum")
            )
            return Traits(
                species=Species(self.name, charge, mass) if charge and mass else None,
                order=round(get_attribute(group, "particleShape", 1)),
                lag=(position - momentum) * iteration.time_unit_SI,
                pusher=get_attribute(group, "particlePush", ""),
                ionisation_record=next((r for r in _IONISATION_RECORDS if r in group), None),
            )

    def read_batches(self, step: int, axes: tuple[str, ...], mass: float) -> Iterator[Batch]:
        """Yield positions in metres along `axes`, gamma v / c in the run's frame, and weights.

        A weight is a number of physical particles, per metre of each direction not in `axes`.
        `mass`, in electron masses, applies if the files state none.
        """
        path, frame = self.dumps[step].path, Frame.from_labels(axes)
        mass = self.traits.species.mass if self.traits.species else mass
        thickness = self.settings.get_slab_thickness(len(axes))
        with open_file(path) as file:
            group = file.iterations[step].open().particles[self._group_name]
            required = {"position": axes, "momentum": AXES, "weighting": ()}
            for record, components in required.items():
                if record not in group or not set(components) <= set(group[record]):
                    raise InputError(
                        f"{path}: {self.name} lacks all or part of its {record}. "
                        "Dump positions, momenta and weights."
                    )
            records = [group[name] for name in ("position", "positionOffset") if name in group]
            directions = [frame.get_file_component([index]) for index in range(3)]
            for batch in _list_batches(group):
                weights = _read_weights(file, group, batch)
                positions = [sum(_read_si(file, r[axis], batch) for r in records) for axis in axes]
                momentum = group["momentum"]
                momenta = np.stack(
                    [sign * _read_si(file, momentum[AXES[i]], batch) for sign, (i,) in directions]
                )
                momenta /= _get_macro_factor(momentum, weights)
                momenta /= mass * si.ELECTRON_MASS * si.LIGHT_SPEED
                yield Batch(np.stack(positions), momenta, weights / thickness)


def _list_batches(group: Any) -> list[slice]:
    count = get_scalar_component(group["weighting"]).shape[0] if "weighting" in group else 0
    return [slice(start, min(start + BATCH_SIZE, count)) for start in range(0, count, BATCH_SIZE)]


def _read_si(file: Any, component: Any, batch: slice) -> np.ndarray:
    chunk = component[batch]
    file.flush()
    return np.multiply(chunk, component.unit_SI, dtype=np.float64)


def _read_weights(file: Any, group: Any, batch: slice) -> np.ndarray:
    return _read_si(file, get_scalar_component(group["weighting"]), batch)


def _get_macro_factor(record: Any, weights: np.ndarray) -> np.ndarray | float:
    """Return the ratio of the values of `record` to those of one physical particle."""
    if not get_attribute(record, "macroWeighted", 0):
        return 1.0
    return np.where(weights > 0, weights, 1) ** get_attribute(record, "weightingPower", 1)


def _read_uniform_value(file: Any, group: Any, name: str, unit: float) -> float | None:
    """Return the record `name` in units of `unit`, or None if it differs between particles."""
    if name not in group:
        return None
    component = get_scalar_component(group[name])
    if component.constant and not get_attribute(group[name], "macroWeighted", 0):
        return si.round_significant(get_attribute(component, "value", 0) * component.unit_SI / unit)
    for batch in _list_batches(group)[:1]:
        factor = _get_macro_factor(group[name], _read_weights(file, group, batch))
        values = _read_si(file, component, batch) / factor
        if np.allclose(values, values[0], rtol=1e-5, atol=0):
            return si.round_significant(values[0] / unit)
    return None
