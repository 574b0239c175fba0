"""Genotypes, spectra and questionnaires, whose numbers are not all measurements."""

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
DOSES = pd.DataFrame(RNG.binomial(2, 0.4, (30, 60)), columns=[f"rs{7 * at}_A" for at in range(60)])
IDS = 1_000_000 + RNG.choice(5_000_000, 30, replace=False)
CURVES = RNG.uniform(size=(40, 6)).round(4)
SAMPLES = [f"leaf {letter}" for letter in "abcdef"]


@pytest.mark.parametrize(
    "leading",
    [
        {"FID": IDS // 10**6, "IID": IDS, "PAT": IDS[::-1], "MAT": 0, "SEX": 1 + IDS % 2, "PHENOTYPE": IDS / 7},
        {"eid": IDS % 97},
        {"accession": IDS, "freezer": IDS[::-1] + 5},
    ],
)
def test_identifiers_beside_genotypes_are_carried(load, leading):
    dataset = load("a.raw", pd.DataFrame(leading).join(DOSES).to_csv(sep=" ", index=False))
    np.testing.assert_array_equal(dataset.points, DOSES)
    assert list(dataset.carried) == list(leading)


def test_large_measurements_are_no_identifiers(load):
    narrow = pd.DataFrame({"population": IDS, "FID": IDS / 7e4, "mid": IDS % 9, "sex": IDS % 2})
    assert load("a.csv", narrow.to_csv(index=False)).names == list(narrow)
    wide = pd.DataFrame({"commonest": IDS}).join(DOSES * 10**5)
    assert load("a.csv", wide.to_csv(index=False)).names == list(wide)


@pytest.mark.parametrize(
    "axis",
    [
        pd.Index(range(900, 980, 2), name="Wavelength"),
        pd.Index(np.linspace(3200, 200, 40).round(3), name="Raman shift (cm-1)"),
        pd.Index(np.geomspace(1, 1e5, 40).round(3), name="Hz"),
    ],
)
def test_the_axis_of_spectra_in_columns_names_the_features(load, axis):
    dataset = load("a.csv", pd.DataFrame(CURVES, axis, SAMPLES).to_csv(), transpose=True)
    np.testing.assert_array_equal(dataset.points, CURVES.T)
    assert dataset.carried["name"].tolist() == SAMPLES
    assert list(map(float, dataset.names)) == axis.tolist()


def test_a_first_sample_that_rises_is_still_a_sample(load):
    growing = pd.DataFrame(CURVES.cumsum(axis=0), columns=SAMPLES)
    by_first = pd.DataFrame(CURVES, [f"gene{at}" for at in range(40)], SAMPLES).sort_values(SAMPLES[0])
    timed = by_first.set_axis(pd.Index(np.arange(40) / 2, name="time"))
    for text in (growing.to_csv(index=False), by_first.to_csv(), timed.to_csv()):
        assert load("a.csv", text, transpose=True).carried["name"].tolist() == SAMPLES


def survey(answers, scores):
    return pd.DataFrame({"mood": scores[:, 0], "sleep": scores[:, 1], "uses": np.resize(answers, len(scores))})


RATINGS = RNG.integers(1, 6, (40, 2))
PAIRS, TRIPLES = ["1", "2", "1,3", "3", "1,2"], ["1", "1,3", "1,2,3", "2"]


@pytest.mark.parametrize(
    ("answers", "scores", "sep"),
    [
        (PAIRS, RATINGS, ","),
        (PAIRS, CURVES, "\t"),
        (PAIRS, CURVES, ";"),
        (TRIPLES, RATINGS, ";"),
        (TRIPLES, CURVES, ","),
    ],
)
def test_lists_of_answers_are_words(load, parser, answers, scores, sep):
    table = survey(answers, scores)
    dataset = load("a.csv", table.to_csv(sep=sep, index=False), words=())
    np.testing.assert_array_equal(dataset.points, scores[:, :2])
    assert dataset.words == ["uses"]
    assert dataset.typed("uses").tolist() == table["uses"].tolist()


def test_a_comma_that_could_be_either_needs_the_flag(load):
    with pytest.raises(ValueError, match="--decimal"):
        load("a.csv", survey(PAIRS, RATINGS).to_csv(sep=";", index=False))
    assert load("a.csv", decimal=",").points[2, 2] == 1.3
    assert load("a.csv", decimal=".").carried["uses"][2] == "1,3"


@pytest.mark.parametrize(
    ("answers", "scores"), [(PAIRS, CURVES), (["3", "1,25", "2,50", "4,99"], RATINGS), (["1,3", "3,3", "2"], RATINGS)]
)
def test_decimal_commas_are_still_numbers(load, answers, scores):
    points = load("a.csv", survey(answers, scores).to_csv(sep=";", decimal=",", index=False)).points
    assert points[: len(answers), 2].tolist() == [float(cell.replace(",", ".")) for cell in answers]
