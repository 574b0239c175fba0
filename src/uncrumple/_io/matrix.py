"""Applying a request to a matrix of numbers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._arrays.sources import dense_if_loadable, in_memory, keep_columns
from uncrumple._data.matching import matched_to_model
from uncrumple._data.names import Lookup, listing, made_unique
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.numerals import mostly_numeric
from uncrumple._limits import check_size


def from_matrix(whole: Dataset, request: Request, annotations: pd.DataFrame | None = None) -> Dataset:
    """Apply a request to a matrix of numbers. Of the matrix's columns that it leaves out, only labels are carried.

    `annotations` describe the rows after any transposing.
    """
    whole = _turned(whole) if request.transpose else whole
    width = whole.points.shape[1]
    if not all(whole.points.shape):
        raise ValueError(f"It holds no data: the shape is {whole.points.shape}.")
    check_size(*whole.points.shape, are_distances=request.distances)
    carried = (whole.carried if annotations is None else annotations).copy(deep=False)
    own = Lookup([whole.feature_name(at) for at in range(width)])
    beside = Lookup(list(carried))
    label_names = []
    labels = []
    for label in request.labels:
        if (at := beside.get(label)) is not None:
            label_names.append(beside.names[at])
            continue
        labels.append(own.find(label, others=beside.names))
        label_names.append(own.names[labels[-1]])
        carried[label_names[-1]] = dense_if_loadable(in_memory(keep_columns(whole.points, labels[-1:])))[:, 0]

    both = Lookup([*own.names, *beside.names])
    listed = both.split(request.exclude)  # A position counts the matrix's columns alone.
    excluded = both.matching(own.names[own.find(name)] if name.lstrip("-").isdigit() else name for name in listed)
    request = replace(request, exclude=tuple(set(excluded).intersection(own.names)))
    chosen = replace(whole, carried=carried, labels=label_names, excluded=excluded)
    if whole.names and request.fitted_model is not None and None in own.get_for_model(request.model_columns):
        points, note = matched_to_model(whole.points, whole.names, request.fitted_model)
        notes = [*whole.notes, *filter(None, [note])]
        return replace(chosen, points=points, names=list(request.model_columns), notes=notes, rewrite=None)

    features = listed_features(own, request, labels, named=bool(whole.names))
    if features is None:
        features = sorted(set(range(width)) - left_out(own, request, labels))
    if not features:
        raise ValueError("No column is left to embed.")
    if features == list(range(width)):
        return chosen
    chosen.points = keep_columns(whole.points, features)
    chosen.positions = features
    chosen.names = [own.names[at] for at in features] if whole.names else None
    if rewrite := whole.rewrite:

        def rewrite_chosen(path: Path, points: np.ndarray) -> None:
            matrix = dense_if_loadable(in_memory(whole.points))
            matrix = matrix.astype(np.result_type(matrix, points))
            matrix[:, features] = points
            rewrite(path, matrix)

        chosen.rewrite = rewrite_chosen
    return chosen


def listed_features(lookup: Lookup, request: Request, labels: list[int], *, named: bool) -> list[int] | None:
    """The features, where the user or a saved model lists them."""
    if request.model_columns and named:
        return lookup.find_for_model(request.model_columns)
    if request.columns:
        unwanted = {*labels, *lookup.find_all(request.exclude)}
        return [at for at in lookup.find_all(request.columns) if at not in unwanted]
    if request.preferred:
        return [at for at, name in enumerate(lookup.names) if request.preferred.fullmatch(name)] or None
    return None


def left_out(lookup: Lookup, request: Request, labels: list[int]) -> set[int]:
    known = (at for at in map(lookup.get, request.known_labels) if at is not None)
    return {*labels, *lookup.find_all(request.exclude), *known}


def _turned(dataset: Dataset) -> Dataset:
    """Rows become columns, named by a carried column; the header becomes the row names."""
    naming = _naming_column(dataset.carried.drop(columns=list(dataset.excluded)))
    turned = Dataset(
        points=in_memory(dataset.points).T,
        names=None if naming is None else made_unique(dataset.carried[naming]),
        carried=pd.DataFrame({"name": dataset.names} if dataset.names else {}),
        notes=dataset.notes,
    )
    if dropped := [name for name in dataset.carried if name != naming]:
        turned.notes.append(f"Left out before transposing: {listing(dropped)}.")
    if rewrite := dataset.rewrite:
        turned.rewrite = lambda path, points: rewrite(path, points.T)
    return turned


def _naming_column(carried: pd.DataFrame) -> str | None:
    """The first column of text that tells most rows apart, or else the first of identifiers."""
    distinct = [name for name, column in carried.items() if column.nunique() > len(column) / 2]
    text = [name for name in carried if not mostly_numeric(carried[name])]
    ranked = [*(name for name in text if name in distinct), *(name for name in distinct if name != "index"), *text]
    return ranked[0] if ranked else None
