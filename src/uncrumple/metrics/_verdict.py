"""The findings in a few plain sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from uncrumple.metrics._findings import Diagnosis
from uncrumple.metrics._neighbourhoods import AFFECTED

_WORTH_A_WORD = 0.01  # as a share of the points
_NUMBERS = {1: "One dimension is", 2: "Two dimensions are", 3: "Three dimensions are"}


def has_local_faults(false_neighbors: np.ndarray, on_tear: np.ndarray) -> bool:
    return bool(max(np.mean(false_neighbors >= AFFECTED), on_tear.mean()) >= _WORTH_A_WORD)


def verdict(found: Diagnosis, n_components: int, unroll: bool) -> tuple[str, ...]:
    statuses = {loop.status for loop in found.loops} | {gap.status for gap in found.gaps}
    faults = has_local_faults(found.false_neighbors, found.on_tear) or statuses & {"lost", "invented"}
    sound = [] if faults else ["No tears, overlaps, false gaps or false loops of note were found."]
    advice = _advice(found, n_components, unroll)
    return (_overall(found, unroll), *sound, *_points(found), *_loops(found), *_gaps(found), *advice)


def _overall(found: Diagnosis, unroll: bool) -> str:
    ours, pca = found.scores, found.pca_scores
    order = ours["spearman"]
    manner = "can be trusted" if order >= 0.9 else "are a rough guide" if order >= 0.6 else "should not be read"
    return (
        f"The map keeps {ours['knn']:.0%} of near neighbours (PCA: {pca['knn']:.0%}), and its long distances {manner}: "
        f"their rank correlation with those {'along the manifold' if unroll else 'in the data'} is {order:.2f} "
        f"(PCA: {pca['spearman']:.2f})."
    )


def _points(found: Diagnosis) -> Iterator[str]:
    if (share := np.mean(found.false_neighbors >= AFFECTED)) >= _WORTH_A_WORD:
        yield f"{share:.0%} of the points lie in an overlap, beside points that are far from them in the data."
    if (share := found.on_tear.mean()) >= _WORTH_A_WORD:
        yield f"{share:.0%} of the points lie on a tear, drawn far from some of their true neighbours."


def _loops(found: Diagnosis) -> Iterator[str]:
    in_data = [loop for loop in found.loops if loop.found_in == "data"]
    fates = Counter(
        "keeps" if loop.status == "kept" else "cuts open" if len(loop.break_rows) else "flattens or covers"
        for loop in in_data
    )
    if len(in_data) == 1:
        fate = next(iter(fates))
        yield f"The data has one clear loop, which the map {fate}."
    elif in_data:
        parts = [f"{fate} {count}" for fate, count in fates.most_common()]
        yield f"The data has {len(in_data)} clear loops: the map {_listed(parts)}."
    in_map = Counter(loop.status for loop in found.loops if loop.found_in == "map")
    if in_map["invented"]:
        yield f"{_counted(in_map['invented'], 'loop')} in the map {_is(in_map['invented'])} invented."
    if (faint := in_map["kept"] - fates["keeps"]) > 0:
        noun = "other loop" if in_data or in_map["invented"] else "loop"
        yield f"{_counted(faint, noun)} in the map {_is(faint)} real, though faint in the data."


def _gaps(found: Diagnosis) -> Iterator[str]:
    gaps, groups = Counter(gap.status for gap in found.gaps), found.map_groups.max() + 1
    if gaps["invented"]:
        real = f", and {gaps['real']} {_is(gaps['real'])} real" if gaps["real"] else ""
        made = f"{_counted(gaps['invented'], 'gap').lower()} between them {_is(gaps['invented'])} made by the map"
        yield f"The map shows {groups} groups: {made}{real}."
    elif gaps["real"]:
        yield f"The map shows {groups} groups, and in the data too they are apart or only thinly joined."
    if lost := gaps["lost"]:
        yield f"{_counted(lost, 'pair')} of groups that are apart in the data {_is(lost)} drawn together."


def _advice(found: Diagnosis, n_components: int, unroll: bool) -> Iterator[str]:
    if found.needs_more_dimensions:
        shape = {1: "a closed curve", 2: "a closed surface"}.get(n_components, "a closed shape")
        if found.local_dimension > n_components:
            shape = f"at least {found.local_dimension}-dimensional even close up"
        aim = "" if has_local_faults(found.false_neighbors, found.on_tear) else " for the fine detail"
        yield (
            f"{_NUMBERS.get(n_components, f'{n_components} dimensions are')} not enough{aim}: the data is {shape}, "
            f"so any such map must tear it or mix its neighbours. Try n_components={n_components + 1} or more."
        )
    elif not unroll and np.mean(found.false_neighbors >= AFFECTED) >= 0.1 and found.data_groups.max() < 1:
        yield "The data is thin enough to lie flat. If it is a folded or rolled sheet, try unroll=True."
    if found.scores["spearman"] < found.pca_scores["spearman"] - 0.1:
        yield "If distances matter, try Uncrumple with a lower locality, or PCA."
    elif found.scores["knn"] < 0.8 * found.pca_scores["knn"]:
        yield "If neighbourhoods matter, try Uncrumple with a higher locality, or with noise=0."


def _counted(count: int, noun: str) -> str:
    return f"One {noun}" if count == 1 else f"{count} {noun}s"


def _is(count: int) -> str:
    return "is" if count == 1 else "are"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
