"""Two processor instructions that numba has no name for. LLVM provides them on every platform."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RUN = 32  # values that `bits_below` compares at once


@intrinsic
def lowest_bit(typing_context: Any, word: Any = None) -> Any:
    """The position of the lowest bit that is set in `word`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


@intrinsic
def bits_below(typing_context: Any, values: Any = None, start: Any = None, bound: Any = None) -> Any:
    """A word whose bit j says whether ``values.flat[start + j] < bound``. All RUN values must exist."""
    if values.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        vector = ir.VectorType(context.get_value_type(values.dtype), RUN)
        run = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1)
        first = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), RUN)(None))
        bits = builder.bitcast(builder.fcmp_ordered("<", run, bounds), ir.IntType(RUN))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, types.int64, values.dtype), generate
