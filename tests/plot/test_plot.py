"""What the figures hold, read back from their axes."""

import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist

from uncrumple import compare, datasets, diagnose, plot

Z = np.random.default_rng(0).normal(size=(60, 2))


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def cut_circle():
    ring = datasets.circle(500, noise=0.02)
    opened = np.column_stack([np.cos(0.8 * ring.labels), np.sin(0.8 * ring.labels)])
    return opened, diagnose(ring.points, opened)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def test_each_point_has_the_colour_that_the_legend_gives_its_label(ax):
    labels = pd.Series(np.where(Z[:, 0] > 0, "right", "left"), name="side")
    assert plot.embedding(Z, labels, ax, "Map") is ax
    named = {to_hex(h.get_color()): name for h, name in zip(ax.get_legend().legend_handles, legend(ax), strict=True)}
    (points,) = ax.collections
    drawn = [named[to_hex(colour)] for colour in points.get_facecolors()]
    assert drawn == ["right" if x > 0 else "left" for x in points.get_offsets()[:, 0]]
    assert (ax.get_aspect(), ax.get_title(), ax.get_legend().get_title().get_text()) == (1, "Map", "side")


def test_numbers_get_a_bar_and_missing_ones_are_still_drawn(ax):
    plot.embedding(Z, np.where(np.arange(60) < 5, np.nan, Z[:, 0]), ax)
    missing, known = ax.collections
    assert len(missing.get_offsets()) == 5
    assert (known.get_array() == known.get_offsets()[:, 0]).all()
    assert known.colorbar is not None
    assert ax.get_legend() is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "entries"),
    [
        ([10, 9] * 30, ["9", "10"]),
        ([1.0, np.nan] * 30, ["1", "missing"]),
        ([True, False] * 30, ["False", "True"]),
        (["_hidden", None, 3] * 20, ["3", "_hidden", "missing"]),
        (pd.Categorical(["b", "a"] * 30, ["b", "unused", "a"]), ["b", "a"]),
    ],
)
def test_categories_get_a_legend(ax, labels, entries):
    assert sorted(legend(rendered(plot.embedding(Z, labels, ax)))) == sorted(entries)


def test_many_categories_stay_distinct_and_the_rest_are_counted(ax):
    plot.embedding(Z, [f"name {row}" for row in range(60)], ax)
    styles = {(handle.get_color(), handle.get_marker()) for handle in ax.get_legend().legend_handles}
    assert len(styles) == 37
    assert legend(ax)[-1] == "24 others"
    assert sum(len(points.get_offsets()) for points in ax.collections) == 60


def test_dollar_signs_are_not_read_as_formulas(ax):
    rendered(plot.embedding(Z, ["$a^$", "b"] * 30, ax, title=r"$\nonsense$"))


@pytest.mark.parametrize(("n_columns", "kind"), [(1, "rectilinear"), (3, "3d"), (10, "3d")])
def test_maps_of_other_widths_choose_their_axes(n_columns, kind):
    assert rendered(plot.embedding(np.tile(Z, 5)[:, :n_columns])).name == kind


def test_a_wide_cloud_is_shown_by_its_principal_components(ax):
    plot.cloud(sparse.csr_array(np.pad(Z, ((0, 0), (5, 5)))), ax=ax)
    assert np.sort(pdist(ax.collections[0].get_offsets())) == pytest.approx(np.sort(pdist(Z)))


def test_denoised_points_lie_over_the_noisy_ones(ax):
    ring = datasets.circle(100)
    noisy, clean = plot.denoising(ring.points, ring.clean, ax=ax).collections
    assert np.linalg.norm(clean.get_offsets(), axis=1) == pytest.approx(1)
    assert np.linalg.norm(noisy.get_offsets(), axis=1).std() > 0.02


@pytest.mark.slow
@pytest.mark.parametrize("show", ["neighbors_kept", "false_neighbors", "stretch", "on_tear"])
def test_distortion_draws_the_tear_and_the_lost_loop(ax, cut_circle, show):
    assert legend(rendered(plot.distortion(*cut_circle, show, ax))) == ["tear", "lost loop"]


def test_no_line_has_the_colour_of_a_category(ax, cut_circle):
    lines = {to_hex(line.get_color()) for line in plot.distortion(*cut_circle, ax=ax).lines}
    handles = plot.embedding(Z, [f"name {row}" for row in range(60)]).get_legend().legend_handles
    assert lines.isdisjoint(to_hex(handle.get_color()) for handle in handles)


def test_the_path_joins_each_row_to_the_next_of_its_sequence(ax):
    (line,) = plot.embedding(Z, ax=ax, path=True, sequence=["a", "b"] * 30).lines
    pen_up = [[np.nan, np.nan]]
    np.testing.assert_array_equal(line.get_xydata(), np.vstack([Z[::2], pen_up, Z[1::2], pen_up]))
    with pytest.raises(ValueError, match="path=True"):
        plot.embedding(Z, ax=ax, sequence=["a", "b"] * 30)


def test_the_diagram_marks_the_significant_bar(ax, cut_circle):
    (loop,) = cut_circle[1].loops
    assert plot.diagram(cut_circle[1], ax=ax).collections[-1].get_offsets().tolist() == [[loop.birth, loop.death]]
    assert legend(ax)[-1] == "lost"
    rendered(plot.diagram(cut_circle[1], "map"))


def test_the_distances_of_a_doubled_copy_lie_on_a_line(ax):
    in_data, in_map = plot.distances(diagnose(Z, 2 * Z), ax).collections[0].get_offsets().T
    assert np.allclose(in_map, 2 * in_data)


def test_history_has_a_curve_for_each_term_that_was_taken(ax):
    record = {"step": [0, 1, 2], "falling": [4, 2, 1], "some steps": [3, np.nan, 1], "off": [0, 0, 0]}
    assert legend(plot.history(record, ax)) == ["falling", "some steps"]
    assert (ax.lines[1].get_xydata().tolist(), ax.get_yscale()) == ([[0, 3], [2, 1]], "log")
    assert plot.history({"step": [0, 1], "signed": [4, -4]}).lines[0].get_ydata().tolist() == [1, -1]


def test_methods_side_by_side_share_one_legend():
    panels = plot.compare({"one": Z, "other": -Z}, ["a", "b"] * 30)
    assert [(panel.get_title(), bool(panel.get_legend())) for panel in panels] == [("one", False), ("other", True)]


def test_mistakes_are_named(ax, cut_circle):
    with pytest.raises(ValueError, match="each of the 60 rows"):
        plot.embedding(Z, [1, 2], ax)
    with pytest.raises(ValueError, match="show must be"):
        plot.distortion(*cut_circle, "tears", ax)
    with pytest.raises(ValueError, match="2 maps and 1 axes"):
        plot.compare({"one": Z, "other": Z}, ax=[ax])
    with pytest.raises(ValueError, match="same rows"):
        plot.denoising(Z, Z[1:], ax=ax)


def test_a_few_outliers_are_marked_at_the_edge_and_do_not_set_the_frame(ax):
    rendered(plot.embedding(np.vstack([Z, [900, 0]]), ax=ax))
    points, marked = (collection.get_offsets() for collection in ax.collections)
    assert np.ptp(ax.get_xlim()) < 2 * np.ptp(Z)
    assert {*map(tuple, points.tolist())} == {*map(tuple, Z.tolist()), tuple(marked[0])}
    assert marked[0, 0] > Z[:, 0].max()
    assert [text.get_text() for text in ax.texts] == ["◇ 1 point lies farther out"]


def test_a_far_group_is_no_outlier(ax):
    plot.embedding(Z + np.outer(np.arange(60) < 5, [900, 0]), ax=ax)
    assert ax.get_xlim()[1] > 900
    assert not ax.texts


@pytest.mark.parametrize("n_columns", [2, 3])
def test_names_stand_by_their_largest_patch_and_stay_apart_at_any_size(n_columns):
    centres = np.repeat([[0, 0, 0], [40, 0, 0], [20, 30, 0], [20, 30, 0]], [20, 10, 25, 5], axis=0)
    points = (np.column_stack([Z, Z[::-1, 0]]) + centres)[:, :n_columns]
    ax = plot.embedding(points, np.repeat(["split", "whole", "under it"], [30, 25, 5]), annotate=True)
    for size in ((9, 7), (5, 3.5)):
        ax.figure.set_size_inches(size)
        ax.figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
        assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
        assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())
        if n_columns == 2:
            pixels = ax.transData.transform(points)
            assert np.linalg.norm(pixels - boxes[0].get_points().mean(axis=0), axis=1).argmin() < 20
            assert all(box.count_contains(pixels[-5:]) <= 2 for box in boxes)


def test_a_legend_leaves_the_map_its_room():
    points = np.random.default_rng(0).normal(size=(300, 2))

    def width(ax):
        ax.figure.draw_without_rendering()
        assert ax.get_legend() is None or ax.figure.bbox.contains(*ax.get_legend().get_window_extent().max)
        return np.ptp(ax.transData.transform(points)[:, 0])

    names = [f"{'a very long name ' * 9}{row % 30}" for row in range(300)]
    alone = width(plot.embedding(points))
    assert width(plot.embedding(points, names)) > 0.95 * alone
    given = plot.embedding(points, names, Figure(figsize=(6.4, 5.2), layout="constrained").add_subplot())
    assert width(given) > 0.7 * alone
    assert len(set(legend(given))) == 30


@pytest.mark.parametrize("is_given", [False, True])
def test_a_pdf_has_text_that_can_be_edited(ax, is_given):
    before, file = dict(matplotlib.rcParams), io.BytesIO()
    ax = plot.embedding(Z, ["left", "right"] * 30, ax if is_given else None, annotate=True)
    ax.get_legend().remove()
    with matplotlib.rc_context({"pdf.compression": 0}):
        pickle.loads(pickle.dumps(ax.figure)).savefig(file, format="pdf")
    assert b"/Type3" not in file.getvalue() and b"/FontFile2" in file.getvalue()
    ax.set_axis_off()
    with matplotlib.rc_context({"pdf.compression": 0}):
        ax.figure.savefig(file := io.BytesIO(), format="pdf")
    assert file.getvalue().count(b"\nBT\n") == 2  # the names alone are left, and are set as text
    assert dict(matplotlib.rcParams) == before


def test_pdf_pages_are_written_as_matplotlib_writes_them(ax):
    """Their fonts follow the global setting, and text that was set for others would be garbled."""
    figure, files = rendered(plot.embedding(Z, ax=ax)).figure, [io.BytesIO(), io.BytesIO()]
    with PdfPages(files[0], metadata={"CreationDate": None}) as pages:
        pages.savefig(figure)
    del figure.savefig
    with PdfPages(files[1], metadata={"CreationDate": None}) as pages:
        pages.savefig(figure)
    assert files[0].getvalue() == files[1].getvalue()


def test_only_categories_have_names(ax):
    with pytest.raises(ValueError, match="categories"):
        plot.embedding(Z, Z[:, 0], ax, annotate=True)


def test_enrichment_is_centred_on_no_change_and_names_the_regions(ax):
    rows = np.random.default_rng(0).normal(size=(400, 2)) + np.outer(np.arange(400) < 60, [12, 0])
    found = compare(rows, np.where(np.arange(400) < 200, "$b_$", "a"), reference="a")
    dots = plot.enrichment(rows, found, ax).collections[0]
    assert dots.get_clim() == (-3, 3)
    np.testing.assert_array_equal(dots.get_array() > 3, dots.get_offsets()[:, 0] > 6)
    assert [text.get_text() for text in ax.texts] == ["column 0 high"]
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="400 were compared"):
        plot.enrichment(Z, found)
