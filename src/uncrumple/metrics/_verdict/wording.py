"""Small pieces of English."""

import numpy as np

NO_ROWS = np.empty(0, np.int64)
MOST_NAMED = 3  # places in one sentence, or sentences of one kind


def capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"


def is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def listed(parts: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def some_listed(parts: list[str]) -> str:
    """The first few different ones."""
    distinct = list(dict.fromkeys(parts))
    return listed(distinct if len(distinct) <= MOST_NAMED + 1 else [*distinct[:MOST_NAMED], "others"])


def factor(ratio: float) -> str:
    """A ratio above 1, to the precision that a reader can use."""
    return "over 100" if ratio > 100 else f"{ratio:.1f}".removesuffix(".0") if ratio < 3 else f"{ratio:.0f}"
