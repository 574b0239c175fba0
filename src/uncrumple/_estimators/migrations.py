"""All that only an old model file needs: a migration from each format version, and two stages as they once were.

Those stages are never fitted, and their results must never change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from uncrumple._arrays.pca import PrincipalComponents, in_basis
from uncrumple._arrays.rows import Matrix, blocks, in_threads, sample_rows, squares
from uncrumple._data.stage import BatchStage
from uncrumple._neighbors.index import ExactIndex

Header = dict[str, Any]  # "estimator", "options" and "state", with the arrays in place
Node = dict[str, Any] | None

_BLENDED = 7
_GENTLE_SHARE = 0.5  # of the way to the patches, where no one dimension stood out

_COMPARED_ROWS = 400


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
    provenance = {"layer": old["input_layer"], "map_file": old["map_file"], "knows_excluded": False}
    header["state"] = state = {
        "n_features_in_": old["columns"]["count"],
        "feature_names_in_": old["columns"]["names"],
        "provenance_": _built("Provenance", provenance),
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
        state["alignment_"] = None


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
        _built("Version3Counts", old.get("counts")),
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


@dataclass(frozen=True, eq=False)
class Version1Projection:
    """Stands in for `Projection`. `saved` is the manifold's state, as format version 1 wrote it."""

    saved: dict[str, Any]

    def project(self, points: np.ndarray, residual: np.ndarray, n_threads: int) -> np.ndarray:
        moved = points.copy()
        if self.saved["signal_width"]:
            moved[:, self.saved["signal_width"] :] *= 1 - self.dropped(points, residual)[:, None]
        if self.saved["patches"]:
            leading = moved[:, : self.saved["patches"]["centres"].shape[1]]
            shift = self._contract(leading, n_threads) - leading
            leading += shift if self.saved["is_smooth"] else _GENTLE_SHARE * shift
        return moved

    def dropped(self, points: np.ndarray, residual: np.ndarray) -> np.ndarray:
        width = self.saved["signal_width"]
        if not width:
            return np.zeros(len(points))
        length = np.sqrt(squares(points[:, width:]) + residual) / self.saved["noise"]
        return _like_noise(length, len(self.saved["frame"]["centre"]) - width)

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.saved["patches"]["centres"])

    def _contract(self, points: np.ndarray, n_threads: int) -> np.ndarray:
        index = self._index
        heights = self.saved["patches"]["heights"]
        count = min(_BLENDED, len(heights))

        def move(part: slice) -> np.ndarray:
            return points[part] + self._shifts(points[part], index.nearest(points[part], count))

        return np.concatenate(in_threads(move, blocks(len(points), count * heights[0].size), n_threads))

    def _shifts(self, points: np.ndarray, found: np.ndarray) -> np.ndarray:
        noise = self.saved["noise"]
        near = {name: values[found] for name, values in self.saved["patches"].items()}
        dim, width = near["frames"].shape[2:]
        offsets = points[:, None] - near["centres"]
        tangent = np.einsum("npdw,npw->npd", near["frames"], offsets)
        shifts = np.einsum("npd,npdw->npw", tangent, near["frames"]) - offsets
        scaled = tangent / near["radii"][..., None]
        first, second = np.triu_indices(dim if near["heights"].shape[2] > dim + 1 else 0)
        terms = np.concatenate([np.ones_like(scaled[..., :1]), scaled, scaled[..., first] * scaled[..., second]], -1)
        shifts += np.einsum("npt,nptw->npw", terms, near["heights"])

        gaps = squares(offsets)
        nearness = (gaps.max(1, keepdims=True) - gaps) / (np.ptp(gaps, axis=1, keepdims=True) + 1e-300) + 1e-9
        variances = np.maximum(near["misfits"], noise**2)
        surprise = squares(shifts) / (3 * noise**2)
        weights = nearness**2 * (noise**2 / variances) ** 2 * np.exp(surprise.min(1, keepdims=True) - surprise)
        weights /= weights.sum(1, keepdims=True)
        shift = np.einsum("np,npw->nw", weights, shifts)

        trust = np.minimum(1, 3 * noise**2 / (weights * variances).sum(1))
        trust *= _like_noise(np.sqrt(squares(shift)) / noise, width - dim)
        return trust[:, None] * shift


def _like_noise(length: np.ndarray, n_axes: int) -> np.ndarray:
    """1 for an offset that noise could explain, and 0 for a stray. `length` is in standard deviations.

    Noise on n axes is about sqrt(n) long, give or take 0.7. The factor allows for a noise level that was estimated
    a third too low, and the share fades between four and six deviations beyond that.
    """
    return np.clip((1.5 * np.sqrt(n_axes) + 6 - length) / 2, 0, 1)


@dataclass(frozen=True, eq=False)
class Version2Batches(BatchStage):
    """Stands in for `Batches`. All batches share one set of clusters. The numbers here are 0.2's, and must stay."""

    saved: dict[str, Any]
    basis: PrincipalComponents | None
    apart: list[str] = field(default_factory=list)

    @property
    def effects(self) -> dict[str, tuple[np.ndarray, ...]]:
        effects = zip(*(self.saved[key] for key in ("offsets", "shifts", "biases")), strict=True)
        return dict(zip(self.saved["names"], effects, strict=True))

    @property
    def names(self) -> list[str]:
        return list(self.saved["names"])

    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> np.ndarray:
        points = in_basis(rows, self.basis) - self.saved["origin"]
        for code in np.unique(codes):
            offset, shifts, biases = self.effects[names[code]]
            points[codes == code] = self._corrected(points[codes == code] - offset, shifts, biases)
        return points + self.saved["origin"]

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.basis is None else self.basis.restore(rows / self.basis.scale)

    def including(self, name: str, rows: Matrix) -> "Version2Batches":
        saved, centres = self.saved, self.saved["centres"]
        rng = np.random.default_rng(0)
        drawn = rng.choice(centres, _COMPARED_ROWS, p=saved["shares"])
        stand_ins = drawn + rng.normal(size=drawn.shape) @ saved["scatter"]
        points = in_basis(rows, self.basis) - saved["origin"]
        offset = _common_shift(points[sample_rows(len(points), _COMPARED_ROWS)], stand_ins)
        is_familiar = cdist(points - offset, centres, "sqeuclidean").min(axis=1) <= saved["foreign"]
        familiar = points[is_familiar] - offset
        shifts, biases = np.zeros_like(centres), np.zeros(len(centres))
        for _ in range(8):
            memberships = self._memberships(self._corrected(familiar, shifts, biases), biases)
            counts = memberships.sum(axis=0)
            excess = memberships.T @ familiar - counts[:, None] * centres
            shifts = excess / (counts + 1 + 0.05 * len(points) * saved["shares"])[:, None]
        added = {"offsets": offset, "shifts": shifts, "biases": biases}
        saved = saved | {key: np.concatenate([saved[key], [value]]) for key, value in added.items()}
        apart = self.apart + [name] * bool(is_familiar.mean() < 0.25)
        return replace(self, saved=saved | {"names": [*saved["names"], name]}, apart=apart)

    def _memberships(self, points: np.ndarray, biases: np.ndarray) -> np.ndarray:
        centres = self.saved["centres"]
        return softmax(biases - (squares(centres) - 2 * points @ centres.T) / self.saved["temperature"], axis=1)

    def _corrected(self, points: np.ndarray, shifts: np.ndarray, biases: np.ndarray) -> np.ndarray:
        once = points - self._memberships(points, biases) @ shifts
        return points - self._memberships(once, biases) @ shifts


def _common_shift(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The mean difference between mutual nearest neighbours, if it is short or the shapes then agree."""
    radius = np.sqrt(reference.var(axis=0).sum())
    centre = reference.mean(axis=0)
    starts = np.zeros(points.shape[1]), points.mean(axis=0) - centre
    shift = min((_settled(points, reference, start, radius) for start in starts), key=lambda found: found[1])[0]
    if np.linalg.norm(shift) <= 0.9 * radius:
        return shift
    mixtures = np.random.default_rng(0).normal(size=(len(reference),) * 2) / np.sqrt(len(reference))
    gaussian = (centre + mixtures @ (reference - centre))[: len(points)]
    ours, shapeless = (cdist(reference, rows, "sqeuclidean").min(axis=1) for rows in (points - shift, gaussian))
    covered = np.mean(ours <= np.partition(cdist(reference, reference, "sqeuclidean"), 15, axis=1)[:, 15])
    return shift if covered >= 0.6 and np.median(ours / np.maximum(shapeless, 1e-300)) <= 0.9 else np.zeros_like(shift)


def _settled(points: np.ndarray, reference: np.ndarray, shift: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    rank = min(15, (len(points) + 2) // 4)
    for _ in range(30):
        gaps = cdist(points - shift, reference)
        near_to_point = gaps <= np.partition(gaps, rank, axis=1)[:, rank, None]
        near_to_reference = gaps <= np.partition(gaps, rank, axis=0)[rank]
        ours, theirs = np.nonzero(near_to_point & near_to_reference)
        step = (points[ours] - reference[theirs]).mean(axis=0) - shift
        shift = shift + step
        if np.linalg.norm(step) <= 0.005 * radius:
            break
    return shift, gaps.min(axis=0).mean() + gaps.min(axis=1).mean()
