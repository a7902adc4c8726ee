"""The only stage of an enrichment, which tests the sets in each contrast."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.enrichment.list_tests import run_list_tests
from clusterproof.enrichment.preparation import Contrast, PreparedEnrichment, prepare_enrichment
from clusterproof.enrichment.request import EnrichmentRequest
from clusterproof.enrichment.summary import EnrichmentContrast, EnrichmentSummary, EnrichmentTheme
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import SingleShardStage
from clusterproof.numerics.arrays import BoolArray, Float64Array
from clusterproof.set_tests.preranked import run_preranked_tests, select_sets

MAX_THEME_COUNT = 20
SET_SCHEMA = pa.schema(
    {
        "gene_set": pa.string(),
        "description": pa.string(),
        "contrast": pa.string(),
        "collection": pa.string(),
        "significant": pa.bool_(),
        "direction": pa.string(),
        "genes": pa.int64(),
        "mean_change": pa.float64(),
        "listed_genes": pa.int64(),
        "fold_enrichment": pa.float64(),
        "p_value": pa.float64(),
        "q_value": pa.float64(),
        "theme": pa.string(),
        "leading_genes": pa.string(),
    }
)


def create_first_stage(
    request: EnrichmentRequest, attachments: Attachments, diagnostics: Diagnostics
) -> EnrichmentStage:
    """Read and validate the input, and return the job's only stage."""
    return EnrichmentStage(prepare_enrichment(request, attachments, diagnostics))


@dataclass(frozen=True)
class EnrichmentStage(SingleShardStage):
    name = "testing"
    prepared: PreparedEnrichment

    def compute_output(self) -> JobOutput:
        prepared = self.prepared
        sets, genes, summaries = zip(*map(self._test_contrast, prepared.contrasts), strict=True)
        summary = EnrichmentSummary(
            max_q=prepared.options.max_q,
            assumed_background=prepared.assumed_background,
            contrasts=list(summaries),
        )
        tables = {"gene_sets": pa.concat_tables(sets), "genes": pa.concat_tables(genes)}
        options, figures = prepared.options, summary.figure_names
        return JobOutput.from_results(
            "enrichment", options, prepared.diagnostics, summary, tables, figures
        )

    def _test_contrast(self, contrast: Contrast) -> tuple[pa.Table, pa.Table, EnrichmentContrast]:
        """Return the contrast's rows of gene_sets.csv and genes.csv, and its summary."""
        options, results = self.prepared.options, contrast.results
        sets, names = self.prepared.sets, self.prepared.gene_names
        thresholds = options.min_genes, options.max_genes, options.max_q

        def expand(values: Float64Array | BoolArray) -> Float64Array:
            """Return a value for each gene of the background, with NaN for the absent ones."""
            expanded = np.full(len(names), np.nan)
            expanded[contrast.rows] = values
            return expanded

        is_tested = ~np.isnan(expand(np.zeros(len(contrast.rows)))) | (not contrast.is_complete)
        effects = None if results.effect is None else expand(results.effect)
        scores = None if results.effect is None else results.compute_scores()
        is_listed = None
        if contrast.is_ranked and scores is not None:
            table = run_preranked_tests(expand(scores), sets, names, *thresholds, changes=effects)
        else:
            is_listed = _select_listed_genes(contrast, options.max_padj)
            is_hit, bias = expand(is_listed) == 1, self.prepared.bias
            table = run_list_tests(is_hit, is_tested, effects, bias, sets, names, *thresholds)

        # Whoever made a list has vouched for it, unless its p-values say otherwise.
        is_plain_list = results.q is None and not contrast.is_complete
        is_confirmed = is_plain_list or results.has_effect(int(is_tested.sum()))
        is_significant = (table["q_value"].to_numpy() <= options.max_q) & is_confirmed
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {"contrast": pa.repeat(results.name, len(table)), "significant": is_significant}
        table = pa.table(
            [columns.get(name, pa.nulls(len(table))) for name in SET_SCHEMA.names], SET_SCHEMA.names
        ).cast(SET_SCHEMA)
        is_background = select_sets(sets, is_tested, options.min_genes, options.max_genes)[2]
        summary = EnrichmentContrast(
            name=results.name,
            method="ranked" if is_listed is None else "list",
            genes=len(results.ids) if is_listed is None else int(is_listed.sum()),
            background_genes=int(is_background.sum()),
            differential_genes=results.count_differential_genes(),
            is_confirmed=is_confirmed,
            sets_tested=len(table),
            sets_significant=int(is_significant.sum()),
            themes=_list_themes(table),
        )
        is_in_background = np.isin(contrast.rows, np.flatnonzero(is_tested)[is_background])
        return (
            table,
            _build_gene_table(contrast, names, scores, is_listed, is_in_background),
            summary,
        )


def _select_listed_genes(contrast: Contrast, max_padj: float) -> BoolArray:
    """Select the genes at `max_padj`. In a filtered table that has none, select all genes."""
    q, is_listed = contrast.results.q, np.ones(len(contrast.rows), np.bool_)
    if q is not None and ((q <= max_padj).any() or contrast.is_complete):
        is_listed = q <= max_padj
    return is_listed


def _list_themes(sets: pa.Table) -> list[EnrichmentTheme]:
    counts = Counter(sets["theme"].filter(sets["significant"]).to_pylist())
    leaders = sets.filter(pc.equal(sets["gene_set"], sets["theme"])).slice(0, MAX_THEME_COUNT)
    rows = (row for row in leaders.to_pylist() if row["listed_genes"] != 0)
    return [EnrichmentTheme(**row, significant_sets=counts[row["gene_set"]]) for row in rows]


def _build_gene_table(
    contrast: Contrast,
    names: pa.Array,
    scores: Float64Array | None,
    is_listed: BoolArray | None,
    is_in_background: BoolArray,
) -> pa.Table:
    def convert(values: Float64Array | BoolArray | None, data_type: pa.DataType) -> pa.Array:
        if values is None:
            return pa.nulls(len(contrast.rows), data_type)
        return pa.array(values, data_type, from_pandas=True)

    results = contrast.results
    numbers = {
        "effect": results.effect,
        "p_value": results.p,
        "q_value": results.q,
        "score": scores if contrast.is_ranked else None,
    }
    return pa.table(
        {
            "gene": results.ids,
            "symbol": names.take(contrast.rows),
            "contrast": pa.repeat(results.name, len(contrast.rows)),
            **{name: convert(values, pa.float64()) for name, values in numbers.items()},
            "listed": convert(is_listed, pa.bool_()),
            "in_background": is_in_background,
        }
    )
