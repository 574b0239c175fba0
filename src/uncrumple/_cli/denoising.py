"""Denoising a file's rows in the file's own units and number type."""

from typing import Any

import numpy as np

from uncrumple import ManifoldDenoiser
from uncrumple._arrays.rows import dense, sample_rows
from uncrumple._arrays.sources import loadable_rows, mapped, take_rows
from uncrumple._data.angles import Angles
from uncrumple._data.preprocessing import Preprocessing

_SHOWN_VALUES = 3_000_000  # a million points of a scan


class FileDenoiser:
    """Fitted on the usable rows, then called on any chunk. Rows with gaps pass unchanged unless `fill_gaps`."""

    def __init__(self, points: Any, settings: dict[str, Any], *, standardize: bool, fill_gaps: bool) -> None:
        if standardize and settings.get("noise_model") == "counts":
            raise ValueError("--standardize cannot be combined with --noise-model counts, which needs the raw counts.")
        sample = take_rows(points, loadable_rows(points))
        steps = ["impute", "standardize"] if standardize else ["impute"]
        self._preprocessing = Preprocessing.fit(sample, steps, unit_length=False)
        self._fill_gaps = fill_gaps
        if angles := Angles.fit(sample, settings.get("periodic")):
            self._preprocessing, angles = angles.after(self._preprocessing, sample)
            settings = settings | {"periodic": dict(zip(angles.columns.tolist(), angles.periods.tolist(), strict=True))}
        self.model = ManifoldDenoiser(**settings).fit(mapped(points, self._prepared))

        is_counts = self.model.noise_model_ == "counts"
        self.findings = [self.model.denoising_summary_]
        if not self.model.moved_share_ and not is_counts and settings.get("noise") is None:
            self.findings.append("If you know the noise's standard deviation, give it with --noise.")
        is_scaled = standardize or settings.get("records")
        if is_scaled and self.model.moved_share_ and not self.model.n_signal_:
            self.findings.append(f"Those lengths are in {'standard deviations' if standardize else 'ranges'}.")
        step = np.spacing(points.dtype.type(abs(Preprocessing(self._preprocessing.fill)(sample)).max()))
        if not is_scaled and not is_counts and 0 < self.model.noise_ < step:
            self.findings.append(f"The file's numbers come in steps of up to {step:.3g}, which limits the result.")

    def __call__(self, rows: Any) -> np.ndarray:
        clean = self._preprocessing.undo(self.model.transform(self._prepared(rows)))
        if not self._fill_gaps:
            original = dense(rows)
            clean = np.where(np.isfinite(original).all(axis=1, keepdims=True), clean, original)
        return clean.astype(rows.dtype if rows.dtype.kind == "f" else np.float64)

    def before_and_after(self, points: Any) -> tuple[np.ndarray, np.ndarray]:
        """As many of `points` as a picture needs, with their gaps filled, and the same rows denoised."""
        rows = self._prepared(take_rows(points, sample_rows(points.shape[0], max(_SHOWN_VALUES // points.shape[1], 2))))
        return self._preprocessing.undo(dense(rows)), self._preprocessing.undo(self.model.transform(rows))

    def _prepared(self, rows: Any) -> Any:
        return self._preprocessing(take_rows(rows, np.arange(rows.shape[0])))
