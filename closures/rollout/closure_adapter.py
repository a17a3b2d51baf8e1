"""Present a closure to the fluid solver as the pressure law of one species."""

from collections.abc import Sequence

import torch
from torch import Tensor

from closures.models.analytic import Le
from closures.models.base import BaseClosure, Fields
from closures.physics.quantities import PRESSURES

# A particle of the opposite charge moves as the original does in -E and -B. Mirroring x as well,
# which is also exact, gives the guide field back the sign that the closure was trained with.
_CONJUGATE_SIGNS = {"v": (-1, 1, 1), "E": (1, -1, -1), "B": (-1, 1, 1)}


class ClosureLaw:
    """The `PressureLaw` of `closure` on a periodic grid with cells of `spacing`.

    A closure whose reference species has the opposite charge to its training species is
    evaluated on the charge conjugate of the fields. If it gives one pressure, Le's closure gives
    the other.
    """

    def __init__(self, closure: BaseClosure, spacing: Sequence[float], device: str = "cpu") -> None:
        self._complement = None
        if not closure.has_outputs(PRESSURES):
            self._complement = Le()
            self._complement.calibration.upstream = closure.reference
        self.closure, self.spacing = closure, spacing
        is_opposite = closure.reference.charge * closure.calibration.upstream.charge < 0
        self._is_conjugated = is_opposite and not closure.symmetric
        self._signs = {
            name: torch.tensor(signs, device=device)[:, None, None]
            for name, signs in _CONJUGATE_SIGNS.items()
        }
        self._context: Fields = {}
        self._context_inputs: Fields = {}

    def __call__(self, fields: Fields, refresh: bool) -> Tensor:
        inputs = {name: fields[name].float() for name in self.closure.inputs}
        if self._is_conjugated:
            inputs = {k: (x * self._signs.get(k, 1)).flip(-2) for k, x in inputs.items()}
        # An output frame and the step after it request the context of the same fields.
        held = self._context_inputs
        if not held or (refresh and not all(torch.equal(x, held[k]) for k, x in inputs.items())):
            self._context = self.closure.compute_context(inputs, self.spacing, (True, True))
            self._context_inputs = inputs
        outputs = self.closure(inputs, self.spacing, (True, True), context=self._context)
        if self._complement:
            outputs = self._complement(inputs) | outputs
        pressures = torch.stack([outputs[name] for name in PRESSURES]).to(fields["n"].dtype)
        return pressures.flip(-2) if self._is_conjugated else pressures
