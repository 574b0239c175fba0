"""Maps with one known fault each: the verdict must name its place, and point to its rows."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from uncrumple import diagnose

pytestmark = pytest.mark.slow

N = 400
GROUP = np.arange(N) % 4
CORNERS = 30.0 * np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]])[GROUP]
BLOBS = np.random.default_rng(0).normal(size=(N, 2))
TYPES = pd.Series(np.array(["NK", "B", "T", "Mono"])[GROUP], name="type")


def the(kind, found):
    (finding,) = (finding for finding in found.findings if finding.kind == kind)
    return finding


def scaled(factor):
    """The four groups, with the first, at the upper left, so many times as wide."""
    return CORNERS + BLOBS * np.where(GROUP == 0, factor, 1)[:, None]


def test_a_faithful_map_gets_no_warning():
    found = diagnose(scaled(4), 3 * scaled(4), labels=TYPES)
    assert {finding.tone for finding in found.findings} == {"good"}
    assert found.verdict == tuple(finding.text for finding in found.findings)


@pytest.mark.parametrize(
    ("labels", "place"),
    [(TYPES, "the “NK” points"), (pd.Series(GROUP, name="cluster"), "“cluster 0”"), (None, "at the upper left")],
)
def test_a_wide_group_drawn_small_is_named(labels, place):
    size = the("size", diagnose(scaled(4), scaled(1), labels=labels))
    assert place in size.text
    assert "4 times as spread out as they are drawn" in size.text
    assert size.rows.tolist() == np.flatnonzero(GROUP == 0).tolist()


def test_a_group_drawn_too_large_is_named():
    text = the("size", diagnose(scaled(1), scaled(2), labels=TYPES)).text
    assert "the “NK” points are drawn twice as spread out as they are" in text


def test_labels_that_tell_no_place_are_not_used_as_one():
    donors = np.random.default_rng(1).choice(["a", "b"], N)
    assert "the points at the upper left" in the("size", diagnose(scaled(4), scaled(1), labels=donors)).text


def test_outliers_are_reported_only_where_the_map_hides_them():
    X = np.column_stack([BLOBS, np.zeros(N)])
    X[[7, 50, 99], 2] = 40, -60, 90
    assert the("outlier", diagnose(X, BLOBS)).rows.tolist() == [7, 50, 99]
    assert "outlier" not in str(diagnose(X, X[:, [0, 2]]))


def test_groups_that_swap_places_are_named():
    in_a_row = np.column_stack([np.array([0, 12, 24, 90])[GROUP], np.zeros(N)])
    swapped = np.column_stack([np.array([0, 12, 24, -12])[GROUP], np.zeros(N)])
    finding = the("distances", diagnose(in_a_row + BLOBS, swapped + BLOBS, labels=TYPES))
    assert all(words in finding.text for words in ("“NK”", "“Mono”", "drawn too near"))
    assert set(GROUP[finding.rows]) == {0, 3}


def test_labels_that_only_the_map_mixes_are_named():
    merged = np.where((GROUP == 1)[:, None], CORNERS[0], CORNERS)
    found = diagnose(CORNERS + BLOBS, merged + BLOBS, labels=TYPES)
    assert set(GROUP[the("mixing", found).rows]) == {0, 1}
    assert "together with" in the("gap", found).text
    assert "more distinct" not in str(diagnose(merged + BLOBS, merged + BLOBS, labels=TYPES))


def test_a_few_strays_do_not_draw_far_groups_together():
    # Each group is drawn in two pieces, so that a cut through its middle meets no link.
    Z = CORNERS + BLOBS / 4 + np.outer(np.arange(N) < N / 2, [6, 6])
    Z[:4] = Z[[5, 6, 7, 4]] + 0.01
    assert "lost" not in {gap.status for gap in diagnose(CORNERS + BLOBS, Z).gaps}


def test_even_one_tear_is_mentioned():
    sheet = np.random.default_rng(0).random((N, 2))
    stray = sheet.sum(axis=1).argmin()
    Z = np.where(np.arange(N)[:, None] == stray, [1.02, 1.02], sheet)
    found = diagnose(sheet, Z)
    assert the("tear", found).rows.tolist() == [stray]
    assert the("tear", found).text.startswith("One point is")
    assert "upper right" in the("tear", found).text
    assert "No part of the map has a tear" not in str(found)


def test_many_dimensions_get_no_advice_to_add_one():
    X = np.random.default_rng(0).normal(size=(N, 9))
    found = diagnose(X, X[:, :2])
    assert found.needs_more_dimensions
    assert "n_components" not in str(found)
    assert not found.on_tear.any()


def test_a_map_of_one_column_says_so_first_in_the_readers_words():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 3)) * [5, 800, 2], columns=["bill", "mass", "wing"])
    Z = table[["mass", "bill"]]
    assert "records=False" in str(diagnose(table, Z))
    found = diagnose(table, Z, records=False)
    assert "“mass”" in found.verdict[0]
    assert "preprocess='standardize'" in found.verdict[0]
    assert "trusted" not in str(found)
    assert "--standardize" in diagnose(table, Z, records=False, flags=True).verdict[0]
    assert "makes up" not in str(diagnose(table.set_axis(list("xyz"), axis=1), Z))


def test_a_batch_with_little_in_common_is_named():
    batch = np.where(GROUP == 2, "lone", np.where(np.arange(N) < N / 2, "a", "b"))
    finding = the("batch", diagnose(scaled(1), scaled(1), batch=batch, prepared=True))
    assert "batch “lone”" in finding.text
    assert finding.rows.tolist() == np.flatnonzero(GROUP == 2).tolist()


def test_names_and_labels_of_other_lengths_are_refused():
    with pytest.raises(ValueError, match="each of the 400 rows"):
        diagnose(BLOBS, BLOBS, labels=TYPES[1:])
    with pytest.raises(ValueError, match="there are 2 columns"):
        diagnose(BLOBS, BLOBS, feature_names=["one"])


def test_judging_a_map_does_not_import_torch():
    code = (
        "import sys, numpy, uncrumple, uncrumple.report;"
        "X = numpy.random.default_rng(0).random((40, 3));"
        "uncrumple.diagnose(X, X, unroll=True, sequential=True, periodic=1.0);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_headline_sums_up_the_findings():
    faithful, shrunk = (diagnose(scaled(4), Z, labels=TYPES) for Z in (scaled(4), scaled(1)))
    assert str(faithful).splitlines()[0] == faithful.headline
    assert faithful.headline == (
        "This map is good for telling groups apart, seeing which points are alike and reading long distances."
    )
    assert "but not for comparing how spread out groups are" in shrunk.headline
    shuffled = diagnose(scaled(1), np.random.default_rng(1).normal(size=(N, 2)))
    assert shuffled.headline.startswith("This map is not good for")


@pytest.mark.parametrize("n_columns", [2, 20])
def test_a_label_in_two_patches_is_torn_or_two_groups(n_columns):
    """B and T share a label, and are two groups. The map cuts NK, which is one, in half."""
    X = np.column_stack([CORNERS + BLOBS, np.random.default_rng(1).normal(size=(N, n_columns - 2))])
    Z = CORNERS + BLOBS + np.outer((GROUP == 0) & (BLOBS[:, 0] > 0), [30, -30])
    found = diagnose(X, Z, labels=TYPES.replace("T", "B"))
    torn, real = (finding for finding in found.findings if finding.kind == "patches")
    assert "“NK” points are drawn in 2 patches, but in the data they are one group" in torn.text
    assert "“B” points are drawn in 2 patches, and really are 2 groups" in real.text
    assert (set(GROUP[torn.rows]), set(GROUP[real.rows])) == ({0}, {1, 2})
    donors = np.random.default_rng(1).choice(["a", "b"], N)
    assert "patches" not in str(diagnose(X, Z, labels=donors))


def test_a_small_island_is_a_real_group_of_its_own():
    X = np.vstack([BLOBS, BLOBS[:12] + np.array([30, 0]), BLOBS[:4] + np.array([0, 12])])
    found = diagnose(X, X)
    assert found.map_groups[N:].tolist() == [1] * 12 + [-1] * 4
    assert [gap.status for gap in found.gaps] == ["real"]


def test_the_stretch_of_a_small_shrunken_group_agrees_with_the_verdict():
    small = np.flatnonzero(GROUP == 0)[:12]
    rows = np.r_[small, np.flatnonzero(GROUP > 0)]
    found = diagnose(scaled(3)[rows], scaled(0.5)[rows], labels=TYPES[rows])
    assert the("size", found).rows.tolist() == list(range(12))
    assert found.stretch[:12].max() < 1 / 3
