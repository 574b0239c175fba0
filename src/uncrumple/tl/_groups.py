"""Writing the data's groups to an AnnData."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import pandas as pd

from uncrumple._data.data import Data
from uncrumple._io.names import made_unique
from uncrumple._structure.groups import find_groups, group_labels

if TYPE_CHECKING:
    from anndata import AnnData


def write_groups(adata: "AnnData", key: str, data: Data, model: Any) -> None:
    """Set `obs[key + "_group"]` and `uns[key]["groups"]`, from the rows or the graph that `model` drew."""
    genes = adata.X if adata.n_vars else None
    groups = find_groups(
        data,
        describe_by=genes,
        feature_names=None if genes is None else made_unique(adata.var_names, "-"),
        random_state=int(model.random_state) if isinstance(model.random_state, Integral) else 0,
        n_jobs=model.n_jobs,
    )
    codes = group_labels(groups, adata.n_obs)
    names = [group.name for group in groups]
    adata.obs[f"{key}_group"] = pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
    table = [(len(group.rows), group.separate, ", ".join(group.columns)) for group in groups]
    adata.uns[key]["groups"] = pd.DataFrame(table, pd.Index(names, dtype=object), ["cells", "separate", "genes"])
