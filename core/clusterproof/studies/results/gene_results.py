"""The results that every test of a study has: its differential genes and their enrichment."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.differential.gene_tests import GeneTests
from clusterproof.errors import format_names
from clusterproof.expression.design.model import ModelTest
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray
from clusterproof.set_tests.over_representation import Enrichment, compute_enrichment
from clusterproof.studies.fitting import select_compared_groups
from clusterproof.studies.preparation import PreparedStudy
from clusterproof.studies.results.untested_genes import explain_untested_genes


@dataclass(frozen=True)
class GeneResults:
    """One test's differential genes, and the sets in which they are over-represented."""

    study: PreparedStudy
    tests: GeneTests
    is_differential: BoolArray
    untested_reasons: pa.Array
    is_on_off: BoolArray
    sets: Memberships
    """The sets within the size limits, as indices of the tested genes."""
    set_labels: pa.Table
    """The name, description and size of each of `sets`."""
    enrichments: dict[str, Enrichment]
    """By direction: all, up and down."""

    @classmethod
    def from_tests(cls, study: PreparedStudy, test: ModelTest, tests: GeneTests) -> Self:
        """Select the differential genes of `test`, and test the sets for over-representation."""
        options, experiment, is_tested = study.options, study.experiment, tests.is_tested
        changes = tests.log2_fold_change
        is_hit = (tests.q_value < options.max_padj) & (np.abs(changes) >= options.lfc)
        if study.has_counts:
            is_hit &= tests.base_mean >= (options.min_mean or 0)
        hit_masks = {"all": is_hit, "up": is_hit & (changes > 0), "down": is_hit & (changes <= 0)}

        sets = study.memberships.select_genes(is_tested)
        is_in_range = sets.compute_size_mask(options.min_genes, options.max_genes)
        # Genes in no set would bias the background, so they count only if the sets cover few genes.
        is_background = sets.compute_member_mask(int(is_tested.sum()))
        is_background |= experiment.background_source == "matrix"
        sets = sets.select_sets(is_in_range)
        bias = (tests.base_mean if study.lengths is None else study.lengths)[is_tested]
        enrichments = {
            direction: compute_enrichment(mask[is_tested], bias, is_background, sets)
            for direction, mask in hit_masks.items()
        }
        labels = pa.table({**experiment.sets.build_label_columns(is_in_range), "genes": sets.sizes})
        log_values = None if study.has_counts else study.log_values[:, study.design.is_fitted]
        groups = select_compared_groups(study, test)
        reasons, is_on_off = explain_untested_genes(tests, log_values, groups)
        return cls(study, tests, is_hit, reasons, is_on_off, sets, labels, enrichments)

    @property
    def is_enriched(self) -> BoolArray:
        """Mask of the sets that are enriched in at least one direction."""
        q_values = [result.q_value for result in self.enrichments.values()]
        return np.asarray(np.min(q_values, axis=0) <= self.study.options.max_q)

    def count_findings(self) -> dict[str, int]:
        """Return the counts that the summaries of all tests share."""
        up_count = int((self.is_differential & (self.tests.log2_fold_change > 0)).sum())
        return {
            "differential_genes": int(self.is_differential.sum()),
            "genes_up": up_count,
            "genes_down": int(self.is_differential.sum()) - up_count,
            "enriched_sets": int(self.is_enriched.sum()),
        }

    def list_warnings(self) -> list[str]:
        """Return a warning for the on/off genes, and one for the fits that did not converge."""
        warnings = []
        if names := self._gene_names.filter(self.is_on_off).to_pylist():
            warnings.append(
                "These on/off genes were detected in only one class, so they have no p-value (see "
                f"untested_reason): {format_names(names)}."
            )
        if names := self._gene_names.filter(~self.tests.is_converged).to_pylist():
            warnings.append(
                "The fits of these genes did not converge, so their p-values are approximate (see "
                f"converged): {format_names(names)}."
            )
        return warnings

    def build_gene_table(self, columns: dict[str, Any]) -> pa.Table:
        """Build a table of all genes, best first, from `columns` in the order of the matrix."""
        arrays = {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        table = pa.table({"gene": self.study.gene_ids, "symbol": self.study.symbols, **arrays})
        magnitudes = np.abs(self.tests.log2_fold_change)
        return table.take(np.lexsort((-magnitudes, ~self.is_on_off, self.tests.p_value)))

    def build_differential_table(self) -> pa.Table:
        """Build the table `differential`."""
        tests = self.tests
        columns = {
            "base_mean": tests.base_mean,
            "log2_fold_change": tests.log2_fold_change,
            "shrunken_log2_fold_change": tests.shrunken_log2_fold_change,
            "standard_error": tests.standard_error,
            "p_value": tests.p_value,
            "q_value": tests.q_value,
            "differential": self.is_differential,
            # Gene IDs need not be unique, so this is the key into the table `normalized`.
            "row": np.arange(1, len(self.is_differential) + 1),
            "untested_reason": self.untested_reasons,
            "converged": tests.is_converged,
        }
        return self.build_gene_table(columns)

    def build_enrichment_table(self) -> pa.Table:
        """Build the table `enrichment`, with a row for each set and direction."""
        tables = []
        for direction, result in self.enrichments.items():
            columns = {
                "gene_set": self.set_labels["gene_set"],
                "direction": pa.repeat(direction, len(self.set_labels)),
                "genes": self.set_labels["genes"],
                "differential_genes": result.hit_count,
                "p_value": result.p_value,
                "q_value": result.q_value,
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables).sort_by("p_value")

    def build_set_table(self, ranked: pa.Table) -> pa.Table:
        """Join the enrichment to the set tests' table `ranked`, which may lack some sets.

        Returns:
            The sets in the order of `ranked`, followed by the others, whose `significant` is false.
        """
        columns = dict(zip(self.set_labels.column_names, self.set_labels.columns, strict=True))
        columns["enriched"] = self.is_enriched
        columns |= {f"q_enrichment_{name}": e.q_value for name, e in self.enrichments.items()}
        columns |= {f"genes_{name}": self.enrichments[name].hit_count for name in ("up", "down")}
        if not self.study.is_brief:
            hits = self.sets.select_genes(self.is_differential[self.tests.is_tested])
            names = self._gene_names.filter(self.is_differential).take(hits.genes)
            name_lists = pa.ListArray.from_arrays(hits.offsets, names)
            columns["differential_genes"] = pc.binary_join(name_lists, ";")
        ranks = pc.index_in(columns["gene_set"], ranked["gene_set"].combine_chunks())
        aligned = ranked.take(ranks)
        columns |= {name: aligned[name] for name in ranked.column_names if name not in columns}
        columns["significant"] = columns["significant"].fill_null(False)
        return pa.table(columns).take(np.argsort(ranks.fill_null(len(ranked)), kind="stable"))

    @property
    def _gene_names(self) -> pa.Array:
        return pc.coalesce(self.study.symbols, self.study.gene_ids)
