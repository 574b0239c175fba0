"""The page in headless Chromium with no network. What a view shows is read from its pixels."""

import csv
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from sklearn.metrics import roc_auc_score

from uncrumple import compare, diagnose, report
from uncrumple._cli import main
from uncrumple.plot._colours import INK, PALETTE

pytestmark = pytest.mark.slow

MARKUP = "</script><b id=injected>x</b> &amp; é"
LONG = "a name that is far too long to fit on one line of any key, and differs only at its end: "
N = 360
RNG = np.random.default_rng(0)
# A ring at the left and three blobs in a row. The map draws the last blob a quarter as wide as it is.
GROUP = np.repeat([0, 1, 2, 3], [180, 60, 60, 60])
KINDS = [MARKUP, "=1+1", LONG + "1", LONG + "2"]
TURN = np.linspace(0, 2 * np.pi, N // 2, endpoint=False)
SHAPES = np.vstack([2 * np.column_stack([np.cos(TURN), np.sin(TURN)]), RNG.uniform(-1, 1, (N // 2, 2))])
CENTRES = np.column_stack([8.0 * GROUP, np.zeros(N)])
X = pd.DataFrame(np.column_stack([CENTRES + SHAPES, GROUP == 2]), columns=["x", "y", "z"]) + RNG.normal(0, 0.02, (N, 3))
Z = CENTRES + SHAPES * np.where(GROUP == 3, 0.25, 1)[:, None]
Z[200] += 0, 1.8 - Z[200, 1]  # one point stands alone, for the pointer to find
NAMES = [f'=HYPERLINK("x"),é {row}' if row % 2 else f"{MARKUP} {row}" for row in range(N)]
LABELS = {
    "kind": pd.Categorical.from_codes(GROUP, KINDS),
    "tiny": np.where(np.arange(N) == 200, 1.4e-6, RNG.random(N)),
    "time": 1735269501 + np.arange(N),
    "many": [f"type {(row - 160) % 60:02}" for row in range(N)],
}
ALL = {0, 1, 2, 3}
PIXELS_OF = """([id, colours]) => {
  const canvas = document.getElementById(id);
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  return colours.map(([r, g, b]) => pixels.reduce((n, one) => n + ((one & 0xffffff) === r + (g << 8) + (b << 16)), 0));
}"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    found = diagnose(X, Z, labels=LABELS["kind"])
    options = {"labels": LABELS, "names": NAMES, "title": MARKUP, "notes": [MARKUP], "sequential": True}
    made = report.build(X, Z, diagnosis=found, **options)
    folder = tmp_path_factory.mktemp("report")
    made.save(folder / "page.html")
    (folder / "notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{made._repr_html_()}", encoding="utf-8")
    return made, folder


@pytest.fixture(scope="module")
def desktop(browser):
    return watched(browser.new_page(offline=True, viewport={"width": 1300, "height": 900}))


@pytest.fixture
def page(desktop, made):
    tab, complaints = desktop
    complaints.clear()
    yield opened(tab, made)
    assert complaints == []


def watched(tab):
    complaints = []
    tab.set_default_timeout(60_000)
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or complaints.append(sent.url))
    return tab, complaints


def opened(tab, made):
    tab.goto((made[1] / "page.html").as_uri())
    tab.wait_for_selector("body[data-drawn]")
    return tab


def rgb(colour):
    return [round(255 * channel) for channel in to_rgb(colour)]


def pixels_of(page, view, colours):
    return page.evaluate(PIXELS_OF, [view, [rgb(colour) for colour in colours]])


def lit(page):
    """The groups that are in colour, which must be the same in both views."""
    on_map, in_3d = (set(np.flatnonzero(pixels_of(page, view, PALETTE[:4]))) for view in ("map", "input"))
    assert on_map == in_3d
    return on_map


def picture(page, selector):
    return imread(io.BytesIO(page.locator(selector).screenshot()))[..., :3]


def on_screen(page, x, y):
    box = page.locator("#map").bounding_box()
    scale = 0.94 * box["width"] / np.ptp(Z[:, 0])
    middle = (Z.min(axis=0) + Z.max(axis=0)) / 2
    return box["x"] + box["width"] / 2 + scale * (x - middle[0]), box["y"] + box["height"] / 2 - scale * (y - middle[1])


def drag(page, *positions):
    first, *others = (on_screen(page, *position) for position in positions)
    page.mouse.move(*first)
    page.mouse.down()
    for position in others:
        page.mouse.move(*position)
    page.mouse.up()


def lasso(page, x, y=0):
    drag(page, (x - 2.5, y - 2.5), (x - 2.5, y + 2.5), (x + 2.5, y + 2.5), (x + 2.5, y - 2.5))


def key(page, group):
    return page.locator("#key button").nth(group)


def tip_at_the_lone_point(page):
    page.mouse.move(*on_screen(page, *Z[200]))
    return page.locator("#tip:visible").text_content()


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def test_the_page_draws_in_a_notebook_and_users_text_stays_text(page, made):
    page.goto((made[1] / "notebook.html").as_uri())
    frame = page.frames[1]
    frame.wait_for_selector("body[data-drawn]")
    assert lit(frame) == ALL
    assert frame.locator("#verdict li").all_text_contents() == list(made[0].diagnosis.verdict)
    assert frame.locator("#headline").text_content() == made[0].diagnosis.headline
    assert frame.locator("#key button").all_text_contents() == KINDS
    assert frame.locator("h1").text_content() == frame.locator("#notes li").text_content() == MARKUP
    assert frame.locator("#injected").count() == 0


def test_both_views_follow_the_lasso(page):
    lasso(page, 8)
    assert lit(page) == {1}
    assert tip_at_the_lone_point(page) == f"{NAMES[200]}\nkind: {KINDS[1]}"
    drag(page, (8, 0), (12, 0), (16, 0))  # from inside, which moves it
    assert lit(page) == {2}
    key(page, 0).click()
    assert lit(page) == {0}
    lasso(page, 24)
    assert lit(page) == {3}
    page.click("#clear")
    assert lit(page) == ALL
    lasso(page, 8)
    lasso(page, 8, 7)  # empty space
    assert lit(page) == ALL
    assert page.locator("#selection").text_content() == "Nothing selected"


def test_the_key_chooses_adds_hides_and_undoes(page):
    def marked():
        return [KINDS.index(text) for text in page.locator("#key [aria-pressed=true]").all_text_contents()]

    key(page, 1).click()
    key(page, 3).click(modifiers=["Shift"])
    assert lit(page) == set(marked()) == {1, 3}
    page.click("#hide")
    key(page, 0).click(modifiers=["Alt"])
    assert (lit(page), marked(), page.locator("#key .is-hidden").count()) == ({2}, [], 3)
    key(page, 1).click()
    assert lit(page) == {1, 2}
    for shown in ({2}, {0, 2}, {1, 3}, {1}, ALL):
        page.click("#undo")
        assert lit(page) == shown
    assert key(page, 3).evaluate("(button) => button.scrollWidth <= button.clientWidth")


def test_a_selection_gives_its_names_as_text(page):
    lasso(page, 16)
    expected = [f"'{name}" if name[0] == "=" else name for name in np.array(NAMES)[GROUP == 2]]
    header, *rows = csv.reader(io.StringIO(downloaded(page, "#save-names").read_text(encoding="utf-8-sig")))
    assert header == ["name", *LABELS]
    assert [row[0] for row in rows] == expected
    assert [int(row[3]) for row in rows] == LABELS["time"][GROUP == 2].tolist()
    page.click("#copy")
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.evaluate(
        "addEventListener('paste', ({ clipboardData }) => (window.cells = clipboardData.getData('text/html')))"
    )
    page.locator("body > textarea").press("ControlOrMeta+v")
    pasted, listed = (page.locator(field).input_value().split("\n") for field in ("body > textarea", "#names"))
    assert pasted == listed == np.array(NAMES)[GROUP == 2].tolist()
    cells = re.findall("<td ([^>]*)>(.*?)</td>", page.evaluate("cells"))  # which a spreadsheet takes
    assert [html.unescape(text) for style, text in cells if "mso-number-format" in style] == listed


def test_a_selection_lists_the_columns_that_set_it_apart(page):
    key(page, 2).click()
    chosen = GROUP == 2
    listed = [row.locator("td").all_text_contents() for row in page.locator("#apart tbody tr").all()]
    assert [cells[0][-1] for cells in listed] == ["z", "x", "y"]
    for name, *numbers in listed:
        column = X[name[-1]]
        expected = [column[chosen].mean(), column[~chosen].mean(), roc_auc_score(chosen, column)]
        assert list(map(float, numbers)) == pytest.approx(expected, rel=0.01, abs=0.01)
    page.locator("#apart button").first.click()
    assert page.locator("#colouring option:checked").text_content() == "z"


def test_a_sentence_shows_its_place(page):
    page.locator("#verdict button", has_text="understates the spread").click()
    assert (lit(page), page.locator("#lines").text_content()) == ({3}, "")
    page.locator("#verdict button", has_text="is real").click()
    assert (lit(page), page.locator("#lines").text_content()) == ({0}, "kept loop")
    page.locator("#verdict button").first.click()
    assert page.locator("#colouring option:checked").text_content() == "neighbours kept"
    assert "all (best)" in page.locator("#key").text_content()
    mean = page.locator("#scores tr", has_text="Neighbours kept").locator("b").text_content()
    assert f"The mean is {mean}" in page.locator("#meaning").text_content()
    page.click("#clear")
    assert lit(page) == ALL


def test_a_loops_dot_says_its_status_and_lights_it(page):
    page.uncheck("#marks")
    dot = page.locator("#diagram-data .dot")
    assert dot.evaluate("(dot) => getComputedStyle(dot).borderColor") == f"rgb{tuple(rgb(PALETTE[0]))}"
    dot.hover()
    dot.hover(position={"x": 9, "y": 9})  # the scroll before the first has put its tip away
    assert page.locator("#tip:visible").text_content().endswith(": kept")
    dot.click()
    assert lit(page) == {0}
    assert page.locator("#lines").text_content() == "kept loop"
    page.select_option("#colouring", label="angle round loop 1")
    assert page.locator("#key").text_content() == "0360"


def test_hover_gives_the_exact_value_within_the_window(page):
    for label, value in (("tiny", "1.4e-6"), ("time", "1735269701"), ("many", "type 40")):
        page.select_option("#colouring", label=label)
        assert f"\n{label}: {value}\n" in tip_at_the_lone_point(page)
    height = int(on_screen(page, *Z[200])[1]) + 8
    page.evaluate("(shift) => (document.body.style.marginTop = `${shift}px`)", 900 - height)
    tip_at_the_lone_point(page)
    box = page.locator("#tip").bounding_box()
    assert 800 < box["y"] + box["height"] <= 900


def test_each_control_changes_its_picture_and_matches_it_after_back(page):
    for view, act in (
        ("#map", lambda: page.uncheck("#marks")),
        ("#map", lambda: page.check("#path")),
        ("#map", lambda: page.click("#zoom-in")),
        ("#input", lambda: page.select_option("#colouring", label="stretch")),
    ):
        before = picture(page, view)
        act()
        assert (picture(page, view) != before).any(axis=2).sum() > 100
    page.check("[value=denoised]")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-drawn]")
    assert lit(page) == ALL
    assert page.locator("#colouring").input_value() == "kind"
    assert [page.is_checked(control) for control in ("#marks", "#path", "[value=noisy]")] == [True, False, True]


def test_the_saved_picture_is_large_and_has_its_key(page):
    saved = (255 * imread(downloaded(page, "#save-picture"), format="png")[..., :3]).round()
    assert saved.shape[1] > 2400
    for part in (saved[:, :2400], saved[:, 2400:]):
        assert all((part == rgb(colour)).all(axis=2).sum() > 500 for colour in PALETTE[:4])


def test_a_long_cloud_stays_whole_at_every_turn(page):
    box = page.locator("#input").bounding_box()
    pictures = []
    for across, down in ((0, 0), (45, 0), (157, 120)):
        page.mouse.move(box["x"] + 20, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(box["x"] + 20 + across, box["y"] + 20 + down)
        page.mouse.up()
        pictures.append(drawn := np.ptp(picture(page, "#input"), axis=2) > 0.1)
        assert drawn.any()
        assert not (drawn[[0, -1]].any() or drawn[:, [0, -1]].any())
    assert (pictures[0] != pictures[2]).any()


def test_print_keeps_the_keys_colours(page):
    page.emulate_media(media="print")
    page.add_style_tag(content="* { background: none !important; }")  # as a printer does by default
    printed = (255 * picture(page, "#key")).round()
    page.emulate_media(media="screen")
    assert all((printed == rgb(colour)).all(axis=2).any() for colour in PALETTE[:4])


def test_on_a_phone_a_swipe_scrolls_and_a_tap_names(browser, made):
    options = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    phone, complaints = watched(browser.new_page(offline=True, **options))
    opened(phone, made).locator("#map").evaluate("(map) => map.scrollIntoView({ block: 'center' })")
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.touchscreen.tap(*on_screen(phone, *Z[200]))
    assert phone.locator("#tip:visible").text_content().startswith(NAMES[200])
    before = phone.evaluate("scrollY")
    x, y = on_screen(phone, 4, -5)
    screen = phone.context.new_cdp_session(phone)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - 25 * step}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function("(before) => scrollY > before + 50", arg=before)
    assert lit(phone) == ALL
    phone.select_option("#colouring", label="many")
    assert phone.locator("#key button:visible").all_text_contents()[-2:] == ["type 11", "Show 48 more"]
    phone.locator("#key .link").dispatch_event("click")
    assert phone.locator("#key button:visible").count() == 61
    assert complaints == []


def ink(page):
    return pixels_of(page, "map", [INK])[0]


def search(page, text):
    page.fill("#query", text)
    page.press("#query", "Enter")
    return page.locator("#matches").text_content()


def test_rows_are_found_by_name_and_plus_goes_to_them(page):
    assert search(page, "no such row") == "No row on this page has that name."
    assert search(page, "HYPERLINK(") == "No row has that very name. It is within the names of 180 rows."
    assert search(page, NAMES[3]) == f"Found {NAMES[3]}."  # and not the names that begin with it
    search(page, NAMES[359].upper())
    for _ in range(4):
        page.click("#zoom-in")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert page.locator("#tip:visible").text_content().startswith(NAMES[359])


def test_lines_go_with_their_points(page):
    assert ink(page) > 50
    key(page, 0).click(modifiers=["Alt"])
    assert (ink(page), page.locator("#lines").text_content()) == (0, "")
    saved = (255 * imread(downloaded(page, "#save-picture"), format="png")[:, :2400, :3]).round()
    assert not (saved == rgb(INK)).all(axis=2).any()
    page.check("#annotate")
    assert ink(page) > 50


def test_the_keyboard_moves_selects_and_names(page):
    page.focus("#map")
    for pressed in ["+"] * 3 + ["ArrowRight"] * 12 + ["Enter", "0"]:
        page.keyboard.press(pressed)
    assert lit(page) == {2}
    for pressed, row in (("n", 240), ("n", 241), ("p", 240), ("p", 299)):
        page.keyboard.press(pressed)
        assert page.locator("#tip:visible").text_content().startswith(f"{NAMES[row]}\n")
        ring = page.locator("#ring:visible").bounding_box()
        assert (ring["x"] + 10, ring["y"] + 10) == pytest.approx(on_screen(page, *Z[row]), abs=1.5)
    page.keyboard.press("Escape")
    assert lit(page) == ALL
    page.keyboard.press("/")
    assert page.evaluate("document.activeElement.id") == "query"


def another(page, folder, Z, **options):
    report.build(Z, Z, **options).save(folder / "page.html")
    opened(page, (None, folder))


def test_a_solid_map_turns_and_its_lasso_takes_what_is_seen(page, tmp_path):
    behind = np.arange(60) < 20
    another(page, tmp_path, RNG.normal(0, 0.5, (60, 3)) - np.outer(behind, [0, 0, 20]), labels={"behind": behind})
    box = page.locator("#map").bounding_box()

    def stroke(*corners):
        for place, (across, down) in enumerate(corners):
            page.mouse.move(box["x"] + across, box["y"] + down)
            if not place:
                page.mouse.down()
        page.mouse.up()

    stroke((10, 10), (167, 10))  # a quarter turn, which takes the back to the left
    page.click("[data-tool=lasso]")
    stroke((5, 5), (box["width"] / 2, 5), (box["width"] / 2, box["height"] - 5), (5, box["height"] - 5))
    assert page.locator("#names").input_value().split() == [str(row) for row in range(20)]


def test_an_outlier_is_pinned_to_the_edge_until_the_reader_zooms_out(page, tmp_path):
    another(page, tmp_path, np.vstack([RNG.random((60, 2)), [4, 0.5]]), labels={"far": np.arange(61) == 60})

    def spans():
        drawn = (255 * picture(page, "#map")).round()
        return [
            np.flatnonzero((drawn == rgb(colour)).all(axis=2).any(axis=0)) / drawn.shape[1] for colour in PALETTE[:2]
        ]

    rest, outlier = spans()
    assert np.ptp(rest) > 0.6 and outlier.min() > 0.97
    assert "1 point lies farther out" in page.locator("#outliers").text_content()
    for _ in range(5):
        page.click("#zoom-out")
    rest, outlier = spans()
    assert (outlier.mean() - rest.mean()) / np.ptp(rest) == pytest.approx(3.5, rel=0.2)
    assert page.locator("#outliers").text_content() == ""


def test_a_saved_picture_is_framed_when_zoomed_and_squeezes_no_text(page, tmp_path):
    another(page, tmp_path, RNG.random((40, 1)), labels={"kind": [LONG * 2, "short"] * 20})
    page.click("#zoom-in")
    page.evaluate("""() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      window.written = [];
      CanvasRenderingContext2D.prototype.fillText = function (text, x, y, squeezed) {
        written.push([text, x + this.measureText(text).width <= this.canvas.width && !squeezed]);
        fillText.call(this, text, x, y);
      };
    }""")
    saved = (255 * imread(downloaded(page, "#save-picture"), format="png")[..., :3]).round()
    assert (saved[:, 2398] == rgb(INK)).all(axis=1).mean() > 0.9
    texts, fits = zip(*page.evaluate("written"), strict=True)
    assert all(fits)
    assert all(words in "".join(texts) for words in (LONG * 2, "enlarged 1.6 times", "Heights are random"))


def test_the_groups_go_a_level_up_and_down(desktop, tmp_path):
    kinds = np.arange(240) % 4
    points = np.random.default_rng(0).normal(size=(240, 2)) + np.column_stack([12 * (kinds % 2), 80 * (kinds // 2)])
    report.build(points, points).save(tmp_path / "page.html")
    tab = opened(desktop[0], (None, tmp_path))
    coarser, finer = (tab.locator(f"[data-level='{step}']") for step in (-1, 1))
    assert (tab.locator("#key button").count(), finer.is_disabled()) == (4, True)
    coarser.click()
    assert (tab.locator("#key button").count(), coarser.is_disabled()) == (2, True)
    tab.locator("#key button").first.click()
    assert tab.locator("#selection").text_content() == "120 selected"
    finer.click()
    assert tab.locator("#colouring option:checked").text_content() == "groups in the data"
    tab.click("summary:has-text('Gaps')")
    tab.locator("#gaps button").first.click()
    assert tab.locator("#selection").text_content() == "120 selected"


def test_a_regions_sentence_shows_it_on_the_enrichment(desktop, tmp_path):
    found = compare(X, np.where((GROUP == 2) | (np.arange(N) % 2 == 1), MARKUP, "control"), reference="control")
    made = report.build(X, Z, labels=LABELS, comparison=found)
    made.save(tmp_path / "page.html")
    desktop[1].clear()
    page = opened(desktop[0], (made, tmp_path))
    assert page.locator("#colouring").input_value() == "enrichment"
    page.select_option("#colouring", "kind")
    sentence = page.locator("#comparison button").first
    assert sentence.text_content() == str(found.regions[0])
    sentence.click()
    assert page.locator("#colouring").input_value() == "enrichment"
    selected = page.locator("#names").input_value().split("\n")
    assert sorted(map(int, selected)) == np.flatnonzero(GROUP == 2).tolist()
    assert (page.locator("#injected").count(), desktop[1]) == (0, [])


def written(page, act):
    """Each text that `act` has painted on a canvas, with its box and the canvas's size."""
    page.evaluate("""() => {
      window.texts = [];
      window.paintText ??= CanvasRenderingContext2D.prototype.fillText;
      CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        const own = this.measureText(text);
        const box = [x - own.actualBoundingBoxLeft, y - own.actualBoundingBoxAscent];
        box.push(x + own.actualBoundingBoxRight, y + own.actualBoundingBoxDescent);
        texts.push([text, box, [this.canvas.width, this.canvas.height]]);
        paintText.call(this, text, x, y);
      };
    }""")
    act()
    return page.evaluate("texts")


def caption(page):
    return "".join(text for text, *_ in written(page, lambda: downloaded(page, "#save-picture")))


def test_the_map_has_the_room_and_what_has_nothing_to_say_is_folded(page, tmp_path):
    another(page, tmp_path, RNG.random((200, 2)))
    assert page.locator("#map").bounding_box()["width"] > 0.65 * 1300
    assert not any(map(page.is_visible, ["#selection-card", "#diagram-data", "#diagram-map", "#settings"]))
    page.click("summary:has-text('Settings')")
    assert page.is_visible("#settings")
    page.locator("#map").press("Enter")
    assert page.locator("#not-compared").bounding_box()["y"] < 900


def test_a_pressed_sentence_stays_clear_of_the_selection(page):
    sentence = page.locator("#verdict button", has_text="understates the spread")
    page.set_viewport_size({"width": 1300, "height": 600})
    sentence.evaluate("(button) => button.scrollIntoView({ block: 'end' })")
    sentence.click()
    box, card = sentence.bounding_box(), page.locator("#selection-card").bounding_box()
    page.set_viewport_size({"width": 1300, "height": 900})
    assert 0 <= box["y"] < box["y"] + box["height"] <= card["y"] + 1


def test_a_saved_picture_says_what_it_leaves_out(page):
    for button in ["#zoom-in"] * 5 + ["#zoom-out"] * 5:
        page.click(button)
    assert "Part of" not in caption(page)
    page.click("[data-tool=pan]")
    drag(page, (12, 0), (6, 0), (6, 0.01))
    assert "Part of the map. 180 rows are out of view." in caption(page)
    page.click("#reset")
    key(page, 3).click(modifiers=["Alt"])
    key(page, 1).click()
    assert all(words in caption(page) for words in ("60 rows are hidden.", "not selected"))
    assert page.locator("#caveats").text_content() == "60 rows are hidden."
    page.locator("#apart button").first.click()
    assert "smaller points are not selected" in caption(page)


def test_a_solid_map_says_so_and_turns_about_its_selection(page, tmp_path):
    points = np.vstack([RNG.normal(size=(99, 3)), [3, 1, 3]])
    another(page, tmp_path, points, labels={"gappy": np.r_[np.nan, points[1:, 0]]})
    assert all(words in caption(page) for words in ("xyz", "three dimensions", "missing"))
    search(page, "99")
    page.focus("#map")
    for pressed in ["+"] * 6 + ["ArrowRight"] * 5 + ["ArrowUp"] * 2:
        page.keyboard.press(pressed)
    page.locator("#map").hover()
    assert page.locator("#tip:visible").text_content().startswith("row 99\n")


def test_names_are_whole_and_apart_and_hide_no_small_group(page, tmp_path):
    centres = np.array([[0, 0], [0, 10], [0, -10], [3, 0], [3.6, 0.1], [10, 0]])
    kinds = np.repeat(np.arange(6), [200, 20, 20, 20, 20, 20])
    points = centres[kinds] + RNG.normal(size=(300, 2)) * np.where(kinds, 0.01, 0.7)[:, None]
    another(page, tmp_path, points, labels={"kind": [f"the kind that is numbered k{kind}" for kind in kinds]})
    before = pixels_of(page, "map", PALETTE[:6])
    texts = written(page, lambda: page.check("#annotate"))
    assert sorted(re.findall(r"k\d", "".join(text for text, *_ in texts))) == [f"k{kind}" for kind in range(6)]
    boxes = np.array([box for _, box, _ in texts])
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= texts[0][2]).all()
    overlaps = ((boxes[:, None, :2] < boxes[:, 2:]) & (boxes[:, None, 2:] > boxes[:, :2])).all(axis=2)
    assert overlaps.sum() == len(boxes)
    assert (np.array(pixels_of(page, "map", PALETTE[:6])) > 0.6 * np.array(before)).all()
    search(page, " ".join(map(str, [0, *range(280, 300)])))  # the last kind, and a stray row of the first
    page.uncheck("#annotate")
    assert re.findall(r"k\d", "".join(text for text, *_ in written(page, lambda: page.check("#annotate")))) == ["k5"]


def test_a_search_takes_numbers_whole_and_says_what_it_missed(page, tmp_path):
    names = [*(f"cell {row}" for row in range(48)), "-a", "x" * 900]
    another(
        page, tmp_path, RNG.random((50, 2)), names=names, labels={"y" * 900: ["z" * 900, "w"] * 25}, title="t" * 900
    )
    assert search(page, "4") == "No row has that very name. It is within the name cell 4."
    assert search(page, "cell 4, Cell 99; -a") == "Found 2 rows. Not found: Cell 99."
    assert page.locator("#names").input_value() == "cell 4\n-a"
    page.click("#copy")
    page.fill("#query", "")
    for pressed in ("ControlOrMeta+v", "Enter"):
        page.press("#query", pressed)
    assert page.locator("#matches").text_content() == "Found 2 rows."
    search(page, "x" * 900)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1300


def test_each_of_several_like_loops_has_its_own_button(page, tmp_path):
    ring = np.column_stack([np.cos(TURN[::3]), np.sin(TURN[::3])])
    another(page, tmp_path, np.vstack([ring + 4 * at for at in range(4)]) + RNG.normal(0, 0.002, (240, 2)))
    shown = set()
    for dot in page.locator("#diagram-data .dot").all():
        for corner in ({"x": 9, "y": 1}, {"x": 1, "y": 9}):  # which fails if another is in the way
            dot.hover(position=corner, timeout=2000)
        dot.click()
        shown.add(int(page.locator("#names").input_value().split()[0]) // 60)
    assert shown == ALL


def test_the_focus_outlasts_a_button_that_is_disabled(page):
    key(page, 1).click()
    for pressed, focused in (("#hide", "show-all"), ("#show-all", "map")):
        page.press(pressed, "Enter")
        assert page.evaluate("document.activeElement.id") == focused


def test_an_updates_page_counts_names_and_describes_every_row(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, kinds = np.random.default_rng(0), np.arange(150) % 3
    table = pd.DataFrame({"age": rng.normal(30 + 20 * kinds, 4), "income": rng.normal(5e4, 9e3, 150)})
    table = table.assign(plan=np.array(["a", "b", "c"])[kinds], name=[f"n{row}" for row in range(150)])
    table[:100].to_csv("old.csv", index=False)
    pd.concat([table[100:], table[:2].assign(name=["again", "and again"])]).to_csv("new.csv", index=False)
    for line in ("embed old.csv -o map.csv --model m.safetensors", "update m.safetensors new.csv --report page.html"):
        assert CliRunner().invoke(main, line.split()).exit_code == 0
    opened(page, (None, tmp_path))
    assert "152 rows" in page.locator("header").text_content()
    assert page.locator("#key button").all_text_contents()[-2:] == ["repeats an old row", "old"]
    assert search(page, ",".join(table.name[kinds == 2])) == "Found 50 rows."
    mean = page.locator("#apart tbody tr", has_text="age").locator("td").nth(1).text_content()
    assert float(mean) == pytest.approx(table.age[kinds == 2].mean(), rel=0.005)
