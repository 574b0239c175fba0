"""One HTML page about a map, which works offline, and the same page as a notebook widget."""

from uncrumple.report._page import Report
from uncrumple.report._report import build, widget

__all__ = ["Report", "build", "widget"]
