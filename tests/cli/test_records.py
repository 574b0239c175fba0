"""The command tells records from like measurements, and maps them as Python does."""

import json

import numpy as np
import pandas as pd
import pytest

from uncrumple import Uncrumple, metrics, report

pytestmark = pytest.mark.slow

MAP = ["uncrumple0", "uncrumple1"]
FEATURES = ["age", "income", "plan", "region"]


@pytest.fixture
def customers(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer": [f"C{row}" for row in range(200)],
            "plan": rng.choice(["basic", "plus", "None", "7"], 200),
            "age": rng.uniform(20, 70, 200).round(),
            "region": rng.choice(["north", "south"], 200),
            "income": rng.lognormal(10, 1, 200).round(),
            "remark": [f"called on day {row // 2}" for row in range(200)],
            "left": rng.choice(["yes", "no"], 200),
        }
    )
    frame.loc[3, "income"] = frame.loc[4, "region"] = np.nan
    frame.loc[9, ["age", "income", "plan"]] = np.nan
    frame.to_csv("customers.csv", index=False)
    return frame


def test_records_need_no_flags(run, customers):
    result = run("embed customers.csv --color left -o map.csv --model m.safetensors")
    written = pd.read_csv("map.csv")
    assert list(written) == [*MAP, "customer", "remark", "left"]
    assert np.flatnonzero(written[MAP].isna().any(axis=1)).tolist() == [9]
    assert "5 missing values in 3 rows" in result.stderr
    listed = {
        words[0]: words[1]
        for words in map(str.split, result.stderr.splitlines())
        if words[:1] in [[name] for name in FEATURES]
    }
    assert listed == {"age": "number", "income": "number", "plan": "category", "region": "category"}

    model, placed, frame = Uncrumple.load("m.safetensors"), written[MAP].dropna(), customers[FEATURES].drop(index=9)
    np.testing.assert_allclose(model.transform(frame), placed, atol=1e-6)
    printed = {words[0]: float(words[1]) for words in map(str.split, result.stdout.splitlines()[1:])}
    scores = metrics.evaluate(model.prepare(frame), placed)
    assert printed == pytest.approx(
        {name: scores[name] for name in ("knn", "trust", "continuity", "spearman")}, rel=1e-3
    )


def test_new_records_are_encoded_as_the_fitted_ones(run, customers):
    run("embed customers.csv --color left -o map.csv --model m.safetensors")
    is_seven = customers["plan"] == "7"  # which now looks like a column of numbers
    new = pd.concat([customers[is_seven], customers[is_seven][:1].assign(region="east")])
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    run("transform m.safetensors new.csv -o placed.csv --transfer-labels left --labels-from map.csv")
    placed = pd.read_csv("placed.csv")[MAP]
    np.testing.assert_allclose(placed[:-1], pd.read_csv("map.csv")[MAP][is_seven], atol=1e-6)
    assert placed.notna().all(axis=None)
    new.drop(columns="region").to_csv("new.csv")
    assert "lacks 1 of the model's 4 columns: region" in run("transform m.safetensors new.csv", status=2).stderr


@pytest.mark.parametrize(
    ("names", "scale", "n_words", "flags", "is_records"),
    [
        ("a b c", 1, 1, "", False),
        ("a b c", 100, 0, "", True),
        ("a b c", 1, 4, "", True),
        ("", 1, 4, "", True),
        ("CD3 CD4 CD8", 100, 1, "", False),
        ("x y z", 100, 1, "", False),
        ("a b c", 1, 1, "--records", True),
        ("a b c", 1, 1, "--columns a,b,word0", True),
        ("a b c", 100, 1, "--no-records", False),
        ("a b c", 100, 1, "--standardize", False),
        ("a b c", 100, 1, "--metric cosine", False),
    ],
)
def test_the_rule(run, names, scale, n_words, flags, is_records):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=60) * scale ** (at == 0) for at, name in enumerate(names.split())}
    columns |= {f"word{at}": rng.choice(["up", "down", "still"], 60) for at in range(n_words)}
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    assert ("as records" in run(f"embed table.csv -o map.csv {flags}").stderr) == is_records
    assert ("word0" in pd.read_csv("map.csv")) == (n_words and not is_records)


def test_missing_keeps_its_meaning(run, customers):
    run("embed customers.csv --missing drop -o map.npy")
    assert np.flatnonzero(np.isnan(np.load("map.npy")[:, 0])).tolist() == [3, 4, 9]
    assert "5 missing values in 3 rows" in run("embed customers.csv --missing error", status=2).stderr
    assert "cannot go with --records" in run("embed customers.csv --records --log-normalize", status=2).stderr


@pytest.mark.parametrize("flags", ["", "--model m.safetensors"])
def test_evaluate_and_the_report_judge_the_encoded_rows(run, customers, flags, monkeypatch):
    pages = []
    monkeypatch.setattr(report.Report, "save", lambda self, path: pages.append(self))
    run("embed customers.csv --color left -o map.csv --model m.safetensors")
    judged = json.loads(run(f"evaluate customers.csv map.csv --json --report page.html {flags}").stdout)
    rows = Uncrumple.load("m.safetensors").prepare(customers[FEATURES].drop(index=9))
    assert judged["scores"] == pytest.approx(metrics.evaluate(rows, pd.read_csv("map.csv")[MAP].dropna()), rel=1e-3)
    assert "plan: plus" in pages[0].html


def test_dates_and_times_that_repeat_are_carried_or_else_keep_their_order(run):
    days = np.arange(120) % 12
    frame = pd.DataFrame({"age": np.arange(120.0) ** 1.1, "start": [f"2024-{day + 1:02}-01" for day in days]})
    frame = frame.assign(income=1000.5 * (np.arange(120) % 7), opens=[f"{8 + day}:30" for day in days])
    for spelling in ("%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%Y-%m-%d"):
        frame.assign(start=pd.to_datetime(frame.start).dt.strftime(spelling)).to_csv("shops.csv", index=False)
        assert "Carried along, not embedded: start, opens." in run("embed shops.csv -o map.csv").stderr
    run("embed shops.csv --columns '*' -o map.csv --model m.safetensors")
    run("transform m.safetensors shops.csv -o placed.csv")
    model = Uncrumple(random_state=0).fit(frame.assign(start=pd.to_datetime(frame.start)))
    for name in ("map.csv", "placed.csv"):
        np.testing.assert_allclose(pd.read_csv(name)[MAP], model.embedding_, atol=1e-6)
