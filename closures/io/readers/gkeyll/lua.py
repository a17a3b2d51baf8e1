"""Find the App table of a Lua input file and its constant values, without executing it.

Assignments at the top level and table constructors are evaluated. Functions and conditional
statements are skipped, and the variables that the latter assign become `UNKNOWN`.
"""

import re
from dataclasses import dataclass, field
from math import pi
from pathlib import Path
from typing import Any

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.decks import read_deck_text
from closures.io.readers.expressions import ExpressionError, evaluate_expression

UNKNOWN = object()
"""A value that only executing the file could give, such as a function."""

_TOKEN = re.compile(
    r"--\[(=*)\[.*?\]\1\]|--[^\n]*|\[(=*)\[.*?\]\2\]|\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])*'"
    r"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+(?:\.[A-Za-z_]\w*)*|[<>=~]=|\.\.\.?|//|\S",
    re.S,
)
_OPENERS = ("function", "if", "do", "repeat", "(", "[", "{")
_CLOSERS = ("end", "until", ")", "]", "}")
_ARITHMETIC = ("+", "-", "*", "/", "^")
_OTHER_OPERATORS = ("%", "//", "..", "<", ">", "<=", ">=", "==", "~=", "and", "or")
_CONSTANTS = {
    "pi": pi,
    "EPSILON0": si.VACUUM_PERMITTIVITY,
    "MU0": si.VACUUM_PERMEABILITY,
    "SPEED_OF_LIGHT": si.LIGHT_SPEED,
    "ELECTRON_MASS": si.ELECTRON_MASS,
    "ELEMENTARY_CHARGE": si.ELEMENTARY_CHARGE,
}


@dataclass
class Table:
    """`constructor` is the function that the table is passed to, such as G0.Moments.App.new."""

    constructor: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.constructor.removesuffix(".new").rpartition(".")[2]

    def sets(self, key: str) -> bool:
        return self.fields.get(key) not in (None, False)


@dataclass(frozen=True)
class Symbol:
    """A name that the file does not define, such as G0.Moments."""

    name: str


def read_app(path: Path) -> Table:
    """Return the table that the file passes to App.new."""
    tokens = (match[0] for match in _TOKEN.finditer(read_deck_text(path)))
    parser = _Parser([token for token in tokens if not token.startswith("--")])
    try:
        parser.read_statements()
    except (IndexError, RecursionError):
        raise InputError(f"{path} is not valid Lua: a block or table is not closed.") from None
    if len(parser.apps) != 1:
        raise InputError(
            f"{path} has {len(parser.apps)} calls of App.new outside functions and conditions. "
            "Set data.deck to a file with one."
        )
    return parser.apps[0]


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = ["", "", *reversed(tokens)]
        self._variables: dict[str, Any] = {}
        self.apps: list[Table] = []

    def read_statements(self) -> None:
        tokens = self._tokens
        while token := tokens[-1]:
            if token in ("for", "while", "if", "do", "repeat"):
                skipped = []
                while tokens[-1] not in ("if", "do", "repeat"):
                    skipped.append(tokens.pop())
                self._forget_assigned(skipped + self._skip_block())
            elif token == "function":
                self._skip_block()
            elif token in ("local", ";", "return") or not _is_name(token):
                tokens.pop()
            elif tokens[-2] in ("=", ","):
                self._read_assignment()
            else:
                self._read_value()
                if tokens[-1] == "=":  # The target was indexed, as in a[1] = 2.
                    self._variables[token.partition(".")[0]] = UNKNOWN

    def _read_assignment(self) -> None:
        tokens, values = self._tokens, list[Any]()
        names = [tokens.pop()]
        while tokens[-1] == ",":
            tokens.pop()
            names.append(tokens.pop())
        while tokens[-1] == ("," if values else "="):
            tokens.pop()
            values.append(self._read_value())
        for name, value in zip(names, values + [UNKNOWN] * len(names), strict=False):
            owner, _, key = name.rpartition(".")
            if owner and isinstance(table := self._get_value(owner), Table):
                table.fields[key] = value
            else:
                self._variables[name] = value

    def _forget_assigned(self, skipped: list[str]) -> None:
        for index in (index for index, token in enumerate(skipped) if token == "="):
            while index > 0 and skipped[index] in ("=", ",") and _is_name(skipped[index - 1]):
                self._variables[skipped[index - 1].partition(".")[0]] = UNKNOWN
                index -= 2

    def _skip_block(self) -> list[str]:
        """Remove and return the tokens from an opening one to the one that closes it."""
        skipped, depth = list[str](), 0
        while depth or not skipped:
            skipped.append(self._tokens.pop())
            depth += (skipped[-1] in _OPENERS) - (skipped[-1] in _CLOSERS)
        return skipped

    def _read_value(self) -> Any:
        tokens, text, operands = self._tokens, list[str](), []
        while True:
            while tokens[-1] in ("-", "not", "#"):
                text.append(tokens.pop())
            operands.append(self._read_operand(text))
            if tokens[-1] not in _ARITHMETIC + _OTHER_OPERATORS:
                break
            text.append(tokens.pop())
        if len(text) == 1:
            return operands[0]
        # These operators have other meanings in the grammar of `evaluate_expression`, or none.
        if not set(text).isdisjoint((*_OTHER_OPERATORS, "not", "#")):
            return UNKNOWN
        return self._evaluate(text)

    def _read_operand(self, text: list[str]) -> Any:
        """Return the operand's value if it is a single token or table, and add it to `text`."""
        tokens = self._tokens
        if tokens[-1] in ("function", "{"):
            text.append("?")
            if tokens[-1] == "{":
                return self._read_table("")
            self._skip_block()
            return UNKNOWN
        value: Any = UNKNOWN
        if tokens[-1] != "(":
            text.append(token := tokens.pop())
            value = self._get_value(token)
            if not _is_name(token):
                return value
        while tokens[-1] in ("(", "[", "{", ":", ".") or tokens[-1][:1] in ("'", '"'):
            if tokens[-1] == "{" or (tokens[-1], tokens[-2]) == ("(", "{"):
                is_enclosed = tokens[-1] == "(" and tokens.pop()
                value = self._read_table(value.name if isinstance(value, Symbol) else "?")
                while is_enclosed and tokens.pop() != ")":
                    pass
            elif tokens[-1] in "([":
                text += self._skip_block()
            else:
                text += [tokens.pop(), tokens.pop()] if tokens[-1] in ":." else [tokens.pop()]
        return value

    def _read_table(self, constructor: str) -> Table:
        tokens, table = self._tokens, Table(constructor)
        tokens.pop()
        while tokens[-1] != "}":
            if tokens[-1] in (",", ";"):
                tokens.pop()
            elif tokens[-1] == "[" or tokens[-2] == "=":
                key = self._skip_block()[1].strip("'\"") if tokens[-1] == "[" else tokens.pop()
                tokens.pop()
                table.fields[key] = self._read_value()
            else:
                table.items.append(self._read_value())
        tokens.pop()
        self.apps += [table] * (table.kind == "App")
        return table

    def _get_value(self, token: str) -> Any:
        if not _is_name(token):
            return float(token) if re.match(r"\.?\d", token) else UNKNOWN
        root, *keys = token.split(".")
        literals = {"true": True, "false": False, "nil": None}
        value = literals.get(root, self._variables.get(root, Symbol(root)))
        for key in keys:
            if isinstance(value, Table):
                value = value.fields.get(key)
            elif key in _CONSTANTS:
                value = _CONSTANTS[key]
            else:  # The root may be a module that `require` returned.
                value = Symbol(f"{value.name if isinstance(value, Symbol) else root}.{key}")
        return value

    def _evaluate(self, text: list[str]) -> Any:
        def get_number(name: str) -> float:
            if type(value := self._get_value(name.replace("__", "."))) is not float:
                raise KeyError(name)
            return value

        names = (x if x == "math.pi" else x.removeprefix("math.") for x in text)
        source = " ".join(x.replace(".", "__") if _is_name(x) else x for x in names)
        try:
            return float(evaluate_expression(source, get_number))
        except ExpressionError:
            return UNKNOWN


def _is_name(token: str) -> bool:
    return token.partition(".")[0].isidentifier()
