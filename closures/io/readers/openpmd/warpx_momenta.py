"""Find the WarpX dumps whose momenta trail the positions by half a step.

Their `timeOffset` is 0 nonetheless, and the default of the setting depends on the release.
"""

import re
from math import inf

from closures.io.readers.openpmd.series import Header, Series
from closures.io.readers.openpmd.warpx_inputs import CONSTANTS, USED_INPUTS, Inputs

Release = tuple[int, ...]
"""The year and the month, as in (25, 9) for 25.09."""

_KEY = "warpx.synchronize_velocity_for_diagnostics"
# From these releases on, the last step lags like any other, and `_KEY` is true by default.
_LAST_STEP_LAGS, _SYNCHRONISED_BY_DEFAULT = (25, 6), (25, 9)
_ASSUMPTION = (
    "The release of WarpX is unknown, and the momenta are assumed to be at the time of the "
    "positions, as from 25.09 on. For an earlier release set data.momentum_lag=true."
)


def find_lagging_steps(
    inputs: Inputs, series: Series, species: str, is_lagging: bool | None
) -> tuple[set[int], str]:
    """Return the steps at which `species` needs a half push, and a caveat if that is assumed.

    `is_lagging` is the option `momentum_lag`.
    """
    is_frozen = any(inputs.get_flag(f"{species}.do_not_{verb}") for verb in ("push", "gather"))
    if is_frozen or inputs.get_choice("algo.evolve_scheme").endswith("_em"):
        return set(), ""
    earliest, latest = _bound_release(inputs, series.header)
    is_stated = bool(inputs.get_words(_KEY))
    if is_lagging is None:
        if not is_stated and earliest < _SYNCHRONISED_BY_DEFAULT <= latest:
            return set(), _ASSUMPTION
        is_lagging = not inputs.get_flag(_KEY) if is_stated else latest < _SYNCHRONISED_BY_DEFAULT
    last_step = stop_time = inf
    if latest < _LAST_STEP_LAGS or (earliest < _LAST_STEP_LAGS and not is_stated):
        last_step, stop_time = (inputs.get_number(key, inf) for key in ("max_step", "stop_time"))
    dumps = series.dumps.values() if is_lagging else ()
    # WarpX stops within a thousandth of a step of stop_time.
    return {
        d.step for d in dumps if 0 < d.step < last_step and d.time * (1 + 1e-3 / d.step) < stop_time
    }, ""


def _bound_release(inputs: Inputs, header: Header) -> tuple[Release, Release]:
    """Return the earliest and the latest release that can have written the files."""
    if version := re.match(r"v?(\d\d)\.(\d\d)", header.version):
        release = tuple(map(int, version.groups()))
        return release, release
    date = re.match(r"20(\d\d)-(\d\d)", header.date)
    latest = tuple(map(int, date.groups())) if date else (99, 12)
    if [path.name for path in inputs.candidates] != [USED_INPUTS]:
        return (0, 0), latest
    # That file lists the built-in constants from 25.07 on, and hbar from 26.02 on.
    missing = {name for name in CONSTANTS if not inputs.get_words(f"my_constants.{name}")}
    if missing - {"hbar"}:
        return (0, 0), min(latest, (25, 6))
    return ((25, 7), min(latest, (26, 1))) if missing else ((26, 2), (99, 12))
