"""Decode packed and missing values by the attribute conventions of NetCDF."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_FLOAT_FILL = 9.9692099683868690e36
# What NetCDF leaves in values that were never written. Bytes have no default.
_DEFAULT_FILLS = {
    "f4": _FLOAT_FILL,
    "f8": _FLOAT_FILL,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
}
_MISSING_KEYS = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")


def mask_default_fill(values: np.ndarray) -> np.ndarray:
    """Replace the default fill value of floats, which xarray does not mask, by NaN."""
    is_wide_float = values.dtype.kind == "f" and values.itemsize >= 4
    return np.where(values == _FLOAT_FILL, np.nan, values) if is_wide_float else values


def make_decoder(
    attributes: Mapping[str, Any], dtype: np.dtype, is_netcdf: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that unpacks stored values and turns missing ones into NaN."""
    numbers = {
        key: values
        for key in (*_MISSING_KEYS, "scale_factor", "add_offset")
        if key in attributes and (values := np.ravel(attributes[key])).dtype.kind in "iuf"
    }
    if is_netcdf and dtype.str[1:] in _DEFAULT_FILLS:
        numbers.setdefault("_FillValue", np.array([_DEFAULT_FILLS[dtype.str[1:]]], dtype))
    if not numbers and "_Unsigned" not in attributes:
        return np.asarray
    stored_type = dtype
    if dtype.kind == "i" and "true" in str(attributes.get("_Unsigned")).lower():
        stored_type = np.dtype(dtype.str.replace("i", "u"))
    for key in numbers.keys() & _MISSING_KEYS:
        if dtype.kind == "f" or numbers[key].dtype.str[1:] == dtype.str[1:]:
            numbers[key] = numbers[key].astype(dtype).view(stored_type)
    fills = [value for key in _MISSING_KEYS[:2] for value in numbers.get(key, ())]
    lower: Any = numbers.get("valid_range", numbers.get("valid_min", []))[:1]
    upper: Any = numbers.get("valid_range", numbers.get("valid_max", []))[-1:]

    def decode(stored: np.ndarray) -> np.ndarray:
        values = stored = np.asarray(stored).astype(stored_type, copy=False)
        if numbers.keys() & {"scale_factor", "add_offset"}:
            values = stored * numbers.get("scale_factor", [1.0])[0]
            values = values + numbers.get("add_offset", [0])[0]
        masks = [stored == x for x in fills] + [stored < x for x in lower]
        for is_missing in masks + [stored > x for x in upper]:
            values = np.where(is_missing, np.nan, values) if is_missing.any() else values
        return values

    return decode
