"""Describe how a job interpreted its input. result.json has the complete record."""

from collections.abc import Container, Iterator
from typing import Any

from clusterproof.errors import format_names
from clusterproof.inputs.names import natural_sort_key

SCALE_NAMES = {"counts": "read counts", "linear": "linear values", "log": "logarithms"}
LOG_BASE_SOURCES = {
    "option": "as specified",
    "inferred": "as inferred from the values",
    "assumed": "by assumption",
    "classifier": "as in training",
}
# The label of each decision whose value is a list of names.
LIST_LABELS = {
    "samples_only_in_sheet": "Left out, being only in the sample sheet",
    "samples_only_in_matrix": "Left out, being only in the matrix",
    "samples_in_one_class_blocks": "Not tested, since their block has one class",
    "rows_that_are_not_genes": "Rows left out, not being genes",
    "genes_with_missing_values": "Genes left out for missing values",
    "control_genes": "Control genes",
    "ids_that_are_dates": "Gene names that have become dates",
    "constant_features": "Features left out, being constant",
    "text_columns_in_a": "Columns of text in A, left out",
    "text_columns_in_b": "Columns of text in B, left out",
}


def format_decisions(decisions: dict[str, Any], continuous: Container[str] = ()) -> list[str]:
    """Format the `decisions` of a result.json, of any kind of job, as sentences.

    `continuous` has the columns that are quantities, whose values are not listed as classes.
    """
    sentences = []
    if "values" in decisions:
        sentences.append(f"The matrix was read as {SCALE_NAMES[decisions['values']]}.")
    sentences += _format_scale_decisions(decisions)
    if genes := decisions.get("genes"):
        organism = f" The organism is {decisions['organism']}." if decisions.get("organism") else ""
        sentences.append(f"It has {genes['rows']:,} rows, with {genes['id_type']} IDs.{organism}")
    if (sizes := decisions.get("samples_per_class")) and decisions["by"] not in continuous:
        class_names = sorted(sizes, key=natural_sort_key)
        classes = format_names([f"{name or 'none'} ({sizes[name]})" for name in class_names], 50)
        sentences.append(f'The classes are from column "{decisions["by"]}": {classes}.')
    if design := decisions.get("design"):
        residual = f"{design['residual_df']:,} residual degrees of freedom"
        sentences.append(f"The model is {design['formula']}, with {residual}.")
    for name, covariate_type in decisions.get("covariates_read_as", {}).items():
        sentences.append(f'The column "{name}" was read as {covariate_type}.')
    for entry in decisions.get("gene_columns", []):
        roles = [f'"{name}" as {role}' for role, name in entry.items() if name and role != "table"]
        sentences.append(f"Read from {entry['table']}: {', '.join(roles)}.")
    for collection in decisions.get("collections", []):
        counts = f"{collection['genes_found']:,} of the {collection['genes']:,}"
        sentences.append(f"{counts} genes of {collection['name']} were found.")
    for name, label in LIST_LABELS.items():
        if isinstance(names := decisions.get(name), list) and names:
            sentences.append(f"{label}: {format_names(names, 20)}.")
    return sentences


def _format_scale_decisions(decisions: dict[str, Any]) -> Iterator[str]:
    if "logs_of_counts" in decisions:
        yield "Its values are logs of counts, and were converted back (option values)."
    if base := decisions.get("log_base"):
        source = LOG_BASE_SOURCES[base["source"]]
        yield f"The base of the logarithms is {base['base']}, {source} (option log_base)."
    if decisions.get("ct_values"):
        yield "Its Ct values were negated, so that higher means more (option ct_values)."
    if decisions.get("lengths_corrected"):
        yield "Counts were corrected for transcript length (option correct_lengths)."
    if method := (normalization := decisions.get("normalisation", {})).get("method"):
        yield f"Normalization: {method} ({normalization['reason']}; option normalization)."
    if missing := decisions.get("missing_values"):
        yield (
            f"{missing['fraction']:.1%} of the values are missing, in {missing['genes']:,} genes. "
            "Each gene was tested on the samples that have it."
        )
