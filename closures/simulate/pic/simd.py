"""Vectors of eight float32 values for Numba kernels.

The compiler does not vectorise loops that scatter into a grid, so those kernels use explicit
vectors. Everything here is generic LLVM IR, which becomes AVX2, AVX-512, SSE or NEON
instructions according to the CPU. In a kernel, `Vector` values support + - * / abs() and
comparisons, also with scalars. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_jitable, register_model

WIDTH = 8

Vector = Any
Pointer = Any

# Without the runtime (_nrt) a kernel cannot allocate, and spends no time on reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
kernel: Any = njit(cache=True, nogil=True, **_OPTIONS)
inlined: Any = register_jitable(forceinline=True, **_OPTIONS)
helper: Any = register_jitable(**_OPTIONS)
intrinsic: Any = extending.intrinsic

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _VectorType(types.Type):
    def __init__(self, name: str, llvm: ir.VectorType) -> None:
        super().__init__(name)
        self.llvm = llvm


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


_vector = _VectorType("Vector", _FLOATS)
_mask = _VectorType("VectorMask", _FLAGS)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, WIDTH), order))


def _broadcast(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    """Return a vector unchanged, or a scalar in every lane."""
    if isinstance(kind, _VectorType):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    vector = builder.insert_element(_FLOATS(ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, vector, vector, [0] * WIDTH)


def _lower_with(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pairs = zip(call.args, values, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    return lower


def _call_llvm(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _overload(
    function: Any, result: types.Type, emit: Callable[..., Any], unary: bool = False
) -> None:
    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return signature(result, *args) if _vector in args else None

    mixed = [(_vector, _vector), (_vector, types.Number), (types.Number, _vector)]
    for kinds in [(_vector,)] if unary else mixed:
        lower_builtin(function, *kinds)(_lower_with(emit))


def _define_arithmetic(name: str, instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        _overload(function, _vector, emit)


for _names in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _define_arithmetic(*_names)
_overload(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_overload(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_overload(
    abs, _vector, lambda builder, a: _call_llvm(builder, "llvm.fabs.v8f32", _FLOATS, a), unary=True
)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return _vector(value), _lower_with(lambda _, vector: vector)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _vector(value), _lower_with(
        lambda builder, a: _call_llvm(builder, "llvm.sqrt.v8f32", _FLOATS, a)
    )


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return _vector(mask, if_true, if_false), _lower_with(
        lambda builder, *values: builder.select(*values)
    )


@intrinsic
def get_lane_indices(_: Any) -> Any:
    return _vector(), lambda *_: ir.Constant(_FLOATS, [float(lane) for lane in range(WIDTH)])


@intrinsic
def pack(_: Any, scalars: Any) -> Any:
    """A vector from a tuple of eight scalars."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = _FLOATS(ir.Undefined)
        for lane, kind in enumerate(scalars):
            value = context.cast(builder, builder.extract_value(values[0], lane), kind, types.f4)
            vector = builder.insert_element(vector, value, _INT(lane))
        return vector

    return _vector(scalars), lower


@intrinsic
def reduce_vectors(_: Any, vectors: Any) -> Any:
    """From a tuple of eight vectors, the vector of their sums."""

    def lower(_: Any, builder: Any, call: Any, values: Any) -> Any:
        level = cgutils.unpack_tuple(builder, values[0])
        # Halves of a register are crossed last and once, since that is the slow shuffle.
        neighbours = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
        halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        for orders in (neighbours, neighbours, halves):
            level = [
                builder.fadd(*(_shuffle(builder, a, b, order) for order in orders))
                for a, b in zip(level[::2], level[1::2], strict=True)
            ]
        return level[0]

    return _vector(vectors), lower


@intrinsic
def get_bitmask(_: Any, mask: Any) -> Any:
    """An integer with one bit for each lane in which a comparison holds."""

    def lower(_: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), lower


@intrinsic
def find_highest_bit(_: Any, word: Any) -> Any:
    def lower(_: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.xor(builder.ctlz(values[0], cgutils.true_bit), values[0].type(63))

    return types.int64(types.int64), lower


@intrinsic
def get_pointer(_: Any, source: Any, offset: Any) -> Any:
    """A pointer to the element at a flat offset from a contiguous array's start or a pointer."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [values[1]])

    if isinstance(source, types.Array) and source.layout != "C":
        return None
    return types.CPointer(source.dtype)(source, types.intp), lower


@intrinsic(prefer_literal=True)
def allocate_stack(_: Any, size: Any) -> Any:
    """A pointer to a constant number of float32 values on the stack."""

    def lower(_: Any, builder: Any, *unused: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.FloatType(), size=size.literal_value)
        space.align = 64
        return space

    return types.CPointer(types.float32)(size), lower


def _get_vector_address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, _FLOATS.as_pointer()), [index], inbounds=True)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """The vector that starts `index` vectors past a pointer."""

    def lower(_: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.load(_get_vector_address(builder, *values), align=4)

    return _vector(types.CPointer(types.float32), types.intp), lower


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def lower(_: Any, builder: Any, call: Any, values: Any) -> None:
        builder.store(values[2], _get_vector_address(builder, *values[:2]), align=4)

    return types.none(types.CPointer(types.float32), types.intp, _vector), lower


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start to fetch a cache line. The address need not be valid."""

    def lower(_: Any, builder: Any, call: Any, values: Any) -> None:
        for_reading, keep_close, data = _INT(0), _INT(3), _INT(1)
        address = builder.bitcast(values[0], cgutils.voidptr_t)
        _call_llvm(
            builder, "llvm.prefetch.p0i8", ir.VoidType(), address, for_reading, keep_close, data
        )

    return types.none(types.CPointer(types.float32)), lower


def _define_atomic(operation: str, operand: int) -> Any:
    @intrinsic
    def update(_: Any, pointer: Any) -> Any:
        def lower(_: Any, builder: Any, call: Any, values: Any) -> Any:
            return builder.atomic_rmw(operation, values[0], ir.IntType(64)(operand), "seq_cst")

        return types.int64(types.CPointer(types.int64)), lower

    return update


# Atomic updates of a shared counter, which return its previous value.
fetch_increment = _define_atomic("add", 1)
fetch_clear = _define_atomic("xchg", 0)
