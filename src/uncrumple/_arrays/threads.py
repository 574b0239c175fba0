"""How many threads a call may use, and putting the native libraries' counts back afterwards."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController


def thread_count(n_jobs: int | None) -> int:
    """scikit-learn's reading of `n_jobs`: None is 1, and -1 is every core."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use -1 for every core.")
    return 1 if n_jobs is None else n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


@contextmanager
def in_background(n_threads: int) -> Iterator[Callable[..., Future[Any]]]:
    """Gives ``start(function, *arguments)``. Calls run in turn in another thread or, with none to spare, at once."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit if n_threads > 1 else _at_once


def _at_once(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    finished: Future[Any] = Future()
    finished.set_result(function(*arguments))
    return finished


class SharedLimit:
    """A process-wide setting that the first caller to enter applies and the last to leave undoes."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting = setting
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


_cores = cache(cpu_count)
_controller = cache(ThreadpoolController)


# Work is split into blocks that run side by side, so each block's matrix products take one thread.
serial_blas = SharedLimit(lambda: _controller().limit(limits=1, user_api="blas"))
