"""A random table in a random dialect gives back its values or a refusal, and never other values."""

import csv
import io

import numpy as np
import pytest

LABELS = [
    lambda row: f"s{row}",
    lambda row: ["Chad", "Costa Rica", "Perú", "Côte d'Ivoire"][row % 4],
    lambda row: f"# {row}" if row % 7 == 3 else f"well {row}",
    lambda row: ['5" nail', "a,b;c", "two\nlines", "NA", "plain"][row % 5],
    lambda row: f"{row:05}",
]


def random_values(rng):
    shape = (rng.choice([6, 20, 80, 500], p=[0.3, 0.35, 0.3, 0.05]), rng.integers(2, 9))
    match rng.integers(4):
        case 0:
            return rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9)
        case 1:
            return rng.normal(rng.uniform(0, 50, shape[1]), 3, shape).round(rng.integers(1, 4))
        case 2:
            return rng.poisson(rng.uniform(0.2, 30, shape[1]), shape).astype(float)
        case _:
            return rng.lognormal(7, 1.5, shape).round(rng.integers(3))


def random_table(rng):
    """The values, and the bytes of a file that holds them."""
    values = random_values(rng)
    sep = rng.choice(list(",;\t| "))
    decimal = rng.choice([".", ","]) if sep != " " else "."
    has_header = rng.random() < 0.7
    gap = rng.choice(["", "NA", "#N/A"]) if sep != " " else "NA"
    if rng.random() < 0.3:
        values[rng.choice([0, -1, len(values) // 2]), rng.integers(values.shape[1])] = np.nan
    is_grouped = sep != " " and rng.random() < 0.2

    def cell(value):
        plain = format(int(value) if value.is_integer() else value, "_" if is_grouped else "")
        return gap if np.isnan(value) else plain.replace(".", decimal).replace("_", "," if decimal == "." else ".")

    rows = [list(map(cell, row)) for row in values.tolist()]
    header = [f"{rng.choice(['v', 'size ', '% v'] if sep != ' ' else ['v'])}{at}" for at in range(values.shape[1])]
    if rng.random() < 0.6:
        label = LABELS[rng.integers(len(LABELS))]
        at = rng.choice([0, len(header)])
        header.insert(at, "kind")
        for number, row in enumerate(rows):
            row.insert(at, label(number))
    padding = [""] * (len(header) - 1) * rng.integers(2) if sep != " " else []
    title = [["Field season 2009", *padding], []] * (has_header and rng.random() < 0.3)
    footer = [[], ["Source: a survey", *padding]] * (rng.random() < 0.3)
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL], p=[0.8, 0.2])
    writer = csv.writer(
        buffer := io.StringIO(),
        delimiter=str(sep),
        quoting=int(quoting),
        lineterminator=str(rng.choice(["\n", "\r\n"])),
    )
    writer.writerows([*title, *[header] * has_header, *rows, *footer])
    return values, buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.slow
def test_values_come_back_or_are_refused(load, parser):
    n_tables = 120
    refusals = 0
    for seed in range(n_tables):
        values, content = random_table(np.random.default_rng(seed))
        try:
            points = load("table.txt", content).points
        except ValueError as error:
            assert "--" in str(error), f"Seed {seed}: the refusal names no flag."
            refusals += 1
        else:
            np.testing.assert_array_equal(points, values, f"Seed {seed}")
    assert refusals < n_tables / 10
