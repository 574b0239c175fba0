"""The findings in plain sentences, each about a place that can be shown."""

from dataclasses import replace

from uncrumple.metrics._findings import Finding
from uncrumple.metrics._verdict import groups, loops, overall, patches, points
from uncrumple.metrics._verdict.evidence import Evidence

_FAULTS = {"overlap", "mixing", "tear", "gap", "loop"}


def findings(evidence: Evidence) -> tuple[Finding, ...]:
    """What undermines the whole map, its two scores, its split labels, where to be careful, then what holds."""
    column = list(overall.dominant_column(evidence))
    places = [
        *points.overlaps(evidence),
        *groups.mixed_labels(evidence),
        *points.tears(evidence),
        *points.outliers(evidence),
        *groups.sizes(evidence),
        *groups.gaps(evidence),
        *loops.loops(evidence),
    ]
    scores = [overall.neighbors(evidence), overall.distances(evidence, is_one_column=bool(column))]
    split = list(patches.split_labels(evidence))
    has_faults = any(finding.kind in _FAULTS and finding.tone != "good" for finding in places)
    has_faults |= any(finding.tone == "careful" for finding in split)
    if column:  # to be faithful to one column is no praise
        scores = [replace(finding, tone="note") if finding.tone == "good" else finding for finding in scores]
    elif not has_faults and all(finding.tone != "careful" for finding in scores):  # chaos has no one place to blame
        places.append(overall.no_faults())
    places.sort(key=lambda finding: ("careful", "note", "good").index(finding.tone))
    found = [
        *column,
        *overall.changes(evidence),
        *overall.pieces(evidence),
        *groups.batches(evidence),
        *scores,
        *split,
        *places,
    ]
    return tuple(replace(finding, rows=evidence.found.rows[finding.rows]) for finding in found)
