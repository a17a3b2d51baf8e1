"""Any closure as a torch.export program or an ONNX model."""

import json
import logging
import warnings
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from closures.errors import make_missing_extra_error
from closures.export.convention import Convention
from closures.io.run import Grid
from closures.models.base import BaseClosure

METADATA_NAME = "closures.json"


class _ExportedModule(nn.Module):
    """Takes the closure's inputs in order and returns its outputs by name, in `convention`."""

    def __init__(self, closure: BaseClosure, convention: Convention, grid: Grid | None) -> None:
        super().__init__()
        self.closure, self.factors, self.rotation = closure, convention.factors, convention.rotation
        self.spacing = [size / self.factors["length"] for size in grid.spacing] if grid else []
        self.periodic = grid.periodic if grid else ()

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        fields = {}
        for name, values in zip(self.closure.inputs, inputs, strict=True):
            values = values if self.factors[name] == 1 else values / self.factors[name]
            fields[name] = values if name == "n" else _rotate(values, self.rotation)
        outputs = self.closure(fields, self.spacing, self.periodic)
        if "P" in outputs:
            outputs["P"] = _rotate(_rotate(outputs["P"], self.rotation.T), self.rotation.T, dim=1)
        factor = self.factors[self.closure.target.scale]
        return {name: x if factor == 1 else x * factor for name, x in outputs.items()}


def _rotate(values: Tensor, rotation: np.ndarray, dim: int = 0) -> Tensor:
    """Apply `rotation`, a signed permutation matrix, to the components along `dim`."""
    if np.array_equal(rotation, np.eye(3)):
        return values
    sources = zip(
        np.abs(rotation).argmax(axis=1).tolist(), rotation.sum(axis=1).tolist(), strict=True
    )
    return torch.stack([sign * values.select(dim, index) for index, sign in sources], dim)


def trace_closure(
    closure: BaseClosure, convention: Convention, grid: Grid | None
) -> tuple[torch.export.ExportedProgram, list[str]]:
    """Return the program and its output names. Without `grid` it takes any number of cells."""
    cells = grid.shape if grid else (7,)
    inputs = tuple(
        torch.full(cells if name == "n" else (3, *cells), convention.factors[name])
        for name in closure.inputs
    )
    cell_count = torch.export.Dim("cells")
    dynamic_shapes = None if grid else (tuple({x.ndim - 1: cell_count} for x in inputs),)
    module = _ExportedModule(deepcopy(closure), convention, grid).cpu().eval().requires_grad_(False)
    # Matrices that a closure caches have to be made from real tensors, before the tracing.
    output_names = list(module(*inputs))
    return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes), output_names


def write_torch(
    closure: BaseClosure, convention: Convention, grid: Grid | None, path: Path
) -> None:
    program, _ = trace_closure(closure, convention, grid)
    # Example inputs are pickles, and stack traces hold local paths.
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    metadata = json.dumps(convention.build_metadata(closure, grid))
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={METADATA_NAME: metadata})


def write_onnx(closure: BaseClosure, convention: Convention, grid: Grid | None, path: Path) -> None:
    if not find_spec("onnxscript"):
        raise make_missing_extra_error("format=onnx", "onnx")
    program, output_names = trace_closure(closure, convention, grid)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        exported = torch.onnx.export(
            program,
            input_names=closure.inputs,
            output_names=output_names,
            opset_version=20,
            dynamo=True,
            verbose=False,
        )
    assert exported is not None
    for node in exported.model.graph:
        node.metadata_props.clear()
    metadata = convention.build_metadata(closure, grid)
    exported.model.doc_string = metadata["description"]
    exported.model.metadata_props[METADATA_NAME] = json.dumps(metadata)
    exported.save(path, external_data=False)
