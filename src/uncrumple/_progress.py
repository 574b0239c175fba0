"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY = 1.0  # seconds; a stage that ends sooner shows nothing
_LOG_INTERVAL = 10.0  # seconds before a log's first line; each later one waits twice as long


@contextmanager
def progress(doing: str, total: int, *, unit: str = "steps", shown: bool = True) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number of units just finished, from any thread."""
    if not shown:
        yield lambda count: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        with tqdm(desc=doing, total=total, unit=f" {unit}", delay=_DELAY) as bar:
            yield bar.update
    else:
        log = _Log(doing, total, unit)
        yield log.update
        if log.elapsed > _DELAY:
            log.write(total)


def announce(doing: str, *, shown: bool = True) -> None:
    """One line before work that has no steps to count."""
    if shown:
        print(f"{doing} ...", file=sys.stderr, flush=True)


class _Log:
    def __init__(self, doing: str, total: int, unit: str) -> None:
        self._doing = doing
        self._total = total
        self._unit = unit
        self._start = time.monotonic()
        self._next_line = _LOG_INTERVAL
        self._done = 0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def update(self, count: int) -> None:
        self._done += count
        if self.elapsed > self._next_line and self._done < self._total:
            self._next_line = 2 * self.elapsed
            self.write(self._done)

    def write(self, done: int) -> None:
        line = f"{self._doing}: {done:,} of {self._total:,} {self._unit} in {self.elapsed:.0f} s"
        print(line, file=sys.stderr, flush=True)
