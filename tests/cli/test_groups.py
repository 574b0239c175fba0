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


@pytest.mark.parametrize(
    ("flags", "table_path"), [("--groups", "map-groups.csv"), ("--compare arm", "map-regions.csv")]
)
def test_a_command_can_be_run_again_unless_its_table_was_worked_on(run, table, flags, table_path):
    table.assign(arm=["a,b", "c"] * 75).to_csv("data.csv", index=False)
    for _ in range(2):
        run(f"embed data.csv -o map.csv {flags}")
    pd.read_csv(table_path).assign(notes="mine").to_csv(table_path, index=False)
    assert "exists already" in run(f"embed data.csv -o map.csv {flags}", status=2).stderr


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


@pytest.fixture
def families(run):
    """Two families of three, as an embedding with a text for each row."""
    rng, kinds = np.random.default_rng(0), np.arange(300) % 6
    values = rng.normal(size=(300, 12)) + 12 * np.eye(12)[kinds] + 60 * (kinds > 2)[:, None] * np.eye(12)[-1]
    words = np.array(["refund", "login", "parcel", "invoice", "voucher", "outage"])[kinds]
    texts = [f"=please see my {word} case {row}" for row, word in enumerate(words)]
    table = pd.DataFrame(values).add_prefix("dim").assign(text=texts, reply=np.char.add("re ", words[::-1]), kind=kinds)
    table.to_csv("texts.csv", index=False)
    return set(words)


def test_the_command_goes_a_level_up_and_says_what_the_levels_hold(run, families):
    assert "--group-level -1 would give 2 groups" in run("embed texts.csv -o map.csv --color kind --groups").stderr
    run("embed texts.csv -o up.csv --color kind --group-level -1")
    members, parents = pd.read_csv("map-groups.csv"), pd.read_csv("up-groups.csv")
    assert members.parent.value_counts().to_dict() == dict(zip(parents.name, parents.parts, strict=True))
    assert pd.read_csv("up.csv").uncrumple_group.value_counts().to_dict() == dict.fromkeys(parents.name, 150)


def test_an_embedding_is_named_by_its_texts_unless_they_are_excluded(run, families):
    result = run("embed texts.csv -o map.csv --color kind --groups --report page.html")
    table = pd.read_csv("map-groups.csv")
    assert set(table.name) == families
    for name, typical, columns in zip(table.name, table.typical, table["columns"], strict=True):
        assert typical.startswith("'=please")
        assert typical.count(name) == 3
        assert columns.endswith("in 100% against 0%)")
    assert "it also draws on text." in result.stderr
    run("embed texts.csv -o other.csv --color kind --exclude text,reply --groups --report page.html")
    assert "voucher" not in Path("other-groups.csv").read_text() + Path("page.html").read_text(encoding="utf-8")


def test_describe_by_chooses_the_texts(run, families):
    run("embed texts.csv -o map.csv --color kind --describe-by REPLY --groups")
    assert pd.read_csv("map.csv").uncrumple_group[0] == "reply: re outage"
    assert '"reply: re outage"' in run("evaluate texts.csv map.csv --color kind --describe-by reply --json").stdout
    refusals = {"kind": "holds none", "dim0": "has none named", "text --exclude text": "--exclude names"}
    for flags, message in refusals.items():
        assert message in run(f"embed texts.csv -o x.csv --color kind --groups --describe-by {flags}", status=2).stderr


def test_the_column_to_colour_by_names_no_group(run, genes):
    genes.iloc[:, :3].set_axis(["pc0", "pc1", "pc2"], axis=1).assign(kind=KIND).to_csv("data.csv", index=False)
    run("embed data.csv -o map.csv --color kind --groups")
    assert pd.read_csv("map-groups.csv").name.tolist() == ["pc0 and pc1 low", "pc0 and pc1 high"]
