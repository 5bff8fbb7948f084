"""A number for Numba that holds one float for each of `LANES` problems, in a vector register.

Numba does not vectorise so short a loop by itself. Arithmetic and comparisons work lane by lane,
and a plain number stands for the same value in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mcbench.solvers.compiling import LANES

Lanes: TypeAlias = Any  # exists only in compiled code
_intrinsic: Any = intrinsic  # its functions are called without their first argument

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_TRUTHS = ir.VectorType(ir.IntType(1), LANES)


class _LanesType(types.Type):
    def __init__(self, truths: bool) -> None:
        super().__init__("TruthLanes" if truths else "FloatLanes")
        self.truths = truths


_floats, _truths = _LanesType(False), _LanesType(True)


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _TRUTHS if kind.truths else _FLOATS)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _LanesType):
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lowering(emit: Callable) -> Callable:
    def lower(context: Any, builder: Any, signature: Any, values: tuple) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return lower


def _define(functions: list[Callable], emit: Callable, result: _LanesType = _floats) -> None:
    """Extend functions of two numbers to lanes."""

    def typer(left: Any, right: Any) -> Any:
        return result if isinstance(left, _LanesType) or isinstance(right, _LanesType) else None

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in (
            (_LanesType, _LanesType),
            (_LanesType, types.Number),
            (types.Number, _LanesType),
        ):
            lower_builtin(function, *pair)(_lowering(emit))


def _compare(symbol: str) -> Callable:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


def _winner(symbol: str) -> Callable:
    return lambda builder, *pair: builder.select(_compare(symbol)(builder, *pair), *pair)


def _call(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        kind, full_name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.{name}.v{LANES}f32"
        return builder.call(get_or_insert_function(builder.module, kind, full_name), [value])

    return emit


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define([operator.mul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
_define([max], _winner(">"))
_define([min], _winner("<"))
_define([operator.gt], _compare(">"), _truths)
_define([operator.lt], _compare("<"), _truths)
_define([operator.and_], ir.IRBuilder.and_, _truths)
_define([operator.or_], ir.IRBuilder.or_, _truths)


@_intrinsic
def everywhere(_: Any, number: Any) -> Any:
    return _floats(number), _lowering(lambda builder, lanes: lanes)


@_intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    return _floats(condition, chosen, other), _lowering(ir.IRBuilder.select)


@_intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _floats(value), _lowering(_call("sqrt"))


@_intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _floats(value), _lowering(_call("fabs"))


def _address(context: Any, builder: Any, signature: Any, values: tuple) -> Any:
    rows = context.make_array(signature.args[0])(context, builder, values[0])
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(rows.data, _FLOATS.as_pointer()), [row])


@_intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """`rows[row]`, of a contiguous [count, LANES] array of float32."""

    def lower(context: Any, builder: Any, signature: Any, values: tuple) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _floats(rows, row), lower


@_intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    """`rows[row] = value`, likewise."""

    def lower(context: Any, builder: Any, signature: Any, values: tuple) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(rows, row, _floats), lower
