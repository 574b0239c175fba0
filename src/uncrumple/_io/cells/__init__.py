"""AnnData, count matrices and cytometry."""

from uncrumple._io.numerals import mostly_numeric, to_numbers

__all__ = ["mostly_numeric", "to_numbers"]
