"""Printing results as Markdown."""

from collections.abc import Iterable

import click

Row = dict[str, str]


def print_tables(rows: Iterable[Row]) -> None:
    """Each row as it comes, under a new header wherever the columns change."""
    header: list[str] = []
    for row in rows:
        if list(row) != header:
            header = list(row)
            click.echo(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        click.echo(f"| {' | '.join(row.values())} |")
