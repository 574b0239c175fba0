"""The estimators behave as scikit-learn's own do."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from uncrumple import MRTG, ManifoldDenoiser, Uncrumple

pytestmark = pytest.mark.slow

ESTIMATORS = [
    Uncrumple(random_state=0),
    MRTG(epochs=1, random_state=0),
    ManifoldDenoiser(random_state=0),
    Uncrumple(refine=False, max_steps=4, random_state=0),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
COUNTS = np.random.default_rng(0).poisson(np.linspace(1, 6, 8), (120, 8))


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_standard_checks(estimator, check):
    check(estimator)


@each_estimator
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_dataframe_column_names_consistency",
    ],
)
def test_output_and_feature_name_checks(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


@cache
def result_of_plain_array(estimator):
    return clone(estimator).fit_transform(COUNTS.astype(float))


def read_only(values):
    values = values.astype(float)
    values.flags.writeable = False
    return values


@each_estimator
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.float16,
        np.asfortranarray,
        np.ndarray.tolist,
        read_only,
        pd.DataFrame,
        lambda values: pd.DataFrame(values).astype("Int64"),
        lambda values: pl.DataFrame(values, orient="row"),
        sparse.csr_matrix,
        sparse.coo_array,
        lambda values: torch.tensor(values, dtype=torch.bfloat16, requires_grad=True),
        lambda values: torch.tensor(values).to_sparse(),
    ],
)
def test_every_container_gives_the_same_result(estimator, convert):
    expected = result_of_plain_array(estimator)
    np.testing.assert_allclose(clone(estimator).fit_transform(convert(COUNTS)), expected, atol=1e-3 * np.ptp(expected))


def test_wide_sparse_input_is_never_made_dense(monkeypatch):
    X = sparse.random_array((400, 20_000), density=0.005, format="csr", random_state=0)
    monkeypatch.setattr(sparse.csr_array, "toarray", refuse_many_rows(sparse.csr_array.toarray))
    model = Uncrumple(preprocess=["log_normalize", "standardize"], random_state=0).fit(X)
    np.testing.assert_allclose(model.transform(X[:5].toarray()), model.embedding_[:5], atol=1e-8)
    assert model.denoise(X).shape == X.shape


def refuse_many_rows(toarray):
    def guarded(self):
        assert self.shape[0] * self.shape[1] < 200 * 20_000
        return toarray(self)

    return guarded


def test_grid_search_in_a_pipeline_needs_no_scorer():
    pipeline = make_pipeline(StandardScaler(), clone(ESTIMATORS[2]), clone(ESTIMATORS[0]))
    search = GridSearchCV(pipeline, {"uncrumple__n_components": [1, 6]}, cv=2).fit(COUNTS)
    assert search.best_params_ == {"uncrumple__n_components": 6}
    assert search.best_estimator_.get_feature_names_out()[:2].tolist() == ["uncrumple0", "uncrumple1"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).transform(COUNTS), search.transform(COUNTS))
