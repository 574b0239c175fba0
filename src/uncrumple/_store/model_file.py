"""The model file: one safetensors file, with all but the arrays as JSON in its header. See docs/model-format.md."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import save_file

import uncrumple
from uncrumple._files import replacing
from uncrumple._store.migrations import migrated

FORMAT_VERSION = 3
_HEADER_KEY = "uncrumple"
_ESTIMATORS = ("Uncrumple", "MRTG", "ManifoldDenoiser")


def save(path: str | os.PathLike[str], estimator: str, options: dict[str, Any], state: dict[str, Any]) -> None:
    """Write `state`, a tree of dicts whose leaves are arrays or JSON values."""
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": uncrumple.__version__,
        "estimator": estimator,
        "options": options,
        "state": _without_arrays(state, "", arrays),
    }
    header["checksum"] = _checksum(arrays)
    text = json.dumps(header, default=lambda value: value.tolist())
    with replacing(path) as draft:
        draft.touch()  # a bad folder then raises an ordinary OSError, and the file gets ordinary permissions
        mode = draft.stat().st_mode
        try:
            save_file(arrays, draft, metadata={_HEADER_KEY: text})
        except safetensors.SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error
        draft.chmod(mode)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model of any of the three kinds."""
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
            kind = getattr(uncrumple, _ESTIMATORS[_ESTIMATORS.index(header["estimator"])])
            if header["format_version"] > 1 and header["checksum"] != _checksum(arrays):
                raise ValueError("its arrays do not match their checksum")
            header = migrated(header | {"state": _with_arrays(header["state"], arrays)}, FORMAT_VERSION)
            return kind._from_saved(header["options"], header["state"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is a damaged Uncrumple model ({error!r}).") from error
    raise ValueError(
        f"{path} has format version {header['format_version']}, which is newer than this release reads "
        f"({FORMAT_VERSION}). Upgrade Uncrumple."
    )


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8).data)
    return digest.hexdigest()


def _without_arrays(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, dict):
        return {key: _without_arrays(value, f"{name}/{key}".lstrip("/"), arrays) for key, value in node.items()}
    if isinstance(node, np.ndarray):
        arrays[name] = np.array(node, order="C")  # safetensors ignores strides
        return {"$array": name}
    return node


def _with_arrays(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(node, dict):
        return node
    return arrays[node["$array"]] if "$array" in node else {k: _with_arrays(v, arrays) for k, v in node.items()}
