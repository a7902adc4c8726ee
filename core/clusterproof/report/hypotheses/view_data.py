"""The statistics of one test's genes and sets, for the tables of browser/views/."""

from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.report.columns import Schema, build_columns
from clusterproof.report.embedding import encode_column
from clusterproof.report.hypotheses.hypothesis import Contrast, Hypothesis
from clusterproof.report.tables import extract_matrix, extract_strings
from clusterproof.segregation.leading_tables import MAX_LEADING_SETS

GENE_COLUMNS: Schema = {
    "log2_fold_change": ("Log2 fold change", "decimal"),
    "p_value": ("p", "p"),
    "q_value": ("Adjusted p", "p"),
    "result": ("Result", "text"),
    "shape": ("Shape", "text"),
    "base_mean": ("Mean", "decimal"),
    "shrunken_log2_fold_change": ("Shrunken log2 fold change", "decimal"),
    "r_squared": ("Variance between classes", "share"),
}
EXTRA_GENE_COLUMNS = ("base_mean", "shrunken_log2_fold_change", "r_squared")
MAIN_SET_COLUMNS: Schema = {
    "verdict": ("Verdict", "text"),
    "direction": ("Direction", "text"),
    "shape": ("Shape", "text"),
    "genes": ("Genes", "count"),
    "q_primary": ("FDR", "p"),
}
EXTRA_SET_COLUMNS: Schema = {
    "mean_change": ("Mean log2 change", "decimal"),
    "genes_up": ("Genes up", "count"),
    "genes_down": ("Genes down", "count"),
    "q_differs": ("FDR of any change", "p"),
    "q_enrichment": ("FDR of over-representation", "p"),
    "v_score": ("V-score", "decimal"),
    "q_segregation": ("FDR of segregation", "p"),
    "top_genes": ("Top genes", "text"),
    "reason": ("Why not tested", "text"),
}
UNTESTED_SET_REASON = "under two of its genes are expressed"


def build_view_data(test: Hypothesis) -> dict[str, Any]:
    """Build the data of `test`. Its genes and sets are indices into those of its experiment."""
    genes = _add_shapes(test, test.genes, "differential", "gene_courses")
    if test.has_gene_tests:
        genes = genes.append_column("result", _describe_gene_results(test))
    sets = _build_set_table(test)
    data = {
        "genes": genes["index"].to_numpy().astype("<u4"),
        "geneColumns": _encode_columns(genes, GENE_COLUMNS, EXTRA_GENE_COLUMNS),
        "sets": test.experiment.find_sets(sets["gene_set"]).to_pylist(),
        "themes": test.experiment.find_sets(sets["theme"]).to_pylist(),
        "setColumns": _encode_columns(
            sets, MAIN_SET_COLUMNS | EXTRA_SET_COLUMNS, EXTRA_SET_COLUMNS
        ),
    }
    return data | (_build_segregation_data(test) if isinstance(test, Contrast) else {})


def _encode_columns(table: pa.Table, schema: Schema, extra: Container[str]) -> list[dict[str, Any]]:
    """Encode the columns of `schema` that have any value, each with its `name` in `table`."""
    names = [n for n in schema if n in table.column_names and table[n].null_count < len(table)]
    columns = build_columns(table.select(names), schema, extra)
    return [encode_column(c) | {"name": name} for c, name in zip(columns, names, strict=True)]


def _describe_gene_results(test: Hypothesis) -> pa.Array:
    genes, (down, up) = test.genes, test.direction_labels
    change, p, q = (np.asarray(genes[n], float) for n in ("log2_fold_change", "p_value", "q_value"))
    is_differential, is_significant = (genes[n].to_numpy() for n in ("differential", "significant"))
    lfc, min_mean = map(test.get_option, ("lfc", "min_mean"))
    no_change_reason, no_p_reason = "it is constant", "its variance is unknown"
    if test.experiment.output.result["decisions"]["values"] == "counts":
        no_change_reason, no_p_reason = "no reads", "an outlying count"
    # Each gene gets the first result whose mask is true.
    results = {
        up: is_differential & (change > 0),
        down: is_differential,
        f"not tested: {no_change_reason}": np.isnan(change),
        f"not tested: {no_p_reason}": np.isnan(p),
        "not tested: too few reads": np.isnan(q),
        f"changes by under {lfc:g}": is_significant & (np.abs(change) < lfc),
        f"changes; mean count under {min_mean:g}": is_significant,
        "no clear change": np.ones_like(is_significant),
    }
    return pa.array(list(results)).take(np.argmax(list(results.values()), axis=0))


def _add_shapes(test: Hypothesis, table: pa.Table, flag_column: str, name: str) -> pa.Table:
    """Add the `shape` of each flagged row's course from the table `name`, if `test` has it."""
    if not test.has_table(name):
        return table
    courses = test.get_table(name)
    rows = pc.index_in(table.column(0), courses.column(0).combine_chunks())
    # A gene that is not differential may share its ID with one that is.
    shapes = pc.if_else(table[flag_column], courses["shape"].take(rows), None)
    return table.append_column("shape", shapes)


def _build_set_table(test: Hypothesis) -> pa.Table:
    """Give each set one verdict, and append the sets that could not be tested."""
    sets = _add_shapes(test, test.sets, "significant", "set_courses")
    labels = ["significant", "not significant"]
    labels = labels if test.has_set_tests else ["segregates", "does not segregate"]
    is_tested = sets["q_primary"].is_valid()
    significance_labels = pc.if_else(
        is_tested, pc.if_else(sets["significant"], *labels), "not tested"
    )
    sets = sets.append_column("verdict", significance_labels)
    sets = sets.append_column("reason", pc.if_else(is_tested, None, UNTESTED_SET_REASON))
    if not test.experiment.has_members:
        ranked = test.get_table("segregation")
        top_genes = ranked["top_genes"].take(pc.index_in(sets["gene_set"], ranked["gene_set"]))
        sets = sets.drop_columns(["top_genes"] * ("top_genes" in sets.column_names))
        sets = sets.append_column("top_genes", top_genes)
    elif "top_genes" in sets.column_names:  # The set's own table of genes replaces them.
        sets = sets.drop_columns("top_genes")
    if not test.has_table("skipped"):
        return sets
    skipped = test.get_table("skipped")
    skipped = skipped.append_column("verdict", pa.repeat("not tested", len(skipped)))
    return pa.concat_tables([sets, skipped], promote_options="default")


def _build_segregation_data(contrast: Contrast) -> dict[str, Any]:
    (is_reference, is_test), names = contrast.class_masks, contrast.sets["gene_set"]
    clusters = contrast.get_table("clusters")
    rows = pc.index_in(names, clusters.column(0))
    splits = np.array([c.to_numpy() for c in clusters.take(rows).columns[1:]], np.uint8)
    data = {
        "classLabels": contrast.class_labels,
        # 0 for the reference class, 1 for the test class and -1 for an untested sample.
        "roles": np.select([is_reference, is_test], [0, 1], -1).tolist(),
        "splits": np.packbits(splits.T, 1),
        "hasTooFewSamples": contrast.summary.has_too_few_samples_to_segregate,
    }
    if contrast.experiment.has_members:
        return data
    # Without the sets' members, the browser cannot compute alpha and beta.
    alpha, beta = (contrast.get_table(name)[:MAX_LEADING_SETS] for name in ("alpha", "beta"))
    planes = zip(*(extract_matrix(t).round(3).tolist() for t in (alpha, beta)), strict=True)
    return data | {"planes": list(zip(extract_strings(alpha), planes, strict=True))}
