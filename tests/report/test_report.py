"""The page's content, and the page itself in headless Chromium with no network."""

import base64
import html
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from uncrumple import Uncrumple, datasets, diagnose, metrics, report
from uncrumple.report import _report

MARKUP = "</script><b id=injected>x</b> &amp; é"
RING = datasets.circle(400, n_features=3, noise=0.03)
OPENED = np.column_stack([np.cos(0.8 * RING.labels), np.sin(0.8 * RING.labels)])
UPPER = OPENED[:, 1] > 0


def content_of(made):
    def unpacked(item):
        return np.frombuffer(base64.b64decode(item["float32"]), "<f4") if "float32" in item else item

    return json.loads(re.search('id="content">(.*?)</script>', made.html)[1], object_hook=unpacked)


@pytest.fixture(scope="module")
def made():
    labels = {MARKUP: np.where(UPPER, MARKUP, "lower"), "angle": RING.labels}
    names = [f"{MARKUP} {row}" for row in range(400)]
    model = Uncrumple(max_steps=20, random_state=0).fit(RING.points)
    return report.build(RING.points, OPENED, labels=labels, names=names, title=MARKUP, model=model)


@pytest.fixture(scope="module")
def visit(made, tmp_path_factory):
    """The report as a notebook shows it, in its frame, and all that the browser complained of."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("There is no Chromium on PATH.")
    path, complaints = tmp_path_factory.mktemp("report") / "notebook.html", []
    path.write_text(f"<!doctype html><meta charset=utf-8>{made._repr_html_()}", encoding="utf-8")
    flags = ["--enable-unsafe-swiftshader", "--use-angle=swiftshader-webgl", "--disable-gpu-compositing"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(offline=True, viewport={"width": 1200, "height": 930})
        tab.set_default_timeout(120_000)
        # The driver of software WebGL remarks on its own speed.
        tab.on("console", lambda message: "GL Driver Message" in message.text or complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(error))
        tab.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
        tab.goto(path.as_uri())
        tab.frames[1].wait_for_selector("body[data-drawn]")
        yield tab.frames[1], complaints
        browser.close()


@pytest.fixture
def page(visit):
    frame, complaints = visit
    yield frame
    assert complaints == []


def picture(page, view):
    return imread(io.BytesIO(page.locator(view).screenshot()))[..., :3]


def coloured(pixels):
    return (np.ptp(pixels, axis=2) > 0.3).sum()


def on_screen(page, point):
    """Where a position on the map is, in the tab."""
    centre = np.median(OPENED, axis=0)
    x, y = ((point - centre) / np.abs(OPENED - centre).max()).tolist()
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map .nsewdrag").bounding_box()
    (left, right), (low, high) = page.evaluate("['xaxis', 'yaxis'].map((axis) => map.layout[axis].range)")
    return box["x"] + box["width"] * (x - left) / (right - left), box["y"] + box["height"] * (high - y) / (high - low)


def lit_points(page):
    return np.array(page.evaluate("[...'xyz'].map((axis) => Array.from(input.data[0][axis]))")).T


def test_the_page_draws_with_the_verdict_first(page, made):
    assert page.locator("#verdict li").all_text_contents() == list(made.diagnosis.verdict)
    assert page.locator("#verdict").bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
    for view in ("#map", "#input", "#diagram-data", "#distances", "#history"):
        assert coloured(picture(page, view)) > 40, view
    assert "max_steps20" in page.locator("#settings").text_content()


def test_names_show_on_hover_and_users_text_stays_text(page):
    row = np.sort(np.linalg.norm(OPENED[:, None] - OPENED, axis=2))[:, 1].argmax()  # the loneliest point
    page.page.mouse.move(*on_screen(page, OPENED[row]), steps=2)
    assert page.wait_for_selector("#tip").text_content().startswith(f"{MARKUP} {row}\n{MARKUP}: ")
    assert page.locator("h1").text_content() == page.locator("#key button").first.text_content() == MARKUP
    assert page.locator("#injected").count() == 0


def test_a_lasso_or_a_label_lights_up_the_same_points_in_the_input(page, made):
    content = content_of(made)
    expected = np.column_stack(content["solid"]["noisy"])[UPPER[content["rows"]]]
    mouse, corners = page.page.mouse, [(-1.05, 0), (-1.05, 1.04), (1.05, 1.04), (1.05, 0)]
    first, *others = (on_screen(page, np.array(corner)) for corner in corners)
    mouse.move(*first)
    mouse.down()
    for corner in others:
        mouse.move(*corner)
    mouse.up()
    page.wait_for_selector("#clear")
    lit = {tuple(point) for point in lit_points(page)}
    assert len(lit ^ {tuple(point) for point in expected.astype(float)}) <= 2  # the lasso is rounded to pixels
    page.click("#clear")
    assert len(lit_points(page)) == 400
    page.locator("#key button").first.click()
    assert (lit_points(page) == expected).all()
    page.click("#clear")


def test_each_control_changes_its_picture(page):
    for view, act in (
        ("#map", lambda: page.uncheck("#marks")),
        ("#map", lambda: page.select_option("#colouring", label="stretch (log₂)")),
        ("#input", lambda: page.check("[value=denoised]")),
    ):
        before = picture(page, view)
        act()
        assert (picture(page, view) != before).any(axis=2).sum() > 300
    page.select_option("#colouring", index=0)
    page.check("[value=noisy]")


def test_the_file_is_the_page_that_a_notebook_shows(made, tmp_path):
    made.save(tmp_path / "map.html")
    assert html.escape((tmp_path / "map.html").read_text(encoding="utf-8")) in made._repr_html_()


def test_samples_are_announced_and_keep_rows_together(monkeypatch):
    monkeypatch.setattr(_report, "MOST_POINTS", 150)
    monkeypatch.setattr(_report, "_SOLID_POINTS", 120)
    made = report.build(RING.points + 5e6, RING.points[:, :2] + 5e6, labels={"x": RING.points[:, 0]}, names=range(400))
    assert "sample of 150 rows" in made.html
    assert "sample of 120 rows" in made.html
    content = content_of(made)
    x = RING.points[list(map(int, content["names"])), 0]
    for drawn in (content["map"][0], content["colourings"][0]["values"], content["solid"]["noisy"][0]):
        assert np.corrcoef(drawn, x[: len(drawn)])[0, 1] > 0.99999


def test_a_model_is_judged_on_its_prepared_rows_with_its_options():
    table = pd.DataFrame(RING.points * [1, 100, 1e4], columns=list("abc"))
    table.iloc[0, 0] = np.nan
    model = Uncrumple(preprocess=["impute", "standardize"], metric="cosine", max_steps=5, random_state=0).fit(table)
    made = report.build(table, model.embedding_, model=model)
    assert made.diagnosis.scores == pytest.approx(metrics.evaluate(model.prepare(table), model.embedding_), rel=1e-3)


@pytest.mark.parametrize(("n_features", "n_components"), [(1, 1), (2, 3), (70, 10)])
def test_any_width_gives_finite_views(n_features, n_components):
    rng = np.random.default_rng(0)
    content = content_of(report.build(rng.random((30, n_features)), rng.random((30, n_components))))
    assert np.isfinite([*content["map"], *content["solid"]["denoised"]]).all()


def test_parts_of_other_lengths_are_refused():
    X = RING.points[:30]
    for wrong in ({"names": ["a"]}, {"labels": {"kind": [1, 2]}}, {"diagnosis": diagnose(X[:20], X[:20])}):
        with pytest.raises(ValueError, match="30 rows"):
            report.build(X, X, **wrong)
