"""Detect a periodic axis whose last point repeats its first."""

from collections.abc import Iterable

import numpy as np


def has_repeated_end_point(samples: Iterable[np.ndarray]) -> bool:
    """Return whether the first axis of `samples`, one array per field, repeats its end.

    Equal ends are not enough: a field that is even about the boundary of a cell-centred grid has
    them too, and noise makes repeated ends unequal. Those cases are decided by which of the two
    readings is smoother across the boundary.
    """
    totals = np.zeros(5)
    for lines in samples:
        lines = lines.astype(np.result_type(lines.dtype, float))
        if len(lines) < 5 or not (variance := lines.var()) > 0:
            continue
        # Four points from the start follow five from the end.
        seam = np.concatenate([lines[-5:], lines[:4]]).reshape(9, -1)
        differences = (
            seam[5] - seam[4],
            seam[[4, 6]] - seam[[3, 5]],
            seam[6] - seam[3],
            np.diff(seam[1:], 4, axis=0),
            np.diff(np.delete(seam, 4, axis=0), 4, axis=0),
        )
        totals += [np.vdot(x, x).real / x.size / variance for x in differences]
    end_gap, neighbour_gap, asymmetry, roughness_with_end, roughness_without_end = totals
    if end_gap < 1e-4 * neighbour_gap and asymmetry > 0.1 * neighbour_gap:
        return True
    return bool(end_gap < neighbour_gap / 4 and roughness_without_end < roughness_with_end / 2)
