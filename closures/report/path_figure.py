"""Cross-validated error against the size of a sparse model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes


def draw_path(axes: Axes, curve: Mapping[str, Any], max_term_count: int = 40) -> None:
    """Draw `Selection.summarise_path()` in the manner of figure 4 of arXiv:2506.14048."""
    size, fvu, low, high, variance = (
        np.asarray(curve[key]) for key in ("size", "fvu", "fvu_low", "fvu_high", "form_variance")
    )
    knee = size[curve["chosen"]]
    shown = size <= max(max_term_count, knee)
    axes.vlines(size[shown], low[shown], high[shown], color="0.7", linewidth=1)
    for marker, label, where in (("o", "agree", variance == 0), ("^", "differ", variance > 0)):
        axes.plot(size[shown & where], fvu[shown & where], marker, ms=4, label=f"folds {label}")
    axes.axvline(knee, color="C3", linewidth=1, label="chosen")
    axes.set(xlabel="terms", ylabel="cross-validated FVU", yscale="log")
