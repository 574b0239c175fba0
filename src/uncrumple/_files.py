"""Writing files so that an error, an interrupt or a full disk leaves the earlier ones whole, and no drafts."""

import os
import signal
import stat
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# By default these end the process at once, and no `finally` runs.
_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Drafts:
    """Hidden files that wait to take the places of their targets."""

    def __init__(self) -> None:
        self._begun: list[Path] = []
        self._finished: list[tuple[Path, Path]] = []
        self._handlers = ExitStack()

    def begin(self, target: Path) -> Path:
        if not self._begun:  # Only from now on, since a handler has to wait for any compiled code that is running.
            unhandled = [number for number in _FATAL_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
            self._handlers.enter_context(_handling(unhandled, self._terminate))
        self._begun.append(_hidden(target))
        return self._begun[-1]

    def finish(self, draft: Path, target: Path) -> None:
        self._finished.append((draft, target))

    def publish(self) -> None:
        """Put all finished drafts in place or, if one target cannot be replaced, none of them."""
        finished, self._finished = self._finished, []
        set_aside = []
        with _uninterrupted(), ExitStack() as undo:
            for draft, target in finished:
                if draft != finished[-1][0] and target.is_file():  # The last move never has to be undone.
                    set_aside.append(target.replace(_hidden(target)))
                    undo.callback(set_aside[-1].replace, target)
                draft.replace(target)
                undo.callback(target.replace, draft)
            undo.pop_all()
            for earlier in set_aside:
                earlier.unlink()

    def discard(self) -> None:
        with self._handlers:
            for draft in self._begun:
                draft.unlink(missing_ok=True)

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
    """Yield a draft path beside `path`, with the same suffixes. On success it takes the place and mode of `path`."""
    target = Path(path).resolve()
    mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() else None
    with together() as drafts:
        draft = drafts.begin(target)
        if mode is not None:  # A private file's successor is private while it is being written, too.
            draft.touch(mode | stat.S_IRUSR | stat.S_IWUSR)
        yield draft
        if mode is not None:
            draft.chmod(mode)
        drafts.finish(draft, target)


def _hidden(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")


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
