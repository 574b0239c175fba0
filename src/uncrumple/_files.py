"""Writing files so that an error, an interrupt or a full disk leaves the earlier ones whole, and no drafts."""

import errno
import glob
import os
import shutil
import signal
import stat
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# By default these end the process at once, and no `finally` runs.
_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Drafts:
    """Files that wait to take the places of their targets.

    Each is in a hidden folder, with any temporary files of the library that writes it, and with a lock that shows
    whether its writer still lives.
    """

    def __init__(self) -> None:
        self._finished: list[tuple[Path, Path]] = []
        self._cleanup = ExitStack()

    def begin(self, target: Path) -> Path:
        # Only from now on, since a handler has to wait for any compiled code that is running.
        unhandled = [number for number in _FATAL_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
        self._cleanup.enter_context(_handling(unhandled, self._terminate))
        _clear_abandoned(target)
        folder = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.mkdir()
        with suppress(OSError):  # Some network drives have no locks. No draft is then taken for abandoned, either.
            self._cleanup.enter_context(FileLock(folder / ".lock"))
        return folder / target.name

    def finish(self, draft: Path, target: Path) -> None:
        self._finished.append((draft, target))

    def publish(self) -> None:
        """Put all finished drafts in place or, if one target cannot be replaced, none of them."""
        finished, self._finished = self._finished, []
        set_aside = []
        with _uninterrupted(), ExitStack() as undo:
            for draft, target in finished:
                if draft != finished[-1][0] and target.is_file():  # The last move never has to be undone.
                    set_aside.append(target.replace(draft.parent.with_suffix(".earlier")))
                    undo.callback(set_aside[-1].replace, target)
                draft.replace(target)
                undo.callback(target.replace, draft)
            undo.pop_all()
            for earlier in set_aside:
                earlier.unlink()

    def discard(self) -> None:
        self._cleanup.close()

    def _terminate(self, number: int, _frame: Any) -> None:
        self.discard()
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # The first process of a container outlives its own signal.


_open_drafts: ContextVar[Drafts | None] = ContextVar("drafts", default=None)


@contextmanager
def together() -> Iterator[Drafts]:
    """Hold back the files of every `replacing` in the block. They all appear when it ends, or none if it fails."""
    if (outer := _open_drafts.get()) is not None:
        yield outer
        return
    drafts = Drafts()
    token = _open_drafts.set(drafts)
    try:
        yield drafts
        drafts.publish()
    finally:
        _open_drafts.reset(token)
        drafts.discard()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path with the name of `path`. On success it takes the place and mode of `path`."""
    check_replaceable(Path(path))
    target = Path(path).resolve()
    mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() else None
    with together() as drafts:
        try:
            draft = drafts.begin(target)
            if mode is not None:  # A private file's successor is private while it is being written, too.
                draft.touch(mode | stat.S_IRUSR | stat.S_IWUSR)
            yield draft
        except OSError as error:
            if error.errno in _NO_ROOM or f".{target.name}." in str(error.filename):  # It names a draft, or nothing.
                raise OSError(error.errno, os.strerror(error.errno or errno.EIO), str(path)) from error
            raise
        if mode is not None:
            draft.chmod(mode)
        drafts.finish(draft, target)


def check_replaceable(path: Path) -> None:
    """A rename would pass over the file's protection."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only.")


@contextmanager
def locked(path: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Wait until no other thread or process is in such a block for `path`."""
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, only the release can remove it.
            Path(lock.lock_file).unlink()
        lock.release()


def _clear_abandoned(target: Path) -> None:
    """Remove the drafts of `target` that a killed process left."""
    for lock in list(target.parent.glob(f".{glob.escape(target.name)}.*.draft/.lock")):
        with suppress(OSError):  # which includes the lock's Timeout
            if len(list(lock.parent.iterdir())) > 1:  # or its writer may be about to take the lock
                with FileLock(lock, blocking=False):
                    pass
                shutil.rmtree(lock.parent)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with ExitStack() as restore:
        for number in numbers:
            # Python can set handlers only in the main thread, and cannot put back one that it did not set.
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is not None:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and the fatal signals until the block ends."""
    caught: list[int] = []
    try:
        with _handling([signal.SIGINT, *_FATAL_SIGNALS], lambda number, _frame: caught.append(number)):
            yield
    finally:
        for number in caught:
            signal.raise_signal(number)
