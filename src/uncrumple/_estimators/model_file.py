"""The model file: one safetensors file, with all but the arrays as JSON in its header. See docs/model-format.md."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import save_file
from scipy import sparse

from uncrumple import __version__
from uncrumple._arrays.pca import Affine, PrincipalComponents
from uncrumple._data.angles import Angles
from uncrumple._data.annotated import Axes
from uncrumple._data.batches import Batches, Effect
from uncrumple._data.counts import Counts
from uncrumple._data.labels import KernelRidge, Labels
from uncrumple._data.preparation import ColumnProfile, Preparation
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.records import Angle, Category, Date, GapFiller, Number, Records, Time
from uncrumple._data.signal import Signal
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.tables import Selection
from uncrumple._data.version_3_counts import Version3Counts
from uncrumple._denoise.cylinders import PaperLayer
from uncrumple._denoise.manifold import Findings, Manifold, Projection
from uncrumple._denoise.mixture import Mixture
from uncrumple._denoise.patches import Patches
from uncrumple._denoise.rates import Rates
from uncrumple._denoise.spectrum import Spectrum
from uncrumple._denoise.subspace import Subspace
from uncrumple._estimators.alignment import Alignment
from uncrumple._estimators.migrations import Version1Projection, Version2Batches, migrated
from uncrumple._files import replacing
from uncrumple._layout.placement import Coordinates, NeighborMap
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.kmeans import Prototypes
from uncrumple._neighbors.links import Links
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex
from uncrumple.nn._trained import Layers, Network, NetworkMap

FORMAT_VERSION = 4
_HEADER_KEY = "uncrumple"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


@dataclass(frozen=True)
class Provenance:
    """What the command and `tl` note in a model about where its rows came from."""

    layer: str | None = None  # of an AnnData
    axes: Axes | None = None  # of the PCA behind an AnnData's X_pca
    map_file: str | None = None  # where a command wrote the map, from the model file's folder
    excluded: tuple[str, ...] = ()  # the names and patterns of columns that no page or picture may show
    knows_excluded: bool = True  # release 0.3 did not record them


# All that a file can make us build. Their names and those of their fields are part of the format.
_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Preparation, Selection, ColumnProfile, Preprocessing, Counts, Angles, Smoothing, Batches, Effect, Labels),
        *(KernelRidge, Records, Number, Date, Time, Angle, Category, GapFiller, Metric, PrincipalComponents, Affine),
        *(Signal, Spectrum, Mixture, Rates),
        *(Manifold, Findings, Projection, Subspace, Patches, PaperLayer, Prototypes),
        *(NeighborMap, Coordinates, Links, Affinities, CellIndex, PivotIndex, PrecomputedIndex, Alignment),
        *(NetworkMap, Network, Layers, Provenance, Version1Projection, Version2Batches, Version3Counts),
    )
}


class Saved(NamedTuple):
    estimator: str
    options: dict[str, Any]
    state: dict[str, Any]  # the estimator's fitted attributes, by name


def save(path: str | os.PathLike[str], model: Saved) -> None:
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": model.estimator,
        "options": _encoded_fields(model.options, "options", arrays),
        "state": _encoded_fields(model.state, "", arrays),
    }
    text = json.dumps(header | {"checksum": _checksum(arrays, header)})
    with replacing(path) as draft:
        draft.touch()  # for its permissions, as safetensors makes a private file
        mode = draft.stat().st_mode
        try:
            save_file(arrays, draft, metadata={_HEADER_KEY: text})
        except safetensors.SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error
        draft.chmod(mode)


def load(path: str | os.PathLike[str], build: Callable[[Saved], Any]) -> Any:
    """What `build` makes of a file of this format version or of any earlier one."""
    Path(path).open("rb").close()  # safetensors' own errors for a missing file or a folder do not name it
    try:
        with safetensors.safe_open(path, framework="np") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise ValueError(f"{path} is a safetensors file, but not an Uncrumple model.")
            arrays = {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not an Uncrumple model, or it is truncated ({error}).") from error
    try:
        header = json.loads(text)
        if header["format_version"] <= FORMAT_VERSION:
            if header["format_version"] > 1 and header.pop("checksum") != _checksum(arrays, header):
                raise ValueError("its content does not match its checksum")
            header = migrated(_with_arrays(header, arrays), FORMAT_VERSION)
            return build(Saved(header["estimator"], _decoded(header["options"]), _decoded(header["state"])))
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is a damaged Uncrumple model ({error!r}).") from error
    raise ValueError(
        f"{path} has format version {header['format_version']}, which is newer than this release reads "
        f"({FORMAT_VERSION}). Upgrade Uncrumple."
    )


def _encoded(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Its arrays go to `arrays`, each under its path from `name`."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name] = np.array(value, order="C")  # safetensors ignores strides
        return {"$array": name}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if sparse.issparse(value):
        return {"$sparse": _encoded([getattr(value, part) for part in _SPARSE_PARTS], name, arrays)}
    if isinstance(value, Mapping):  # JSON has only text as keys, and a user's text could pass for one of our marks
        return {"$dict": _encoded([list(pair) for pair in value.items()], name, arrays)}
    if _CLASSES.get(type(value).__name__) is type(value):
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"$class": type(value).__name__, **_encoded_fields(own, name, arrays)}
    if callable(value):
        raise ValueError("A model whose metric is a function cannot be saved, as the file holds no code. Use pickle.")
    entries = [_encoded(entry, f"{name}/{at}", arrays) for at, entry in enumerate(value)]
    return {"$tuple": entries} if isinstance(value, tuple) else entries


def _encoded_fields(own: dict[str, Any], name: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {key: _encoded(value, f"{name}/{key}".lstrip("/"), arrays) for key, value in own.items()}


def _with_arrays(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_with_arrays(entry, arrays) for entry in node]
    if not isinstance(node, dict):
        return node
    return arrays[node["$array"]] if "$array" in node else {k: _with_arrays(v, arrays) for k, v in node.items()}


def _decoded(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_decoded, node))
    if not isinstance(node, dict):
        return node
    own = {key: _decoded(value) for key, value in node.items()}
    match own:
        case {"$class": name, **values}:
            return _CLASSES[name](**values)
        case {"$sparse": [*parts, shape]}:
            return sparse.csr_array(tuple(parts), shape)
        case {"$dict": pairs}:
            return dict(pairs)
        case {"$tuple": entries}:
            return tuple(entries)
    return own


def _checksum(arrays: dict[str, np.ndarray], header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode() if header["format_version"] > 3 else b"")
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8).data)
    return digest.hexdigest()
