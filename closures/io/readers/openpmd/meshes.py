"""Read one component of a mesh, with its axes in the order x, y, z."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.readers.openpmd.api import (
    get_attribute,
    get_scalar_component,
    import_api,
    open_file,
)
from closures.io.readers.openpmd.series import Dump
from closures.io.run import AXES


@dataclass(frozen=True, eq=False)
class Component:
    """Lengths are in metres and times in seconds. Arrays follow `axes`, which are sorted.

    `attribute_order` and `storage_order` give the index of each axis in the attributes and in the
    data. `name` is the mesh's, followed by /x, /y or /z in a vector. `dimension` holds the powers
    of length, mass, time and current.
    """

    name: str
    axes: tuple[str, ...]
    attribute_order: tuple[int, ...]
    storage_order: tuple[int, ...]
    shape: np.ndarray
    spacing: np.ndarray
    low: np.ndarray
    position: np.ndarray
    time_offset: float
    unit: float
    dimension: tuple[float, ...]

    @classmethod
    def from_iteration(cls, dump: Dump, iteration: Any, name: str) -> "Component":
        mesh, record = _find_record(dump, iteration, name)
        labels = [label.lower() for label in mesh.axis_labels]
        geometry = get_attribute(mesh, "geometry")
        cartesian = geometry == "cartesian" and len(set(labels) & set(AXES)) == len(record.shape)
        if not cartesian or len(labels) != len(record.shape):
            raise InputError(
                f"{dump.path}: {name} has the geometry {geometry} and the axes {labels} for "
                f"{len(record.shape)} dimensions. Give a Cartesian run with axes x, y or z."
            )
        # The attributes follow the writer's indices, which Fortran stores in reverse.
        stored = labels[::-1] if get_attribute(mesh, "dataOrder") == "F" else labels
        axes = tuple(sorted(labels))
        attribute_order, storage_order = (
            [order.index(axis) for axis in axes] for order in (labels, stored)
        )
        # PIConGPU lists the position as x, y, z, whatever the order of the labels.
        position_order = slice(None) if dump.software == "PIConGPU" else attribute_order
        metres = np.array(get_attribute(mesh, "gridUnitSI", 1.0))
        if not (record.unit_SI > 0 and (metres > 0).all()):
            raise InputError(
                f"{dump.path}: {name} has a unitSI or gridUnitSI of zero, so its unit is unknown. "
                "Give the simulation its reference frequency in SI."
            )
        return cls(
            name=name,
            axes=axes,
            attribute_order=tuple(attribute_order),
            storage_order=tuple(storage_order),
            shape=np.array(record.shape)[storage_order],
            spacing=(metres * mesh.grid_spacing)[attribute_order],
            low=(metres * mesh.grid_global_offset)[attribute_order],
            position=np.broadcast_to(record.position, len(axes))[position_order],
            time_offset=mesh.time_offset * iteration.time_unit_SI,
            unit=record.unit_SI,
            dimension=tuple(mesh.unit_dimension[:4]),
        )

    @property
    def mesh(self) -> str:
        return self.name.partition("/")[0]

    def has_same_cells(self, other: "Component") -> bool:
        return (self.axes, self.shape.tolist()) == (other.axes, other.shape.tolist()) and bool(
            np.allclose(self.spacing, other.spacing, rtol=1e-5, atol=0)
        )


def read_components(dump: Dump, components: Iterable[Component]) -> dict[str, np.ndarray]:
    """Return the values as stored, which `Component.unit` takes to SI."""
    with open_file(dump.path) as series:
        iteration = series.iterations[dump.step].open()
        loaded = {}
        for expected in components:
            found = Component.from_iteration(dump, iteration, expected.name)
            if not found.has_same_cells(expected):
                raise InputError(
                    f"{dump.path}: {found.name} is on another grid than in the first dump. "
                    "Remove the files that another run left in this directory."
                )
            chunk = _find_record(dump, iteration, found.name)[1].load_chunk()
            # The chunk holds garbage until this flush.
            series.flush()
            values = chunk.astype(np.result_type(chunk, np.float32), copy=False)
            loaded[found.name] = values.transpose(found.storage_order)
            if found.unit != expected.unit:
                loaded[found.name] *= found.unit / expected.unit
        return loaded


def list_component_names(iteration: Any, mesh: str) -> list[str]:
    components = list(iteration.meshes[mesh])
    return (
        [mesh]
        if components == [import_api().Record_Component.SCALAR]
        else [f"{mesh}/{p}" for p in components]
    )


def _find_record(dump: Dump, iteration: Any, name: str) -> tuple[Any, Any]:
    mesh, _, component = name.partition("/")
    if mesh not in iteration.meshes or name not in list_component_names(iteration, mesh):
        raise InputError(f"{dump.path} lacks {name}. If it is truncated, move it away.")
    record = iteration.meshes[mesh]
    return record, record[component] if component else get_scalar_component(record)
