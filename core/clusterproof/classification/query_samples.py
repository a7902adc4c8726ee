"""Load query samples and align them to a classifier's genes, each independently of the rest."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from clusterproof.classification.classifier import Classifier
from clusterproof.classification.cohort import collapse_to_genes
from clusterproof.classification.request import ClassificationRequest
from clusterproof.errors import InputError, format_names
from clusterproof.expression.encoding import Encoding
from clusterproof.expression.measurements import load_matrix_without_sheet
from clusterproof.expression.scale_detection import prepare_linear_sample
from clusterproof.genes.gene_rows import GeneRows, resolve_gene_rows
from clusterproof.genes.id_columns import GeneFinder, GeneList, is_row_number_column
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.bulk.gene_matrix import IdColumn, read_matrix
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array


def load_query_samples(
    request: ClassificationRequest,
    classifier: Classifier,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> tuple[list[str], Float64Array]:
    """Load the matrix of `request`, and map its gene IDs to those of `classifier`.

    Returns:
        The sample names, and samples × the classifier's genes, with NaN for a missing gene.

    Raises:
        InputError: If the organism or the scale differs from the classifier's, or the matrix has no
            sample names or no gene IDs.
    """
    organism, gene_count = classifier.organism, len(classifier.genes)
    if request.organism and organism not in (None, request.organism):
        raise InputError(
            f'the option organism is "{request.organism}", but the classifier is for {organism}'
        )
    id_map = IdMap.load(request.id_map, attachments, diagnostics)
    finder = GeneFinder([GeneList(classifier.genes, organism)], id_map, organism)
    table, columns = load_matrix_without_sheet(
        request.matrix, request, finder, attachments, diagnostics
    )
    if pc.index(classifier.genes, table.header[0]).as_py() >= 0:
        raise InputError(
            f"{table.name} starts with the gene {table.header[0]}, so its samples have no names; "
            "add a header row, or a column of sample names"
        )
    is_fitted = np.zeros(len(columns), bool)
    matrix = read_matrix(table, columns, is_fitted, diagnostics, request.id_column)

    scale = classifier.scale.scale
    diagnostics.decisions["samples"], diagnostics.decisions["values"] = len(columns), scale
    encoding = _resolve_encoding(request, classifier.encoding, diagnostics)
    declared = "log" if request.log_base or request.ct_values else request.values
    declared = declared or matrix.declared_scale or scale
    if declared != scale and not (declared == "log" and encoding.pseudocount):
        raise InputError(
            f"{matrix.name} has {declared} values, but the classifier was trained on {scale} "
            "values; convert the samples or, if their files have that scale, set value_column"
        )
    for sample in matrix.values:
        encoding.decode_sample(sample)
        if scale == "linear":
            prepare_linear_sample(sample)
    rows = resolve_gene_rows(matrix, scale, finder, diagnostics)
    gene_indices = _map_rows_to_genes(rows, classifier)
    match_count = int(np.count_nonzero(np.bincount(gene_indices + 1)[1:]))
    diagnostics.decisions["genes_found"] = match_count
    if match_count < gene_count / 2:
        diagnostics.warnings.append(
            f"Only {match_count:,} of the classifier's {gene_count:,} genes are in {matrix.name}. "
            f"It has IDs such as {format_names(classifier.genes[:3].to_pylist())}, and the file "
            f"{format_names(rows.id_column.ids[:3].to_pylist())}."
        )
    values = collapse_to_genes(rows.matrix.values, gene_indices, gene_count)
    lengths, reference_lengths = rows.matrix.effective_lengths, classifier.reference_lengths
    if lengths is not None and reference_lengths is not None:
        diagnostics.decisions["lengths_corrected"] = request.correct_lengths
        if request.correct_lengths:
            factors = reference_lengths / collapse_to_genes(lengths, gene_indices, gene_count)
            values = np.rint(values * factors)
    return matrix.sample_names, values


def _resolve_encoding(
    request: ClassificationRequest, trained: Encoding, diagnostics: Diagnostics
) -> Encoding:
    """Return the training matrix's encoding, overridden by the options, and record it."""
    is_ct = trained.is_ct if request.ct_values is None else request.ct_values
    encoding = replace(trained, base=request.log_base or trained.base, is_ct=is_ct)
    if is_ct:
        diagnostics.decisions["ct_values"] = True
    elif encoding.base != "2" or encoding.pseudocount:
        source = "option" if request.log_base else "classifier"
        diagnostics.decisions["log_base"] = {"base": encoding.base, "source": source}
    return encoding


def _map_rows_to_genes(rows: GeneRows, classifier: Classifier) -> Int64Array:
    """Return each row's gene index in the classifier, or -1. Exact ID matches take precedence."""
    if is_row_number_column(rows.id_column):
        raise InputError(
            f'"{rows.id_column.name}" in {rows.matrix.name} looks like row numbers. Add a column '
            "of gene IDs or, if these are Entrez IDs, select them with the option id_column"
        )
    genes, means = classifier.genes, classifier.predictor.gene_means
    indices = find_indices(rows.id_column.ids, genes)
    missing = np.flatnonzero(np.bincount(indices + 1, minlength=len(genes) + 1)[1:] == 0)
    unmatched = np.flatnonzero(indices < 0)
    if len(missing) and len(unmatched):
        query = GeneList(rows.id_column.ids.take(unmatched), classifier.organism)
        targets = IdColumn("", genes.take(missing), True)
        match = rows.finder.match_gene_list(query, targets, means[missing])
        indices[unmatched] = np.append(missing, -1)[match.rows]
    return indices
