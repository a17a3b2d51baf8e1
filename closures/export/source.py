"""A local closure as C or Fortran source that needs no library."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy
from jinja2 import Environment, PackageLoader

from closures.export.convention import Convention
from closures.export.names import require_c_name, require_fortran_name
from closures.export.symbolic import SymbolicClosure
from closures.models.base import BaseClosure
from closures.models.ensemble import Network

_TEMPLATES = Environment(
    loader=PackageLoader("closures.export"),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# The function's name is substituted last, after a check against the other identifiers.
_NAME_MARKER = "_NAME_"
_VALUE = sympy.Symbol("z")
_ACTIVATIONS = {
    "relu": sympy.Max(0.0, _VALUE),
    # z / (1 + exp(-z)), in a form that cannot overflow.
    "silu": _VALUE * (0.5 + 0.5 * sympy.tanh(0.5 * _VALUE)),
    "tanh": sympy.tanh(_VALUE),
}


@dataclass(frozen=True)
class _Layer:
    """Weights as [member, output, input] and biases as [member, output]."""

    weights: np.ndarray
    biases: np.ndarray


def format_c(closure: BaseClosure, convention: Convention, name: str) -> str:
    def format_statement(target: str, value: sympy.Expr) -> str:
        # Constants such as M_PI are not standard C.
        return f"{target} = {sympy.ccode(value, standard='c99', math_macros={})};"

    require_c_name(name)
    body = _render_template("closure.c.j2", "C", closure, convention, format_statement)
    return convention.format_comment(closure, "//") + body.replace(_NAME_MARKER, name)


def format_fortran(closure: BaseClosure, convention: Convention, name: str) -> str:
    def format_statement(target: str, value: sympy.Expr) -> str:
        return sympy.fcode(value, sympy.Symbol(target), standard=2003, source_format="free")

    body = _render_template("closure.f90.j2", "Fortran", closure, convention, format_statement)
    require_fortran_name(name, body)
    return convention.format_comment(closure, "!") + body.replace(_NAME_MARKER, name)


def _render_template(
    template: str,
    language: str,
    closure: BaseClosure,
    convention: Convention,
    format_statement: Callable[[str, sympy.Expr], str],
) -> str:
    symbolic = SymbolicClosure.from_closure(closure, convention, language, allows_networks=True)
    network = symbolic.algebra.network
    return _TEMPLATES.get_template(template).render(
        name=_NAME_MARKER,
        vectors=[quantity for quantity in "vEB" if quantity in closure.inputs],
        definitions=symbolic.definitions,
        features=symbolic.features,
        results=symbolic.algebra.results,
        pressures=symbolic.pressures,
        layers=[] if network is None else _extract_layers(network),
        activation=network and _ACTIVATIONS[network.activation],
        members=closure.members,
        format_statement=format_statement,
    )


def _extract_layers(network: Network) -> list[_Layer]:
    """Return the layers in float64, with the inputs' standardisation folded into the first."""
    weights = [weight.detach().double().numpy() for weight in network.weights]
    biases = [bias.detach().double().numpy() for bias in network.biases]
    weights[0] = weights[0] / network.spread.double().numpy().T
    biases[0] = biases[0] - weights[0] @ network.mean.double().numpy()
    return [_Layer(w, b[..., 0]) for w, b in zip(weights, biases, strict=True)]
