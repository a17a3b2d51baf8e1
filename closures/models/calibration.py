"""What a closure takes from its training data besides its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from closures.physics.reference_state import PLASMA_PARAMETERS, ReferenceState

# Two seeds of one problem differ by less than this factor in every plasma parameter.
_PARAMETER_TOLERANCE = 1.05


@dataclass
class Calibration:
    """Plain values, all in the units of the first training run.

    Attributes:
        upstream: the reference state of the first training run.
        periodic: its periodic axes, the default of `predict`.
        feature_low, feature_high: the range of each scalar feature in the training rows.
        parameter_low, parameter_high: the range of `PLASMA_PARAMETERS` in the training runs.
        length: the skin depth, in which non-local closures measure their widths.
        target_scale: the standard deviation of each output, the unit of the loss.
        p0: the unit of the `mae` metrics.
        runs: one `closures.data.provenance.RunRecord` per training run, as a dict.
    """

    upstream: ReferenceState = field(default_factory=lambda: ReferenceState(1.0, 1.0, 1.0))
    periodic: Sequence[bool] = ()
    feature_low: Sequence[float] = ()
    feature_high: Sequence[float] = ()
    parameter_low: Sequence[float] = ()
    parameter_high: Sequence[float] = ()
    length: float = 1.0
    target_scale: Sequence[float] = ()
    p0: float = 0.1
    runs: Sequence[dict[str, Any]] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `dataclasses.asdict`."""
        return cls(**{**record, "upstream": ReferenceState(**record["upstream"])})

    @property
    def is_set(self) -> bool:
        """Whether the closure has been calibrated on data."""
        return bool(self.runs or self.target_scale)

    def get_parameter_range(self) -> tuple[Sequence[float], Sequence[float]]:
        """Return the lowest and highest plasma parameters, by default those of `upstream`."""
        own = self.upstream.get_parameters()
        return self.parameter_low or own, self.parameter_high or own

    def find_range_violations(self, reference: ReferenceState) -> list[str]:
        """Describe each plasma parameter of `reference` that is outside the training range."""
        rows = zip(
            PLASMA_PARAMETERS, reference.get_parameters(), *self.get_parameter_range(), strict=True
        )
        return [
            f"{name} {value:.3g} (trained on {low:.3g}{f' to {high:.3g}' * (high > 1.005 * low)})"
            for name, value, low, high in rows
            if not low / _PARAMETER_TOLERANCE <= value <= high * _PARAMETER_TOLERANCE
        ]
