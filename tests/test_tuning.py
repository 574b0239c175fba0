"""The search's promises. Most use a subclass whose fit is instant and whose best setting is known."""

import json
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import uncrumple
from uncrumple import MRTG, Uncrumple, _tuning, datasets
from uncrumple._data.preparation import Preparation

pytestmark = pytest.mark.slow

optuna = pytest.importorskip("optuna")
X = np.column_stack([np.random.default_rng(0).normal(size=(120, 2)), np.arange(120) * 1e-6])


class Projection(Uncrumple):
    """Blurs the first two columns, the more the farther `locality` is from `best`."""

    best = 0.9
    fits: ClassVar[list] = []

    def fit(self, X, y=None):
        self.fits.append((self.get_params(), np.rint(self.prepare(X)[:, 2] * 1e6).astype(int)))
        self.preparation_ = Preparation()
        return self

    def prepare(self, X):
        return X.toarray() if sparse.issparse(X) else np.asarray(X)

    def transform(self, X):
        blur = np.random.default_rng(0).normal(size=(X.shape[0], 2))
        return self.prepare(X)[:, :2] + blur * abs(self.locality - self.best)


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr(Projection, "fits", [])
    return Projection.fits


def studies(path):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(path)))
    return [optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)]


def test_the_search_finds_a_better_setting_and_repeats(capsys):
    estimator, verbosity = Projection(), optuna.logging.get_verbosity()
    best = uncrumple.tune(estimator, X, n_trials=15, random_state=0)
    assert best["locality"] == pytest.approx(0.9, abs=0.1)
    assert best == uncrumple.tune(estimator, X, n_trials=15, random_state=0) == json.loads(json.dumps(best))
    assert estimator.get_params() == Projection().get_params()
    assert optuna.logging.get_verbosity() == verbosity
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("given", "best"), [(0.5, 0.5), (0.1, 0.5), (0.1, 0.1)])
def test_neither_the_defaults_nor_the_given_settings_are_beaten_by_worse(monkeypatch, given, best):
    monkeypatch.setattr(Projection, "best", best)
    found = uncrumple.tune(Projection(locality=given), X, n_trials=3, random_state=0)
    assert (found["locality"], found["n_neighbors"]) == (best, "auto")


def test_no_trial_starts_that_would_outlast_the_budget(monkeypatch, fits):
    monkeypatch.setattr(_tuning.time, "monotonic", lambda: 100.0 * len(fits))
    uncrumple.tune(Projection(), X, time_budget=350)
    assert len(fits) == 4


def test_a_term_that_is_off_stays_off(fits):
    assert "topology_weight" not in uncrumple.tune(Projection(topology_weight=0), X, n_trials=2)
    assert {options["topology_weight"] for options, _ in fits} == {0}


@pytest.mark.parametrize("cv", [None, 3])
def test_groups_are_held_out_whole(fits, cv):
    groups = np.arange(120) % 6
    uncrumple.tune(Projection(), X, cv=cv, groups=groups, n_trials=0)
    assert len(fits) == (cv or 1)
    for _, rows in fits:
        assert set(np.bincount(groups[rows], minlength=6)) == {0, 20}


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_a_splitter_decides_the_training_rows(fits, form):
    uncrumple.tune(Projection(), form(X), cv=TimeSeriesSplit(2), n_trials=0)
    assert [rows.tolist() for _, rows in fits] == [list(range(40)), list(range(80))]


def test_a_search_resumes_and_other_data_starts_afresh(tmp_path, fits):
    path = tmp_path / "_tuning.log"
    for _ in range(2):
        best = uncrumple.tune(Projection(), X, n_trials=3, storage=path, random_state=0)
    assert len({options["locality"] for options, _ in fits}) == len(fits) == 7
    assert best == studies(path)[0].best_trial.user_attrs["settings"]
    uncrumple.tune(Projection(), 2 * X, n_trials=0, storage=path, random_state=0)
    assert [len(study.trials) for study in studies(path)] == [7, 1]


def test_two_processes_share_one_search(tmp_path):
    path = tmp_path / "_tuning.log"
    program = (
        "import sys, uncrumple; X = uncrumple.datasets.circle(60).points;"
        "uncrumple.tune(uncrumple.MRTG(epochs=1, homology_dim=0), X, n_trials=2, storage=sys.argv[1], random_state=0)"
    )
    with subprocess.Popen([sys.executable, "-c", program, path]) as other:
        best = uncrumple.tune(
            MRTG(epochs=1, homology_dim=0), datasets.circle(60).points, n_trials=2, storage=path, random_state=0
        )
    assert other.returncode == 0
    (study,) = studies(path)
    assert len({trial.params["learning_rate"] for trial in study.trials if trial.params}) == 4
    assert len(best["radii"]) == 3


def test_the_objective_is_the_estimators_score_on_the_held_out_rows(tmp_path):
    points, split = datasets.circle(200).points, ShuffleSplit(1, test_size=0.3, random_state=0)
    estimator = Uncrumple(random_state=0)
    best = uncrumple.tune(estimator, points, cv=split, n_trials=1, storage=tmp_path / "log", random_state=0)
    train, test = map(np.sort, next(split.split(points)))
    score = estimator.set_params(**best).fit(points[train]).score(points[test])
    assert score == pytest.approx(studies(tmp_path / "log")[0].best_value)


def test_an_unrolling_model_is_judged_along_the_manifold(monkeypatch, tmp_path):
    roll = datasets.swiss_roll(1500, noise=0.005)
    flat = dict(zip(roll.points[:, 0], roll.flat, strict=True))
    monkeypatch.setattr(Projection, "transform", lambda _, rows: np.array([flat[x] for x in rows[:, 0]]))
    for unroll in (False, True):
        uncrumple.tune(Projection(unroll=unroll), roll.points, n_trials=0, storage=tmp_path / "log")
    straight, along = (study.best_value for study in studies(tmp_path / "log"))
    assert straight < 0.7 < 0.9 < along


def test_mistakes_are_named_and_a_foreign_file_is_left_alone(tmp_path):
    table = tmp_path / "cells.csv"
    table.write_text("1,2")
    with pytest.raises(ValueError, match="not an Optuna journal"):
        uncrumple.tune(Projection(), X, storage=table)
    assert table.read_text() == "1,2"
    with pytest.raises(TypeError, match="Uncrumple or an MRTG"):
        uncrumple.tune(PCA(), X)
    with pytest.raises(ValueError, match="never end"):
        uncrumple.tune(Projection(), X, time_budget=None)
    with pytest.raises(ValueError, match="at least 3"):
        uncrumple.tune(Projection(), X[:6])


def test_labels_batches_and_time_order_reach_every_fit(monkeypatch):
    calls = []
    fit = Uncrumple.fit
    monkeypatch.setattr(
        Uncrumple, "fit", lambda *given, **known: calls.append((given[2], known)) or fit(*given, **known)
    )
    phase = np.arange(120) / 5
    points = np.c_[np.cos(phase), np.sin(phase)] + X[:, :2] / 10
    estimator = Uncrumple(sequential=True, supervision=0.5)
    uncrumple.tune(estimator, points, points[:, 0], batch=np.arange(120) % 2, cv=3, n_trials=0)
    y, known = calls[1]
    assert y.tolist() == np.delete(points[:, 0], range(40, 80)).tolist()
    assert known["batch"].tolist() == [0, 1] * 40
    assert known["sequence"].tolist() == [0] * 40 + [1] * 40
    with pytest.raises(ValueError, match="runs of rows"):
        uncrumple.tune(estimator, points, points[:, 0], cv=ShuffleSplit(1, random_state=0), n_trials=0)
