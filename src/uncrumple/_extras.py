"""Optional dependencies, with the install command when one is missing."""

from importlib import import_module
from types import ModuleType


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs {module}. In a clone of Uncrumple, run: pip install ".[{extra}]"'
        ) from error


def require_torch(purpose: str) -> None:
    """To be called before importing any module of ours that imports torch."""
    require("torch", extra="torch", purpose=purpose)
