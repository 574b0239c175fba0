"""Arrays as text for the page: base64 of deflated bytes."""

import base64
import zlib

import numpy as np


def packed(values: np.ndarray) -> dict[str, str]:
    """The values exactly, in the narrowest of the types that the script reads."""
    with np.errstate(invalid="ignore", over="ignore"):
        casts = (values.astype(kind) for kind in ("<u1", "<f4", "<f8"))
        narrow = next(cast for cast in casts if cast.dtype == "<f8" or np.array_equal(cast, values, equal_nan=True))
    return {"dtype": narrow.dtype.name, "deflated": base64.b64encode(zlib.compress(narrow.tobytes(), 1)).decode()}
