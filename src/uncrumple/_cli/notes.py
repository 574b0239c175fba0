"""What a command says on standard error. Notes about the data are also kept for the report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from uncrumple._files import together

_KEY = "uncrumple.notes"
_INPUT_KEY = "uncrumple.input"
_WRITTEN_KEY = "uncrumple.written"


def is_quiet() -> bool:
    return bool(click.get_current_context().params.get("quiet"))


def say(line: str) -> None:
    """A line about the run, which the report does not need."""
    if not is_quiet():
        click.echo(line, err=True)


def note(*lines: str | None) -> None:
    for line in filter(None, lines):
        notes().append(line)
        say(line)


def notes() -> list[str]:
    return click.get_current_context().meta.setdefault(_KEY, [])


def keep_input(dataset: Any) -> None:
    click.get_current_context().meta[_INPUT_KEY] = dataset


def described(error: Exception) -> str:
    """The library counts the rows that it was given, which may be one chunk of a file, less some that were dropped."""
    dataset = click.get_current_context().meta.get(_INPUT_KEY)
    if dataset is not None and hasattr(error, "locate"):
        error.locate(dataset.points, [*map(dataset.feature_name, range(dataset.points.shape[1]))], in_file=True)
    return str(error) or "There is not enough memory."


def note_written(path: Path) -> None:
    """To be said by `publish_outputs`, once it is true."""
    if str(path) != "-" and not is_quiet():
        click.get_current_context().meta.setdefault(_WRITTEN_KEY, []).append(path)


def publish_outputs() -> None:
    """Put in place all the files that the command has written. Any command that succeeds ends with this."""
    with together() as drafts:
        drafts.publish()
    for path in click.get_current_context().meta.pop(_WRITTEN_KEY, []):
        click.echo(f"Wrote {path}.", err=True)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each warning once and with no source line, even under --quiet."""
    kept = notes()  # a warning may come from a thread, which has no context

    def show(message: Warning | str, *where: Any, **stream: Any) -> None:
        if str(message) not in kept:
            kept.append(str(message))
            click.echo(f"Warning: {message}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
