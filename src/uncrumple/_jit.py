"""How every numba kernel is compiled and cached, and the machine instructions that kernels may call.

Whatever befalls the cache costs a compilation, and nothing more.
"""

import os
import re
import stat
import tempfile
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from uncrumple import __version__

# Reordered sums let loops use SIMD. Infinities and NaNs keep their meaning.
_SIMD_MATH = {"reassoc", "contract", "arcp", "nsz"}
_COMPILING = threading.RLock()  # so that no thread checks files that another is writing

RUN = 32  # values that `bits_below` compares at once


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL, so that any number of threads may enter it."""
    compiled: Any = numba.njit(nogil=True, fastmath=_SIMD_MATH, error_model="numpy")(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT hands the function back.
        compiled.compile = _CachedCompile(compiled)
    return compiled


class _CachedCompile:
    """A kernel's `compile`, which lets numba see only cache files that match their checksum.

    numba trusts its files: an empty one raises, and a damaged one is run as machine code.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._compile = compiled.compile
        function = compiled.py_func
        self._name = re.sub("[<>]", "", f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}")

    def __call__(self, signature: Any) -> Any:
        with _COMPILING:
            if not (self._compiled.stats.cache_path or _enable_caching(self._compiled)):
                return self._compile(signature)
            record = Path(self._compiled.stats.cache_path, f"{self._name}.checksum")
            try:
                recorded = record.read_bytes() if record.exists() else None
                if self._checksum() != recorded:
                    self._discard()
                entry_point = self._compile(signature)
                if (checksum := self._checksum()) != recorded:
                    record.write_bytes(checksum)
                return entry_point
            except OSError:
                # The disk is full. The index is saved first, so it may now point to an older kernel's code.
                self._discard()
                return self._compile(signature)  # numba has kept what it compiled

    def _files(self) -> list[Path]:
        return sorted(Path(self._compiled.stats.cache_path).glob(f"{self._name}-*.nb[ic]"))

    def _checksum(self) -> bytes:
        # numba notices a change to a kernel's own file, but not to a kernel that it calls. The version covers those.
        return f"{__version__} {[zlib.crc32(path.read_bytes()) for path in self._files()]}".encode()

    def _discard(self) -> None:
        for path in self._files():
            with suppress(OSError):
                path.unlink()


def _enable_caching(compiled: Any) -> bool:
    """Use NUMBA_CACHE_DIR, the package or the home folder, as numba does, or else a private temporary folder."""
    with suppress(RuntimeError):
        compiled.enable_caching()
        return True
    config: Any = numba.config
    setting = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(_private_folder())
        compiled.enable_caching()
    except (OSError, RuntimeError):
        return False
    finally:
        config.CACHE_DIR = setting
    return True


def _private_folder() -> Path:
    """The cache holds code, so no other user may be able to write to its folder or to swap it for another."""
    if not hasattr(os, "geteuid"):
        raise PermissionError("Folders have no owner to check.")
    folder = Path(tempfile.gettempdir(), f"uncrumple-kernels-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    own, parent = folder.lstat(), folder.parent.stat()
    is_private = stat.S_ISDIR(own.st_mode) and own.st_uid == os.geteuid() and not own.st_mode & 0o077
    stays_put = parent.st_uid in (0, os.geteuid()) and (parent.st_mode & stat.S_ISVTX or not parent.st_mode & 0o022)
    if not (is_private and stays_put):
        raise PermissionError(f"Other users could change {folder}.")
    return folder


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


@intrinsic
def prefetch(typing_context: Any, values: Any = None, at: Any = None) -> Any:
    """Ask for ``values.flat[at]`` to be brought into the cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        # For reading, into all but the nearest cache, and as data.
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *map(word, (0, 2, 1))]
        )

    return types.void(values, types.int64), generate
