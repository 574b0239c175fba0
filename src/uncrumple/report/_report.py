"""Gathering what the page shows, and writing it."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs
from sklearn.utils import check_array

from uncrumple._arrays.rows import sample_rows
from uncrumple._files import replacing
from uncrumple._manifold.denoising import denoised
from uncrumple.metrics import Diagnosis, diagnose
from uncrumple.metrics._spaces import MOST_ROWS, checked_data, in_metric, narrowed, take, view_in_3d
from uncrumple.plot._colours import colouring, diagnostics
from uncrumple.report import _content

MOST_POINTS = 100_000
_SOLID_POINTS = 10_000  # the 3-D view, whose points are also denoised
_SOLID_CELLS = 1 << 25
_SCORES = {
    "knn": ("Neighbours kept", "1 is best"),
    "trust": ("Trustworthiness", "1: no false neighbours"),
    "continuity": ("Continuity", "1: no tears"),
    "spearman": ("Order of distances", "1 is best"),
    "rmse": ("Error of distances", "in the data's units"),
    "kl_0.1": ("Local density", "KL, 0 is best"),
    "kl_100": ("Global density", "KL, 0 is best"),
}


@dataclass(frozen=True)
class Report:
    """A finished page. It shows itself in a notebook.

    Attributes
    ----------
    html : str
    diagnosis : uncrumple.metrics.Diagnosis
    """

    html: str = field(repr=False)
    diagnosis: Diagnosis

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. An earlier file is replaced only on success."""
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's.
        style = "width:100%;height:900px;border:0"
        return f'<iframe title="Uncrumple report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def build(
    X: Any,
    Z: Any,
    *,
    labels: Mapping[str, Any] | None = None,
    names: Any = None,
    model: Any = None,
    metric: str | None = None,
    unroll: bool | None = None,
    title: str | None = None,
    diagnosis: Diagnosis | None = None,
) -> Report:
    """Make the report on a map, from any method.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    Z : array of shape (n_samples, n_components)
        The page draws its first two columns, and at most 100,000 seeded rows.
    labels : dict or data frame of columns of shape (n_samples,), optional
        What the points can be coloured by. The first is shown first.
    names : array of shape (n_samples,), optional
        Shown on hover, in place of row numbers.
    model : fitted Uncrumple or MRTG, optional
        Gives the denoised points, the training curves and the settings. `X` is then the raw rows that it takes.
    metric, unroll : optional
        As in `uncrumple.metrics.evaluate`. By default the model's, or else "euclidean" and False.
    title : str, optional
    diagnosis : uncrumple.metrics.Diagnosis, optional
        The result of `diagnose` on the same rows and options, to save making it again.
    """
    settings = model.get_params() if model is not None else {}
    metric = metric or settings.get("metric", "euclidean")
    unroll = settings.get("unroll", False) if unroll is None else unroll
    X = X if hasattr(X, "shape") else np.asarray(X)
    if diagnosis is None:
        diagnosis = diagnose(X if model is None else model.prepare(X), Z, metric=metric, unroll=unroll)
    n_rows, image = X.shape[0], check_array(Z, dtype=np.float64, input_name="Z")
    _check_lengths(n_rows, image, names, diagnosis)

    shown = sample_rows(len(diagnosis.rows), MOST_POINTS, 0)
    shown = np.random.default_rng(0).permutation(shown)  # so that no group hides another for coming last
    numbers = diagnosis.rows[shown]
    solid = np.sort(numbers[: min(_SOLID_POINTS, max(100, _SOLID_CELLS // X.shape[1]))])
    noisy, clean = _noisy_and_clean(take(X, solid), model, metric)
    back = np.searchsorted(solid, numbers[: len(solid)])
    columns = {} if labels is None else dict(labels.items())

    content = {
        **_content.the_map(image, numbers, diagnosis),
        "names": None if names is None else [str(name) for name in np.asarray(names, dtype=object)[numbers]],
        "solid": _content.solid(noisy=noisy[back], denoised=clean[back]),
        "colourings": [
            *(_content.colours(colouring(values, n_rows), numbers, str(name)) for name, values in columns.items()),
            *(_content.colours(found, shown, found.name or "") for found in diagnostics(diagnosis).values()),
            *_content.groups(diagnosis, shown),
        ],
        **_content.charts(diagnosis, model),
    }
    page = _templates().get_template("page.html")
    return Report(
        page.render(
            title=title or "Where this map can be trusted",
            verdict=diagnosis.verdict,
            scores=[(*words, diagnosis.scores[key], diagnosis.pca_scores[key]) for key, words in _SCORES.items()],
            counts={"rows": n_rows, "shown": len(shown), "solid": len(solid)},
            columns={"data": X.shape[1], "map": image.shape[1]},
            unroll=unroll,
            gaps=diagnosis.gaps,
            settings=settings | {"metric": metric, "unroll": unroll} | _estimates(model),
            method=type(model).__name__ if model is not None else None,
            content=content,
            plotly=get_plotlyjs(),
        ),
        diagnosis,
    )


def _check_lengths(n_rows: int, image: np.ndarray, names: Any, diagnosis: Diagnosis) -> None:
    if names is not None and np.shape(names) != (n_rows,):
        raise ValueError(f"names needs one entry for each of the {n_rows} rows, but has shape {np.shape(names)}.")
    if len(image) != n_rows or len(diagnosis.rows) != min(n_rows, MOST_ROWS) or diagnosis.rows[-1] >= n_rows:
        raise ValueError(f"Z and the diagnosis must both be of the {n_rows} rows of X.")


def _noisy_and_clean(rows: Any, model: Any, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Raw `rows` before and after denoising, in one view of up to three dimensions."""
    if model is None:
        noisy = narrowed(in_metric(checked_data(rows), metric))
        clean = denoised(noisy, 0)
    else:
        moved = model.denoise(rows)
        if hasattr(rows, "columns"):  # the model checks column names
            moved = pd.DataFrame(moved, columns=list(rows.columns))
        noisy, clean = (in_metric(model.prepare(stage), metric) for stage in (rows, moved))
    view = view_in_3d(noisy)
    # The page looks along the second axis, which is where the weakest component belongs.
    order = [0, 2, 1] if min(noisy.shape) > 3 else slice(None)
    return view(noisy)[:, order], view(clean)[:, order]


def _estimates(model: Any) -> dict[str, str]:
    found = {name: getattr(model, name) for name in ("noise_", "intrinsic_dim_") if hasattr(model, name)}
    return {name: f"{value:.3g}" for name, value in found.items()}


def _templates() -> jinja2.Environment:
    folder = Path(__file__).parent / "assets"
    return jinja2.Environment(loader=jinja2.FileSystemLoader(folder), autoescape=True, undefined=jinja2.StrictUndefined)
