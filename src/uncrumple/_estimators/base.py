"""What the three estimators share: fitting atomically, working through the rows in blocks, and saving."""

import copy
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

import uncrumple
from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.annotated import AnnotatedRows, unpacked
from uncrumple._data.columns import check_columns
from uncrumple._data.data import Data, Seen
from uncrumple._data.options import DataOptions
from uncrumple._data.preparation import Preparation
from uncrumple._estimators import model_file
from uncrumple._estimators.model_file import Provenance
from uncrumple._estimators.options import AUTO, BOOLEAN, NONE, Allowed, check_options, kind, whole

_KINDS = ("Uncrumple", "MRTG", "ManifoldDenoiser")
_LOCKS = WeakKeyDictionary[Any, Any]()  # one for each estimator, which could not be pickled with a lock in it
_NOT_DENOISED = {
    **dict.fromkeys(("noise_", "smoothness_", "moved_share_", "moved_distance_"), 0.0),
    **dict.fromkeys(("intrinsic_dim_", "noise_model_")),
    "denoising_summary_": "No point moved: denoising needs Euclidean or cosine distances.",
}


class Estimator(TransformerMixin, BaseEstimator):
    """Subclasses give `fit`, `_fit`, `transform` and `_describe`."""

    _allowed: ClassVar[dict[str, Allowed]] = {
        "records": AUTO | BOOLEAN,
        "n_jobs": kind("a whole number", Integral) | NONE,
        "random_state": whole(0, 2**32 - 1) | kind("a RandomState", np.random.RandomState) | NONE,
    }
    _saved: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "feature_names_in_",
        "provenance_",
        "preparation_",
        "manifold_",
    )
    provenance_: Provenance
    preparation_: Preparation
    manifold_: Any
    feature_names_in_: np.ndarray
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

    def _fit(self, X: Any, rng: np.random.Generator) -> None:
        """Set every fitted attribute anew. Those of an earlier fit are shared with it, and must not be changed."""
        raise NotImplementedError

    def _describe(self) -> None:
        """Set the fitted attributes that follow from the saved ones."""
        raise NotImplementedError

    def _describe_noise(self) -> None:
        """What the manifold and the stages before it found."""
        found = self.manifold_.fitted_attributes() if self.manifold_ else _NOT_DENOISED
        signal, counts = self.preparation_.signal, self.preparation_.counts
        found = found | {"n_signal_": None, "noise_share_": None} | ({"noise_model_": "counts"} if counts else {})
        if signal:
            found |= signal.fitted_attributes()
        elif counts:
            found["denoising_summary_"] = f"{counts.summary} {found['denoising_summary_']}"
        self.__dict__.update(found)

    def _fit_atomically(self, X: Any, **known: Any) -> Self:
        check_options(self)
        with self._draft() as draft:
            draft.provenance_ = Provenance()
            draft._fit(X, self._generator(), **known)
        return self

    @contextmanager
    def _draft(self) -> Iterator[Self]:
        """A copy to change, which is taken over only if the block ends well. Other threads wait for their turn."""
        with _LOCKS.setdefault(self, threading.RLock()):
            draft = copy.copy(self)
            yield draft
            draft._describe()
            self.__dict__ = draft.__dict__

    def _generator(self) -> np.random.Generator:
        seed = None if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        return np.random.default_rng(seed)

    def _fit_data(
        self, X: Any, options: DataOptions, rng: np.random.Generator, **known: Any
    ) -> tuple[Data, Seen | None]:
        """Fit the stages that prepare the rows, and note their columns."""
        if isinstance(X := unpacked(X, options), AnnotatedRows):
            self.provenance_ = Provenance(layer=X.layer, axes=X.axes)
        data, seen = Data.fit(X, options, rng, **known)
        check_columns(self, X, data.source if data.table is None else data.table, reset=True)
        self.preparation_ = data.preparation
        return data, seen

    def _data(self, X: Any, batch: Any = None, sequence: Any = None) -> Data:
        return Data.of(X, model=self, batch=batch, sequence=sequence)

    def _each_block(self, data: Data, function: Callable[[Matrix], np.ndarray], *shape: int, undo: bool = False) -> Any:
        """`function` of every block of prepared rows; `shape` is that of one row's result."""
        with serial_blas():
            return data.map_blocks(function, shape, data.dtype, thread_count(self.n_jobs), undo=undo)

    def _denoised(self, data: Data) -> Any:
        """In the input's columns and units."""
        rows = self._each_block(data, self.manifold_.denoise, data.shape[1], undo=True)
        selection = data.preparation.selection
        return selection.with_numbers(data.table, np.asarray(rows)) if selection else rows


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
