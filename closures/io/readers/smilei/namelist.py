"""Find the blocks of a Smilei namelist and their constant arguments, without executing it.

The syntax tree is folded: literals, arithmetic, `if` and `for` over known values. Anything else,
such as the result of a user's function, is `UNKNOWN`.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from closures.errors import InputError
from closures.io.readers.decks import read_deck_text

MAX_NODE_COUNT = 200_000
"""The nodes that are evaluated, loop iterations included. Later values are `UNKNOWN`."""
_MAX_LENGTH = 1000
# smilei.py surrounds the user's text with 5000 lines of Smilei's own.
_USER_TEXT = re.compile(r'BEGINNING OF THE USER NAMELIST\s*"""(.*)"""\s*END OF THE USER', re.S)
_BLOCK_NAME = re.compile(
    r"Main|Species|MovingWindow|Diag\w+|(External|Prescribed)Field|Antenna|Laser\w*|Collisions"
    r"|ParticleInjector|PartWall|(Current|Field)Filter|RadiationReaction|MultiphotonBreitWheeler"
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not},
    ast.In: lambda item, collection: item in collection,
}
_MATH = "pi e sqrt exp log log10 sin cos tan sinh cosh tanh floor ceil pow fabs"
_LIBRARY: dict[str, Any] = {
    **{name: getattr(math, name) for name in _MATH.split()},
    **{function.__name__: function for function in (abs, int, float, len, min, max)},
    "round": lambda value, digits=0: round(float(value), digits) if digits else round(value),
    "str": lambda value: str(value) if isinstance(value, str | int | float) else UNKNOWN,
    "range": lambda *bounds: list(range(*bounds)[: _MAX_LENGTH + 1]),
    "zip": lambda *sequences: list(zip(*sequences, strict=False)),
    "enumerate": lambda sequence, start=0: list(enumerate(sequence, start)),
}


class _Unknown:
    """A value that only executing the namelist could give. Any use of it raises TypeError."""

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, other: object) -> bool:
        raise TypeError

    __hash__ = None  # type: ignore[assignment]


UNKNOWN: Any = _Unknown()


@dataclass(eq=False)
class Block:
    """A call such as Species(...). It is not `certain` if it may run other than exactly once."""

    kind: str
    arguments: dict[str, Any]
    is_certain: bool

    def get(self, key: str, expected: Any, default: Any = None) -> Any:
        """Return the argument `key` or else `default`, but None unless of type `expected`."""
        value = self.arguments.get(key, self.arguments.get("**", default))
        return value if isinstance(value, expected) else None

    def sets(self, key: str) -> bool:
        """Return whether `key` is given, and not known to be None, "none", false or zero."""
        value = self.arguments.get(key)
        if isinstance(value, list | tuple):
            return any(item is not None for item in value)
        return value is UNKNOWN or value not in (None, "none", 0)


@dataclass(frozen=True)
class Namelist:
    path: Path | None
    blocks: list[Block]

    @classmethod
    def from_file(cls, path: Path | None) -> "Namelist":
        if path is None:
            return cls(None, [])
        text = read_deck_text(path)
        if found := _USER_TEXT.search(text):
            text = "\n" * text.count("\n", 0, found.start(1)) + found[1]
        evaluator = _ConstantEvaluator()
        try:
            with warnings.catch_warnings(action="ignore"):
                evaluator.fold_statements(ast.parse(text).body)
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(
                f"{path} is not valid Python 3: {error}. Correct it, or set data.deck to a "
                "namelist that is."
            ) from None
        return cls(path, evaluator.blocks)

    @property
    def main(self) -> Block:
        return next(iter(self.list_numbered("Main")), Block("Main", {}, True))

    def list_blocks(self, kind: str) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    def list_numbered(self, kind: str) -> list[Block]:
        """Return the blocks of `kind` whose index is known: those before any uncertain one."""
        candidates = (block for block in self.blocks if block.kind in (kind, "exec"))
        return list(takewhile(lambda block: block.is_certain, candidates))


class _ConstantEvaluator:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._variables: dict[str, Any] = {}
        self._node_count = 0

    def fold_statements(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self._evaluate(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AugAssign(ast.Name() | ast.Attribute() as target, operation, value):
                    self._assign(target, self._evaluate(ast.BinOp(target, operation, value)))
                case ast.Expr(value):
                    self._evaluate(value)
                case ast.If(test, body, orelse) if isinstance(
                    result := self._evaluate(test), int | float | str
                ):
                    self.fold_statements(body if result else orelse)
                case ast.For(target, values, body, []) if not _has_jump(statement) and isinstance(
                    result := self._evaluate(values), list | tuple | str
                ):
                    for item in result:
                        if self._node_count > MAX_NODE_COUNT:
                            self._skip(statement)
                            break
                        self._assign(target, item)
                        self.fold_statements(body)
                case ast.Import(names) | ast.ImportFrom(_, names):
                    imported = {alias.asname or alias.name for alias in names}
                    self._variables |= dict.fromkeys(imported & self._variables.keys(), UNKNOWN)
                case _:
                    self._skip(statement)

    def _skip(self, node: ast.AST) -> None:
        """Record the blocks in `node` as uncertain, and forget the values that it may change."""
        is_function = isinstance(node, ast.FunctionDef | ast.Lambda)
        if isinstance(node, ast.FunctionDef):
            self._variables[node.name] = UNKNOWN
        for child in ast.walk(node):
            self._node_count += 1
            match child:
                case ast.Call(ast.Name(kind)) if _BLOCK_NAME.fullmatch(kind) or kind == "exec":
                    literals = {
                        x.arg or "**": x.value.value if type(x.value) is ast.Constant else UNKNOWN
                        for x in child.keywords
                    }
                    self.blocks.append(Block(kind, literals, False))
                case ast.Global(names):
                    self._variables |= dict.fromkeys(names, UNKNOWN)
                case ast.Attribute(_, key, ast.Store()):
                    for block in self.blocks:
                        block.arguments |= {key: UNKNOWN} if key in block.arguments else {}
                case (
                    ast.Name(name, ast.Store())
                    | ast.Subscript(ast.Name(name), _, ast.Store())
                    | ast.Call(ast.Attribute(ast.Name(name)))
                ) if not is_function and name in self._variables:
                    self._variables[name] = UNKNOWN

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._variables[name] = value
            case ast.Tuple(parts) | ast.List(parts) if isinstance(value, list | tuple) and len(
                value
            ) == len(parts):
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Attribute(owner, key) if isinstance(block := self._evaluate(owner), Block):
                block.arguments[key] = value
            case ast.Subscript(owner, index) if (
                isinstance(items := self._evaluate(owner), list)
                and isinstance(position := self._evaluate(index), int)
                and -len(items) <= position < len(items)
            ):
                items[position] = value
            case _:
                self._skip(target)

    def _evaluate(self, node: ast.expr | None) -> Any:
        self._node_count += 1
        if node is None:
            return None
        try:
            if self._node_count <= MAX_NODE_COUNT and _is_small(value := self._compute(node)):
                return value
        except (ArithmeticError, LookupError, TypeError, ValueError, StopIteration):
            pass
        self._skip(node)
        return UNKNOWN

    def _compute(self, node: ast.expr) -> Any:
        evaluate = self._evaluate
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Name(name) if _BLOCK_NAME.fullmatch(name):
                blocks = [block for block in self.blocks if block.kind == name]
                return blocks[0] if name == "Main" else blocks
            case ast.Name(name):
                return _LIBRARY[name]
            case ast.Attribute(ast.Name("math" | "m" | "np" | "numpy" as module), name) if (
                module not in self._variables
            ):
                return _LIBRARY[name]
            case ast.Attribute(owner, key) if isinstance(block := evaluate(owner), Block):
                return block.arguments[key]
            case ast.List(items) | ast.Tuple(items) if ast.Starred not in map(type, items):
                return list(map(evaluate, items))
            case ast.ListComp(item, [ast.comprehension(target, values, [])]):
                outer, results = dict(self._variables), []
                for value in evaluate(values):
                    self._assign(target, value)
                    results.append(evaluate(item))
                self._variables = outer
                return results
            case ast.Dict(keys, values) if None not in keys:
                return dict(zip(map(evaluate, keys), map(evaluate, values), strict=True))
            case ast.Slice(lower, upper, step):
                return slice(*map(evaluate, (lower, upper, step)))
            case ast.Subscript(owner, index):
                container, key = evaluate(owner), evaluate(index)
                if isinstance(container, list) and isinstance(key, str):
                    blocks = [item for item in container if isinstance(item, Block)]
                    return next(block for block in blocks if block.get("name", str) == key)
                return container[key]
            case ast.UnaryOp(operation, operand):
                return _OPERATORS[type(operation)](evaluate(operand))
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return _apply_operator(type(operation), evaluate(left), evaluate(right))
            case ast.BoolOp(operation, operands):
                *others, last = map(evaluate, operands)
                return next((x for x in others if bool(x) == isinstance(operation, ast.Or)), last)
            case ast.IfExp(test, body, orelse):
                return evaluate(body if evaluate(test) else orelse)
            case ast.JoinedStr(parts):
                return "".join(map(evaluate, parts))
            case ast.FormattedValue(value, -1, None):
                return _LIBRARY["str"](evaluate(value))
            case ast.Call(ast.Name(kind), [], keywords) if (
                _BLOCK_NAME.fullmatch(kind) or kind == "dict"
            ):
                arguments: dict[str, Any] = {}
                for keyword in keywords:
                    result = evaluate(keyword.value)
                    is_expanded = keyword.arg is None and isinstance(result, dict)
                    arguments |= result if is_expanded else {keyword.arg or "**": result}
                if kind == "dict":
                    return arguments
                self.blocks.append(Block(kind, arguments, True))
                return self.blocks[-1]
            case ast.Call(function, operands, []) if callable(known := evaluate(function)):
                return known(*map(evaluate, operands))
        raise ValueError


def _apply_operator(operation: type, left: Any, right: Any) -> Any:
    """Refuse the operations whose result or cost could be large."""
    operands = left, right
    if any(operand is UNKNOWN for operand in operands):
        raise TypeError
    if operation is ast.Mod and isinstance(left, str):
        values = right if isinstance(right, list) else [right]
        if re.search(r"%[^sdi]", left) or not all(isinstance(x, str | int) for x in values):
            raise ValueError
        return left % tuple(values)
    is_repetition = operation is ast.Mult and any(isinstance(x, Sized) for x in operands)
    if is_repetition and any(isinstance(x, int) and x > _MAX_LENGTH for x in operands):
        raise ValueError
    return _OPERATORS[operation](left, right)


def _is_small(value: Any) -> bool:
    """Return whether `value` has at most _MAX_LENGTH items at all depths, and bounded integers."""
    pending, count = [value], 0
    while pending and count <= _MAX_LENGTH:
        item = pending.pop()
        if isinstance(item, int) and item.bit_length() > 64:
            return False
        count += len(item) if isinstance(item, list | tuple | dict) else 0
        if isinstance(item, str | bytes) and len(item) > _MAX_LENGTH:
            return False
        if isinstance(item, list | tuple | dict):
            pending.extend(item.values() if isinstance(item, dict) else item)
    return count <= _MAX_LENGTH


def _has_jump(loop: ast.For) -> bool:
    return any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop))
