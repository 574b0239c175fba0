"""Writing a file so that an interrupt or a full disk leaves the earlier one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside `path`, with the same suffixes. It takes the place of `path` on success."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
