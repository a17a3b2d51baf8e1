"""The fields that WarpX applies to the particles directly, and omits from the dumped meshes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from closures.io.readers.expressions import ExpressionError
from closures.io.readers.openpmd.settings import Profile
from closures.io.readers.openpmd.warpx_inputs import Inputs

# Fields that are read from a file are part of the dumped meshes.
_STYLES_WITHOUT_FUNCTION = ("none", "default", "constant", "read_from_file")


def list_profiles(
    inputs: Inputs, letter: str, is_time_averaged: bool
) -> dict[str, tuple[str, Profile]]:
    """Return the setting and the profile of each component of `letter`, E or B, by slot.

    Raise ExpressionError if the field cannot be computed.
    """
    style_key = f"particles.{letter}_ext_particle_init_style"
    constant_key = f"particles.{letter}_external_particle"
    style = inputs.get_choice(style_key, "none")
    is_function = style == f"parse_{letter.lower()}_ext_particle_function"
    if not is_function and style not in _STYLES_WITHOUT_FUNCTION:
        raise ExpressionError(f"{style_key} = {style} is not supported")
    setting, profiles = style_key if is_function else constant_key, dict[str, tuple[str, Profile]]()
    # WarpX adds the constant whatever the style is.
    for index, constant in enumerate(inputs.get_numbers(constant_key, 3, 0.0)):
        key = f"particles.{letter}{'xyz'[index]}_external_particle_function(x,y,z,t)"
        profile = partial(_evaluate_profile, inputs, key if is_function else None, constant)
        try:
            profile(dict.fromkeys("xyz" if is_time_averaged else "xyzt", 0.0))
        except ExpressionError as error:
            dumps = " for a time average" * is_time_averaged
            raise ExpressionError(f"{key} cannot be evaluated{dumps} ({error})") from None
        if is_function or constant:
            profiles[f"{letter.lower()}{index + 1}"] = setting, profile
    if profiles and inputs.get_number("warpx.gamma_boost", 1) != 1:
        raise ExpressionError(f"{setting} is not supported with warpx.gamma_boost")
    return profiles


def _evaluate_profile(
    inputs: Inputs, key: str | None, constant: float, variables: Mapping[str, Any]
) -> np.ndarray:
    return (inputs.evaluate_key(key, variables) if key else np.zeros(())) + constant
