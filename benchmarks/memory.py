"""Peak memory, as Linux's high-water mark of resident memory."""

import re
from pathlib import Path


def own_status() -> str:
    """A process reports on itself: the operating system's figure for a child includes the parent that forked it."""
    return Path("/proc/self/status").read_text()


def peak_gigabytes(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[-1]) * 1024 / 1e9
