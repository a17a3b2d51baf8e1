"""A short, positive formula in the invariants n and |B|, with exponents that are learned."""

from typing import Annotated, Any

import numpy as np
import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn

from closures.models.base import Fields
from closures.models.closure import Closure
from closures.runtime.validation import Integer, Seed, validate_arguments
from closures.sparse.printing import format_latex_number

# Steps in the switch's parameters count this much more, since its exponents end up large.
_SWITCH_GAIN = 3.0


class Rational(Closure, name="rational"):
    """p = p0 sum_k c_k N^a_k H^b_k / (1 + g N^alpha H^beta), with N = n/n0, H = |B|/B0, c_k >= 0.

    The denominator switches between two states of the plasma, as in Le's closure. Every second
    term is stored relative to it, so that it starts out as the law of the other state.
    """

    fit_method = "stls"
    symmetric = True
    coefficients: Tensor

    @validate_arguments
    def __init__(
        self,
        target: str = "both",
        terms: Annotated[Integer, Field(ge=2, le=64)] = 4,
        seed: Seed = 0,
    ) -> None:
        super().__init__(target, terms=terms, seed=seed)
        random, outputs = np.random.default_rng([seed, 1]), len(self.outputs)
        # Near the isothermal law, with a switch on the frozen-in ratio n / |B|.
        powers = random.normal([1.0, 0.0], 0.5, (outputs, terms, 2))
        switch = random.normal([1.0, -1.0, -0.2], 0.1, (outputs, 1, 3))
        self.powers = nn.Parameter(torch.tensor(powers, dtype=torch.float32))
        self.switch = nn.Parameter(torch.tensor(switch, dtype=torch.float32))
        self.register_buffer("coefficients", torch.full((outputs, terms), 2 / terms))

    def encode(self, cells: Fields) -> Tensor:
        return torch.stack(self.scaled_state(cells)).log()

    def compute_library(self, features: Tensor) -> Float[Tensor, "outputs terms cells"]:
        ln_switch = _SWITCH_GAIN * (self.switch[..., :2] @ features + self.switch[..., 2:])
        sides = self._get_switched_mask()[:, None] * 2 - 1
        powers = torch.exp(self.powers @ features)
        return self.calibration.upstream.p * powers * torch.sigmoid(sides * ln_switch)

    def pressures(self, features: Tensor) -> Tensor:
        return (self.coefficients[:, None] @ self.compute_library(features)).transpose(0, 1)

    def symbolic(self, algebra: Any) -> list[Any]:
        def sum_terms(terms: list[list[float]]) -> Any:
            return sum(c * algebra.N**a * algebra.H**b for c, a, b in terms)

        return [
            sum_terms(numerator) / (1 + sum_terms([switch_term]))
            for numerator, switch_term in self.compute_fractions().values()
        ]

    def formulas(self) -> dict[str, tuple[str, str]]:
        upstream = self.calibration.upstream
        scales = f"N = n/{upstream.n:.5g}, H = |B|/{upstream.B:.5g}"
        formulas = {}
        for name, (terms, switch) in self.compute_fractions().items():
            text, latex = (" + ".join(map(f, terms)) for f in (_format_text, _format_latex))
            formulas[name] = (
                f"({text}) / (1 + {_format_text(switch)}), where {scales}",
                rf"\frac{{{latex}}}{{1 + {_format_latex(switch)}}},\quad {scales}",
            )
        return formulas

    def compute_fractions(self) -> dict[str, tuple[list[list[float]], list[float]]]:
        """Return, for each output, (c, a, b) of the numerator's terms and of the switch."""
        switch = _SWITCH_GAIN * self.switch.detach().double()
        switched = self._get_switched_mask()[:, None]
        sizes = self.calibration.upstream.p * self.coefficients[..., None]
        numerator = torch.cat(
            [
                sizes * torch.exp(switched * switch[..., 2:]),
                self.powers + switched * switch[..., :2],
            ],
            dim=-1,
        )
        switch_term = torch.cat([switch[:, 0, 2:].exp(), switch[:, 0, :2]], dim=-1)
        return {
            name: ([term for term in terms if term[0]], denominator)
            for name, terms, denominator in zip(
                self.outputs, numerator.tolist(), switch_term.tolist(), strict=True
            )
        }

    def _get_switched_mask(self) -> Tensor:
        return torch.arange(self.powers.shape[1], device=self.powers.device) % 2


def _format_text(term: list[float]) -> str:
    return "{:.4g} N^{:.4g} H^{:.4g}".format(*term)


def _format_latex(term: list[float]) -> str:
    return rf"{format_latex_number(term[0])}\,N^{{{term[1]:.4g}}} H^{{{term[2]:.4g}}}"
