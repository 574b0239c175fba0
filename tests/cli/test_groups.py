"""`embed --groups`: its outputs, and where the names come from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uncrumple import diagnose, find_groups
from uncrumple._cli import results

KIND = np.repeat([0, 1], [100, 60])


@pytest.fixture
def genes():
    values = np.random.default_rng(0).normal(size=(160, 60)).astype(np.float32)
    values[KIND == 1, :2] += [12, 8]
    return pd.DataFrame(values, columns=["CD79A", "MS4A1", *(f"gene{at}x" for at in range(58))])


def test_the_map_the_table_and_the_picture_agree_and_keep_a_column_named_group(run, table, monkeypatch):
    figures = []
    monkeypatch.setattr(results, "save_figure", lambda figure, path: figures.append(figure))
    table.assign(a=table.a.mask(table.index == 4)).to_csv("data.csv", index=False)
    run("embed data.csv -o map.csv --columns a,b,c --missing drop --groups --plot map.svg")
    mapped, groups = pd.read_csv("map.csv"), pd.read_csv("map-groups.csv", index_col="name")
    assert mapped.group.equals(table.group)
    assert mapped.uncrumple_group.isna().tolist() == (table.index == 4).tolist()
    assert pd.crosstab(mapped.group, mapped.uncrumple_group).max().sum() == 149
    assert groups["size"].to_dict() == mapped.uncrumple_group.value_counts().to_dict()
    assert groups.separate.tolist() == [True] * 3
    first = (mapped.group == 0).to_numpy()
    inside, outside = table.a[first], table.a[~first].drop(4)
    effect = (inside.mean() - outside.mean()) / np.sqrt((inside.var(ddof=0) + outside.var(ddof=0)) / 2)
    shown = groups["columns"][mapped.uncrumple_group[0]].split("; ")[0]
    assert float(shown.removeprefix("a (").removesuffix(")")) == pytest.approx(effect, rel=0.1)
    assert {text.get_text() for text in figures[0].axes[0].texts} == set(groups.index)


def test_a_table_that_was_not_named_is_not_replaced(run):
    Path("map-groups.csv").write_text("mine")
    assert "--groups-table" in run("embed data.csv -o map.csv --groups", status=2).stderr
    assert Path("map-groups.csv").read_text() == "mine"
    assert "two outputs" in run("embed data.csv -o map.csv --groups-table map.csv", status=2).stderr
    assert ".npy" in run("embed data.csv -o map.npy --groups-table other.csv", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "map-groups.csv"]


def test_components_are_named_by_the_genes_of_an_h5ad(run, genes):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(genes.to_numpy(), obsm={"X_pca": genes.to_numpy()[:, [3, 0, 1]]})
    cells.var_names = pd.Index(genes.columns, dtype=object)
    cells.write_h5ad("cells.h5ad")
    run("embed cells.h5ad -o map.h5ad --groups")
    names = anndata.read_h5ad("map.h5ad").obs.uncrumple_group
    assert names.tolist() == np.where(KIND, "CD79A and MS4A1 high", "CD79A and MS4A1 low").tolist()


def test_components_are_named_by_other_columns_but_never_by_excluded_ones(run, genes):
    components = genes.iloc[:, [3, 0, 1]].set_axis(["PC_1", "PC_2", "PC_3"], axis=1)
    components.join(genes.iloc[:, :2]).assign(UMAP_1=KIND + 0.5, secret=KIND + 0.5).to_csv("data.csv", index=False)
    run("embed data.csv -o map.csv --exclude secret --groups --report page.html")
    assert pd.read_csv("map-groups.csv").name.tolist() == ["CD79A and MS4A1 low", "CD79A and MS4A1 high"]
    page = Path("page.html").read_text(encoding="utf-8")
    assert "CD79A and MS4A1 high" in page
    assert "secret" not in page + Path("map-groups.csv").read_text()


@pytest.mark.parametrize("flags", ["--batch group", "--labels group --supervision 0.5"])
def test_a_model_cannot_hold_an_excluded_column(run, flags):
    refusal = run(f"embed data.csv {flags} --exclude group --model model.safetensors", status=2).stderr
    assert "holds that column's values" in refusal
    assert not Path("model.safetensors").exists()


def test_the_verdict_vouches_only_for_groups_that_are_separate():
    rng = np.random.default_rng(0)
    kinds = np.repeat(range(3), 200)
    X = rng.normal(size=(600, 10)) + np.outer(np.array([0, 4, 40])[kinds], np.eye(10)[0])
    Z = X[:, :2] + np.outer(kinds, [0, 30])
    groups = find_groups(X)
    found = diagnose(X, Z, groups=groups)
    assert found.group_names == tuple(group.name for group in groups)
    (good,) = (finding for finding in found.findings if (finding.kind, finding.tone) == ("groups", "good"))
    assert set(kinds[good.rows]) == {2}
    with pytest.raises(ValueError, match="each row is in one"):
        diagnose(X, Z, groups=groups[1:])
