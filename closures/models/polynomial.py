"""The sparse polynomial closure of arXiv:2506.14048."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor

from closures.models.base import Fields
from closures.models.closure import Closure
from closures.runtime.validation import Count, validate_arguments
from closures.sparse.printing import format_latex, format_text
from closures.sparse.terms import Term, compute_products, list_monomials

_BLOCKS = {"n": "n", **{f"{name}{axis}": f"{name}_{axis}" for name in "vEB" for axis in "xyz"}}
Block = Literal["n", "vx", "vy", "vz", "Ex", "Ey", "Ez", "Bx", "By", "Bz"]
PAPER_BLOCKS: tuple[Block, ...] = ("n", "vx", "vy", "vz", "Bx", "By", "Bz")


class Polynomial(Closure, name="polynomial"):
    """A sparse sum of monomials of `blocks`, the components of n, v, E and B, up to `degree`."""

    fit_method = "regression"
    coefficients: Tensor

    @validate_arguments
    def __init__(
        self,
        target: str = "p_par",
        blocks: Annotated[Sequence[Block], Field(min_length=1)] = PAPER_BLOCKS,
        degree: Annotated[Count, Field(le=10)] = 2,
    ) -> None:
        super().__init__(target, blocks=list(blocks), degree=degree)
        self.blocks: list[str] = list(dict.fromkeys(blocks))
        self.inputs = tuple(k for k in "nvEB" if k in "nB" or any(b[0] == k for b in blocks))
        self.terms = list_monomials(self.blocks, degree)
        self.register_buffer(
            "coefficients", torch.zeros(len(self.outputs), len(self.terms), dtype=torch.float64)
        )

    def encode(self, cells: Fields) -> Tensor:
        return torch.stack(
            [cells["n"] if b == "n" else cells[b[0]]["xyz".index(b[1])] for b in self.blocks]
        )

    def compute_library(
        self, features: Tensor, terms: Sequence[Term] | None = None
    ) -> Float[Tensor, "terms cells"]:
        blocks = dict(zip(self.blocks, features, strict=True))
        one = torch.ones_like(features[0])
        return torch.stack(list(compute_products(terms or self.terms, blocks, one)))

    def pressures(self, features: Tensor) -> Tensor:
        coefficients, terms = self.coefficients.to(features.dtype), self.terms
        # Few terms are in use, but a graph that is being traced cannot look at their values.
        if not torch.compiler.is_compiling():
            used = coefficients.any(dim=0).nonzero().flatten().tolist() or [0]
            coefficients, terms = coefficients[:, used], [terms[index] for index in used]
        return (coefficients @ self.compute_library(features, terms))[None]

    def get_terms(self) -> dict[str, dict[Term, float]]:
        """Return the non-zero coefficients by term, for each output."""
        return {
            output: {term: c for term, c in zip(self.terms, row, strict=True) if c}
            for output, row in zip(self.outputs, self.coefficients.tolist(), strict=True)
        }

    def formulas(self) -> dict[str, tuple[str, str]]:
        return {
            name: (format_text(m), format_latex(m, _BLOCKS)) for name, m in self.get_terms().items()
        }

    def symbolic(self, algebra: Any) -> list[Any]:
        blocks = {str(symbol): symbol for symbol in (algebra.n, *algebra.v, *algebra.E, *algebra.B)}
        return [
            sum(
                c * x
                for c, x in zip(
                    model.values(), compute_products(list(model), blocks, 1), strict=True
                )
            )
            for model in self.get_terms().values()
        ]
