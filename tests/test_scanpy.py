"""`uncrumple.tl.uncrumple` inside a scanpy workflow."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.figure import Figure
from scipy import sparse

from uncrumple import MRTG, Uncrumple, tl


@pytest.fixture(scope="module")
def prepared():
    rng = np.random.default_rng(0)
    kind = np.arange(150) % 3
    counts = sparse.csr_matrix(rng.poisson(rng.gamma(0.5, 3, (3, 80))[kind]).astype(np.float32))
    adata = anndata.AnnData(counts.log1p(), layers={"counts": counts})
    adata.var_names = [f"gene{at}" for at in range(80)]
    adata.obs["kind"] = pd.Categorical(kind.astype(str))
    sc.pp.pca(adata, n_comps=10)
    return adata


@pytest.fixture
def adata(prepared):
    return prepared.copy()


def quick(**options):
    return Uncrumple(max_steps=10, random_state=0, **options)


def test_the_map_survives_a_file_and_shows_in_scanpy(adata, tmp_path):
    assert tl.uncrumple(adata, max_steps=10) is None
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = sc.read_h5ad(tmp_path / "cells.h5ad")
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
        query = sc.read_h5ad(tmp_path / "query.h5ad", backed="r")
    tl.uncrumple(query, model=Uncrumple.load(tmp_path / "m.safetensors"))
    np.testing.assert_allclose(query.obsm["X_uncrumple"], adata.obsm["X_uncrumple"][:40], atol=1e-4)
    with pytest.raises(ValueError, match="adata lacks 1 of the model's 80 columns: gene0"):
        tl.uncrumple(adata[:, 1:].copy(), model=model)


def test_tuples_among_the_settings_can_be_written(adata, tmp_path):
    tl.uncrumple(adata, model=MRTG(epochs=1, hidden_layers=(4, 3)))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert sc.read_h5ad(tmp_path / "cells.h5ad").uns["uncrumple"]["params"]["hidden_layers"].tolist() == [4, 3]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"use_rep": "X_scvi"}, "use_rep chooses among: X, X_pca"),
        ({"layer": "raw"}, "layer chooses among: counts"),
        ({"n_pcs": 11}, "has 10 components"),
        ({"n_pcs": 2.5}, "whole number"),
        ({"layer": "counts", "use_rep": "X_pca"}, "cannot be combined"),
        ({"model": Uncrumple(), "locality": 1}, "on the model"),
    ],
)
def test_mistakes(adata, choice, message):
    with pytest.raises(ValueError, match=message):
        tl.uncrumple(adata, **choice)
