"""The analytic baselines, in units of the reference state."""

from typing import Any

import torch
from torch import Tensor

from closures.models.base import Fields
from closures.models.closure import Closure
from closures.physics import analytic
from closures.physics.quantities import PRESSURES


class AnalyticClosure(Closure):
    """Evaluates `law(N, H)`, which returns (p_par, p_perp) in units of the upstream pressure."""

    fit_method = "none"
    symmetric = True

    @staticmethod
    def law(N: Tensor, H: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def encode(self, cells: Fields) -> Tensor:
        return torch.stack(self.scaled_state(cells))

    def pressures(self, features: Tensor) -> Tensor:
        both = dict(zip(PRESSURES, self.law(features[0], features[1]), strict=True))
        return self.calibration.upstream.p * torch.stack([both[k] for k in self.outputs])[None]

    def symbolic(self, algebra: Any) -> list[Any]:
        both = dict(zip(PRESSURES, self.law(algebra.N, algebra.H), strict=True))
        return [self.calibration.upstream.p * both[name] for name in self.outputs]


class Isothermal(AnalyticClosure, name="isothermal"):
    law = staticmethod(analytic.isothermal)


class CGL(AnalyticClosure, name="cgl"):
    law = staticmethod(analytic.cgl)


class Le(AnalyticClosure, name="le"):
    law = staticmethod(analytic.le)


BASELINES = (Isothermal, CGL, Le)
# The label of the evaluated closure in tables that also list the baselines.
MODEL = "model"
