"""Choosing one of the arrays or sheets in a file that holds several."""

from collections.abc import Mapping, Sequence

from uncrumple._io.names import listing


def choose_key(
    keys: Sequence[str], wanted: str | None, likely: Sequence[str] = (), *, flag: str = "--key", holder: str = "It"
) -> str:
    """`wanted`, or else the only likely key."""
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted in keys:
        return str(wanted)
    problem = "does not hold exactly one matrix" if wanted is None else f"has no {wanted!r}"
    raise ValueError(f"{holder} {problem}. {flag} chooses among: {listing(keys, 20) or 'nothing'}.")


def choose_matrix(shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    """Like `choose_key`, with the shapes in the message."""
    likely = [key for key, shape in shapes.items() if sum(size > 1 for size in shape) > 1] or list(shapes)
    if wanted in shapes or (wanted is None and len(likely) == 1):
        return wanted or likely[0]
    return choose_key([f"{key} ({' x '.join(map(str, shape))})" for key, shape in shapes.items()], wanted)
