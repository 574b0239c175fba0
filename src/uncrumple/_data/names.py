"""Finding the columns, arrays and sheets that a user or a saved model names."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def made_unique(names: Iterable[object], joint: str = ".") -> list[str]:
    """Number the repeats: `a`, `a.1` as pandas does, or `a`, `a-1` as scanpy does."""
    unique = [str(name) for name in names]
    taken = set(unique)
    seen = Counter[str]()
    for position, name in enumerate(unique):
        if seen[name]:
            while f"{name}{joint}{seen[name]}" in taken:
                seen[name] += 1
            unique[position] = f"{name}{joint}{seen[name]}"
            taken.add(unique[position])
        seen[name] += 1
    return unique


class UnknownColumn(ValueError):
    def __init__(self, message: str, wanted: str = "") -> None:
        super().__init__(message)
        self.wanted = wanted


class Lookup:
    """Positions by name. Case and word separators may differ where only one column fits."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> None:
        self.names = list(names)
        own = {name: position for position, name in enumerate(names)}
        self._exact = {alias: own[name] for alias, name in (aliases or {}).items() if name in own} | own

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        positions: dict[str, int | None] = {}
        for name, position in self._exact.items():
            spelling = _plain_spelling(name)
            positions[spelling] = position if positions.get(spelling, position) == position else None
        return positions

    def get(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._loose.get(_plain_spelling(name))

    def find(self, wanted: str, *, others: Sequence[str] = ()) -> int:
        """The position of a column given by name, or by position from 0 (from the end if negative)."""
        if (position := self.get(wanted)) is not None:
            return position
        if re.fullmatch(r"-?\d+", wanted) and -len(self.names) <= int(wanted) < len(self.names):
            return int(wanted) % len(self.names)
        choices = [*others, *self.names]
        close = difflib.get_close_matches(wanted, choices, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(choices, 12)}."
        raise UnknownColumn(f"There is no column {wanted!r}. {hint}", wanted)

    def find_all(self, wanted: Iterable[str]) -> list[int]:
        """Like `find`, where each entry may be a list with commas, and `*` stands for any text."""
        return list(dict.fromkeys(at for name in self.split(wanted) for at in self._fitting(name) or [self.find(name)]))

    def _fitting(self, pattern: str) -> list[int]:
        if "*" not in pattern or pattern in self._exact:
            return []
        fits = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        return [at for at, name in enumerate(self.names) if fits(name)]

    def matching(self, wanted: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.names[at] for at in self.find_all(wanted))

    def present(self, wanted: Iterable[str]) -> tuple[str, ...]:
        """Those of the names that some `wanted` name or pattern fits. It is no error if one fits none."""
        found = (at for name in wanted for at in [*self._fitting(name), self.get(name)])
        return tuple(self.names[at] for at in found if at is not None)

    def split(self, wanted: Iterable[str]) -> list[str]:
        return [part.strip() for entry in wanted for part in ([entry] if entry in self._exact else entry.split(","))]

    def get_for_model(self, features: Sequence[str]) -> list[int | None]:
        found = [self.get(name) for name in features]
        # A column that has one feature's exact name cannot also stand in for another.
        uses = Counter(found)
        return [at if uses[at] == 1 or name in self._exact else None for name, at in zip(features, found, strict=True)]

    def find_for_model(self, features: Sequence[str], *, holder: str = "It") -> list[int]:
        found = self.get_for_model(features)
        absent = [name for name, position in zip(features, found, strict=True) if position is None]
        if absent:
            raise ValueError(
                f"{holder} lacks {len(absent):,} of the model's {len(features):,} columns: {listing(absent)}."
            )
        return [position for position in found if position is not None]


def _plain_spelling(name: str) -> str:
    return re.sub(r"^[#%]\s*(?=\w)|[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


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
