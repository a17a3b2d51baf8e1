"""What the problems with two current sheets share."""

from dataclasses import KW_ONLY

import numpy as np

from closures.runtime.validation import validated_dataclass
from closures.simulate.pic.problem import Amplitude, Coordinate, PICProblem, Scale


@validated_dataclass
class SheetProblem(PICProblem):
    """Bx is `b_reconn` between sheets at y = +-ly / 4, and -`b_reconn` outside them."""

    drift_remedy = ("sheet_width", "Raise it, or lower b_reconn or delta_b.")

    _: KW_ONLY
    b_reconn: Scale
    delta_b: Amplitude
    sheet_width: Scale

    @property
    def reference_field(self) -> float:
        return self.b_reconn

    def compute_tanh_profiles(self, y: Coordinate) -> list[Coordinate]:
        """Return tanh((y - y_sheet) / sheet_width) for the lower sheet and for the upper one."""
        return [np.tanh((y + side * self.ly / 4) / self.sheet_width) for side in (1, -1)]

    def compute_reversing_field(self, y: Coordinate) -> Coordinate:
        lower, upper = self.compute_tanh_profiles(y)
        return self.b_reconn * (lower - upper - 1)
