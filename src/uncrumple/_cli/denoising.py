"""Denoising a file's rows in the file's own units and number type."""

from typing import Any

import numpy as np

from uncrumple import ManifoldDenoiser
from uncrumple._arrays.preprocessing import Preprocessing
from uncrumple._arrays.rows import dense
from uncrumple._arrays.sources import take_rows
from uncrumple._io.stored import loadable_rows, mapped


class FileDenoiser:
    """Fitted on the usable rows, then called on any chunk. Rows with gaps pass unchanged unless `fill_gaps`."""

    def __init__(self, points: Any, settings: dict[str, Any], *, standardize: bool, fill_gaps: bool) -> None:
        sample = take_rows(points, loadable_rows(points))
        steps = ["impute", "standardize"] if standardize else ["impute"]
        self._preprocessing, self._fill_gaps = Preprocessing.fit(sample, steps, unit_length=False), fill_gaps
        self.model = ManifoldDenoiser(**settings).fit(mapped(points, self._prepared))

        units = " standard deviations" if standardize else ""
        self.findings = [f"Noise {self.model.noise_:.3g}{units}, intrinsic dimension {self.model.intrinsic_dim_}."]
        step = np.spacing(points.dtype.type(abs(Preprocessing(self._preprocessing.fill)(sample)).max()))
        if not standardize and 0 < self.model.noise_ < step:
            self.findings.append(f"The file's numbers come in steps of up to {step:.3g}, which limits the result.")

    def __call__(self, rows: Any) -> np.ndarray:
        clean = self._preprocessing.undo(self.model.transform(self._prepared(rows)))
        if not self._fill_gaps:
            original = dense(rows)
            clean = np.where(np.isfinite(original).all(axis=1, keepdims=True), clean, original)
        return clean.astype(rows.dtype)

    def _prepared(self, rows: Any) -> Any:
        return self._preprocessing(take_rows(rows, np.arange(rows.shape[0])))
