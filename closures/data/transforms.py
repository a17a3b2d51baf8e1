"""Random transforms of training rows that leave the pressures unchanged."""

from typing import Annotated, Protocol

import torch
from pydantic import Field
from torch import Tensor

from closures.data import draws
from closures.models.base import Fields
from closures.physics.galilean import boost
from closures.physics.reference_state import ReferenceState
from closures.runtime.validation import Integer, NonNegative, validated_dataclass

# Section II.2 and Appendix G of arXiv:2506.14048, whose plasma has B / sqrt(n) just above 0.5.
_PAPER_SIZE, _PAPER_P_PERP_SIZE, _PAPER_MAGNETIZATION = 0.4, 0.1, 0.5


class Transform(Protocol):
    def __call__(self, cells: Fields, index: Tensor, seed: int, epoch: int) -> Fields:
        """Return new `cells`. Random draws must be functions of (`seed`, `epoch`, row `index`)."""


@validated_dataclass
class RandomGalileanBoost:
    """Views each row from a frame whose velocity components are uniform within +-`size` c.

    Attributes:
        copies: as the `boost` of a DataModule, the number of boosted copies of each sample.
        size: by default `get_default_size`.
        redraw: draw new frames in every epoch. The paper draws them once.
    """

    copies: Annotated[Integer, Field(ge=0, le=1000)] = 0
    size: Annotated[NonNegative, Field(lt=1)] | None = None
    redraw: bool = True

    def get_size(self, target: str, reference: ReferenceState) -> float:
        return get_default_size(target, reference) if self.size is None else self.size

    def __call__(self, cells: Fields, index: Tensor, seed: int, epoch: int) -> Fields:
        """`cells["boost_size"]`, if present, gives the size for each row."""
        unit = draws.uniform(seed, epoch if self.redraw else 0, index, 3)
        default = _PAPER_SIZE if self.size is None else self.size
        size = torch.as_tensor(cells.get("boost_size", default))
        velocity = torch.addcmul(-size, unit, 2 * size)
        return boost(cells, velocity.reshape(3, *[1] * (cells["B"].ndim - 2), -1))


def get_default_size(target: str, reference: ReferenceState) -> float:
    """Return the paper's boost size for `target`, scaled down for a slower plasma."""
    size = _PAPER_P_PERP_SIZE if target == "p_perp" else _PAPER_SIZE
    return size * min(1.0, reference.magnetization / _PAPER_MAGNETIZATION)
