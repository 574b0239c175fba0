"""The findings in plain sentences, each about a place that can be shown."""

from dataclasses import replace

from uncrumple.metrics._findings import Finding
from uncrumple.metrics._verdict import groups, labels, loops, overall, points
from uncrumple.metrics._verdict.evidence import Evidence

_FAULTS = {"overlap", "mixing", "tear", "gap", "loop"}


def findings(evidence: Evidence) -> tuple[Finding, ...]:
    """What undermines the whole map, its two scores, where to be careful, then what holds."""
    column = list(overall.dominant_column(evidence))
    is_one_column = any(finding.tone == "careful" for finding in column)
    places = [
        *points.overlaps(evidence),
        *labels.mixed_labels(evidence),
        *points.tears(evidence),
        *points.outliers(evidence),
        *groups.sizes(evidence),
        *groups.gaps(evidence),
        *loops.loops(evidence),
        *labels.split_labels(evidence),
        *labels.suspect_labels(evidence),
    ]
    scores = [overall.neighbors(evidence), overall.distances(evidence, is_one_column=is_one_column)]
    has_faults = any(finding.kind in _FAULTS and finding.tone != "good" for finding in places)
    if is_one_column:  # to be faithful to one column is no praise
        scores = [replace(finding, tone="note") if finding.tone == "good" else finding for finding in scores]
    elif not has_faults and all(finding.tone != "careful" for finding in scores):  # chaos has no one place to blame
        places.append(overall.no_faults())
    places.sort(key=lambda finding: ("careful", "note", "good").index(finding.tone))
    general = *overall.changes(evidence), *overall.pieces(evidence), *overall.batches(evidence)
    return *column, *general, *scores, *places
