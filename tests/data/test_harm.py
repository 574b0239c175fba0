"""On ordinary tables, each stage is no worse than leaving it out."""

import numpy as np
import pytest

from benchmarks.context import outcome, purity, trials
from benchmarks.ordinary import ordinary_table
from uncrumple._data.data import Data

TABLES = [ordinary_table(seed, max_rows=300, max_columns=40) for seed in range(12)]


def outcomes(case, tables=TABLES):
    tried = ((trials(table, seed).get(case), table.groups) for seed, table in enumerate(tables))
    return [outcome(*trial, groups) for trial, groups in tried if trial]


@pytest.mark.parametrize(
    "case",
    [
        "random batches",
        "six batches of five rows, and the rest",
        "random order",
        "meaningless classes",
        "meaningless numbers",
    ],
)
def test_what_means_nothing_changes_nothing(case):
    assert not any(result["changed"] for result in outcomes(case))


@pytest.mark.parametrize("case", ["shifted batches", "batches that share one group", "drift"])
def test_distinct_groups_stay_apart_in_nearly_all_tables(case):
    distinct = [table for table in TABLES if purity(table.points, table.groups) > 0.9]
    assert sum(result["harmed"] for result in outcomes(case, distinct)) <= 1


@pytest.mark.filterwarnings("ignore:The batch")
def test_a_true_shift_is_mostly_taken_away_and_never_enlarged():
    left = []
    for seed, table in enumerate(TABLES):
        rows, known = trials(table, seed)["shifted batches"]
        after, before = (
            (values - table.points).var(axis=0).sum() for values in (Data.of(rows, **known).take_all(), rows)
        )
        left.append(np.sqrt(after / before))
    assert np.median(left) < 0.5
    assert max(left) < 1.05
