"""The largest input that is accepted."""

MAX_ROWS = 500_000_000
MAX_COLUMNS = 1_000_000
MAX_VALUE = 1e140


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a shape past the limits, before anything is allocated for it."""
    if n_rows > MAX_ROWS:
        raise ValueError(f"The input has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"The input has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Is it transposed?")
