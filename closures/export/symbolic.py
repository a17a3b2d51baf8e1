"""A local closure as SymPy expressions, around at most one network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import sympy

from closures.errors import InputError
from closures.export.convention import Convention
from closures.models.base import BaseClosure
from closures.models.closure import FLOOR

if TYPE_CHECKING:
    from closures.models.ensemble import Network


class Algebra:
    """The symbols in which `BaseClosure.symbolic` writes its pressures, in training units."""

    exp, log, tanh, sqrt = map(staticmethod, (sympy.exp, sympy.log, sympy.tanh, sympy.sqrt))
    maximum, minimum = staticmethod(sympy.Max), staticmethod(sympy.Min)

    def __init__(self) -> None:
        self.n = sympy.Symbol("n")
        self.v, self.E, self.B = (sympy.symbols(f"{name}x {name}y {name}z") for name in "vEB")
        # Not N and H, because Fortran ignores letter case.
        self.N, self.H = sympy.symbols("n_rel B_rel")
        self.network: Network | None = None
        self.features: Sequence[sympy.Expr] = ()
        self.results: Sequence[sympy.Symbol] = ()

    def apply(self, network: "Network", features: Sequence[sympy.Expr]) -> Sequence[sympy.Symbol]:
        """Return symbols for one member's outputs. The pressures are averaged over members."""
        self.network, self.features = network, features
        self.results = sympy.symbols(f"y:{network.weights[-1].shape[1]}")
        return self.results


@dataclass(frozen=True)
class SymbolicClosure:
    """A closure's `pressures` and its network's `features`, in an export's units and axes.

    `definitions` give the relative density and field strength, where those are used.
    """

    algebra: Algebra
    definitions: Mapping[sympy.Symbol, sympy.Expr]
    features: Sequence[sympy.Expr]
    pressures: Mapping[str, sympy.Expr]

    @classmethod
    def from_closure(
        cls, closure: BaseClosure, convention: Convention, language: str, allows_networks: bool
    ) -> Self:
        algebra = Algebra()
        pressures = closure.symbolic(algebra)
        if pressures is None or (algebra.network is not None and not allows_networks):
            kinds = "formulas and local networks" if allows_networks else "formulas"
            others = "torch or onnx" if pressures is None else "c, fortran, torch or onnx"
            raise InputError(
                f"{language} takes {kinds}, and the closure {closure.get_spec()['name']!r} is not "
                f"one. Export it as {others}."
            )
        # From the export's units to training units. An integer 1 vanishes from the formulas.
        ratios = {k: x / convention.factors[k] for k, x in closure.scale_factors.items()}
        factors = {k: sympy.S.One if x == 1 else sympy.Float(x) for k, x in ratios.items()}
        inputs = {algebra.n: factors["n"] * algebra.n}
        for name in "vEB":
            vector = getattr(algebra, name)
            rotated = sympy.Matrix(convention.rotation) * sympy.Matrix(vector)
            inputs |= dict(zip(vector, factors[name] * rotated, strict=True))
        features = [sympy.sympify(x).xreplace(inputs) for x in algebra.features]
        named = {
            name: sympy.sympify(x).xreplace(inputs) / factors[closure.target.scale]
            for name, x in zip(closure.outputs, pressures, strict=True)
        }
        upstream, strength = closure.calibration.upstream, sympy.sqrt(sum(x**2 for x in algebra.B))
        definitions = {
            algebra.N: sympy.Max(FLOOR, factors["n"] * algebra.n / upstream.n),
            algebra.H: sympy.Max(FLOOR, factors["B"] * strength / upstream.B),
        }
        used = sympy.Tuple(*named.values(), *features).free_symbols
        return cls(algebra, {s: x for s, x in definitions.items() if s in used}, features, named)


def format_latex(closure: BaseClosure, convention: Convention) -> str:
    symbolic = SymbolicClosure.from_closure(closure, convention, "LaTeX", allows_networks=False)
    algebra = symbolic.algebra
    names = {algebra.N: "N", algebra.H: "H"}
    names |= {s: f"{s.name[0]}_{s.name[1]}" for s in (*algebra.v, *algebra.E, *algebra.B)}
    sides = {
        r"p_\parallel" if k == "p_par" else r"p_\perp": x for k, x in symbolic.pressures.items()
    }
    sides |= {names[symbol]: value for symbol, value in symbolic.definitions.items()}
    lines = " \\\\\n".join(
        f"  {left} &= {sympy.latex(_round_floats(right), symbol_names=names)}"
        for left, right in sides.items()
    )
    return f"{convention.format_comment(closure, '%')}\\begin{{align}}\n{lines}\n\\end{{align}}\n"


def format_sympy(closure: BaseClosure, convention: Convention) -> str:
    symbolic = SymbolicClosure.from_closure(closure, convention, "SymPy", allows_networks=False)
    algebra = symbolic.algebra
    inputs = [str(symbol) for symbol in (algebra.n, *algebra.v, *algebra.E, *algebra.B)]
    assignments = {**symbolic.definitions, **symbolic.pressures}
    return "\n".join(
        [
            convention.format_comment(closure, "#"),
            "from sympy import Max, Min, S, exp, log, sqrt, symbols, tanh\n",
            f'{", ".join(inputs)} = symbols("{" ".join(inputs)}")',
            *(f"{name} = {_format_python(value)}" for name, value in assignments.items()),
            "",
        ]
    )


def _format_python(expression: sympy.Expr) -> str:
    text = sympy.sstr(expression, sympy_integers=True, full_prec=False)
    return text if expression.free_symbols else f"S({text})"


def _round_floats(expression: sympy.Expr) -> sympy.Expr:
    return expression.xreplace({x: sympy.Float(x, 5) for x in expression.atoms(sympy.Float)})
