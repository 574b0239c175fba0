"""Bringing a model file of an earlier format version up to date, one version at a time."""

from collections.abc import Callable
from typing import Any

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


MIGRATIONS: dict[int, Callable[[Header], None]] = {1: _from_version_1}


def migrated(header: Header, version: int) -> Header:
    """`header`, changed in place to the format `version`."""
    for step in range(header["format_version"], version):
        MIGRATIONS[step](header)
    return header | {"format_version": version}
