"""Evaluate the arithmetic expressions of input decks on NumPy arrays.

The text is tokenised and interpreted here, and never executed as Python. The grammar is the union
of those of OSIRIS and AMReX: arithmetic, comparisons, logical operators, the functions in
`_FUNCTIONS`, and local variables, as in `r = sqrt(x*x + y*y); cos(r)`.
"""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

GetVariable = Callable[[str], Any]
"""Returns the value of a name, or raises KeyError."""

_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|\w+|\*\*|&&|\|\||[<>=!]=|\S")
_UNARY_PRECEDENCE = 7
_OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    **dict.fromkeys(("||", "or"), (1, np.logical_or)),
    **dict.fromkeys(("&&", "and"), (2, np.logical_and)),
    **{"==": (3, np.equal), "!=": (3, np.not_equal)},
    **{"<": (4, np.less), "<=": (4, np.less_equal)},
    **{">": (4, np.greater), ">=": (4, np.greater_equal)},
    **{"+": (5, np.add), "-": (5, np.subtract), "*": (6, np.multiply), "/": (6, np.divide)},
    **dict.fromkeys(("^", "**"), (8, np.power)),
}
_NUMPY_NAMES = "abs ceil cos cosh exp floor fmod heaviside log log10 sin sinh sqrt tan tanh"
_INVERSE_NAMES = ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")
_UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSE_NAMES},
    **{"ceiling": np.ceil, "int": np.trunc, "modulo": np.mod, "pow": np.power},
    **{"min": np.minimum, "max": np.maximum, "neg": np.negative, "not": np.logical_not},
}
# Keyed by name and argument count.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, ufunc.nin): ufunc for name, ufunc in _UFUNCS.items()},
    ("if", 3): np.where,
    ("min3", 3): lambda *values: reduce(np.minimum, values),
    ("max3", 3): lambda *values: reduce(np.maximum, values),
    ("nint", 1): lambda x: np.trunc(x + np.copysign(0.5, x)),
    ("rect", 1): lambda x: abs(x) <= 0.5,
    ("step", 1): lambda x: x >= 0,
}


class ExpressionError(ValueError):
    """Text that is not an expression of the grammar, or that names an undefined variable."""


def evaluate_expression(
    text: str, get_variable: GetVariable, integer_powers: bool = False
) -> np.ndarray:
    """Return the value of `text` in float64, broadcast over the variables that it uses.

    With `integer_powers`, `^` truncates its exponent and associates to the left, as in OSIRIS.
    """
    local_values: dict[str, np.ndarray] = {}

    def get_value(name: str) -> Any:
        return local_values[name] if name in local_values else get_variable(name)

    *assignments, result = text.strip().removesuffix(";").split(";")
    try:
        with np.errstate(all="ignore"):  # The branch that `if` discards may be undefined.
            for assignment in assignments:
                name, _, value = assignment.partition("=")
                local_values[name.strip()] = _Interpreter(value, get_value, integer_powers).run()
            return _Interpreter(result, get_value, integer_powers).run()
    except RecursionError:
        raise ExpressionError("it is circular or nested too deeply") from None


class _Interpreter:
    """Evaluates while it parses, by precedence climbing."""

    def __init__(self, text: str, get_variable: GetVariable, integer_powers: bool) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._get_variable, self._integer_powers = get_variable, integer_powers

    def run(self) -> np.ndarray:
        value = self._read_operation(1)
        self._expect_token("")
        return value

    def _expect_token(self, expected: str) -> None:
        if (found := self._tokens.pop()) != expected:
            raise ExpressionError(f"{found!r} is unexpected" if found else "it is incomplete")

    def _read_operation(self, lowest_precedence: int) -> np.ndarray:
        value, previous = self._read_operand(), 0
        while (operator := _OPERATORS.get(self._tokens[-1])) and operator[0] >= lowest_precedence:
            self._tokens.pop()
            precedence, function = operator
            if precedence == previous == _OPERATORS["<"][0]:
                raise ExpressionError("the meaning of a chained comparison depends on the release")
            is_power = function is np.power
            right = self._read_operation(precedence + (not is_power or self._integer_powers))
            right = np.trunc(right) if is_power and self._integer_powers else right
            value, previous = np.asarray(function(value, right), float), precedence
        return value

    def _read_operand(self) -> np.ndarray:
        token = self._tokens.pop()
        if token in ("+", "-"):
            return self._read_operation(_UNARY_PRECEDENCE) * (1 if token == "+" else -1)
        if token == "(":
            value = self._read_operation(1)
            self._expect_token(")")
            return value
        if re.match(r"\.?\d", token):
            return np.asarray(float(token.lower().replace("d", "e")))
        if not token.isidentifier():
            raise ExpressionError(f"{token!r} is unexpected" if token else "it is incomplete")
        if self._tokens[-1] == "(":
            return self._read_call(token)
        try:
            return np.asarray(self._get_variable(token), float)
        except KeyError:
            raise ExpressionError(f"{token} is not defined") from None

    def _read_call(self, name: str) -> np.ndarray:
        arguments: list[np.ndarray] = []
        while self._tokens[-1] == ("," if arguments else "("):
            self._tokens.pop()
            arguments.append(self._read_operation(1))
        self._expect_token(")")
        if (function := _FUNCTIONS.get((name, len(arguments)))) is None:
            raise ExpressionError(f"the function {name} of {len(arguments)} values is not known")
        return np.asarray(function(*arguments), float)
