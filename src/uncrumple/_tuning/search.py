"""A search for the settings that map held-out rows best."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import as_source
from uncrumple._data.columns import take_table
from uncrumple._data.stage import Grouping
from uncrumple._data.tables import as_pandas, is_frame, is_numeric_table
from uncrumple._estimators.mrtg import MRTG
from uncrumple._estimators.uncrumple import Uncrumple
from uncrumple._extras import require
from uncrumple._tuning.folds import Fold, Rows, make_folds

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
    X = as_pandas(X) if is_frame(X) else as_source(X)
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
