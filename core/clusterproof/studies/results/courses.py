"""Trace genes and sets over a time course, group them by shape, and project the samples on it."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clusterproof.expression.design.model import Course, ModelTest
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.inputs.names import deduplicate_names, find_indices
from clusterproof.numerics.arrays import Float32Array, Float64Array, Int64Array
from clusterproof.numerics.standardization import compute_z_scores
from clusterproof.segregation.projection import project_onto_axis
from clusterproof.studies.preparation import PreparedStudy
from clusterproof.studies.results.gene_results import GeneResults
from clusterproof.studies.summary import ShapeSummary

# A course is transient if it ends below this fraction of its peak, and reverses if it reaches
# this fraction on the opposite side.
PEAK_FRACTION = 0.5
# The area under a course, relative to its peak, is 0.5 if it changes evenly from point to point.
LATE_AREA, EARLY_AREA = 0.375, 0.625
# A set is mixed if its mean change is below this fraction of its genes' mean absolute change.
MIN_NET_FRACTION = 1 / 3
# The table `alpha_by_time` has this many of the top-ranked sets.
MAX_TRACED_SETS = 100


def classify_shapes(changes: Float64Array) -> NDArray[np.str_]:
    """Name the shape of each row of `changes` (rows × time points), whose first column is 0."""
    rows, peak_indices = np.arange(len(changes)), np.abs(changes).argmax(axis=1)
    peaks = changes[rows, peak_indices]
    relative = changes / np.where(peaks == 0, 1, peaks)[:, None]
    area = np.trapezoid(relative, axis=1) / (changes.shape[1] - 1)
    is_reversed = relative.min(axis=1) <= -PEAK_FRACTION
    starts_up = (peaks > 0) == (peak_indices < relative.argmin(axis=1))
    timing = np.select(
        [relative[:, -1] < PEAK_FRACTION, area > EARLY_AREA, area < LATE_AREA],
        ["transient", "early", "late"],
        "steady",
    )
    one_sided = np.strings.add(timing, np.where(peaks > 0, " up", " down"))
    return np.where(is_reversed, np.where(starts_up, "up then down", "down then up"), one_sided)


def build_course_tables(
    test: ModelTest, course: Course, genes: GeneResults, set_table: pa.Table
) -> dict[str, pa.Table]:
    """Build the tables of a term that has a course.

    Args:
        test: The term.
        course: Its course.
        genes: Its gene-level results.
        set_table: Its table `gene_sets`, best first.

    Returns:
        `gene_courses` and `set_courses`. Unless the course is a difference of courses, also
        `alpha_by_time` and, unless the study is brief, `alpha`.
    """
    study, changes = genes.study, genes.tests.row_changes @ course.weights.T
    time_names = deduplicate_names([f"{course.column} {time:g}" for time in course.times])

    def build_columns(
        curves: Float64Array, peak_indices: Int64Array
    ) -> dict[str, NDArray[np.generic]]:
        shapes = classify_shapes(curves)
        if len(test.hypothesis) == 1:  # The model has only one shape, whatever the data.
            shapes = np.where(curves[:, -1] > 0, "up", "down")
        columns = {"shape": shapes, "peak_time": course.times[peak_indices]}
        return columns | dict(zip(time_names, curves.T.round(4) + 0, strict=True))

    is_complete = ~np.isnan(changes).any(axis=1)
    changes[~is_complete] = 0
    columns = build_columns(changes, np.abs(changes).argmax(axis=1))
    gene_courses = genes.build_gene_table(
        columns | {"selected": genes.is_differential & is_complete}
    )

    # The fold changes of genes with few counts are mostly noise.
    min_mean = (study.options.min_mean or 0) if study.has_counts else -np.inf
    is_reliable = is_complete & (genes.tests.base_mean >= min_mean)
    set_indices = find_indices(
        set_table["gene_set"], pa.array(study.experiment.sets.names, pa.string())
    )
    sets = study.memberships.select_genes(is_reliable)
    means = _average_by_set(sets, changes[is_reliable])[set_indices]
    magnitudes = _average_by_set(sets, np.abs(changes[is_reliable]))[set_indices]
    peak_indices = magnitudes[:, 1:].argmax(axis=1) + 1
    columns = build_columns(means, peak_indices)
    is_mixed = np.abs(means).max(axis=1) <= MIN_NET_FRACTION * magnitudes.max(axis=1)
    columns["shape"] = np.where(is_mixed, "mixed", columns["shape"])
    labels = {name: set_table[name] for name in ("gene_set", "description", "genes")}
    set_courses = pa.table(labels | columns | {"selected": set_table["significant"]})
    tables = {
        "gene_courses": _group_by_shape(gene_courses),
        "set_courses": _group_by_shape(set_courses),
    }
    if course.is_on_course.any():
        alpha = _project_samples(study, test, course, set_indices, peak_indices)
        tables |= _build_alpha_tables(study, course, set_table["gene_set"], alpha)
    return tables


def summarize_shapes(gene_courses: pa.Table, set_courses: pa.Table) -> list[ShapeSummary]:
    """Count the genes and the sets of each shape, from the shape with the most genes."""
    gene_counts, set_counts = (Counter(t["shape"].to_pylist()) for t in (gene_courses, set_courses))
    return [
        ShapeSummary(shape=shape, genes=gene_counts[shape], sets=set_counts[shape])
        for shape in gene_counts | set_counts
    ]


def _average_by_set(sets: Memberships, values: Float64Array) -> Float64Array:
    """Average each column of `values` (genes × columns) over each set, with 0 for an empty set."""
    set_index = np.repeat(np.arange(len(sets)), sets.sizes)
    sums = [np.bincount(set_index, column[sets.genes], len(sets)) for column in values.T]
    return np.asarray(np.transpose(sums) / sets.sizes.clip(min=1)[:, None])


def _group_by_shape(table: pa.Table) -> pa.Table:
    """Keep the `selected` rows, and sort them stably from the most frequent shape."""
    table = table.filter(table["selected"]).drop_columns("selected")
    shapes = [shape for shape, _ in Counter(table["shape"].to_pylist()).most_common()]
    return table.take(pc.sort_indices(pc.index_in(table["shape"], pa.array(shapes, pa.string()))))


def _project_samples(
    study: PreparedStudy,
    test: ModelTest,
    course: Course,
    set_indices: Int64Array,
    peak_indices: Int64Array,
) -> Float32Array:
    """Compute alpha, sets × all samples, which is 0 at the fitted start and 1 at the set's peak."""
    design, sets = study.design, study.experiment.sets.memberships
    z, is_variable = compute_z_scores(study.experiment.values)
    fitted = z[:, design.is_fitted]
    changes = fitted @ (course.weights @ test.hypothesis @ np.linalg.pinv(design.matrix)).T
    # The start is the samples' mean, less the mean change at their times.
    times, identity = course.sample_times[course.is_on_course], np.eye(len(course.times))
    time_weights = [np.interp(times, course.times, row).mean() for row in identity]
    z -= (fitted[:, course.is_on_course].mean(axis=1) - changes @ time_weights)[:, None]
    sets, alpha = sets.select_genes(is_variable), np.empty((len(sets), z.shape[1]), np.float32)
    for peak_index in np.unique(peak_indices):
        is_selected = np.isin(np.arange(len(sets)), set_indices[peak_indices == peak_index])
        axis = np.ascontiguousarray(changes[:, peak_index])
        alpha[is_selected] = project_onto_axis(z, axis, sets.select_sets(is_selected)).alpha
    return alpha[set_indices]


def _build_alpha_tables(
    study: PreparedStudy, course: Course, set_names: pa.ChunkedArray, alpha: Float32Array
) -> dict[str, pa.Table]:
    names, order = study.experiment.samples.names, study.experiment.sheet_order
    indices = np.flatnonzero(study.design.is_fitted)[course.is_on_course]
    times = course.sample_times[course.is_on_course]
    by_time = np.lexsort((np.argsort(order)[indices], times))
    traced = alpha[:MAX_TRACED_SETS, indices[by_time]]
    columns = {
        "gene_set": set_names.take(np.repeat(np.arange(len(traced)), len(indices))),
        "sample": pa.array(names).take(np.tile(indices[by_time], len(traced))),
        "time": np.tile(times[by_time], len(traced)),
        "alpha": pa.array(traced.ravel(), from_pandas=True),
    }
    tables = {"alpha_by_time": pa.table(columns)}
    if not study.is_brief:
        arrays = [pa.array(alpha[:, index], from_pandas=True) for index in order]
        tables["alpha"] = pa.table([set_names, *arrays], ["gene_set", *(names[i] for i in order)])
    return tables
