"""A finished page, and how it is saved and shown."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from uncrumple._extras import require
from uncrumple._files import replacing
from uncrumple.metrics import Diagnosis
from uncrumple.report._frame import frame, stand_in


@dataclass(frozen=True)
class Report:
    """A finished page, as `build` returns it. A notebook shows it, as a widget if the `notebook` extra is there.

    Attributes
    ----------
    html : str
        The whole page, which needs no other file and no network.
    diagnosis : uncrumple.metrics.Diagnosis
        The findings that the page shows.
    still : callable or None
        Draws the map and returns it as a data URL, for a notebook that may not run the page.

    Examples
    --------
    >>> from uncrumple import datasets, report
    >>> X = datasets.circle(200, n_features=3).points
    >>> report.build(X, X[:, :2]).save("ring.html")
    """

    html: str = field(repr=False)
    diagnosis: Diagnosis
    still: Callable[[], str] | None = field(default=None, repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page.

        Parameters
        ----------
        path : str or path-like
            An earlier file there is replaced only on success.
        """
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8", errors="replace")

    def widget(self) -> Any:
        """The page as a new notebook widget. It needs the `notebook` extra.

        Returns
        -------
        anywidget.AnyWidget
            Its `selection` is a rising list of the selected rows' numbers, counted from 0. Set it to row numbers or to
            a mask to select on the page, and watch it with ``widget.observe(callback, "selection")``.

        Examples
        --------
        >>> from uncrumple import datasets, report
        >>> X = datasets.circle(200, n_features=3).points
        >>> widget = report.build(X, X[:, :2]).widget()
        >>> widget.selection = [7, 3]
        >>> widget.selection
        [3, 7]
        """
        require("anywidget", extra="notebook", purpose="A widget")
        from uncrumple.report._widget import ReportWidget

        return ReportWidget(self, self._repr_html_)

    @property
    def selection(self) -> list[int]:
        """The numbers of the rows that are selected where a notebook shows this report itself."""
        return self._shown.selection

    @cached_property
    def _shown(self) -> Any:
        return self.widget()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shown"}  # a widget cannot be pickled

    def _repr_html_(self) -> str:
        return frame(self.html) + (stand_in(self.still()) if self.still else "")

    def _ipython_display_(self) -> None:
        from IPython.display import HTML, display

        display(self._shown if find_spec("anywidget") else HTML(f"<div>{self._repr_html_()}</div>"))
