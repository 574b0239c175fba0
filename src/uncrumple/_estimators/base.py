"""What the three estimators share: checking input, working through it in blocks, and saving."""

import copy
import os
import sys
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import uncrumple
from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.sources import is_dask, is_dask_frame, is_out_of_core
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.preparation import Preparation
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.records import Records
from uncrumple._estimators import model_file
from uncrumple._estimators.options import NONE, Allowed, check_options, kind, whole
from uncrumple._limits import check_size

_KINDS = ("Uncrumple", "MRTG", "ManifoldDenoiser")


class Estimator(TransformerMixin, BaseEstimator):
    """Subclasses give `fit`, `_fit`, `transform` and `_describe`."""

    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_jobs": kind("a whole number", Integral) | NONE,
        "random_state": whole(0, 2**32 - 1) | kind("a RandomState", np.random.RandomState) | NONE,
    }
    _saved: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "feature_names_in_",
        "layer_",
        "_map_file",
        "_records",
        "preparation_",
        "manifold_",
    )
    _records: Records | None = None  # every other stage sees the rows that this encodes
    _preprocessing = Preprocessing()
    layer_: str | None = None
    preparation_: Preparation
    manifold_: Any
    feature_names_in_: np.ndarray
    _map_file: str | None = None  # where a command wrote the map, from the model file's folder
    n_jobs: int | None
    random_state: Any

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as one safetensors file. An earlier file is replaced only on success.

        Parameters
        ----------
        path : str or path-like
        """
        check_is_fitted(self)
        options = self.get_params()
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        if "device" in options:
            options["device"] = str(options["device"])
        state = {name: getattr(self, name, None) for name in self._saved}
        model_file.save(path, model_file.Saved(type(self).__name__, options, state))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a file that `save` wrote. No code in it is run.

        Parameters
        ----------
        path : str or path-like
            A file of this release or of any earlier one.

        Returns
        -------
        estimator
            Fitted, and of the class that this is called on.
        """
        model = load_model(path)
        if not isinstance(model, cls):
            raise ValueError(f"{path} holds a {type(model).__name__} model. Open it with {type(model).__name__}.load.")
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, source: Any, rng: np.random.Generator) -> None:
        """Set every fitted attribute anew. Those of an earlier fit are shared with it, and must not be changed."""
        raise NotImplementedError

    def _describe(self) -> None:
        """Set the fitted attributes that follow from the saved ones."""
        raise NotImplementedError

    def _fit_atomically(self, X: Any, **known: Any) -> Self:
        """Fit a copy and then take it over, so that a fit that fails or is interrupted changes nothing."""
        check_options(self, self._allowed)
        draft = copy.copy(self)
        draft.layer_ = draft._map_file = draft._records = None
        draft._fit(draft._source(X, reset=True), self._generator(), **known)
        draft._describe()
        self.__dict__ = draft.__dict__
        return self

    def _generator(self) -> np.random.Generator:
        seed = None if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        return np.random.default_rng(seed)

    def _source(self, X: Any, *, reset: bool = False) -> Any:
        """X with its shape and column names checked, and not copied. Its values are checked as blocks are read."""
        if not reset:
            check_is_fitted(self)
        X = from_torch(X)
        if np.ma.isMaskedArray(X):  # scikit-learn would drop the mask, and read what lies under it
            X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
        if is_dask_frame(X):
            validate_data(self, X._meta, reset=reset, skip_check_array=True)
            X = X.astype(np.float64).to_dask_array(lengths=True).rechunk({1: -1})
            check_size(*X.shape)
            return X
        if is_dask(X) and X.ndim == 2:
            X = (X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})
        if len(getattr(X, "shape", ())) == 2:
            check_size(*X.shape)
        if not is_out_of_core(X):
            dtypes = [np.float64, np.float32] if hasattr(X, "columns") else "numeric"
            is_given = not reset and self.__sklearn_tags__().input_tags.pairwise  # distances cannot be imputed
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=is_given)
        if len(X.shape) != 2 or 0 in X.shape or np.dtype(X.dtype).kind not in "biuf":
            raise ValueError(f"Expected rows and columns of numbers, got shape {X.shape} and type {X.dtype}.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _each_block(
        self,
        source: Any,
        method: Callable[[Any, Matrix], np.ndarray],
        *shape: int,
        advance: Callable[[int], object] | None = None,
    ) -> Any:
        """`method(self, processed rows)` for every block of `source`; `shape` is that of one row's result."""
        rows = source if isinstance(source, PreparedRows) else PreparedRows(source, self._preprocessing)
        model = self
        if is_dask(rows.source):  # workers get a frozen copy, without what placing does not need
            model = copy.copy(self)
            for name in ("embedding_", "encoder_", "decoder_"):
                model.__dict__.pop(name, None)
        dtype = np.float32 if rows.source.dtype == np.float32 else np.float64
        with serial_blas():
            return rows.map(partial(method, model), shape, dtype, thread_count(self.n_jobs), advance)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open a saved model of any of the three kinds."""
    return model_file.load(path, _restored)


def _restored(saved: model_file.Saved) -> Estimator:
    kind = getattr(uncrumple, _KINDS[_KINDS.index(saved.estimator)])
    model: Estimator = kind(**saved.options)
    model.__dict__.update({name: saved.state[name] for name in kind._saved})
    if (names := model.__dict__.pop("feature_names_in_")) is not None:
        model.feature_names_in_ = np.array(names, dtype=object)
    model._describe()
    return model


def from_torch(X: Any) -> Any:
    """A torch tensor, on any device and with or without a gradient, as an array. Anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(X, torch.Tensor):
        return X
    X = X.detach().cpu()
    X = X.float() if X.dtype == torch.bfloat16 else X
    if X.layout == torch.strided:
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return sparse.coo_array((X.values().numpy(), tuple(X.indices().numpy())), shape=X.shape)
