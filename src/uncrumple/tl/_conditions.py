"""Comparing two conditions of an AnnData's cells, and storing what was found."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from uncrumple._data.data import Data
from uncrumple._structure.conditions.comparison import check_fdr, compare
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.groups import group_names

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Conditions:
    """The arguments of `compare`."""

    condition: Any
    sample: Any
    reference: Any
    fdr: float

    def check(self, batch: Any, *, is_supervised: bool) -> None:
        """Before the fit. A stored graph may have had a `batch` removed, or labels put in."""
        check_fdr(self.fdr)
        if is_supervised:
            raise ValueError("Labels pull cells together, and could invent the differences that compare_key finds.")
        Design.of(len(self.condition), self.condition, self.sample, batch, self.reference)

    def write(self, adata: "AnnData", key: str, data: Data, arguments: dict[str, Any]) -> None:
        found = compare(data, self.condition, sample=self.sample, reference=self.reference, fdr=self.fdr, **arguments)
        print(found, file=sys.stderr)
        adata.obs[f"{key}_enrichment"] = found.enrichment
        adata.obs[f"{key}_region"] = group_names(found.regions, adata.n_obs)
        table = found.to_frame().rename(columns={"size": "cells", "columns": "genes"}).rename(columns=_as_key)
        words = ["name", "change", "more_in", "genes"]
        table[words] = table[words].astype(str).astype(object)  # which every version of anndata can write
        adata.uns[key] |= {"regions": table.set_index("name").rename_axis(None), "comparison": str(found)}


def _as_key(heading: str) -> str:
    return heading.replace("/", "_")  # as in a condition such as KO/KO, which HDF5 would take for a path
