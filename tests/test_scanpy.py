"""`uncrumple.tl.uncrumple` inside a scanpy workflow."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

from uncrumple import MRTG, Uncrumple, tl
from uncrumple._cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def prepared():
    rng = np.random.default_rng(0)
    kind = np.arange(150) % 3
    counts = sparse.csr_matrix(rng.poisson(rng.gamma(0.5, 3, (3, 80))[kind]).astype(np.float32))
    adata = anndata.AnnData(counts.log1p(), layers={"counts": counts})
    adata.var_names = [f"gene{at}" for at in range(80)]
    adata.obs["kind"] = pd.Categorical(kind.astype(str))
    adata.obs["donor"] = pd.Categorical(["a", "b"] * 75)
    sc.pp.pca(adata, n_comps=10)
    return adata


@pytest.fixture
def adata(prepared):
    return prepared.copy()


def quick(**options):
    return Uncrumple(random_state=0, **options)


def test_the_map_survives_a_file_and_shows_in_scanpy(adata, tmp_path):
    assert tl.uncrumple(adata) is None
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert again.uns["uncrumple"]["params"]["use_rep"] == "X_pca"
    axes = sc.pl.embedding(again, "uncrumple", color="kind", show=False, ax=Figure().add_subplot())
    np.testing.assert_allclose(axes.collections[0].get_offsets(), quick().fit_transform(adata.obsm["X_pca"]), atol=1e-5)


@pytest.mark.parametrize(
    ("choice", "matrix"),
    [
        ({"n_pcs": 4}, lambda adata: adata.obsm["X_pca"][:, :4]),
        ({"n_pcs": 0}, lambda adata: adata.X),
        ({"use_rep": "X"}, lambda adata: adata.X),
        ({"layer": "counts"}, lambda adata: adata.layers["counts"]),
    ],
)
def test_choosing_the_matrix(adata, choice, matrix):
    copied = tl.uncrumple(adata, model=quick(), key_added="mine", copy=True, **choice)
    np.testing.assert_allclose(copied.obsm["mine"], quick().fit_transform(matrix(adata)), atol=1e-5)
    assert "mine" in copied.uns
    assert not {"mine", "X_uncrumple"} & {*adata.obsm, *adata.uns, *copied.obsm.keys() - {"mine"}}


@pytest.mark.parametrize("backed", [False, True])
def test_a_fitted_model_places_new_cells_by_gene_name(adata, tmp_path, backed):
    tl.uncrumple(adata, use_rep="X", model=(model := quick()))
    model.save(tmp_path / "m.safetensors")
    query = adata[:40, ::-1].copy()
    del query.obsm["X_uncrumple"]
    if backed:
        query.write_h5ad(tmp_path / "query.h5ad")
        query = anndata.read_h5ad(tmp_path / "query.h5ad", backed="r")
    tl.uncrumple(query, model=Uncrumple.load(tmp_path / "m.safetensors"))
    np.testing.assert_allclose(query.obsm["X_uncrumple"], adata.obsm["X_uncrumple"][:40], atol=1e-4)


def test_scanpy_clusters_and_diffuses_on_the_graph_of_corrected_cells(adata, tmp_path):
    adata.obsm["X_pca"][:, -1] += 4 * (adata.obs["donor"] == "a").to_numpy()
    tl.uncrumple(adata, batch_key="donor")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    starts, ends = adata.obsp["distances"].nonzero()
    assert (adata.obs["donor"].to_numpy()[starts] != adata.obs["donor"].to_numpy()[ends]).mean() > 0.4
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, resolution=0.3)
    assert adjusted_rand_score(adata.obs["kind"], adata.obs["leiden"]) == 1
    adata.obs["sample"] = pd.Categorical(adata.obs["kind"].astype(str) + adata.obs["donor"].astype(str))
    sc.tl.paga(adata, groups="sample")
    assert adata.uns["paga"]["connectivities"].nonzero()[1].tolist() == [1, 0, 3, 2, 5, 4]  # donors of one type touch
    sc.tl.diffmap(adata, n_comps=4)
    assert adata.uns["diffmap_evals"][2] == pytest.approx(1, abs=1e-4) != adata.uns["diffmap_evals"][3]


def test_the_graph_holds_the_nearest_cells_and_replaces_its_own(adata):
    tl.uncrumple(adata, model=(model := quick()))
    expected = kneighbors_graph(adata.obsm["X_pca"], 14, mode="distance")
    np.testing.assert_allclose(adata.obsp["distances"].toarray(), expected.toarray(), atol=1e-4)
    adata.obsp["distances"] *= 2
    tl.uncrumple(adata, model=model)
    np.testing.assert_allclose(adata.obsp["distances"].toarray(), expected.toarray(), atol=1e-4)
    tl.uncrumple(adata, metric="manhattan")
    expected = kneighbors_graph(adata.obsm["X_pca"], 14, mode="distance", metric="manhattan")
    np.testing.assert_allclose(adata.obsp["distances"].toarray(), expected.toarray(), atol=1e-4)


def donors_mixed(adata):
    starts, ends = kneighbors_graph(adata.obsm["X_uncrumple"], 10).nonzero()
    return (adata.obs["donor"].to_numpy()[starts] != adata.obs["donor"].to_numpy()[ends]).mean()


@pytest.fixture
def shifted(adata):
    """`X_pca` parts the donors, and `X_harmony` does not."""
    adata.obsm["X_harmony"] = adata.obsm["X_pca"].copy()
    adata.obsm["X_pca"][:, -1] += 6 * (adata.obs["donor"] == "a").to_numpy()
    return adata


def add_graph(adata, key, distances, **params):
    adata.obsp[f"{key}_d"], adata.obsp[f"{key}_c"] = distances, 1.0 * (distances + distances.T > 0)
    adata.uns[key] = {"distances_key": f"{key}_d", "connectivities_key": f"{key}_c", "params": params}


@pytest.mark.parametrize("has_distances", [True, False])
def test_the_graph_that_is_there_is_drawn_and_named(shifted, capsys, has_distances):
    add_graph(
        shifted, "neighbors", kneighbors_graph(shifted.obsm["X_harmony"], 14, mode="distance"), use_rep="X_harmony"
    )
    add_graph(shifted, "raw", kneighbors_graph(shifted.obsm["X_pca"], 14, mode="distance"))
    if not has_distances:
        del shifted.obsp["neighbors_d"]
    tl.uncrumple(shifted, locality=0.6)
    assert donors_mixed(shifted) > 0.4
    assert "X_harmony" in capsys.readouterr().err
    assert "X_harmony" in shifted.uns["uncrumple"]["source"]
    for choice in ({"neighbors_key": "raw"}, {"use_rep": "X_pca"}, {"noise": 0}):
        assert donors_mixed(tl.uncrumple(shifted, copy=True, **choice)) < 0.05


def test_a_graph_with_neighbours_in_every_batch_mixes_them(shifted):
    distances = pairwise_distances(shifted.obsm["X_pca"])
    kept = np.zeros(distances.shape, bool)
    for donor in "ab":  # as BBKNN does
        ranks = np.where(shifted.obs["donor"] == donor, distances, np.inf).argsort(1).argsort(1)
        kept |= ranks < 4
    add_graph(shifted, "neighbors", sparse.csr_matrix(distances * kept))
    tl.uncrumple(shifted)
    assert donors_mixed(shifted) > 0.16  # twice that of UMAP on this graph


@pytest.mark.parametrize("has_graph", [False, True])
def test_groups_are_named_by_their_genes(adata, tmp_path, has_graph):
    if has_graph:
        add_graph(adata, "neighbors", kneighbors_graph(adata.obsm["X_pca"], 14, mode="distance"))
    tl.uncrumple(adata, groups=True)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert adjusted_rand_score(adata.obs["kind"], adata.obs["uncrumple_group"]) == 1
    table = adata.uns["uncrumple"]["groups"]
    assert table["separate"].all()
    assert table.index.str.startswith("gene").all()


def test_later_calls_follow_the_last_choice(shifted):
    first = tl.uncrumple(shifted, copy=True)
    again = tl.uncrumple(first, copy=True)
    np.testing.assert_array_equal(again.obsm["X_uncrumple"], first.obsm["X_uncrumple"])
    tl.uncrumple(again, batch_key="donor")
    tl.uncrumple(again)
    assert "batch_key='donor'" in again.uns["uncrumple"]["source"]
    assert donors_mixed(first) < 0.05 < 0.4 < donors_mixed(again)


@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("uns_merge", ["same", "first"])
def test_joined_samples_get_one_graph(adata, uns_merge, pairwise):
    tl.uncrumple(adata[:70].copy(), model=(model := quick()))
    parts = [tl.uncrumple(part, model=model, copy=True) for part in (adata[:70], adata[70:])]
    joined = anndata.concat(parts, uns_merge=uns_merge, pairwise=pairwise)
    tl.uncrumple(joined, model=model)
    expected = kneighbors_graph(adata.obsm["X_pca"], 14)
    np.testing.assert_array_equal(joined.obsp["distances"].toarray() > 0, expected.toarray())


def test_another_tools_graph_is_kept_while_it_has_edges(adata):
    adata.uns["neighbors"] = {"connectivities_key": "theirs", "params": {"method": "umap"}}
    adata.obsp["theirs"] = kneighbors_graph(adata.obsm["X_pca"], 5)
    tl.uncrumple(adata, model=(model := quick()))
    assert list(adata.obsp) == ["theirs"]
    joined = anndata.concat([adata[:70], adata[70:]], uns_merge="same")
    tl.uncrumple(joined, model=model)
    assert joined.obsp[joined.uns["neighbors"]["connectivities_key"]].nnz >= 14 * 150


@pytest.fixture(scope="module")
def reference(prepared, tmp_path_factory):
    """A saved model of donor a's counts, and those cells' types."""
    cells = prepared[prepared.obs["donor"] == "a"].copy()
    tl.uncrumple(cells, layer="counts", batch_key="donor", model=(model := quick(preprocess=["log_normalize"])))
    model.save(path := tmp_path_factory.mktemp("reference") / "m.safetensors")
    return {"model": Uncrumple.load(path), "batch_key": "donor", "reference_labels": cells.obs["kind"]}


def test_a_reference_labels_a_query_that_lacks_a_few_genes(adata, reference):
    query = adata[adata.obs["donor"] == "b", 3:].copy()
    with pytest.warns(UserWarning, match="adata lacks 3 of the model's 80 columns") as caught:
        tl.uncrumple(query, **reference)
    assert not [warning for warning in caught if "normalised" in str(warning.message)]
    assert query.uns["uncrumple"]["params"]["layer"] == "counts"
    assert (query.obs["uncrumple_label"] == query.obs["kind"]).all()


def test_a_query_without_the_marker_genes_is_refused(adata, reference):
    separation = sc.get.aggregate(adata, "kind", "mean").layers["mean"].var(axis=0)
    with pytest.raises(ValueError, match=r"lacks 10 .* of the signal"):
        tl.uncrumple(adata[:, np.argsort(separation)[:-10]].copy(), **reference)


def test_a_query_that_is_normalised_already_is_noticed(adata, reference):
    del adata.layers["counts"]
    with pytest.warns(UserWarning, match="normalised already"):
        tl.uncrumple(adata, **reference)


def test_labels_turn_supervision_on(adata):
    tl.uncrumple(adata, labels_key="kind")
    expected = quick(supervision=0.5).fit_transform(adata.obsm["X_pca"], adata.obs["kind"])
    np.testing.assert_allclose(adata.obsm["X_uncrumple"], expected, atol=1e-5)


def test_tuples_among_the_settings_can_be_written(adata, tmp_path):
    pytest.importorskip("torch")
    tl.uncrumple(adata, model=MRTG(epochs=1, hidden_layers=(4, 3)))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert anndata.read_h5ad(tmp_path / "cells.h5ad").uns["uncrumple"]["params"]["hidden_layers"].tolist() == [4, 3]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"use_rep": "X_scvi"}, "use_rep chooses among: X, X_pca"),
        ({"layer": "raw"}, "layer chooses among: counts"),
        ({"neighbors_key": "harmony"}, "no neighbour graph"),
        ({"neighbors_key": "neighbors", "batch_key": "donor"}, "Give one"),
        ({"n_pcs": 11}, "has 10 components"),
        ({"n_pcs": 2.5}, "whole number"),
        ({"layer": "counts", "use_rep": "X_pca"}, "cannot be combined"),
        ({"model": Uncrumple(), "locality": 1}, "on the model"),
        ({"batch_key": "sample"}, "batch_key chooses among: kind, donor"),
        ({"batch_key": "donor", "model": MRTG()}, "MRTG takes no batch_key"),
        ({"labels_key": "kind", "model": Uncrumple()}, "need each other"),
        ({"reference_labels": ["a"]}, "fitted model"),
    ],
)
def test_mistakes(adata, choice, message):
    with pytest.raises(ValueError, match=message):
        tl.uncrumple(adata, **choice)


def test_a_query_with_a_pca_of_its_own_is_refused_and_one_on_shared_axes_is_placed(adata, tmp_path):
    model = Uncrumple(random_state=0)
    tl.uncrumple(adata[:90].copy(), model=model)
    model.save(saved := tmp_path / "reference.safetensors")
    query = adata[90:].copy()
    for cells in (query, adata):  # a part of the shared PCA, and all of it
        tl.uncrumple(cells, model=model)
    np.testing.assert_array_equal(adata.obsm["X_uncrumple"][90:], query.obsm["X_uncrumple"])

    sc.pp.pca(query, n_comps=10)
    with pytest.raises(ValueError, match="another PCA"):
        tl.uncrumple(query, model=model)
    for cells, status in ((query, 2), (adata, 0)):
        cells.write_h5ad(path := tmp_path / "cells.h5ad")
        for command in (["transform"], ["update", "--no-map"]):
            result = CliRunner().invoke(main, [*command, str(saved), str(path), "-o", str(tmp_path / "map.csv")])
            assert (result.exit_code, "another PCA" in result.output) == (status, bool(status))


def test_a_query_with_its_own_pca_is_refused_after_its_cells_and_genes_are_filtered(adata):
    model = quick().fit(adata[:90].copy())
    query = adata[90:].copy()
    sc.pp.pca(query, n_comps=10)
    for call in (model.transform, model.update, lambda cells: tl.uncrumple(cells, model=model)):
        with pytest.raises(ValueError, match="another PCA"):
            call(query[query.obs["kind"] != "0"][:, np.arange(79, 5, -1)].copy())
    np.testing.assert_array_equal(model.transform(adata[90:, np.arange(79, 5, -1)]), model.transform(adata[90:]))
    del query.varm["PCs"]
    with pytest.warns(UserWarning, match="cannot be checked"):
        model.transform(query)


def test_a_model_reads_an_anndata_as_it_was_fitted(adata):
    tl.uncrumple(adata[:90].copy(), layer="counts", model=(model := quick()))
    counts = pd.DataFrame(adata.layers["counts"].toarray(), columns=adata.var_names)
    expected = quick().fit(counts[:90]).update(counts[90:]).embedding_
    np.testing.assert_allclose(model.update(adata[90:, ::-1]).embedding_, expected, atol=1e-3 * np.ptp(expected))


def test_a_graph_whose_settings_were_dropped_is_kept(adata, capsys):
    add_graph(adata, "neighbors", kneighbors_graph(adata.obsm["X_pca"], 14, mode="distance"))
    adata.obsp = {"distances": adata.obsp["neighbors_d"], "connectivities": adata.obsp["neighbors_c"]}
    joined = anndata.concat([adata[:70], adata[70:]], pairwise=True)
    before = joined.copy()
    tl.uncrumple(joined)
    assert all((joined.obsp[name] != graph).nnz == 0 for name, graph in before.obsp.items())
    assert "neighbors" not in joined.uns
    assert "none was written" in capsys.readouterr().err


@pytest.mark.parametrize(
    "made",
    [{"use_rep": "X_harmony"}, {"n_pcs": 4, "metric": "cosine"}, {"use_rep": "X_pca", "bbknn": {"batch_key": "donor"}}],
)
def test_a_graph_that_a_subset_cut_gives_way_to_its_coordinates(shifted, tmp_path, capsys, made):
    graph = kneighbors_graph(shifted.obsm["X_harmony"], 14, mode="distance")
    add_graph(shifted, "neighbors", graph, n_neighbors=15, method="umap", **made)
    shifted[:50].copy().write_h5ad(tmp_path / "some.h5ad")
    some = anndata.read_h5ad(tmp_path / "some.h5ad")
    options = {name: value for name, value in made.items() if name != "bbknn"} | made.get("bbknn", {})
    expected = tl.uncrumple(some, copy=True, **options).obsm["X_uncrumple"]
    tl.uncrumple(some)
    np.testing.assert_array_equal(some.obsm["X_uncrumple"], expected)
    assert "made for other cells" in capsys.readouterr().err
    assert list(some.obsp) == ["neighbors_c", "neighbors_d"]


def test_a_cut_graph_with_no_coordinates_is_drawn_with_a_warning(adata):
    graph = kneighbors_graph(adata.obsm["X_pca"], 14, mode="distance")
    add_graph(adata, "neighbors", graph, n_neighbors=15, method="umap", use_rep="X_scvi")
    with pytest.warns(UserWarning, match="may be torn"):
        assert "graph" in tl.uncrumple(adata[:100], copy=True).uns["uncrumple"]["source"]


def test_a_subset_of_our_own_graph_keeps_its_batches_mixed(shifted, capsys):
    tl.uncrumple(shifted, batch_key="donor")
    assert "Batches were moved" in capsys.readouterr().err
    assert donors_mixed(tl.uncrumple(shifted[:100], copy=True)) > 0.4


@pytest.mark.parametrize("source", [{}, {"neighbors_key": "neighbors"}], ids=["values", "graph"])
def test_a_map_is_drawn_over_an_earlier_one_and_its_moves_go_with_it(adata, source):
    sc.pp.neighbors(adata, transformer="sklearn")
    adata.obsm["X_umap"] = earlier = 50 - 3 * quick().fit_transform(adata.obsm["X_pca"])[:, ::-1]
    tl.uncrumple(adata, align_to="X_umap", **source)
    moves = np.linalg.norm(adata.obsm["X_uncrumple"] - earlier, axis=1) / np.sqrt(earlier.var(0).sum())
    np.testing.assert_allclose(adata.obs["uncrumple_moved"], moves, atol=1e-4)
    assert moves.mean() < 0.25
    tl.uncrumple(adata)
    assert "uncrumple_moved" not in adata.obs


def test_an_earlier_map_in_a_frame_is_matched_by_the_cells_names(adata):
    earlier = pd.DataFrame(quick().fit_transform(adata.obsm["X_pca"]), index=adata.obs_names)
    tl.uncrumple(adata, align_to=earlier.sample(100, random_state=0))
    assert adata.obs["uncrumple_moved"].count() == 100 and adata.obs["uncrumple_moved"].mean() < 0.2
    with pytest.raises(ValueError, match="not yet fitted"):
        tl.uncrumple(adata, model=quick().fit(adata.obsm["X_pca"]), align_to=earlier)


def test_the_groups_go_a_level_up_and_their_genes_have_signs():
    rng, kinds = np.random.default_rng(0), np.arange(240) % 4
    cells = anndata.AnnData(rng.normal(size=(240, 5)) + np.c_[12 * np.eye(4)[kinds], 60 * (kinds > 1)])
    members = tl.uncrumple(cells, groups=True, copy=True).uns["uncrumple"]["groups"]
    tl.uncrumple(cells, group_level=-1)
    assert adjusted_rand_score(kinds > 1, cells.obs["uncrumple_group"]) == 1
    assert set(members["parent"]) == set(cells.obs["uncrumple_group"])
    assert members["genes"].str.match(r"\d \(\+").all()


@pytest.fixture
def treated():
    rows = np.arange(600)
    is_new = (rows % 6 < 3) & (rows < 180)
    values = np.random.default_rng(0).normal(size=(600, 5)) + 10 * np.outer(is_new, np.eye(5)[1])
    obs = pd.DataFrame({"arm": np.where(rows % 6 < 3, "KO/KO", "WT"), "donor": rows % 6, "is_new": is_new})
    return anndata.AnnData(values, obs=obs.rename(index=str), var=pd.DataFrame(index=list("abcde")))


@pytest.mark.parametrize("has_graph", [False, True])
def test_conditions_are_compared_and_can_be_saved(treated, has_graph, tmp_path, capsys):
    if has_graph:
        tl.uncrumple(treated, use_rep="X")
    tl.uncrumple(treated, compare_key="arm", sample_key="donor", reference="WT")
    assert "“b high” is new in KO/KO" in capsys.readouterr().err
    treated.write_h5ad(tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert ("graph" in saved.uns["uncrumple"]["source"]) == has_graph
    np.testing.assert_array_equal(saved.obs["uncrumple_region"] == "b high", saved.obs["is_new"])
    assert saved.obs["uncrumple_enrichment"][saved.obs["is_new"]].min() > 3
    assert saved.uns["uncrumple"]["regions"].loc["b high", ["cells", "more_in"]].tolist() == [90, "KO/KO"]


def test_a_comparison_with_no_finding_can_be_saved(treated, tmp_path):
    tl.uncrumple(treated, compare_key="arm", sample_key="arm")
    treated.write_h5ad(tmp_path / "cells.h5ad")
    assert "too few samples" in anndata.read_h5ad(tmp_path / "cells.h5ad").uns["uncrumple"]["comparison"]


def test_a_condition_that_was_removed_as_a_batch_is_refused_also_in_a_stored_graph(treated):
    with pytest.raises(ValueError, match="cannot be told from the batch"):
        tl.uncrumple(treated, compare_key="arm", batch_key="donor")
    tl.uncrumple(treated, batch_key="donor")
    with pytest.raises(ValueError, match="cannot be told from the batch"):
        tl.uncrumple(treated, compare_key="arm")
    with pytest.raises(ValueError, match="need compare_key"):
        tl.uncrumple(treated, sample_key="donor")
