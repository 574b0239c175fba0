"""The stages before denoising, as earlier releases saved and applied them."""

from typing import Any

from uncrumple._prepare.preparation import Preparation


def from_version_2(state: dict[str, Any]) -> None:
    """Bring a model's `state` to format version 3, in place."""


def restored_preparation(state: dict[str, Any]) -> Preparation:
    return Preparation.from_state(state)
