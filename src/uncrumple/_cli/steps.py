"""The steps that commands share: reading, building an estimator, placing rows."""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import uncrumple
from uncrumple import _limits as limits
from uncrumple._arrays.sources import NamedRows, StoredRows
from uncrumple._cli import records
from uncrumple._cli.distances import linked_rows, read_distances
from uncrumple._cli.known import Flags, Known, RoleColumns
from uncrumple._cli.notes import is_quiet, keep_input, note, note_written, say
from uncrumple._data.angles import likely_angles
from uncrumple._data.data import Data
from uncrumple._data.matching import columns_of
from uncrumple._data.names import Lookup, counted, listing
from uncrumple._data.options import DataOptions
from uncrumple._data.preparation import Preparation
from uncrumple._data.preprocessing import ORDER, checked_steps
from uncrumple._estimators.options import check_options
from uncrumple._io.advice import scaling_advice, summary
from uncrumple._io.cells.annotated import has_genes
from uncrumple._io.chunks import each_chunk, gathered
from uncrumple._io.content import format_of, is_packed
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable, usable_rows
from uncrumple._io.reading import read
from uncrumple._io.several import read_files
from uncrumple._io.writing import STANDARD_OUTPUT, write_map
from uncrumple._neighbors.metrics import empty_rows
from uncrumple._progress import progress

_READING_FLAGS = [field.name for field in fields(Request)]


def note_fit(model: Any, dataset: Dataset) -> None:
    records.note_roles(dataset, model.preparation_)
    note(getattr(model, "denoising_summary_", None), getattr(model, "map_summary_", None))
    fitted = model.preparation_.fitted_attributes()
    if width := fitted["time_width_"]:
        note(f"Smoothed through time, with a width of {width:.3g} rows.")
    note(fitted["batches_summary_"], str(getattr(model, "alignment_", None) or ""))


def advise(dataset: Dataset, settings: Flags) -> None:
    """Suggest the flags that the columns seem to call for."""
    if dataset.described or settings.get("metric", "euclidean") not in ("euclidean", "cosine", "manhattan"):
        return
    if settings.get("noise_model") != "counts":
        note(scaling_advice(dataset, settings.get("preprocess") or ()))
    if settings.get("periodic") is None:
        note(angles_advice(dataset))


def angles_advice(dataset: Dataset) -> str | None:
    width = dataset.points.shape[1]
    found = likely_angles(dataset.points[: max(limits.PART_CELLS // width, 1)])
    if not found:
        return None
    periods = {dataset.feature_name(at): "360" if period == 360 else "2pi" for at, period in found.items()}
    is_uniform = len(found) == width and len(set(found.values())) == 1
    value = max(periods.values()) if is_uniform else ",".join(map("=".join, periods.items()))
    return (
        f"{counted(len(found), 'column')} may hold angles: {listing(periods)}. "
        f"If so, add --periodic {shlex.quote(value)}, or both ends of the range will be drawn far apart."
    )


def default_output(source: Path, ending: str) -> Path:
    """A name in the current folder, or standard output for standard input."""
    if source == STANDARD_OUTPUT:
        return source
    whole = source.resolve()
    return Path(f"{(whole.with_suffix('') if is_packed(whole) else whole).stem}-{ending}")


def read_input(path: Path, flags: Flags) -> Dataset:
    """Read a file's numbers as the flags say, taking those flags out, and tell the user what was read."""
    return _told(read(path, _request(flags)))


def read_to_compare(
    paths: Sequence[Path], flags: Flags, options: Flags, columns: RoleColumns, sheet: Path | None = None, **more: Any
) -> Dataset:
    """The same for rows that the estimator's `options` compare. Those are set to read them as the file was read."""
    request = _request(flags, labels=tuple(columns.names), **more)
    wanted = records.wanted(DataOptions.of(options), names_metric="metric" in options)
    if options.get("metric") == "precomputed":
        if len(paths) > 1 or sheet:
            raise ValueError(
                "--metric precomputed takes one file, with the distances among all rows, and no --samples."
            )
        return _told(read_distances(paths[0], request))
    dataset = read_files(paths, replace(request, words=None if wanted is False else ()), sheet)
    table = records.with_feature_words(dataset, wanted, is_listed=bool(request.columns))
    if table is None:
        if wanted is None and (words := records.categories(dataset)):
            dataset.notes.append(f"The words in {listing(words)} are labels. --records makes features of them.")
        return _told(replace(dataset, words=None))
    for name in set(table.words or ()) & set(table.lacking):
        raise ValueError(f"{table.lacking[name]} has no column {name!r}, which is a feature. --exclude leaves it out.")
    table.notes.append("Each column has a fair weight, whatever its unit. --no-records takes the numbers as they are.")
    options.pop("preprocess", None)  # Records take over the scaling and the gaps.
    if options.get("periodic") is None and table.points.shape[1]:
        table.notes.extend(filter(None, [angles_advice(table)]))
    return _told(records.as_records(table, records.frame_of(table, request.na_values)))


def for_dataset(options: Flags, dataset: Dataset) -> Flags:
    """`options` for the rows of a `dataset`, as `as_input` hands them over."""
    periodic = by_position(options.get("periodic"), dataset)
    if dataset.records is None:
        return options if periodic is None else options | {"periodic": periodic}
    if isinstance(periodic, dict):
        periodic = {dataset.records.columns[at]: period for at, period in periodic.items()}
    return options | {"records": True} | ({} if periodic is None else {"periodic": periodic})


def as_input(points: Any, names: Sequence[str] | None, client: Any = None) -> Any:
    """Usable rows as the library takes them. With a `client`, its workers read the file themselves."""
    if isinstance(points, pd.DataFrame):
        return points
    return NamedRows(
        replace(points, is_lazy=True) if client and isinstance(points, StoredRows) else points, names or None
    )


def _request(flags: Flags, **more: Any) -> Request:
    return Request(**more | {name: flags.pop(name) for name in _READING_FLAGS if name in flags})


def _told(dataset: Dataset) -> Dataset:
    keep_input(dataset)
    note(*summary(dataset))
    return dataset


def apply_missing(
    dataset: Dataset, policy: str, options: Flags, client: Any = None, *, remedy: str | None = None
) -> Usable:
    """The rows that have enough to be compared, under the estimator's `options`."""
    if dataset.records is not None:
        return records.usable(dataset.records)
    if dataset.described:  # The model checks distances.
        return Usable(dataset.points)
    compared = DataOptions.of(options)
    is_imputed = policy == "error" and "impute" in compared.preprocess
    usable = usable_rows(dataset, "impute" if is_imputed else policy, client, remedy=remedy)
    note(usable.note)
    if compared.may_leave_rows_empty:
        is_empty = np.concatenate([*each_chunk(usable.points, partial(empty_rows, metric=compared.metric), client)])
        if is_empty.all():
            raise ValueError(f"The metric {compared.metric!r} finds nothing to compare in any row.")
        return records.without_rows(usable, is_empty)
    return usable


def take_preprocess(flags: Flags, missing: str) -> list[str]:
    wanted = {"impute": missing == "impute"} | {step: flags.pop(step) for step in ORDER[1:]}
    wanted["arcsinh"] |= flags["cofactor"] is not None
    return [step for step in ORDER if wanted[step]]


def read_for_fitting(
    paths: Sequence[Path], flags: Flags, missing: str, columns: RoleColumns, sheet: Path | None = None
) -> tuple[Dataset, Flags]:
    """The files, and the estimator's options."""
    reading = {name: flags.pop(name) for name in _READING_FLAGS if name in flags}
    settings = _settings(flags, missing)
    columns.check_supervision(settings.get("supervision"))
    needs_counts = DataOptions.of(settings).needs_counts
    return read_to_compare(paths, reading, settings, columns, sheet, prefer_genes=needs_counts), settings


def _settings(flags: Flags, missing: str) -> Flags:
    """The estimator's options: those of --settings, then the flags that were given."""
    options: Flags = {"random_state": 0}
    if path := flags.pop("settings"):
        try:
            saved = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not JSON: {error}") from error
        if not isinstance(saved, dict):
            raise ValueError(f'{path} must hold one JSON object, such as {{"locality": 0.7}}.')
        options |= saved
        for model in (uncrumple.Uncrumple(), uncrumple.MRTG()):
            if set(saved) <= set(model.get_params()):
                check_options(model.set_params(**saved))
                break
        else:
            raise ValueError(f"{path} has options that no method takes together: {listing(saved)}.")
    wanted = [*checked_steps(options.get("preprocess")), *take_preprocess(flags, missing)]
    if wanted:
        options["preprocess"] = [step for step in ORDER if step in wanted]
    return options | {name: value for name, value in flags.items() if value is not None}


def by_position(periodic: Any, dataset: Dataset) -> Any:
    """--periodic for an estimator that is given bare arrays: its columns as positions among the features."""
    if not isinstance(periodic, dict):
        return periodic
    features = Lookup([dataset.feature_name(at) for at in range(dataset.points.shape[1])])

    def position(name: str) -> int:
        if features.get(name) is not None or dataset.positions is None:
            return features.find(name)
        if name.isdigit() and int(name) in dataset.positions:  # as for --color, it counts the file's columns
            return dataset.positions.index(int(name))
        raise ValueError(f"--periodic names {name!r}, which is not among the features: {listing(features.names, 12)}.")

    return {position(str(name)): period for name, period in periodic.items()}


def build_estimator(method: str, options: Flags, dataset: Dataset, columns: RoleColumns) -> Any:
    estimator = uncrumple.MRTG() if method == "mrtg" else uncrumple.Uncrumple()
    foreign = [name for name in options if name not in estimator.get_params()]
    if method == "mrtg" and columns.batch is not None:
        foreign.append("batch")
    if foreign:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in foreign)
        advice = (
            " (set by --standardize, --log-normalize, --arcsinh and --missing impute)"
            if "preprocess" in foreign
            else ""
        )
        raise ValueError(f"The method {method} has no option {flags}{advice}.")
    return estimator.set_params(**for_dataset(options, dataset) | {"verbose": not is_quiet()})


def load_model(path: Path) -> Any:
    from uncrumple._estimators import base

    model = base.load_model(path)
    if isinstance(model, uncrumple.ManifoldDenoiser):
        raise ValueError(f"{path} holds a denoiser, which makes no map.")
    return model


def read_for_model(
    path: Path, flags: Flags, model: Any, columns: RoleColumns, client: Any = None, **more: Any
) -> tuple[Dataset, Usable]:
    """Read the model's columns, and treat missing values as the model does."""
    _check_columns(columns, model.preparation_)
    steps, preparation = checked_steps(getattr(model, "preprocess", None)), model.preparation_
    missing = flags.pop("missing")
    if missing == "impute" and "impute" not in steps and not preparation.records:
        raise ValueError("The model was fitted without --missing impute, so it cannot impute. Use --missing drop.")
    request = _request(flags, labels=tuple(columns.names), model_columns=columns_of(model), fitted_model=model, **more)
    if preparation.records and columns_of(model):
        dataset = _told(with_exclusions(records.read_for_encoding(path, request, preparation.selection), model))
        records.note_roles(dataset, preparation)
        return dataset, records.usable(dataset.records, preparation.records.usual_count)
    is_precomputed = preparation.is_precomputed
    dataset = read_distances(path, request) if is_precomputed else read_files([path], request)
    dataset = _told(with_exclusions(dataset, model))
    if dataset.points.shape[1] != (width := len(columns_of(model)) or model.n_features_in_):
        raise ValueError(
            f"The model takes {width:,} columns and {path} has {dataset.points.shape[1]:,}. "
            "Choose them with --columns, --exclude or --color."
        )
    if bool(dataset.names) != bool(columns_of(model)):
        note(f"The {'model' if dataset.names else 'file'} has no column names, so columns are matched by position.")
    if is_precomputed:
        return dataset, linked_rows(dataset)
    return dataset, apply_missing(dataset, missing, model.get_params(), client, remedy="Add --missing drop.")


def with_exclusions(dataset: Dataset, model: Any) -> Dataset:
    """What --exclude kept out of a model's first page stays out of every later one."""
    remembered = model.provenance_.excluded
    return replace(
        dataset, excluded=(*dataset.excluded, *remembered, *Lookup(list(dataset.carried)).present(remembered))
    )


def _check_columns(columns: RoleColumns, preparation: Preparation) -> None:
    if preparation.has_batches and columns.batch is None:
        raise ValueError("The model was fitted with --batch, so it needs each row's batch. Add --batch COLUMN.")
    if columns.batch is not None and not preparation.has_batches:
        raise ValueError("The model was fitted without --batch, so it cannot align batches.")
    if columns.sequence is not None and not preparation.is_sequential:
        raise ValueError("The model was fitted without --sequential, so it has no use for --sequence.")
    if columns.sequence is None and (count := preparation.n_sequences or 0) > 1:
        note(f"The model was fitted to {count:,} sequences. Without --sequence, these rows are taken as one.")


def placed(model: Any, usable: Usable, known: Known, client: Any) -> np.ndarray:
    if not (model.preparation_.is_sequential or model.preparation_.has_batches):  # each row is placed alone
        chunks = with_progress(partial(_placed_chunk, model), usable.points, client, doing="Placing")
        return gathered(chunks, usable.points.shape[0])
    say("Placing ...")  # The model streams the rows itself, and carries what is needed over the chunks' borders.
    data = Data.of(as_input(usable.points, columns_of(model), client), model=model, **known.arguments())
    note(data.batch_moves)
    return np.asarray(model.transform(data))


def _placed_chunk(model: Any, points: Any) -> np.ndarray:
    return model.transform(as_input(points, columns_of(model)))


def with_progress(
    function: Callable[[Any], np.ndarray], points: Any, client: Any, *, doing: str
) -> Iterator[np.ndarray]:
    """`function` of each chunk of rows, in order."""
    with progress(doing, points.shape[0], unit="rows", shown=not is_quiet()) as advance:
        for values in each_chunk(points, function, client):
            advance(len(values))
            yield values


def save_map(
    path: Path,
    sources: Sequence[Path],
    dataset: Dataset,
    usable: Usable,
    embedding: np.ndarray,
    added: pd.DataFrame | None = None,
) -> None:
    """`added` is a data frame of more columns, whose index is the input's row numbers."""
    added = None if added is None else added.reindex(range(dataset.points.shape[0]))
    sources = sources if len(sources) == 1 or (format_of(path) == ".h5ad" and all(map(has_genes, sources))) else ()
    write_map(path, usable.lined_up(embedding), carried_columns(dataset), *sources, added=added)
    note_written(path)


def carried_columns(dataset: Dataset) -> pd.DataFrame:
    return dataset.carried.drop(columns=[name for name in dataset.words or () if name not in dataset.labels])


def save_model(model: Any, path: Path, map_path: Path | None, dataset: Dataset, exclude: Sequence[str]) -> None:
    """The model remembers where its map is, so that `update` finds the rows' names, which the model does not hold.

    It also remembers the columns that `exclude` matched, and its patterns, which may match others in a later file.
    """
    map_file = None
    if map_path and map_path != STANDARD_OUTPUT and format_of(map_path) != ".npy":
        with suppress(ValueError):  # no relative path leads to another drive
            map_file = Path(os.path.relpath(map_path.resolve(), path.resolve().parent)).as_posix()
    patterns = [name for name in Lookup(dataset.excluded).split(exclude) if "*" in name]
    excluded = tuple(dict.fromkeys([*dataset.excluded, *patterns]))
    model.provenance_ = replace(model.provenance_, map_file=map_file, excluded=excluded)
    model.save(path)
    note_written(path)
