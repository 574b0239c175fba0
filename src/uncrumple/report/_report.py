"""Gathering what the page shows, and writing it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from uncrumple._arrays.pca import view_in_3d
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.threads import in_background, serial_blas, thread_count
from uncrumple._data.data import Data
from uncrumple._denoise.manifold import denoised
from uncrumple._extras import require
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.conditions.result import Comparison
from uncrumple._structure.groups import group_labels
from uncrumple.metrics import Diagnosis, diagnose
from uncrumple.metrics._labels import first_with_categories, label_column
from uncrumple.metrics._scores import checked_map
from uncrumple.plot._colours import Colouring, colouring
from uncrumple.report import _content
from uncrumple.report._charts import charts, still
from uncrumple.report._columns import as_numbers, columns
from uncrumple.report._page import Report
from uncrumple.report._subject import Subject

MOST_POINTS = 200_000
_SOLID_POINTS = 10_000  # the 3-D view, whose points are also denoised
_SOLID_CELLS = 1 << 25  # 256 MB of dense rows
_FEWEST_SOLID_POINTS = 100
_STILL_POINTS = 20_000
_SCORES = {
    "knn": ("Recall", "of 10 to 100 neighbours, 1 is best"),
    "trust": ("Trustworthiness", "1: no false neighbours"),
    "continuity": ("Continuity", "1: no tears"),
    "spearman": ("Order of distances", "1 is best"),
    "rmse": ("Error of distances", "in the data's units, 0 is best"),
    "kl_0.1": ("Local density", "KL, 0 is best"),
    "kl_100": ("Global density", "KL, 0 is best"),
}


def build(
    X: Any,
    Z: Any = None,
    *,
    labels: Mapping[str, Any] | str | list[str] | None = None,
    names: Any = None,
    features: Any = None,
    feature_names: Sequence[str] | None = None,
    model: Any = None,
    metric: Metrics | None = None,
    records: bool | str = "auto",
    unroll: bool | None = None,
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    supervision: float = 0.0,
    y: Any = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    flags: bool = False,
    diagnosis: Diagnosis | None = None,
    comparison: Comparison | None = None,
) -> Report:
    """Make the report on a map, from any method.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features), AnnData, or fitted Uncrumple
        The data, one point to a row. A fitted model stands for its map, and for its rows as it holds them.
    Z : array of shape (n_samples, n_components) or str, default=None
        The map. The page draws its first three columns, and at most 200,000 seeded rows. By default where `model`
        places `X`. For an AnnData it may be a key of `obsm`, by default "X_uncrumple". The cells' names, their genes,
        the columns of `obs` and the settings of `uncrumple.tl.uncrumple` are then taken from the AnnData too.
    labels : dict or data frame of columns of shape (n_samples,), default=None
        What the points can be coloured by. The first is shown first, and the first that has categories names the
        places in the verdict. With the map of an AnnData, it may be the name of a column of `obs`, or a list of them.
    names : array of shape (n_samples,), default=None
        Shown on hover, searched and listed for a selection, in place of row numbers.
    features : array, sparse matrix or data frame of shape (n_samples, n_columns), or n_samples texts, default=None
        The columns or the words that describe selections and groups, in place of the columns of `X`: the genes, where
        `X` is their components.
    feature_names : sequence of str, default=None
        For the columns of `features`, or else of `X`. By default those of a data frame, or else positions.
    model : fitted Uncrumple or MRTG, default=None
        Gives the distances to judge by, the denoised points, the training curves and the settings. `X` is then the
        raw rows that it takes. It brings its own options, and needs only `sequence` and `batch`.
    metric : str or callable, default=None
        As in `uncrumple.metrics.evaluate`. By default the model's, or else "euclidean".
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=None
        As in `uncrumple.metrics.evaluate`. By default the model's, or else False.
    periodic : float or dict, default=None
        A period for every column, or for the columns that the dict names. Those wrap round.
    sequential : bool, default=False
        The rows are in time order, and are smoothed as `Uncrumple` smooths them. The page can draw their path.
    sequence : array of shape (n_samples,), default=None
        With `sequential`, each row's trial or trajectory.
    batch : array of shape (n_samples,), default=None
        Each row's sample, donor or instrument, whose effect is removed.
    supervision : float, default=0.0
        From 0 to 1: how much `y` shapes the distances.
    y : array of shape (n_samples,) or (n_samples, n_targets), default=None
        Classes or numbers, as in `Uncrumple.fit`. Ignored without `supervision`.
    title : str, default=None
        Shown at the top.
    notes : sequence of str, default=()
        Shown under the verdict, such as what was said while the file was read.
    flags : bool, default=False
        Word the verdict's advice as flags of the command.
    diagnosis : uncrumple.metrics.Diagnosis, default=None
        The result of `diagnose` on the same rows and options, to save making it again. The page shows its groups.
    comparison : uncrumple.Comparison, default=None
        The result of `uncrumple.compare` on the same rows. The page then opens coloured by its enrichment, and a click
        on a region's sentence shows that region.

    Returns
    -------
    Report
        The page, to save or to show in a notebook.

    Examples
    --------
    >>> from uncrumple import datasets, report
    >>> ring = datasets.circle(200, n_features=3)
    >>> page = report.build(ring.points, ring.points[:, :2], labels={"angle": ring.labels}, title="A ring")
    >>> "<h1>A ring</h1>" in page.html
    True
    """
    options = {"metric": metric, "unroll": unroll, "periodic": periodic, "sequence": sequence, "batch": batch, "y": y}
    options |= {"sequential": sequential or None, "supervision": supervision or None}
    options |= {"records": None if records == "auto" else records}
    options |= {"feature_names": feature_names if features is None else None}
    subject = Subject.of(X, Z, model, labels, {name: value for name, value in options.items() if value is not None})
    data, model, names = subject.data, subject.model, subject.names if names is None else names
    if features is None and subject.features is not None:
        features, feature_names = subject.features, subject.feature_names
    n_rows, image = len(data), checked_map(subject.Z, len(data))
    headings = names if features is None else feature_names  # the columns of a matrix of distances are its rows
    own = data.own_columns(features, headings, "features")
    label_columns, by_label = _labelled({} if subject.labels is None else subject.labels, n_rows)
    if names is not None and np.shape(names) != (n_rows,):
        raise ValueError(f"names needs one entry for each of the {n_rows} rows, but has shape {np.shape(names)}.")
    if comparison and len(comparison.enrichment) != n_rows:
        raise ValueError(f"The comparison must be of the {n_rows} rows of X.")
    if diagnosis is None:
        known = {"batch": batch, "labels": first_with_categories(label_columns)}
        diagnosis = diagnose(data, image, **known, describe_by=features, feature_names=headings, flags=flags)
    if diagnosis.n_rows != n_rows:
        raise ValueError(f"Z and the diagnosis must both be of the {n_rows} rows of X.")

    drawn = _content.Drawn(diagnosis, _drawing_order(diagnosis), image, comparison)
    rows = drawn.rows
    solid = rows[: min(_SOLID_POINTS, max(_FEWEST_SOLID_POINTS, _SOLID_CELLS // data.shape[1]))]
    back, shown = np.searchsorted(np.sort(solid), solid), as_numbers(own)
    with serial_blas(), in_background(thread_count(-1)) as start:
        described = start(columns, shown, rows)
        noisy, clean = _noisy_and_clean(data, np.sort(solid), model)
        drawings = list(charts(diagnosis, model))
    settings = {} if model is None else model.get_params()
    settings |= {"metric": metric or settings.get("metric", "euclidean"), "unroll": data.unroll}
    content = {
        **_content.the_map(drawn, data.grouping.timeline),
        "names": None if names is None else [str(name) for name in np.asarray(names, dtype=object)[rows]],
        "solid": _content.solid(noisy=noisy[back], denoised=clean[back]),
        "colourings": [
            *_content.comparison_colours(drawn),
            *(_content.colours(found, drawn, "label") for found in by_label),
            *_content.found_colourings(drawn),
            *_content.noise_colouring(drawn, data.row_noise()),
        ],
        "groupLevels": _content.other_levels(drawn),
        "columns": described.result() | {"areMapped": features is None},
    }
    page = _templates().get_template("page.html")
    text = page.render(
        title=title or "Where this map can be trusted",
        headline=diagnosis.headline,
        findings=diagnosis.findings,
        comparison=comparison,
        notes=list(dict.fromkeys(filter(None, [*notes, *subject.notes, getattr(model, "denoising_summary_", None)]))),
        scores=list(_scores(diagnosis)),
        counts={"rows": n_rows, "shown": len(rows), "judged": len(diagnosis.rows), "solid": len(solid)},
        widths={
            "data": _n_features(data, model),
            "judged": data.width,
            "described": shown.table.shape[1],
            "map": image.shape[1],
        },
        held={
            "names": None if names is None else getattr(names, "name", None),
            "labels": [column.name for column in label_columns],
        },
        is_prepared=model is not None or bool(data.changes or data.preparation.signal or data.preparation.n_circles),
        unroll=data.unroll,
        has_coordinates=data.has_coordinates,
        is_given=data.is_precomputed,
        gaps=diagnosis.gaps,
        charts=drawings,
        settings=settings | _estimates(model),
        method=type(model).__name__ if model is not None else None,
        content=content,
    )
    return Report(text, diagnosis, _still_of(drawn, by_label))


def widget(X: Any, Z: Any = None, **options: Any) -> Any:
    """Make the report on a map, as a notebook widget. It needs the `notebook` extra.

    Parameters
    ----------
    X : fitted Uncrumple, AnnData, or the data
        As in `build`.
    Z : array of shape (n_samples, n_components) or str, default=None
        As in `build`.
    **options
        The other arguments of `build`.

    Returns
    -------
    anywidget.AnyWidget
        As `Report.widget` returns it. Its `report` is the `Report`.

    Examples
    --------
    >>> from uncrumple import Uncrumple, datasets, report
    >>> model = Uncrumple(random_state=0).fit(datasets.circle(200).points)
    >>> report.widget(model).selection
    []
    """
    require("anywidget", extra="notebook", purpose="A widget")  # before the work
    return build(X, Z, **options).widget()


def _labelled(labels: Any, n_rows: int) -> tuple[list[Any], list[Colouring]]:
    """The labels as columns, and as colourings. One that comes as a colouring is no column, and names no place."""
    found = [
        values if isinstance(values, Colouring) else label_column(values, n_rows).rename(str(name))
        for name, values in labels.items()
    ]
    by_label = [own if isinstance(own, Colouring) else colouring(own, n_rows) for own in found]
    return [own for own in found if not isinstance(own, Colouring)], by_label


def _still_of(drawn: _content.Drawn, by_label: list[Colouring]) -> Callable[[], str]:
    groups, n_rows, rows = drawn.diagnosis.groups, len(drawn.image), drawn.rows[:_STILL_POINTS]
    by_group = Colouring(group_labels(groups, n_rows), "group", tuple(group.name for group in groups), "others")
    colours = by_label[0] if by_label else by_group
    return partial(still, drawn.image[rows, :3], replace(colours, values=colours.values[rows]))


def _n_features(data: Data, model: Any) -> int:
    selection = (data.preparation if model is None else model.preparation_).selection
    return len(selection.features) if selection else getattr(model, "n_features_in_", data.shape[1])


def _drawing_order(diagnosis: Diagnosis) -> np.ndarray:
    """Rows at random, so that any first few are a sample and no group hides another. All judged ones are among them."""
    rng = np.random.default_rng(0).spawn(1)[0]
    others = np.setdiff1d(sample_rows(diagnosis.n_rows, MOST_POINTS, rng), diagnosis.rows)
    return np.r_[rng.permutation(diagnosis.rows), rng.permutation(others)][:MOST_POINTS]


def _noisy_and_clean(data: Data, rows: np.ndarray, model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Some judged `rows` before and after denoising, in one view of up to three dimensions."""
    if not data.has_coordinates:
        return (points := data.distances.coordinates(rows)[:, :3]), points
    stages, fitted = data.preparation.stages, () if model is None else model.preparation_.stages
    if not fitted or len(stages) != len(fitted) or stages[0] is not fitted[0] or model.manifold_ is None:
        noisy = data.distances.among(rows).points
        clean = denoised(noisy, 0)
    else:
        noisy = data.take(rows)
        clean = model.manifold_.denoise(noisy)
        if signal := data.preparation.signal:
            removed = signal.removed(data.before(signal).take(rows))
            noisy = noisy + np.pad(removed, [(0, 0), (0, noisy.shape[1] - removed.shape[1])])
    known = data.distances.laid_out
    is_known = known and 3 < noisy.shape[1] == len(known.pca.centre) and known.pca.axes.shape[1] >= 3
    view = replace(known.pca, axes=known.pca.axes[:, :3]).project if known and is_known else view_in_3d(noisy)
    # The page's second axis points up. That is where a scan's z belongs, and the second of the components.
    upright = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    return (view(noisy) @ upright, view(clean) @ upright) if noisy.shape[1] == 3 else (view(noisy), view(clean))


def _scores(diagnosis: Diagnosis) -> Iterator[tuple[str, str, str, str]]:
    """Each score's name, its meaning, and its value for the map and for PCA."""
    kept = f"{diagnosis.neighbors_kept.mean():.0%}", f"{diagnosis.pca_neighbors_kept:.0%}"
    yield "Neighbours kept", f"of the {diagnosis.n_neighbors} nearest, 100% is best", *kept
    for key, (name, meaning) in _SCORES.items():
        yield name, meaning, f"{diagnosis.scores[key]:#.3g}", f"{diagnosis.pca_scores[key]:#.3g}"


def _estimates(model: Any) -> dict[str, str]:
    found = {
        name: getattr(model, name) for name in ("noise_", "intrinsic_dim_") if getattr(model, name, None) is not None
    }
    return {name: f"{value:.3g}" for name, value in found.items()}


def _templates() -> jinja2.Environment:
    folder = Path(__file__).parent / "assets"
    return jinja2.Environment(loader=jinja2.FileSystemLoader(folder), autoescape=True, undefined=jinja2.StrictUndefined)
