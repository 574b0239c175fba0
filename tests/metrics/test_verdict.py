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
    [(TYPES, " (“NK”)"), (pd.Series(GROUP, name="cluster"), " (“cluster 0”)"), (None, ""), (np.arange(N) // 4 % 2, "")],
)
def test_a_wide_group_drawn_small_is_named_with_any_label_that_tells_it(labels, place):
    size = the("size", diagnose(scaled(4), scaled(1), labels=labels))
    assert size.text.endswith(
        f"understates the spread of the group “column 1 high, column 0 low”{place} by a factor of 4."
    )
    assert size.rows.tolist() == np.flatnonzero(GROUP == 0).tolist()


def test_a_group_drawn_too_large_is_named():
    text = the("size", diagnose(scaled(1), scaled(2), labels=TYPES)).text
    assert "overstates the spread of the group “column 1 high, column 0 low” (“NK”) by a factor of 2." in text


def test_many_whole_numbers_name_places_too():
    kinds = np.arange(1200) % 30
    X = 30 * np.column_stack(np.divmod(kinds, 6)) + np.random.default_rng(0).normal(size=(1200, 2))
    Z = np.where((kinds == 27)[:, None], (X + 3 * X[27]) / 4, X)
    assert "(“intent 27”)" in the("size", diagnose(X, Z, labels=pd.Series(kinds, name="intent"))).text


def test_with_no_groups_a_place_is_told_by_its_columns():
    sheet = pd.DataFrame(np.random.default_rng(0).random((N, 2)), columns=["age", "dose"])
    Z = sheet + np.outer(sheet.dose > 0.6, [0, 0.4])
    assert "the points at the top (dose high)" in the("gap", diagnose(sheet, Z)).text


def test_outliers_are_reported_only_where_the_map_hides_them():
    X = np.column_stack([BLOBS, np.zeros(N)])
    X[[7, 50, 99], 2] = 40, -60, 90
    assert the("outlier", diagnose(X, BLOBS)).rows.tolist() == [7, 50, 99]
    assert "outlier" not in str(diagnose(X, X[:, [0, 2]]))


def test_groups_that_swap_places_are_named():
    in_a_row = np.column_stack([np.array([0, 12, 24, 90])[GROUP], np.zeros(N)])
    swapped = np.column_stack([np.array([0, 12, 24, -12])[GROUP], np.zeros(N)])
    finding = the("distances", diagnose(in_a_row + BLOBS, swapped + BLOBS, labels=TYPES))
    assert all(words in finding.text for words in ("“NK”", "“Mono”", "too near to"))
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
    real, torn = (finding for finding in found.findings if finding.kind == "patches")
    assert all(words in torn.text for words in ("“NK” points are drawn in 2 patches", "The map has torn it"))
    assert all(words in real.text for words in ("“B” points are drawn in 2 patches", "A real gap parts it"))
    assert (set(GROUP[torn.rows]), set(GROUP[real.rows])) == ({0}, {1, 2})
    assert (the("gap", found).tone, set(GROUP[the("gap", found).rows])) == ("careful", {0})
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


def test_each_patch_of_a_label_gets_its_own_answer():
    kinds = np.repeat(range(4), [400, 300, 200, 300])
    X = np.random.default_rng(0).normal(size=(1200, 10)) + np.outer(np.array([0, 4, 40, 80])[kinds], np.eye(10)[0])
    found = diagnose(X, X[:, :2] + np.outer(kinds, [0, 30]), labels=np.where(kinds < 3, "dendritic", "other"))
    _, _, touching, parted = the("patches", found).text.split(". ")
    names = [found.group_names[np.bincount(found.data_groups[kinds == kind]).argmax()] for kind in (1, 2)]
    assert touching == f"No real gap was shown between it and the one in the group “{names[0]}”"
    assert parted == f"A real gap parts it from the one in the group “{names[1]}”."


def test_wrong_labels_are_found_without_the_votes_of_their_own_copies():
    rows = np.r_[0:N, [7] * 12]
    labels = TYPES.mask(TYPES.index.isin([7, 50, 98]), "NK")[rows]
    found = diagnose(scaled(1)[rows], scaled(1)[rows], labels=labels)
    assert the("labels", found).rows.tolist() == found.suspect_rows.tolist() == [7, 50, 98, *range(N, N + 12)]
    assert found.suggested_labels[:3] == ("Mono", "T", "T")
    assert the("labels", found).text.endswith("Most often it is “NK” among “Mono”.")


def test_labels_that_neighbours_cannot_tell_are_not_called_wrong():
    outcome = np.random.default_rng(1).random(N) < np.where(GROUP, 0.1, 0.5)
    assert not len(diagnose(scaled(1), scaled(1), labels=outcome).suspect_rows)


def test_a_few_outliers_do_not_make_a_map_one_of_their_column():
    X = np.column_stack([scaled(1), np.where(np.arange(N) < 25, 3000, 0) + BLOBS[::-1, 0]])
    found = diagnose(X, scaled(1))
    assert found.headline.startswith("This map is good for telling groups apart")
    assert "column" not in {finding.kind for finding in found.findings}


def test_a_map_that_does_not_follow_the_widest_column_is_not_said_to():
    X = np.column_stack([BLOBS, 500 * np.random.default_rng(1).normal(size=N)])
    found = diagnose(X, BLOBS)
    assert "the map does not follow it" in the("column", found).text
    assert "one column" not in found.headline


def test_a_small_overlap_leaves_a_map_good_for_neighbours():
    sheet = np.random.default_rng(0).uniform([-0.6, 0], [10, 1], (1500, 2))
    found = diagnose(sheet, np.column_stack([np.where(sheet[:, 0] < 0, sheet[:, 0] + 5, sheet[:, 0]), sheet[:, 1]]))
    assert the("overlap", found).tone == "careful"
    assert "seeing which points are alike" in found.headline.partition(", but")[0]


def test_one_separate_group_of_six_does_not_tell_the_others_apart():
    kinds = np.arange(1800) % 6
    X = np.random.default_rng(0).normal(size=(1800, 10)) + np.eye(10)[kinds] * np.where(kinds, 3.2, 40)[:, None]
    found = diagnose(X, X[:, :2])
    assert (len(found.groups), found.separate.sum()) == (6, 1)
    assert "telling groups apart" not in found.headline.partition(", but")[0]
