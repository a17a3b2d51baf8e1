"""Reconstruct the position of a WarpX diagnostic in a moving window.

`gridGlobalOffset` follows the corner of the window in steps of the diagnostic's cells. That is the
diagnostic's own corner only without `diag_lo` and `coarsening_ratio`.
"""

from itertools import product

import numpy as np

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.openpmd.meshes import Component
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.warpx_inputs import Inputs

# In cells. WarpX's own arithmetic can fall on either side of a cell boundary.
_ROUNDING_ERRORS = (0, 1e-6, -1e-6)


def reconstruct_corner(inputs: Inputs, name: str, dump: Dump, component: Component) -> np.ndarray:
    """Return the lower corner of `component` in `dump` of the diagnostic `name`, in metres."""
    ndim, direction = len(component.axes), inputs.get_choice("warpx.moving_window_dir")
    axis = component.axes.index(direction) if direction in component.axes else ndim - 1
    ratio = inputs.get_numbers(f"{name}.coarsening_ratio", ndim, 1)[axis]
    if not inputs.get_words(f"{name}.diag_lo") and ratio == 1:
        return component.low
    cell, size = component.spacing[axis] / ratio, component.shape[axis]
    low, high = (inputs.get_numbers(f"geometry.prob_{end}", ndim)[axis] for end in ("lo", "hi"))
    start = (max(inputs.get_numbers(f"{name}.diag_lo", ndim, low)[axis], low) - low) / cell
    stop = (min(inputs.get_numbers(f"{name}.diag_hi", ndim, high)[axis], high) - low) / cell
    # The index of the first cell within the window, confirmed by the size of the mesh.
    indices = [
        (start + below) // ratio * ratio
        for below, above in product(_ROUNDING_ERRORS, repeat=2)
        if np.ceil((stop + above) / ratio) - (start + below) // ratio == size
    ]
    if start == 0 or size * ratio == round((high - low) / cell):
        indices = [0]
    shifts = [np.trunc(_compute_travel(inputs, dump) / cell + error) for error in _ROUNDING_ERRORS]
    if ratio == 1:
        stated = (component.low[axis] - low) / cell
        shifts = [next((shift for shift in shifts if abs(shift - stated) < 0.01), shifts[0])]
    is_boosted = inputs.get_number("warpx.gamma_boost", 1) != 1
    if not indices or len(set(shifts)) > 1 or (is_boosted and (start or dump.step)):
        raise InputError(
            f"{dump.path}: with warpx.do_moving_window, the position of a diagnostic with "
            f"{name}.diag_lo or {name}.coarsening_ratio is misstated, and here {inputs.names} does "
            "not determine it. Give a diagnostic of the full grid."
        )
    return np.where(np.arange(ndim) == axis, low + (indices[0] + shifts[0]) * cell, component.low)


def _compute_travel(inputs: Inputs, dump: Dump) -> float:
    """Return the distance that the window has moved by the time of `dump`, in metres."""
    first_step = max(inputs.get_number("warpx.start_moving_window_step"), 1)
    end_step = inputs.get_number("warpx.end_moving_window_step", -1)
    step_count = max(min(dump.step + 1, np.inf if end_step < 0 else end_step) - first_step, 0)
    speed = inputs.get_number("warpx.moving_window_v") * si.LIGHT_SPEED
    return speed * dump.time * step_count / max(dump.step, 1)
