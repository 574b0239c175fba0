"""Over generated tables and spoilt maps, the verdict agrees with itself, with its rows and with `find_groups`."""

import re
from itertools import combinations

import numpy as np
import pytest

from uncrumple import diagnose, find_groups
from uncrumple._structure.groups import group_labels, lineage, whole_tree
from uncrumple.metrics import _diagnosis

pytestmark = pytest.mark.slow


def generated(seed):
    """Blobs that touch or stand apart. The map tears some, stacks some and scales all, and labels span several."""
    rng = np.random.default_rng(seed)
    count, width = rng.integers(3, 9), rng.choice([2, 5, 12])
    kinds = np.repeat(range(count), rng.integers(30, 200, count))
    centres = np.cumsum(rng.choice([4.5, 4.5, 20], (count, 1)) * np.eye(width)[rng.integers(2, size=count)], axis=0)
    offsets = rng.normal(size=(len(kinds), width))
    spots = 30 * np.column_stack(np.divmod(np.where(rng.random(count) < 0.25, 0, range(count)), 3))
    is_torn = (rng.random(count) < 0.3)[kinds] & (offsets[:, 1] > 0)
    Z = spots[kinds] + offsets[:, :2] * rng.choice([0.4, 1, 1], (count, 1))[kinds] + 12 * is_torn[:, None]
    labels = np.where(rng.random(len(kinds)) < 0.01, 0, rng.integers(3, size=count)[kinds])
    return centres[kinds] + offsets, Z, np.array(list("ABC"))[labels]


@pytest.fixture(scope="module")
def verdicts():
    return [diagnose(X, Z, labels=labels) for X, Z, labels in map(generated, range(30))]


def sentences(found):
    """Each with its finding, and the groups that it names."""
    tree = {group.name: group for group in whole_tree(found.groups)}
    for finding in found.findings:
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", finding.text):
            yield finding, sentence, [tree[name] for name in re.findall("“(.*?)”", sentence) if len(name) > 1]


def claims(found):
    """Whether a real gap is said to part two groups, for each pair that a sentence speaks of."""
    main = None
    for finding, sentence, named in sentences(found):
        if sentence.startswith("The largest is"):
            main = named and named[0]
        elif finding.kind == "patches" and main and named and "in and round" not in finding.text:
            yield main, named[0], sentence.startswith("A real gap")
        elif "but in the data a real gap parts them" in sentence:
            yield *named, True
        elif "is made by the map" in sentence or sentence.startswith("It also tears"):
            yield from ((group, group, False) for group in named if not group.parts)
        elif "groups are separate" in sentence:
            yield from ((*pair, True) for pair in combinations(found.groups, 2))
        elif "from all other points" in sentence:
            yield from ((one, other, True) for one in named for other in found.groups if one not in lineage(other))


def test_no_two_sentences_disagree_about_one_gap(verdicts):
    kinds = set()
    for found in verdicts:
        said = {}
        for one, other, is_real in claims(found):
            if one is other and one.parts:  # a gap may lie between its parts
                continue
            assert said.setdefault(frozenset({one, other}), is_real) == is_real, str(found)
            assert is_real == any(group.separate for group in {*lineage(one)} ^ {*lineage(other)}), str(found)
            kinds.add((one is other, is_real))
    assert kinds == {(True, False), (False, False), (False, True)}


def test_no_group_is_both_separate_and_not_nor_both_shown_and_hidden(verdicts):
    tones = set()
    for found in verdicts:
        lost = [[found.groups[at] for at in gap.groups] for gap in found.gaps if gap.status == "lost"]
        for finding, _, named in (entry for entry in sentences(found) if entry[0].kind == "groups"):
            tones.add(finding.tone)
            for group in named or found.groups:
                assert group.separate == (finding.tone == "good")
                assert not group.separate or all((group in lineage(a)) == (group in lineage(b)) for a, b in lost)
    assert tones == {"good", "note"}


def test_each_count_equals_the_rows_that_it_selects(verdicts):
    counters = {
        "point": lambda found, rows: len(rows),
        "outlier": lambda found, rows: len(rows),
        "patche": lambda found, rows: len(set(found.map_groups[rows])),
        "group": lambda found, rows: len(set(found.data_groups[rows])),
    }
    seen = set()
    for found in verdicts:
        for finding in found.findings:
            text = re.sub("“.*?”", "", finding.text).replace("Both", "2").replace("One ", "1 ")
            for count, noun in re.findall(rf"([\d,]*\d) ({'|'.join(counters)})", text):
                assert int(count.replace(",", "")) == counters[noun](found, finding.rows), finding.text
                seen.add(noun)
            if finding.kind == "groups" and "others from" not in text and "others apart" not in text:
                named = [group for own, _, named in sentences(found) if own is finding for group in named]
                assert sorted(row for group in named or found.groups for row in group.rows) == finding.rows.tolist()
    assert seen >= {"point", "patche", "group"}


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_each_row_change_no_warning(seed):
    X, Z, _ = generated(seed)
    once, often = (diagnose(X.repeat(count, axis=0), Z.repeat(count, axis=0)) for count in (1, 10))
    assert np.array_equal(once.neighbors_kept.repeat(10), often.neighbors_kept)
    assert np.array_equal(once.data_groups.repeat(10), often.data_groups)
    assert [(one.kind, one.tone) for one in once.findings] == [(one.kind, one.tone) for one in often.findings]


def test_copies_of_wide_rows_are_all_recognised():
    X = np.random.default_rng(0).normal(size=(301, 500))
    once, often = (diagnose(np.tile(X, (count, 1)), np.tile(X[:, :2], (count, 1))) for count in (1, 10))
    assert np.array_equal(np.tile(once.neighbors_kept, 10), often.neighbors_kept)


def test_the_groups_hold_every_row_though_a_sample_is_judged(monkeypatch):
    X, Z, _ = generated(1)
    for name, value in {"REFERENCE_ROWS": 200, "ALL_ASKED_ROWS": 200, "ASKED_CELLS": 1}.items():
        monkeypatch.setattr(_diagnosis, name, value)
    found, groups = diagnose(X, Z), find_groups(X)
    assert len(found.rows) < len(X) / 2
    assert np.array_equal(found.data_groups, group_labels(groups, len(X)))
    assert found.group_names == tuple(group.name for group in groups)


def test_raw_counts_get_the_groups_of_their_signal_though_they_are_judged_as_they_are():
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1], [200, 150])
    counts = rng.poisson(
        rng.lognormal(0, 1, 100) * rng.lognormal(0, 0.5, (2, 100))[kinds] * rng.lognormal(1, 1, (350, 1))
    )
    found = diagnose(counts, rng.normal(size=(350, 2)))
    assert found.group_names == tuple(group.name for group in find_groups(counts))
    assert np.mean(found.data_groups == kinds) > 0.98
