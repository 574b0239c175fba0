"""The steps that commands share: reading, building an estimator, placing rows."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

import uncrumple
from uncrumple._arrays.preprocessing import STEPS, checked_steps
from uncrumple._io.advice import summary
from uncrumple._io.chunks import each_chunk
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable, usable_rows
from uncrumple._io.models import columns_of
from uncrumple._io.names import Lookup
from uncrumple._io.reading import read
from uncrumple._io.writing import STANDARD_OUTPUT

Flags = dict[str, Any]
_READING_FLAGS = [field.name for field in fields(Request)]


def is_quiet() -> bool:
    return bool(click.get_current_context().params.get("quiet"))


def note(*lines: str | None) -> None:
    for line in lines:
        if line and not is_quiet():
            click.echo(line, err=True)


def note_written(path: Path) -> None:
    note(None if path == STANDARD_OUTPUT else f"Wrote {path}.")


def note_manifold(model: Any) -> None:
    if hasattr(model, "noise_"):
        note(f"Noise {model.noise_:.3g}, intrinsic dimension {model.intrinsic_dim_}.")


def default_output(source: Path, ending: str) -> Path:
    """A name in the current folder, or standard output for standard input."""
    return (
        source
        if source == STANDARD_OUTPUT
        else Path(f"{Path(source.resolve().name.removesuffix('.gz')).stem}-{ending}")
    )


def read_input(path: Path, flags: Flags, *labels: str | None, **request: Any) -> Dataset:
    """Read as the flags say, taking those flags out, and tell the user what was read."""
    request |= {name: flags.pop(name) for name in _READING_FLAGS if name in flags}
    dataset = read(path, Request(labels=tuple(label for label in labels if label is not None), **request))
    note(*summary(dataset))
    return dataset


def apply_missing(dataset: Dataset, policy: str, client: Any = None, *, remedy: str | None = None) -> Usable:
    usable = usable_rows(dataset, policy, client, remedy=remedy)
    note(usable.note)
    return usable


def take_preprocess(flags: Flags, missing: str) -> list[str]:
    wanted = {"impute": missing == "impute"} | {step: flags.pop(step) for step in STEPS[1:]}
    return [step for step in STEPS if wanted[step]]


def read_for_fitting(path: Path, flags: Flags, missing: str, *labels: str | None) -> tuple[Dataset, Flags]:
    """The file, and the estimator's options."""
    reading = {name: flags.pop(name) for name in _READING_FLAGS if name in flags}
    settings = _settings(flags, missing)
    counts = "log_normalize" in (settings.get("preprocess") or ())
    return read_input(path, reading, *labels, prefer_genes=counts), settings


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
    wanted = [*checked_steps(options.get("preprocess")), *take_preprocess(flags, missing)]
    if wanted:
        options["preprocess"] = [step for step in STEPS if step in wanted]
    return options | {name: value for name, value in flags.items() if value is not None}


def by_position(periodic: Any, dataset: Dataset) -> Any:
    """--periodic for an estimator that is given bare arrays: its columns as positions among the features."""
    if not isinstance(periodic, dict):
        return periodic
    features = Lookup([dataset.feature_name(at) for at in range(dataset.points.shape[1])])
    return {features.find(str(name)): period for name, period in periodic.items()}


def missing_policy(missing: str, preprocess: list[str] | None) -> str:
    return "impute" if missing == "error" and "impute" in (preprocess or ()) else missing


def build_estimator(method: str, options: Flags) -> Any:
    estimator = uncrumple.MRTG() if method == "mrtg" else uncrumple.Uncrumple()
    if foreign := [name for name in options if name not in estimator.get_params()]:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in foreign)
        advice = " (set by --standardize, --log-normalize and --missing impute)" if "preprocess" in foreign else ""
        raise ValueError(f"The method {method} has no option {flags}{advice}.")
    return estimator.set_params(**options | {"verbose": not is_quiet()})


def load_model(path: Path) -> Any:
    from uncrumple._estimators.model_file import load

    model = load(path)
    if isinstance(model, uncrumple.ManifoldDenoiser):
        raise ValueError(f"{path} holds a denoiser, which makes no map.")
    return model


def read_for_model(
    path: Path, flags: Flags, model: Any, color: str | None, client: Any = None, **request: Any
) -> tuple[Dataset, Usable]:
    """Read the model's columns, and treat missing values as the model does."""
    steps, missing = checked_steps(getattr(model, "preprocess", None)), flags.pop("missing")
    if missing == "impute" and "impute" not in steps:
        raise ValueError("The model was fitted without --missing impute, so it cannot impute. Use --missing drop.")
    dataset = read_input(path, flags, color, model_columns=columns_of(model), **request)
    if dataset.points.shape[1] != model.n_features_in_:
        raise ValueError(
            f"The model takes {model.n_features_in_:,} columns and {path} has {dataset.points.shape[1]:,}. "
            "Choose them with --columns, --exclude or --color."
        )
    if bool(dataset.names) != bool(columns_of(model)):
        note(f"The {'model' if dataset.names else 'file'} has no column names, so columns are matched by position.")
    return dataset, apply_missing(dataset, missing_policy(missing, steps), client, remedy="Add --missing drop.")


def with_progress(
    function: Callable[[Any], np.ndarray], points: Any, client: Any, *, doing: str
) -> Iterator[np.ndarray]:
    """`function` of each chunk of rows, in order."""
    with tqdm(
        desc=doing, total=points.shape[0], unit=" rows", file=sys.stderr, delay=1, disable=is_quiet()
    ) as progress:
        for values in each_chunk(points, function, client):
            progress.update(len(values))
            yield values
