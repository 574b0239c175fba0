"""The rows of a fitted map as its model holds them, for a report on rows whose file is not at hand."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from uncrumple import _limits as limits
from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import StoredRows, mapped
from uncrumple._data.data import Data
from uncrumple._data.matching import columns_of
from uncrumple._data.names import counted
from uncrumple._data.preparation import Preparation
from uncrumple._layout.placement import NeighborMap
from uncrumple._neighbors.index import ExactIndex

_MOST_COLUMNS = 500
_SEEN_ROWS = 1000  # by which those are chosen
_SAME_PLACE = 1e-6  # of the map's width, which is the precision of float32


class Held(NamedTuple):
    """A row for each of the model's `embedding_`."""

    data: Data  # to judge the map by
    table: Any  # in the user's own columns and units
    names: list[str] | None
    judged: str  # a note on `data`
    described: str  # and one on `table`

    @classmethod
    def of(cls, model: Any) -> "Held":
        check_is_fitted(model)
        fitted, preparation = getattr(model, "map_", None), model.preparation_
        if not isinstance(fitted, NeighborMap) or preparation.is_precomputed:
            raise ValueError("This model does not hold its rows. Give them as X, and the model as model.")
        sources, is_held = _held_for_each_row(fitted, np.asarray(model.embedding_, np.float64))
        points, selection = fitted.held_rows()[sources], preparation.selection
        names = selection.labels if selection else list(columns_of(model)) or None
        judged = "The map is judged against the rows as the model holds them."
        if count := int(np.sum(~is_held)):
            judged += f" It only placed {counted(count, 'row')}, each of which counts as the row that is drawn nearest."
        if fitted.coordinates is None:
            data = Data.of(points, feature_names=names, metric=model.metric, records=False)
            return cls(data, points, names, judged, "The columns' values are those after any preprocessing.")

        pca = fitted.coordinates.pca
        is_whole = pca.axes.shape[0] == pca.axes.shape[1] and not preparation.signal
        rows = pca.restore(points) if is_whole else pca.scale * points
        has_own_columns = is_whole and (names is None or len(names) == rows.shape[1])
        headings = names if has_own_columns else [f"component {at + 1}" for at in range(rows.shape[1])]
        data = Data.of(rows, feature_names=headings, records=False, unroll=model.unroll)
        table, columns = _rebuilt(np.where(is_held[:, None], points, np.nan), pca, preparation)
        if selection:
            frame = pd.DataFrame(selection.decode(np.nan_to_num(table[:]))).iloc[:, selection.features]
            table, names = frame.where(pd.Series(is_held), axis=0), [selection.names[at] for at in selection.features]
        else:
            names = [names[at] if names else f"column {at}" for at in columns]
        described = "The columns' values are rebuilt from the model"
        if preparation.records:
            described += ", with gaps filled and extremes drawn in"
        if not is_whole:
            described += ", and are smoother than the real ones"
        if not selection and len(columns) < model.n_features_in_:
            described += f". Only the {len(columns)} that vary most are used"
        return cls(data, table, names, judged, described + "." + " Rows that it only placed have none." * bool(count))


def _held_for_each_row(fitted: NeighborMap, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among those that are held, and whether that is the row or its copy, and not a stand-in."""
    sources = np.full(len(embedding), -1)
    sources[fitted.rows] = np.arange(len(fitted.rows))
    if len(others := np.flatnonzero(sources < 0)):
        sources[others] = ExactIndex(embedding[fitted.rows]).nearest(embedding[others], 1)[:, 0]
    offsets = np.abs(embedding - embedding[fitted.rows[sources]]).max(axis=1)
    return sources, offsets <= _SAME_PLACE * np.ptp(embedding)


def _rebuilt(points: np.ndarray, pca: PrincipalComponents, preparation: Preparation) -> tuple[Any, np.ndarray]:
    """The rows in their first units, which may be worked out as they are read, and the columns that are kept.

    With its noise gone, the faintest column would part two groups as cleanly as a marker does. So those are left out.
    """
    some = _restored(pca, preparation, slice(None), np.nan_to_num(points[sample_rows(len(points), _SEEN_ROWS)]))
    spreads = (np.log1p(some.clip(0)) if preparation.counts else some).std(axis=0)
    columns = np.sort(np.argsort(-spreads, kind="stable")[: None if preparation.selection else _MOST_COLUMNS])
    shape, nbytes = (len(points), len(columns)), 8 * len(points) * some.shape[1]
    stored = StoredRows.regular(lambda start, stop: points[start:stop], shape, np.float64, nbytes)
    table = mapped(stored, partial(_restored, pca, preparation, columns))
    return table[:] if shape[0] * shape[1] <= limits.HELD_CELLS else table, columns


def _restored(pca: PrincipalComponents, preparation: Preparation, columns: Any, points: np.ndarray) -> np.ndarray:
    rows = preparation.undo(pca.restore(np.nan_to_num(points)))[:, columns]
    return np.where(np.isnan(points[:, :1]), np.nan, rows)
