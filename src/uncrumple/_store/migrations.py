"""Bringing a model file of an earlier format version up to date, one version at a time."""

from collections.abc import Callable
from typing import Any

from uncrumple._store import old_denoising, old_preparation

Header = dict[str, Any]  # "estimator", "options" and "state", with the arrays in place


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
    old_preparation.from_version_2(header["state"])
    old_denoising.from_version_2(header["state"])


MIGRATIONS: dict[int, Callable[[Header], None]] = {1: _from_version_1, 2: _from_version_2}


def migrated(header: Header, version: int) -> Header:
    """`header`, changed in place to the format `version`."""
    for step in range(header["format_version"], version):
        MIGRATIONS[step](header)
    return header | {"format_version": version}
