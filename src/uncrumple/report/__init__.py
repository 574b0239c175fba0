"""One HTML page about a map, which works offline."""

from uncrumple.report._report import Report, build

__all__ = ["Report", "build"]
