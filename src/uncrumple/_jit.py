"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordered sums let loops use SIMD. Infinities and NaNs keep their meaning.
_SIMD_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL, so that any number of threads may enter it."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _SIMD_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache: a read-only install and home
        return numba.njit(**options)(function)
