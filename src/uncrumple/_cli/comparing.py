"""--compare: checking it before the fit, running it, and writing its table."""

from pathlib import Path
from typing import Any

import pandas as pd

import uncrumple
from uncrumple._cli.added import by_input_row, typical_examples, write_frame
from uncrumple._cli.known import Known
from uncrumple._cli.notes import say
from uncrumple._cli.results import Mapped
from uncrumple._io.dataset import Dataset
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.conditions.result import Comparison
from uncrumple._structure.groups import group_names


def check_design(dataset: Dataset, known: Known, reference: str | None) -> None:
    assert known.compare is not None
    if known.compare.name in dataset.excluded:
        raise ValueError(f"--exclude names {known.compare.name!r}, but the sentences of --compare hold its values.")
    Design.of(len(known.compare), known.compare, known.sample, known.batch, reference)


def compared(mapped: Mapped, **options: Any) -> Comparison:
    say("Comparing the conditions ...")
    table, names = mapped.describing or (None, None)
    return uncrumple.compare(
        mapped.data,
        mapped.known.compare,
        sample=mapped.known.sample,
        describe_by=table,
        feature_names=names,
        n_jobs=mapped.model.n_jobs,
        **{name: value for name, value in options.items() if value is not None},
    )


def each_rows_region(mapped: Mapped, comparison: Comparison) -> pd.DataFrame:
    regions = group_names(comparison.regions, len(mapped.embedding))
    return by_input_row({"uncrumple_enrichment": comparison.enrichment, "uncrumple_region": regions}, mapped.usable)


def save_table(path: Path, mapped: Mapped, comparison: Comparison) -> None:
    write_frame(path, comparison.to_frame().assign(typical=typical_examples(mapped, comparison.regions)))
