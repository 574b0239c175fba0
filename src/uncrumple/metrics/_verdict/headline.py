"""One sentence on what a map is good for, and what it is not. It only sums up the findings, so it cannot differ."""

from collections.abc import Sequence

from uncrumple.metrics._findings import Diagnosis, Finding
from uncrumple.metrics._verdict.wording import MOST_NAMED, listed

_TRUSTED = 0.85  # trustworthiness: the usual neighbour in the map is among the nearest twelfth of the rows


def headline(found: Diagnosis, findings: Sequence[Finding]) -> str:
    def has(tone: str, *kinds: str) -> bool:
        return any(finding.tone == tone and finding.kind in kinds for finding in findings)

    if has("careful", "column"):
        return "This map is good for reading one column, but not for anything that the other columns hold."
    mixes = has("careful", "overlap", "mixing")
    is_near = found.scores["trust"] >= _TRUSTED and not mixes
    # Each use, weightiest first, with whether the map serves it and whether it misleads there.
    uses = [
        ("telling groups apart", has("good", "groups") and not mixes, has("careful", "gap")),
        ("seeing which points are alike", is_near, not is_near),
        ("counting the groups within a label", False, has("careful", "patches")),
        ("following loops", has("good", "loop"), has("careful", "loop")),
        ("reading long distances", has("good", "distances"), has("careful", "distances")),
        ("a rough idea of long distances", has("note", "distances"), False),
        ("comparing how spread out groups are", False, has("careful", "size")),
        ("spotting outliers", False, has("careful", "outlier")),
        ("finding a point's very nearest neighbours", False, is_near and not has("good", "neighbors")),
    ]
    good = [use for use, serves, misleads in uses if serves and not misleads][:MOST_NAMED]
    bad = [use for use, _, misleads in uses if misleads][:MOST_NAMED]
    if not good:
        return f"This map is not good for {listed(bad, 'or')}."
    rest = f", but not for {listed(bad, 'or')}" if bad else ""
    return f"This map is good for {listed(good)}{rest}."
