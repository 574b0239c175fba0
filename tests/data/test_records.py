"""Data frames with words, units and gaps."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors

from uncrumple import ManifoldDenoiser, Uncrumple, diagnose, metrics, report, to_onnx, tune


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 400)
    return pd.DataFrame(
        {
            "age": age,
            "plan": rng.choice(["basic", "plus", "pro"], 400),
            "income": 1000 * age + rng.normal(0, 1000, 400),
            "is_member": rng.random(400) < 0.5,
        }
    )


@pytest.fixture(scope="module")
def model(people):
    return Uncrumple(random_state=0).fit(people)


def encoded(frame):
    return Uncrumple(records=True).fit(frame).prepare(frame)


def neighbours(rows):
    return NearestNeighbors(n_neighbors=10).fit(rows).kneighbors(return_distance=False)


def test_a_level_and_a_range_weigh_alike():
    frame = pd.DataFrame({"size": [3e6, 3e6, 5e6, 5e6] * 2, "colour": ["red", "blue"] * 4})
    np.testing.assert_allclose(pdist(encoded(frame)[:4], "sqeuclidean"), [1, 1, 2, 2, 1, 1])


def test_every_column_shapes_the_map(people, model):
    near = neighbours(model.embedding_)
    for name in ("plan", "is_member"):
        assert np.mean(people[name].to_numpy()[near] == people[[name]].to_numpy()) > 0.95
    assert np.abs(people["age"].to_numpy()[near] - people[["age"]].to_numpy()).mean() < 4
    np.testing.assert_allclose(model.prepare(people), encoded(people))
    assert model.n_features_in_ == len(model.column_importances_) == 4


def test_units_and_spellings_change_nothing(people, model):
    other = people.assign(income=people["income"] / 1e9 + 5, plan=people["plan"].astype("category"))
    other["age"] = other["age"].astype(str)
    np.testing.assert_allclose(encoded(other), encoded(people), atol=1e-9)
    spelt = people.assign(is_member=people["is_member"].map({True: "TRUE", False: "false "}))
    np.testing.assert_allclose(model.prepare(spelt), model.prepare(people))


def test_polars_gives_what_pandas_gives(people):
    frame = people.assign(floor=pd.Categorical(["1", "2", "10", None] * 100), since=pd.date_range("2020", periods=400))[
        :80
    ]
    np.testing.assert_allclose(
        Uncrumple(random_state=0).fit_transform(pl.from_pandas(frame)), Uncrumple(random_state=0).fit_transform(frame)
    )


def test_like_numbers_truths_and_arrays_stay_as_they_are(people):
    numbers = people[["age", "income"]][:40]
    like = numbers / [1, 1000]
    for table in (like, like.astype(object), numbers > 40, numbers.to_numpy(), numbers.set_axis(["x", "y"], axis=1)):
        np.testing.assert_allclose(Uncrumple().fit(table).prepare(table), np.asarray(table, float))


@pytest.mark.parametrize("option", [{"records": False}, {"metric": "manhattan"}, {"unroll": True}, {"noise": 0.1}])
def test_an_option_that_treats_the_numbers_keeps_their_units(people, option):
    numbers = people[["age", "income"]][:40]
    np.testing.assert_array_equal(Uncrumple(**option).fit(numbers).prepare(numbers), numbers)


@pytest.mark.parametrize("kind", [Uncrumple, ManifoldDenoiser])
def test_records_of_numbers_alone_come_back_as_arrays(people, kind):
    numbers = people[["age", "income"]].astype(np.float32)
    for table in (numbers, numbers.to_numpy()):
        model = kind(records=True, random_state=0).fit(table)
        clean = model.denoise(table) if kind is Uncrumple else model.transform(table)
        assert (type(clean), clean.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(clean, numbers, rtol=0.2)


def test_words_beside_like_numbers_are_labels(people, tmp_path):
    frame = people[["plan", "age"]].assign(height=people["age"][::-1].to_numpy())
    with pytest.warns(UserWarning, match="left out of the distances: 'plan'. records=True"):
        Uncrumple(random_state=0).fit(frame).save(tmp_path / "model.safetensors")
    model, numbers = Uncrumple.load(tmp_path / "model.safetensors"), frame.drop(columns="plan")
    np.testing.assert_array_equal(model.embedding_, Uncrumple(random_state=0).fit_transform(numbers))
    np.testing.assert_array_equal(model.transform(numbers), model.transform(frame))
    assert (model.column_importances_ > 0).tolist() == [False, True, True]
    assert list(model.inverse_transform(model.embedding_)) == list(frame)
    pd.testing.assert_series_equal(model.denoise(frame)["plan"], frame["plan"])


def test_the_encoding_is_saved_and_takes_unseen_levels(people, model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    loaded = Uncrumple.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(loaded.transform(people), model.embedding_)
    np.testing.assert_allclose(loaded.transform(people[7:8]), model.embedding_[7:8])
    variants = people.iloc[[0] * 4].assign(plan=["gold", "basic", "plus", "pro"])
    assert np.ptp(pdist(loaded.prepare(variants))[:3]) < 1e-12
    assert np.isfinite(loaded.transform(variants)).all()


def test_a_gap_is_filled_from_the_rest_of_its_row(people):
    frame = people.assign(
        income=people["income"].mask(people.index % 10 == 0), plan=people["plan"].mask(people.index < 5)
    )
    records = Uncrumple().fit(frame).prepare
    truth, filled = (records(table)[::10, 1] for table in (people, frame))
    assert np.abs(filled - truth).mean() < 0.35 * np.abs(truth - truth.mean()).mean()
    np.testing.assert_allclose(records(frame[:1]), records(frame)[:1], atol=1e-12)


@pytest.mark.parametrize("kind", ["heavy tail", "one typo", "many levels", "identifier", "constant", "empty"])
def test_no_column_takes_over(kind):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    frame["odd"] = {
        "heavy tail": rng.lognormal(0, 3, 1500),
        "one typo": np.r_[1e12, rng.normal(size=1499)],
        "many levels": [f"town {code}" for code in rng.integers(300, size=1500)],
        "identifier": [f"row {row}" for row in range(1500)],
        "constant": "same",
        "empty": np.nan,
    }[kind]
    model = Uncrumple(records=True).fit(frame)
    assert model.column_importances_[3] < 0.4
    assert (model.column_importances_[3] > 0.15) == (kind in ("heavy tail", "one typo"))
    assert np.abs(model.prepare(frame)).max() <= 1


def test_decoding_gives_records(people, model):
    decoded = model.inverse_transform(model.embedding_)
    assert decoded.dtypes.equals(people.dtypes)
    assert (decoded[["plan", "is_member"]] == people[["plan", "is_member"]]).mean(axis=None) > 0.95
    assert np.abs(decoded["age"] - people["age"]).mean() < 2


def test_denoising_moves_only_the_numbers():
    rng = np.random.default_rng(0)
    turn = rng.uniform(0, 2 * np.pi, 1500)
    ring = np.column_stack([np.cos(turn), np.sin(turn)]) + rng.normal(0, 0.05, (1500, 2))
    frame = pd.DataFrame({"x": ring[:, 0], "side": rng.choice(["left", "right"], 1500), "y": 1000 * ring[:, 1]})
    clean = Uncrumple(records=True, noise=0.025, random_state=0).fit(frame).denoise(frame)
    pd.testing.assert_series_equal(clean["side"], frame["side"])
    assert np.hypot(clean["x"], clean["y"] / 1000).std() < 0.03


def test_an_angle_wraps_round(people):
    frame = people.assign(hour=np.arange(400) % 24)
    model = Uncrumple(periodic={"hour": 24}, random_state=0).fit(frame[:72])
    to_23, to_1, to_12 = pdist(model.prepare(frame.iloc[[0] * 4].assign(hour=[0, 23, 1, 12])))[:3]
    assert (to_23, to_12) == pytest.approx((to_1, 1))


def test_mistakes_are_named(people, model):
    with pytest.raises(ValueError, match="'log_normalize' is for columns of like numbers, and the column 'plan'"):
        Uncrumple(preprocess=["log_normalize"]).fit(people[["plan"]])
    with pytest.raises(ValueError, match="'log_normalize' is for columns of like numbers, so it cannot go with"):
        Uncrumple(preprocess=["log_normalize"], records=True).fit(people)
    with pytest.raises(ValueError, match="'age' must hold numbers"):
        model.transform(people.assign(age="old"))
    with pytest.raises(ValueError, match="'tags' holds lists"):
        Uncrumple().fit(people.assign(tags=[["a"]] * 400))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(people.drop(columns="plan"))


@pytest.mark.slow
def test_a_frame_is_judged_by_its_encoded_rows(people, model, tmp_path):
    wanted = pytest.approx(metrics.evaluate(model.prepare(people), model.embedding_))
    assert metrics.evaluate(people, model.embedding_) == wanted
    assert diagnose(people, model.embedding_).scores == wanted
    assert report.build(people, model.embedding_, model=model).diagnosis.scores == wanted
    assert "locality" in tune(Uncrumple(), people[:80], n_trials=0)
    with pytest.raises(ValueError, match="model of records"):
        to_onnx(model, tmp_path / "model.onnx")


def test_marks_for_missing_among_numbers_are_gaps(people):
    marked = people.astype({"age": object})
    marked.loc[:3, "age"] = ["?", " NA", "-", "n/a"]
    np.testing.assert_array_equal(encoded(marked), encoded(people.assign(age=people.age.mask(people.index < 4))))
    like = pd.DataFrame({"height": people.age, "width": marked.age})
    with pytest.raises(ValueError, match=r"row 0 \(counted from 0\), column 'width'"):
        Uncrumple().fit(like)
    assert Uncrumple(preprocess=["impute"]).fit(like).prepare(like)[0, 1] == pytest.approx(people.age[4:].mean())


def test_other_text_among_numbers_is_named(people, model):
    typed = people.astype({"age": object})
    typed.loc[7, "age"] = "about 40"
    for call in (Uncrumple(records=True).fit, model.transform):
        with pytest.raises(ValueError, match=r"'age' .* row 7 \(counted from 0\) has 'about 40'"):
            call(typed)
    few = people.assign(children=np.resize(["0", "1", "2", "3+"], len(people)))
    assert encoded(few).shape[1] == encoded(people).shape[1] + 4


DAYS = np.arange(400) * 7 % 365
START = np.datetime64("2021-01-01", "us")
TIMES = {
    "periods": pd.period_range("2021-01-01", periods=365, freq="D")[DAYS],
    "periods as objects": pd.period_range("2021-01-01", periods=365, freq="D")[DAYS].astype(object),
    "times of day": [datetime.time(day // 60, day % 60) for day in DAYS],
    "times as text": [f"{day // 60}:{day % 60:02}" for day in DAYS],
    "dates as text": (START + DAYS * np.timedelta64(1, "D")).astype("datetime64[D]").astype(str),
    "durations": pd.to_timedelta(DAYS, "h"),
    "durations as objects": pd.to_timedelta(DAYS, "h").to_pytimedelta(),
    "early dates": [datetime.date(1400, 1, 1) + datetime.timedelta(int(day)) for day in DAYS],
    "dates with a zone": pd.to_datetime(START + DAYS * np.timedelta64(1, "D")).tz_localize("Asia/Tokyo"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_of_every_kind_count_as_their_amounts(people, kind):
    times = pd.Series(TIMES[kind], dtype=object if "objects" in kind else None).mask(people.index == 5)
    numbers = people[["age", "income"]]
    expected = encoded(numbers.assign(when=np.where(people.index == 5, np.nan, DAYS)))
    np.testing.assert_allclose(encoded(numbers.assign(when=times)), expected, atol=1e-9)


@pytest.mark.parametrize("stored", ["datetime64[us]", object])
def test_the_date_for_no_end_lies_beyond_the_others_and_leaves_them_their_range(people, stored):
    is_open = people.index % 9 == 0
    ends = np.where(is_open, np.datetime64("9999-12-31", "us"), START + DAYS * np.timedelta64(1, "D"))
    frame = people[["age"]].assign(end=pd.Series(ends.astype(stored), dtype=stored))
    fitted = Uncrumple(records=True, random_state=0).fit(frame)
    column = fitted.prepare(frame)[:, 1]
    assert column[is_open].min() > column[~is_open].max()
    assert np.ptp(column[~is_open]) == pytest.approx(1, abs=0.05)
    assert fitted.inverse_transform(fitted.embedding_)["end"][~is_open].dt.year.median() == 2021


def test_a_level_in_other_letters_is_that_level(people, model):
    typed = people.copy()
    typed.loc[:2, "plan"] = typed.plan[:3].str.upper()
    with pytest.warns(UserWarning, match=f"'{typed.plan[0]}' as '{people.plan[0]}'"):
        np.testing.assert_array_equal(encoded(typed), encoded(people))
    np.testing.assert_array_equal(model.transform(typed), model.transform(people))


def test_genotypes_keep_their_letters(people):
    frame = people[["age"]].assign(locus=np.resize(["AA", "Aa", "aa"], len(people)))
    assert len(np.unique(encoded(frame)[:, 1:], axis=0)) == 3
