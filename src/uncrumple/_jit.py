"""How every numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Reordered sums let loops use SIMD. Infinities and NaNs keep their meaning.
_SIMD_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _OptionalCache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run a compilation, and this run nothing.
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL, so that any number of threads may enter it."""
    compiled: Any = numba.njit(nogil=True, fastmath=_SIMD_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # No writable folder for the cache: a read-only install and home.
        compiled._cache = _OptionalCache(function)  # What cache=True does, with another class.
    return compiled
