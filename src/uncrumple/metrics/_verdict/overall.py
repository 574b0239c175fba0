"""Sentences about the whole map, each with its best or worst place, and the headline that sums up all findings."""

from collections.abc import Iterator, Sequence

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._data.distances import Straight
from uncrumple._data.grouping import group_codes
from uncrumple._data.pairing import isolated_batches
from uncrumple.metrics._findings import Finding, Tone
from uncrumple.metrics._gaps import usual
from uncrumple.metrics._neighbourhoods import AFFECTED
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.groups import share_told_apart
from uncrumple.metrics._verdict.wording import MOST_NAMED, NO_ROWS, capitalized, counted, is_or_are, listed, some_listed

_DOMINANT_SHARE = 0.7  # of the usual pair's squared distance, as where one Gaussian column has 90% of the variance
_GOOD_RECALL = 0.7
_KNOWN = 0.5  # of the neighbours
_UNEVEN_RECALL = 0.05  # a smaller shortfall from the mean is within the sampling error of a small region
_WELL_BELOW_PCA = 0.8  # of PCA's recall
_TRUSTED_ORDER = 0.9
_ROUGH_ORDER = 0.6
_BELOW_PCA_ORDER = 0.1
_ROWS_OF_A_REGION = 25
_MISPLACED_RANK = 0.3  # a pair of regions has passed this share of all pairs of points, in the order of distances
_MISPLACED_RATIO = 1.4  # where all distances are alike, ranks move much on a change too small to see

_TRUSTED = 0.85  # trustworthiness: the usual neighbour in the map is among the nearest twelfth of the rows
_WIDESPREAD = 0.1  # of the points: a fault of fewer gets its sentence, and leaves the map its uses


def dominant_column(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    shares = None if table.preparation.signal else table.distances.column_shares()
    names = table.source_names if table.width == table.shape[1] else None
    is_position = names is not None and [name.lower() for name in names] == ["x", "y", "z"]
    if (
        shares is None
        or len(shares) <= evidence.places.image.shape[1]
        or is_position
        or shares.max() <= _DOMINANT_SHARE
    ):
        return
    name = f"Column {shares.argmax()}" if names is None else f"The column “{names[int(shares.argmax())]}”"
    amount = "over 99%" if shares.max() > 0.99 else f"{shares.max():.0%}"
    text = f"{name} makes up {amount} of the usual difference between two rows"
    if evidence.found.scores["spearman"] < _ROUGH_ORDER:
        text += ", and the map does not follow it. If the map was drawn from scaled columns, judge it by those."
        yield Finding("column", "note", text, NO_ROWS)
    else:
        text += ", so the map shows little else. If the columns have different units, make the map again with "
        text += f"{evidence.option('preprocess', 'standardize')}."
        yield Finding("column", "careful", text, NO_ROWS)


def batches(evidence: Evidence) -> Iterator[Finding]:
    if evidence.batch is None:
        return
    codes, names = group_codes(evidence.batch, len(evidence.places.image), "batch")
    judged = evidence.found.rows
    points = evidence.outline.asked.points[evidence.point_of[judged]]
    isolated = sorted(
        isolated_batches(points, np.array(names, object)[codes[judged]]).items(), key=lambda item: item[1]
    )
    if isolated:
        rows = np.flatnonzero(np.isin(codes, [names.index(name) for name, _ in isolated]))
        which = some_listed([f"“{name}” ({share:.0%})" for name, share in isolated])
        text = (
            f"Few rows of {'batch' if len(isolated) == 1 else 'the batches'} {which} lie among other batches. "
            "With so little in common, the batch effect cannot be told from a real difference."
        )
        yield Finding("batch", "careful", text, rows)


def changes(evidence: Evidence) -> Iterator[Finding]:
    table, signal = evidence.table, evidence.table.preparation.signal
    if table.chose_records:
        text = (
            "The columns differ widely in spread, so the map is judged with a fair weight for each. "
            "If it was drawn from the numbers as they are, pass records=False."
        )
        yield Finding("changes", "note", text, NO_ROWS)
    if signal:
        yield Finding("changes", "note", f"{signal.summary} The map is judged by that signal.", NO_ROWS)
    elif table.as_fitted is not table and table.as_fitted.preparation.normalization:
        text = (
            "These look like raw counts, and are judged as they are, where depth and noise set most distances. "
            f"To judge a map of their signal, give its {evidence.option('model')}."
        )
        yield Finding("changes", "note", text, NO_ROWS)
    if table.changes:
        text = (
            f"The map is judged by distances after {table.changes}. "
            "The figures cannot show whether that took away a real difference or added one."
        )
        yield Finding("changes", "note", text, NO_ROWS)


def pieces(evidence: Evidence) -> Iterator[Finding]:
    if evidence.pieces is not None:
        sizes = np.bincount(evidence.pieces)
        outside = int(sizes.sum() - sizes.max())
        text = (
            f"The graph has {len(sizes):,} pieces that no path joins. They are drawn apart, and the distances between "
            f"them mean nothing. {capitalized(counted(outside, 'point'))} {is_or_are(outside)} outside the largest."
        )
        yield Finding("pieces", "note", text, np.flatnonzero(evidence.pieces != sizes.argmax()))


def neighbors(evidence: Evidence) -> Finding:
    found, signal = evidence.found, evidence.table.preparation.signal
    kept = found.neighbors_kept
    text = (
        f"The map keeps {_share(kept.mean())} of each point's {found.n_neighbors} nearest neighbours "
        f"(PCA keeps {_share(found.pca_neighbors_kept)})"
    )
    has_far_neighbors = found.on_tear.any() or (found.false_neighbors >= AFFECTED).any()
    means = [(evidence.near.kept[evidence.points(rows)].mean(), rows) for rows in evidence.regions]
    least, worst = min(means, key=lambda entry: entry[0], default=(1, NO_ROWS))
    if kept.mean() - least >= _UNEVEN_RECALL:
        text += f", and fewest, {least:.0%}, for {evidence.places.name(worst)}."
    else:
        worst = NO_ROWS
        text += ", and no part of it keeps much fewer." if len(evidence.regions) > 1 else "."
    if signal and signal.known_share < _KNOWN:
        text += (
            f" Those are its neighbours in the signal. About {1 - signal.known_share:.0%} of the true ones "
            "cannot be known through the noise, so no map could keep them."
        )
    elif found.needs_more_dimensions and evidence.shape.dimension > evidence.places.image.shape[1]:
        text += " The data varies in more ways than the picture can show, so any such map loses some."
    elif kept.mean() < _GOOD_RECALL and evidence.shape.is_thin and not has_far_neighbors:
        text += " The others are still drawn nearby, so only the finest detail is lost."
    if kept.mean() < _WELL_BELOW_PCA * found.pca_neighbors_kept:
        text += f" If they matter, try Uncrumple with a higher {evidence.option('locality')}"
        text += f", or with {evidence.option('noise', 0)}."
    return Finding("neighbors", "good" if kept.mean() >= _GOOD_RECALL else "note", text, worst)


def distances(evidence: Evidence, *, is_one_column: bool) -> Finding:
    order, pca_order = evidence.found.scores["spearman"], evidence.found.pca_scores["spearman"]
    pair = _most_misplaced(evidence)
    tone: Tone
    if order < _ROUGH_ORDER:
        manner, tone = "mislead", "careful"
    elif order < _TRUSTED_ORDER:
        manner, tone = "are a rough guide", "note"
    elif is_one_column:
        manner, tone = "follow that column", "note"
    else:
        manner, tone = ("can mostly be trusted", "note") if pair else ("can be trusted across the map", "good")
    text = (
        f"Long distances {manner}: on a scale from 0 to 1, they agree with those "
        f"{'along the manifold' if evidence.table.unroll else 'in the data'} at {max(order, 0):.2f} "
        f"(PCA's at {max(pca_order, 0):.2f})."
    )
    rows = NO_ROWS
    if pair:
        first, second, is_nearer = pair
        one, other = evidence.places.names(first, second)
        text += f" The map draws {one} too {'near to' if is_nearer else 'far from'} {other}."
        rows = np.union1d(first, second)
    if order < pca_order - _BELOW_PCA_ORDER and order < _TRUSTED_ORDER:
        text += f" If distances matter, try PCA, or Uncrumple with a lower {evidence.option('locality')}."
    return Finding("distances", tone, text, rows)


def no_faults() -> Finding:
    return Finding("sound", "good", "No part of the map has a tear, an overlap, a false gap or a false loop.", NO_ROWS)


def _share(value: float) -> str:
    return "under 1%" if value < 0.01 else f"{value:.0%}"


def _most_misplaced(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """The two regions whose distance misleads most, and whether they are drawn too near."""
    parts = evidence.regions
    if len(parts) < 2:
        return None
    samples = [own[sample_rows(len(own), _ROWS_OF_A_REGION)] for own in map(evidence.points, parts)]
    points = np.unique(np.concatenate(samples))
    means = np.array([np.isin(points, rows) / len(rows) for rows in samples])
    first, second = np.triu_indices(len(parts), 1)
    ranks, lengths = [], []
    spaces = evidence.outline.asked, Straight(evidence.places.image[evidence.point_rows])
    for space, all_pairs in zip(spaces, np.sort(evidence.found.distances.T), strict=True):
        between = (means @ space.among(points).matrix() @ means.T)[first, second]
        ranks.append(np.searchsorted(all_pairs, between) / len(all_pairs))
        lengths.append(between / (all_pairs.mean() or 1))
    shift = ranks[1] - ranks[0]
    shift *= np.where(shift < 0, lengths[0] > _MISPLACED_RATIO * lengths[1], lengths[1] > _MISPLACED_RATIO * lengths[0])
    if evidence.pieces is not None:
        homes = np.array([usual(evidence.pieces[rows]) for rows in parts])
        shift *= homes[first] == homes[second]
    worst = np.abs(shift).argmax()
    if abs(shift[worst]) < _MISPLACED_RANK:
        return None
    return parts[first[worst]], parts[second[worst]], bool(shift[worst] < 0)


def headline(evidence: Evidence, findings: Sequence[Finding]) -> str:
    """What the map is good for, and what it is not. It weighs the findings by how much of the map they are about."""
    found = evidence.found

    def has(tone: str, kind: str, least: float = 0) -> bool:
        return any((finding.tone, finding.kind) == (tone, kind) and len(finding.rows) >= least for finding in findings)

    if has("careful", "column"):
        return "This map is good for reading one column, but not for anything that the other columns hold."
    mixes = any(has("careful", kind, _WIDESPREAD * len(found.rows)) for kind in ("overlap", "mixing"))
    is_near = has("good", "neighbors") or (found.scores["trust"] >= _TRUSTED and not mixes)
    tells = share_told_apart(evidence) > 1 / 2
    # Each use, weightiest first, with whether the map serves it and whether it misleads there.
    uses = [
        ("telling groups apart", tells and not mixes, not tells and has("careful", "gap", found.n_rows / 2)),
        ("seeing which points are alike", is_near, not is_near),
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
