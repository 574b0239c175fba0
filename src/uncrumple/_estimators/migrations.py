"""Bringing a model file of an earlier format version up to date, one version at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

Header = dict[str, Any]  # "estimator", "options" and "state", with the arrays in place
Node = dict[str, Any] | None


def _from_version_1(header: Header) -> None:
    """Version 1 has no refinement, and no stage between preprocessing and denoising."""
    header["state"] |= {"dicts": [], "input_layer": None}
    if header["estimator"] != "ManifoldDenoiser":
        header["state"]["placement"] = None
    if header["estimator"] == "Uncrumple":
        header["options"]["refine"] = False
        context = dict.fromkeys(("angles", "smoothing", "batches", "labels"))
        header["state"] |= {"counts": None, "context": context, "n_sequences": None, "column_profile": None}


def _from_version_2(header: Header) -> None:
    """Version 2 has a network under every map, and does not draw far rows in."""
    state = header["state"]
    state |= {"records": None, "links": None, "map_file": None}
    if state.get("placement"):
        state["placement"] |= {"radius": None, "n_shared_axes": state["placement"]["index"]["points"].shape[1]}
    if header["estimator"] == "Uncrumple":
        state["summary"] = f"An autoencoder drew the map{', which was then refined' if state['placement'] else ''}."
    if batches := state.get("context", {}).get("batches"):
        batches["version"] = 2
    if "findings" in state.get("manifold", {}):
        state["manifold"]["held"] = np.zeros(0, int)
        if patches := (state["manifold"]["projection"] or {}).get("patches"):
            patches["reach"] = 3.5


def _from_version_3(header: Header) -> None:
    """Version 3 does not name the classes, and keeps a laid-out map inside a network."""
    old, options = header["state"], header["options"]
    options |= {name: {"$tuple": options[name]} for name in old["tuples"]}
    options |= {name: {"$dict": options[name]} for name in old["dicts"]}
    header["state"] = state = {
        "n_features_in_": old["columns"]["count"],
        "feature_names_in_": old["columns"]["names"],
        "provenance_": _built("Provenance", {"layer": old["input_layer"], "map_file": old["map_file"]}),
        "preparation_": _preparation(old),
        "manifold_": _built("PaperLayer", old.get("layer")) or _manifold(old["manifold"]),
    }
    if "embedding" in old:
        state |= {"embedding_": old["embedding"], "history_": old["history"], "map_": _map(old)}
    if "distance_map" in old:
        index = state["map_"]["index"]
        state["preparation_"]["metric"] = index.get("metric", _built("Metric", {"name": "precomputed"}))
    if "summary" in old:
        state |= {"map_summary_": old["summary"], "prototypes_": _built("Prototypes", old["prototypes"])}


def _built(name: str, old: Node, **changed: Any) -> Node:
    """The node for an object of the class `name`, or None for a part that the model lacks."""
    return None if old is None else {"$class": name, **old, **changed}


def _selection(records: Node) -> Node:
    if records is None:
        return None
    columns = [_built(role.title(), fields) for role, fields in records["columns"]]
    encoding = _built("Records", records, columns=columns, filler=_built("GapFiller", records["filler"]))
    return _built(
        "Selection", {"names": records["names"], "features": list(range(len(columns)))}, records=encoding, is_mixed=True
    )


def _preparation(old: dict[str, Any]) -> Node:
    context = old.get("context", {"angles": old.get("angles")})
    stages = [
        _built("Preprocessing", old.get("preprocessing", {})),
        _built("CountScale", old.get("counts")),
        _built("Angles", context["angles"]),
        _built("Smoothing", context.get("smoothing")),
        _batches(context.get("batches")),
        _labels(context.get("labels")),
    ]
    return _built(
        "Preparation",
        {"n_sequences": old.get("n_sequences")},
        stages={"$tuple": list(filter(None, stages))},
        selection=_selection(old.get("records")),
        profile=_built("ColumnProfile", old.get("column_profile")),
    )


def _batches(old: Node) -> Node:
    if old is None:
        return None
    basis = _built("PrincipalComponents", old["basis"])
    if old.get("version") == 2:
        return _built("Version2Batches", {"saved": old, "basis": basis})
    effects = [[fields.pop("name"), _built("Effect", fields)] for fields in old["effects"].values()]
    return _built("Batches", old, basis=basis, effects={"$dict": effects})


def _labels(old: Node) -> Node:
    if old is None:
        return None
    ridge = _built("KernelRidge", {name: old.pop(name) for name in ("landmarks", "sharpness", "weights")})
    old.pop("skill", None)  # which only version 2 has
    return _built("Labels", old, basis=_built("PrincipalComponents", old["basis"]), ridge=ridge)


def _manifold(old: Node) -> Node:
    if old is None:
        return None
    if "is_smooth" in old:  # as version 1 wrote it
        found = {"noise_model": "isotropic", "noise": old["noise"], "dim": old["dim"]}
        found |= {"smoothness": float(old["is_smooth"]), "moved_share": np.nan, "moved_distance": np.nan}
        projection = _built("Version1Projection", {"saved": old})
        old = {"pca": old["frame"], "findings": found, "held": np.zeros(0, int)}
    elif projection := old["projection"]:
        subspace, patches = _built("Subspace", projection["subspace"]), _built("Patches", projection["patches"])
        projection = _built("Projection", projection, subspace=subspace, patches=patches)
    pca, findings = _built("PrincipalComponents", old["pca"]), _built("Findings", old["findings"])
    return _built("Manifold", old, pca=pca, findings=findings, projection=projection)


def _map(old: dict[str, Any]) -> Node:
    if "distance_map" in old:
        return _map_of_distances(**old["distance_map"])
    encoder, placement = _network(old["encoder"]), old["placement"]
    decoder = old["decoder"] and _network(old["decoder"], ends_in_sigmoid="1.linear" not in old["decoder"])
    if placement is None:
        return _built("NetworkMap", {"encoder": encoder, "decoder": decoder})
    scale = old["manifold"]["pca"]["scale"]
    pca = {"centre": encoder["entry"]["before"], "axes": scale * encoder["entry"]["matrix"], "scale": scale}
    linear = {"before": np.zeros(()), "matrix": old["encoder"]["1.linear"], "after": np.zeros(())}
    links = old["links"]
    coordinates = _built(
        "Coordinates",
        {name: placement[name] for name in ("encoded", "encoder_share", "radius")},
        pca=_built("PrincipalComponents", pca),
        encoder=encoder["layers"] if decoder else _built("Affine", linear),
        exit=encoder["exit"],
        links=links and _built("Links", links, residual=links.pop("remainder")),
    )
    return _built(
        "NeighborMap",
        {"rows": placement["rows"], "embedding": placement["places"], "width": placement["width"]},
        index=_built("CellIndex", placement["index"], n_shared_axes=placement["n_shared_axes"]),
        coordinates=coordinates,
        decoder=decoder,
    )


def _map_of_distances(index: Node, rows: np.ndarray, places: np.ndarray, width: float, graph: Node) -> Node:
    if index is None:
        index = _built("PrecomputedIndex", {"columns": rows})
    else:
        points = index.pop("rows")
        if isinstance(points, dict):
            points = {"$sparse": [points["data"], points["indices"], points["indptr"], {"$tuple": points["shape"]}]}
        index = _built("PivotIndex", index, metric=_built("Metric", index["metric"]), points=points)
    own = {"index": index, "rows": rows, "embedding": places, "width": width}
    return _built("NeighborMap", own, affinities=_built("Affinities", graph))


def _network(old: dict[str, np.ndarray], *, ends_in_sigmoid: bool = False) -> dict[str, Any]:
    """From the `state_dict` of three stages."""
    entry, weights, exit = ({name[2:]: old[name] for name in old if name[0] == stage} for stage in "012")
    layers = _built("Layers", {"weights": weights, "ends_in_sigmoid": ends_in_sigmoid})
    return {"$class": "Network", "entry": _built("Affine", entry), "layers": layers, "exit": _built("Affine", exit)}


MIGRATIONS: dict[int, Callable[[Header], None]] = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}


def migrated(header: Header, version: int) -> Header:
    """`header`, changed in place to the format `version`."""
    for step in range(header["format_version"], version):
        MIGRATIONS[step](header)
    return header | {"format_version": version}
