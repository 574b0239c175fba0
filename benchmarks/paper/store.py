"""Finished fits, one file each, so that a stopped command carries on where it was."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.paper.methods import weights
from benchmarks.paper.plan import Run
from uncrumple._files import replacing


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, run: Run) -> bool:
        return self._path(run).exists()

    def add(self, run: Run, scores: dict[str, float], points: dict[str, np.ndarray]) -> None:
        """Only the first seed is ever drawn, so only its points are kept."""
        kept = {name: np.asarray(array, np.float32) for name, array in points.items() if run.seed == 0}
        self._path(run).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(run)) as draft:
            np.savez(draft, scores=json.dumps(scores), **kept)

    def points(self, run: Run) -> dict[str, np.ndarray]:
        with np.load(self._path(run)) as file:
            return {name: file[name] for name in file.files if name != "scores"}

    def table(self, runs: Iterable[Run]) -> pd.DataFrame:
        """A row for each finished run: what was fitted, and its scores."""
        return pd.DataFrame([self._row(run) for run in runs if run in self]).dropna(axis=1, how="all")

    def _row(self, run: Run) -> dict[str, object]:
        with np.load(self._path(run)) as file:
            scores = json.loads(str(file["scores"]))
        settings = weights(run.data.name) | dict(run.options) if run.method == "MRTG" else {}
        described = dict(zip(("data", "rows", "columns", "noise"), run.data, strict=True))
        return described | {"method": run.method, "seed": run.seed} | settings | scores

    def _path(self, run: Run) -> Path:
        parts = [*run.data, *(f"{name}={value}" for name, value in run.options), f"seed{run.seed}"]
        name = "_".join(str(part) for part in parts if part is not None)
        return self.folder / run.method.replace(" ", "-") / f"{name.replace(' ', '-')}.npz"
