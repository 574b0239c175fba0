"""A search for the settings that map held-out rows best."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, ShuffleSplit, check_cv
from sklearn.utils import _safe_indexing

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import as_source, in_memory
from uncrumple._data.annotated import unpacked
from uncrumple._data.columns import take_table
from uncrumple._data.data import Data
from uncrumple._data.distances import Distances
from uncrumple._data.grouping import Grouping
from uncrumple._data.options import DataOptions
from uncrumple._data.tables import as_pandas, is_frame, is_numeric_table
from uncrumple._estimators.mrtg import MRTG
from uncrumple._estimators.uncrumple import Uncrumple
from uncrumple._extras import require
from uncrumple._neighbors.precomputed import check_square
from uncrumple.metrics import map_quality

_HASHED_ROWS = 1000
_RANDOM_TRIALS = 6  # before the sampler starts to follow the scores
_JOURNAL_START = b'{"op_code"'

# The decoder's weight is left alone: the objective does not see the decoder, and would trade it away.
_RANGES: dict[type, dict[str, Any]] = {
    Uncrumple: {
        "locality": (0.0, 1.0),
        "n_neighbors": (5, 100),
        "topology_weight": (0.1, 10.0),
        "geometry_weight": (0.1, 10.0),
    },
    MRTG: {
        "topology_weight": (0.01, 100.0),
        "geometry_weight": (0.01, 100.0),
        "learning_rate": (3e-4, 3e-2),
        "radii": [(0.05, 1.0), (0.005, 0.2), (0.05, 1.0)],
    },
}

_HELD_OUT_SHARE = 0.25
_SCORED_ROWS = 5000
_UNROLLED_ROWS = 20_000
_LEAST_ROWS = 3  # that a map can be scored on
_STRETCHES = 4  # a sample of rows in time order is this many unbroken runs


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to tune on, and what else is known about them."""

    X: Any
    y: Any
    grouping: Grouping

    def arguments(self, rows: np.ndarray) -> dict[str, Any]:
        """`batch` and `sequence` for the rising `rows`. A gap in time starts a new sequence."""
        known = {} if self.grouping.batches is None else {"batch": self.grouping.batches[rows]}
        if self.grouping.timeline:
            known["sequence"] = self.grouping.timeline.runs(rows)
        return known

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without those that a split has left alone in their batch or their run of time."""
        for codes in self.arguments(rows).values():
            accompanied = np.bincount(codes)[codes] > 1
            if not accompanied.all():
                return self.usable(rows[accompanied])
        return rows

    def sample(self, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        timeline = self.grouping.subset(rows).timeline
        some = (
            timeline.stretches(_STRETCHES, count // _STRETCHES)[0] if timeline else sample_rows(len(rows), count, seed)
        )
        return self.usable(rows[some])


@dataclass
class Fold:
    data: Rows
    train: np.ndarray
    test: np.ndarray
    target: Distances | None = None  # among the held-out rows, which no searched option changes

    def score(self, model: Any) -> float:
        if getattr(model, "metric", None) == "precomputed":
            return self._score_of_given(model)
        y = None if self.data.y is None else _safe_indexing(self.data.y, self.train)
        model.fit(take_table(self.data.X, self.train), y, **self.data.arguments(self.train))
        if self.target is None:
            self.target = self._target(model)
        embedding = np.asarray(model.transform(take_table(self.data.X, self.test), **self.data.arguments(self.test)))
        return map_quality(self.target, embedding) if np.isfinite(embedding).all() else -1.0

    def _score_of_given(self, model: Any) -> float:
        """Held-out rows are placed by their distances to the others. In a graph, those that have an edge to any."""
        matrix = in_memory(as_source(self.data.X))
        check_square(matrix)
        unseen = matrix[self.test][:, self.train]
        is_placed = np.diff(unseen.indptr) > 0 if sparse.issparse(unseen) else np.ones(len(self.test), bool)
        if self.target is None:
            self.target = Data.of(matrix, metric="precomputed").distances.among(self.test[is_placed])
        return map_quality(self.target, model.fit(matrix[self.train][:, self.train]).transform(unseen[is_placed]))

    def _target(self, model: Any) -> Distances:
        rows = self.test
        if getattr(model, "unroll", False):  # the held-out rows alone may be too sparse to follow the manifold
            rows = np.union1d(self.test, self.data.sample(self.train, _UNROLLED_ROWS, 0))
        seen = Data.of(take_table(self.data.X, rows), model=model, **self.data.arguments(rows))
        return seen.mapped_distances.among(np.searchsorted(rows, self.test))


def tune(
    estimator: Uncrumple | MRTG,
    X: Any,
    y: Any = None,
    *,
    batch: Any = None,
    sequence: Any = None,
    cv: Any = None,
    groups: Any = None,
    time_budget: float | None = 300.0,
    n_trials: int | None = None,
    storage: str | os.PathLike[str] | None = None,
    random_state: int | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Search for the settings that give held-out rows the highest `uncrumple.metrics.map_quality`.

    The estimator's own settings and the defaults are always scored, and the result is never below either.

    Parameters
    ----------
    estimator : Uncrumple or MRTG
        It is not changed. Its options that are not searched, such as `unroll`, hold in every trial.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_targets), default=None
        Labels, for an estimator with `supervision`. Those of held-out rows are not used.
    batch, sequence : array of shape (n_samples,), default=None
        As in `Uncrumple.fit`.
    cv : int, scikit-learn splitter or iterable of (train, test) row numbers, default=None
        As in scikit-learn. By default a random quarter of the rows, or of the groups, is held out;
        with ``sequential=True`` and no `groups`, the last quarter.
    groups : array of shape (n_samples,), default=None
        Rows of one group are held out together.
    time_budget : float or None, default=300
        Seconds. No trial starts that would be expected to end later.
    n_trials : int, default=None
        The most trials that this call searches, beside the defaults.
    storage : path, default=None
        An Optuna journal file. Calls with the same estimator, data and folds share its trials, in turn or at once.
    random_state : int, default=None
        Makes the search repeat. The split, and the fits of an estimator without a seed, use it too, or else 0.
    verbose : bool, default=False
        Print each trial on standard error.

    Returns
    -------
    dict
        The best values of the searched options, ready for `set_params` and for JSON.

    Examples
    --------
    >>> from uncrumple import Uncrumple, datasets, tune
    >>> best = tune(Uncrumple(), datasets.circle(100).points, n_trials=1)
    >>> sorted(best)
    ['geometry_weight', 'locality', 'n_neighbors', 'topology_weight']
    """
    started = time.monotonic()
    ranges = _ranges(estimator)
    _check_budget(time_budget, n_trials)
    data = _checked_data(estimator, X, y, batch, sequence)
    seed = random_state or 0
    base = clone(estimator).set_params(verbose=False)
    if not isinstance(base.random_state, Integral):
        base.set_params(random_state=seed)
    folds = list(make_folds(data, cv, groups, seed))
    optuna = require("optuna", extra="tune", purpose="Tuning")

    with _quiet(optuna):
        journal = _journal(optuna, storage)
        name = _study_name(base, data, folds)
        study = optuna.create_study(storage=journal, study_name=name, direction="maximize", load_if_exists=True)

        def scored() -> list[Any]:
            return study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])

        def run(trial: Any, settings: dict[str, Any]) -> None:
            trial.set_user_attr("settings", settings)
            score = float(np.mean([fold.score(clone(base).set_params(**settings)) for fold in folds]))
            study.tell(trial, score)
            if verbose:
                print(f"Trial {trial.number}: {score:.4f} (best {study.best_value:.4f}) {settings}", file=sys.stderr)

        def has_time() -> bool:
            usual = np.median([trial.duration.total_seconds() for trial in scored()])
            return time_budget is None or time.monotonic() - started + usual <= time_budget

        for model in (base, type(base)()):
            settings = {name: np.asarray(getattr(model, name)).tolist() for name in ranges}
            if all(trial.user_attrs["settings"] != settings for trial in scored()):
                run(study.ask(), settings)
        for _ in range(sys.maxsize if n_trials is None else n_trials):
            if not has_time():
                break
            trial = study.ask()
            # Seeded by the trial's number, so that a resumed or a parallel search does not repeat its proposals.
            own_seed = None if random_state is None else (random_state + 7919 * trial.number) % 2**32
            study.sampler = optuna.samplers.TPESampler(seed=own_seed, n_startup_trials=_RANDOM_TRIALS)
            run(trial, {name: _suggested(trial, name, bounds) for name, bounds in ranges.items()})
        return dict(study.best_trial.user_attrs["settings"])


def _checked_data(estimator: Any, X: Any, y: Any, batch: Any, sequence: Any) -> Rows:
    options = DataOptions.of(estimator.get_params())
    X = unpacked(X, options)
    X = as_pandas(X) if is_frame(X) else as_source(X, are_distances=options.metric == "precomputed")
    if isinstance(estimator, MRTG) and (batch is not None or sequence is not None):
        raise ValueError("MRTG takes no batch and no sequence. Use Uncrumple, or pass them as groups.")
    if not getattr(estimator, "supervision", 0):
        y = None
    if y is not None and len(y) != X.shape[0]:
        raise ValueError(f"y has {len(y):,} values for {X.shape[0]:,} rows.")
    sequential = getattr(estimator, "sequential", False)
    grouping = Grouping.of(X.shape[0], sequential=sequential, sequence=sequence, batch=batch)
    grouping.refuse_single_rows()
    return Rows(X, y, grouping)


def _ranges(estimator: Any) -> dict[str, Any]:
    """The options to search. A part that the caller has turned off stays off."""
    for kind, ranges in _RANGES.items():
        if isinstance(estimator, kind):
            off = {name for name in ranges if name.endswith("_weight") and getattr(estimator, name) == 0}
            off |= set() if getattr(estimator, "reconstruct_manifold", True) else {"radii"}
            return {name: bounds for name, bounds in ranges.items() if name not in off}
    raise TypeError(f"tune takes an Uncrumple or an MRTG estimator, not {estimator!r}.")


def _suggested(trial: Any, name: str, bounds: Any) -> Any:
    if isinstance(bounds, list):
        return [_suggested(trial, f"{name}_{place}", pair) for place, pair in enumerate(bounds)]
    if isinstance(bounds[0], int):
        return trial.suggest_int(name, *bounds, log=True)
    return float(f"{trial.suggest_float(name, *bounds, log=bounds[0] > 0):.3g}")


def _check_budget(time_budget: float | None, n_trials: int | None) -> None:
    if time_budget is None and n_trials is None:
        raise ValueError("Give time_budget or n_trials, or the search would never end.")
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget must be a positive number of seconds, not {time_budget!r}.")
    if n_trials is not None and not (isinstance(n_trials, Integral) and n_trials >= 0):
        raise ValueError(f"n_trials must be a whole number that is not negative, not {n_trials!r}.")


def _study_name(base: Any, data: Rows, folds: list[Fold]) -> str:
    """Trials are comparable only for one estimator, data set and split, so each of those has a study of its own."""
    options = {name: value for name, value in base.get_params().items() if name not in ("device", "n_jobs")}
    if callable(metric := options.get("metric")):  # its repr holds an address, which differs in each run
        options["metric"] = getattr(metric, "__qualname__", type(metric).__qualname__)
    rows = sample_rows(data.X.shape[0], _HASHED_ROWS, 0)
    some = take_table(data.X, rows)
    if not is_numeric_table(some):
        some = pd.util.hash_pandas_object(as_pandas(some), index=False)
    values = some.tocsr().data if hasattr(some, "tocsr") else np.ascontiguousarray(some, dtype=np.float64)
    labels = None if data.y is None else repr(np.asarray(data.y)[rows].tolist())
    known = data.arguments(np.arange(data.X.shape[0]))
    parts = (
        repr(options),
        repr(tuple(data.X.shape)),
        values,
        labels,
        known,
        [(fold.train, fold.test) for fold in folds],
    )
    return f"{type(base).__name__}-{joblib.hash(parts)}"


def _journal(optuna: Any, storage: str | os.PathLike[str] | None) -> Any:
    if storage is None:
        return None
    with Path(storage).open("ab+") as file:
        file.seek(0)
        if not _JOURNAL_START.startswith(file.read(len(_JOURNAL_START))):
            raise ValueError(f"{storage} is not an Optuna journal. Give a new path, or one from an earlier search.")
    files = optuna.storages.journal
    path = os.fspath(storage)
    return optuna.storages.JournalStorage(files.JournalFileBackend(path, files.JournalFileOpenLock(path)))


@contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(before, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def make_folds(data: Rows, cv: Any, groups: Any, seed: int) -> Iterator[Fold]:
    everyone = np.arange(data.X.shape[0])
    for parts in _splits(data, cv, groups, seed):
        train, test = (np.unique(everyone[part]) for part in parts)
        if data.grouping.timeline and 2 * len(data.usable(test)) < len(test):
            raise ValueError("With sequential=True, cv must hold out runs of rows, as cv=5 or TimeSeriesSplit does.")
        test = data.sample(test, _SCORED_ROWS, seed)
        if len(test) < _LEAST_ROWS:
            raise ValueError(
                f"A fold holds out {len(test)} rows, and at least {_LEAST_ROWS} are needed to score a map."
            )
        yield Fold(data, data.usable(train), test)


def _splits(data: Rows, cv: Any, groups: Any, seed: int) -> Any:
    timeline = data.grouping.timeline
    if cv is None and groups is None and timeline:
        late = timeline.positions >= (1 - _HELD_OUT_SHARE) * len(timeline.order)
        return [(~late, late)]
    if cv is None:
        cv = (ShuffleSplit if groups is None else GroupShuffleSplit)(1, test_size=_HELD_OUT_SHARE, random_state=seed)
    elif groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    return check_cv(cv).split(np.arange(data.X.shape[0]), groups=groups)
