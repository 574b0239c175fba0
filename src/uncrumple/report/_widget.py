"""The page as a notebook widget. Only this module imports anywidget."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from IPython.display import display

from uncrumple.report._frame import frame


class Rows(traitlets.TraitType):
    """Row numbers, or a mask of the rows, as a rising list."""

    def validate(self, widget: Any, value: Any) -> list[int]:
        rows = np.atleast_1d([] if value is None else sorted(value) if isinstance(value, set) else value)
        if rows.dtype.kind == "b" and rows.shape == (widget.n_rows,):
            rows = np.flatnonzero(rows)
        if rows.size and (rows.dtype.kind not in "iu" or rows.ndim > 1):
            raise ValueError(f"selection takes row numbers, or True or False for each of the {widget.n_rows:,} rows.")
        if len(beyond := rows[(rows < 0) | (rows >= widget.n_rows)] if rows.size else []):
            raise ValueError(f"selection has the row {beyond[0]}, but the rows run from 0 to {widget.n_rows - 1}.")
        return np.unique(rows).tolist()

    def make_dynamic_default(self) -> list[int]:
        return []


class ReportWidget(anywidget.AnyWidget):
    """As `Report.widget` returns it."""

    _esm = (Path(__file__).parent / "assets" / "widget.js").read_text(encoding="utf-8")
    _frame = traitlets.Unicode().tag(sync=True)
    selection = Rows().tag(sync=True)

    def __init__(self, report: Any, as_html: Callable[[], str]) -> None:
        self.report, self.n_rows, self._as_html = report, report.diagnosis.n_rows, as_html
        super().__init__()
        # This style exists only while the widget is drawn, so the copy shows wherever the widget cannot.
        self._frame = f"<style>.{self._copy_class} {{display: none}}</style>{frame(report.html)}"

    def __repr__(self) -> str:
        return f"<The report on {self.n_rows:,} rows>"

    @property
    def _copy_class(self) -> str:
        return f"uncrumple-copy-{self.model_id}"

    def _ipython_display_(self) -> None:
        """A saved notebook forgets its widgets, and shows no other version of their outputs. So a copy follows."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)
        copy = f'<div class="uncrumple-copy {self._copy_class}">{_WITHOUT_ERROR}{self._as_html()}</div>'
        display({"text/html": copy, "text/plain": ""}, raw=True)


# JupyterLab prints an error in place of a widget whose kernel is gone.
_WITHOUT_ERROR = (
    "<style>.jp-OutputArea-child:not(:has(iframe)):has(+ .jp-OutputArea-child .uncrumple-copy) {display: none}</style>"
)
