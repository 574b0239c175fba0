"""Count matrices, cytometry, and queries for a model that was fitted on other genes."""

from types import SimpleNamespace

import anndata
import dask.array
import flowio
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from uncrumple._arrays.sources import dense_if_loadable, in_memory
from uncrumple._data.matching import matched_to_model
from uncrumple._data.preparation import ColumnProfile, Preparation
from uncrumple._estimators.model_file import Provenance
from uncrumple._io.advice import scaling_advice

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(2, (12, 8)).astype(np.float32)
GENES = [f"g{at}" for at in range(8)]
CELLS = [f"c{at}" for at in range(12)]


def save(folder, **files):
    for name, content in files.items():
        if name.endswith(".mtx"):
            scipy.io.mmwrite(folder / name, sparse.coo_matrix(content), symmetry="general")
        else:
            (folder / name).write_text("\n".join(content) + "\n")


@pytest.mark.parametrize("n_cells", [12, 8])
@pytest.mark.parametrize("stem", ["cells_x_genes", "spliced"])
def test_kallisto(load, tmp_path, stem, n_cells):
    lists = {"barcodes": CELLS[:n_cells], "genes": [f"ENSG{at}" for at in range(8)], "genes.names": GENES}
    save(
        tmp_path, **{f"{stem}.mtx": COUNTS[:n_cells]}, **{f"{stem}.{role}.txt": lines for role, lines in lists.items()}
    )
    dataset = load(".")
    np.testing.assert_array_equal(dense_if_loadable(dataset.points), COUNTS[:n_cells])
    assert dataset.names == GENES


def test_a_series_shares_its_genes_but_not_its_cells(load, tmp_path):
    matrices = {"GSM1_a_matrix.mtx": COUNTS.T, "GSM2_b_matrix.mtx": COUNTS.T}
    save(tmp_path, **matrices, **{"GSM1_a_barcodes.tsv": CELLS, "GSE9_features.tsv": GENES})
    np.testing.assert_array_equal(dense_if_loadable(load("GSM1_a_matrix.mtx").points), COUNTS)
    with pytest.raises(ValueError, match=r"no GSM2_b_barcodes\.tsv"):
        load("GSM2_b_matrix.mtx")


def test_files_that_macos_leaves_are_ignored(load, tmp_path):
    save(tmp_path, **{"matrix.mtx": COUNTS.T, "barcodes.tsv": CELLS, "genes.tsv": GENES})
    for name in ("._matrix.mtx", "._genes.tsv"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    np.testing.assert_array_equal(dense_if_loadable(load(".").points), COUNTS)


@pytest.fixture
def cells(tmp_path):
    adata = anndata.AnnData(sparse.csr_matrix(COUNTS), pd.DataFrame(index=CELLS), pd.DataFrame(index=GENES))
    adata.raw = adata
    adata = adata[:, :6].copy()
    adata.layers["twice"] = 2 * adata.X
    adata.X = -adata.X
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_a_genes_colour_comes_from_raw_unless_a_layer_is_chosen(load, cells):
    dataset = load("a.h5ad", labels=("g1", "g7"))
    np.testing.assert_array_equal(dataset.carried[["g1", "g7"]], COUNTS[:, [1, 7]])
    assert dataset.names == GENES[:6]
    np.testing.assert_array_equal(load("a.h5ad", labels=("g1",), layer="twice").carried["g1"], 2 * COUNTS[:, 1])


def fitted(names, importances, layer=None):
    preparation = Preparation(profile=ColumnProfile(np.arange(len(names)) + 0.5, np.array(importances), True))
    return SimpleNamespace(feature_names_in_=names, preparation_=preparation, provenance_=Provenance(layer))


def test_a_query_is_read_in_the_models_layer_and_genes(load, cells, streaming):
    model = fitted(["g3", "g7", "g0"], [0.5, 0.1, 0.4], layer="twice")
    dataset = load("a.h5ad", model_columns=("g3", "g7", "g0"), fitted_model=model)
    np.testing.assert_array_equal(
        dense_if_loadable(in_memory(dataset.points)), COUNTS[:, [3, 7, 0]] * [2, 0, 2] + [0, 1.5, 0]
    )
    assert "lacks 1 of the model's 3 columns: g7" in dataset.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, lambda rows: dask.array.from_array(rows, (5, 3))])
def test_absent_genes_take_their_means_unless_they_matter(kind):
    points, warning = matched_to_model(kind(COUNTS), GENES, fitted(["new", "g3", "g0"], [0.1, 0.5, 0.4]))
    assert "10% of the signal" in warning
    np.testing.assert_array_equal(dense_if_loadable(in_memory(points)), COUNTS[:, [0, 3, 0]] * [0, 1, 1] + [0.5, 0, 0])
    with pytest.raises(ValueError, match="50% of the signal"):
        matched_to_model(kind(COUNTS), GENES, fitted(["g3", "new"], [0.5, 0.5]))


def test_fcs_is_compensated_and_named_by_marker(load, tmp_path):
    light = RNG.uniform(0, 1000, (50, 2))
    events = np.column_stack([RNG.uniform(0, 9, (50, 2)), light @ [[1, 0.3], [0.05, 1]]]).astype(np.float32)
    with (tmp_path / "a.fcs").open("wb") as stream:
        spillover = {"spillover": "2,PE-A,FITC-A,1,0.05,0.3,1"}
        flowio.create_fcs(
            stream, events.ravel().tolist(), ["Time", "FSC-A", "FITC-A", "PE-A"], ["", "", "CD4", "CD8"], spillover
        )
    dataset = load("a.fcs")
    np.testing.assert_allclose(dataset.points, light, atol=1e-3)
    assert (dataset.names, list(dataset.carried)) == (["CD4", "CD8"], ["Time", "FSC-A"])
    assert "--arcsinh" in scaling_advice(dataset, ())
    np.testing.assert_array_equal(load("a.fcs", columns=("PE-A,FSC-A",), compensate=False).points, events[:, [3, 1]])
    with pytest.raises(ValueError, match=r"a\.fcs"):
        load("a.fcs", (tmp_path / "a.fcs").read_bytes()[:-100])


def test_cell_ranger_atac_lists_its_peaks_in_a_bed_file(load, tmp_path):
    peaks = ["# id=sample", *(f"chr1\t{at}00\t{at}50" for at in range(1, 9))]
    save(tmp_path, **{"matrix.mtx": COUNTS.T, "barcodes.tsv": CELLS, "peaks.bed": peaks})
    dataset = load(".")
    np.testing.assert_array_equal(dense_if_loadable(dataset.points), COUNTS)
    assert dataset.names[:2] == ["chr1:100-150", "chr1:200-250"]
    save(tmp_path, **{"features.tsv": GENES})
    assert load(".").names == GENES


@pytest.mark.parametrize("column", ["feature_name", "gene_symbols"])
def test_a_gene_is_found_by_its_symbol(load, tmp_path, column):
    var = pd.DataFrame({column: pd.Categorical(GENES)}, [f"ENSG{at}" for at in range(8)])
    anndata.AnnData(COUNTS, pd.DataFrame(index=CELLS), var).write_h5ad(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(load("a.h5ad", labels=("g5", "ENSG2")).carried[["g5", "ENSG2"]], COUNTS[:, [5, 2]])
