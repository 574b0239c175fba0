"""Writing a file so that an interrupt or a full disk leaves the earlier one whole."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside `path`, with the same suffixes. On success it takes the place and mode of `path`."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() else None
    try:
        if mode is not None:  # A private file's successor is private while it is being written, too.
            draft.touch(mode | stat.S_IRUSR | stat.S_IWUSR)
        yield draft
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
