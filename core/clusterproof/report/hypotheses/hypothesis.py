"""Uniform access to the results of one test: a segregation, or a study's contrast or term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtr

from clusterproof.differential.moderation import moderate_variances
from clusterproof.numerics.arrays import BoolArray
from clusterproof.numerics.p_values import compute_q_values
from clusterproof.report.hypotheses.experiment import Experiment
from clusterproof.report.plotting.palette import Palette
from clusterproof.report.tables import extract_strings
from clusterproof.segregation.gene_tables import GENE_VALUES, MAX_LEVEL
from clusterproof.segregation.summary import SegregationSummary
from clusterproof.set_tests.summary import SetTestSummary

ENRICHMENT_Q_COLUMNS = ("q_enrichment_down", "q_enrichment_up", "q_enrichment_all")


@dataclass(frozen=True)
class Hypothesis:
    """The tables, summary and palette of one test."""

    experiment: Experiment
    title: str
    directory: str
    """The prefix of its artifact names: "" in a segregation, and "b_vs_a/" in a study."""
    summary: SetTestSummary
    palette: Palette
    direction_labels: tuple[str, str]
    """What a negative and a positive fold change mean, such as "higher in treated"."""

    def get_option(self, name: str) -> float:
        return float(self.experiment.output.result["parameters"][name])

    def get_table(self, name: str) -> pa.Table:
        return self.experiment.output.tables[self.directory + name]

    def has_table(self, name: str) -> bool:
        return self.directory + name in self.experiment.output.tables

    @property
    def has_gene_tests(self) -> bool:
        """Whether its genes were tested by a study's model, rather than only described."""
        return self.has_table("differential")

    @property
    def differential_count(self) -> int:
        """The number of genes that a study found. It is 0 in a segregation."""
        return len(self.genes.filter(self.genes["differential"])) if self.has_gene_tests else 0

    @property
    def has_set_tests(self) -> bool:
        """Whether its sets were tested against other genes. Release 0.1 only segregated."""
        return self.summary.sets_specific is not None

    @cached_property
    def genes(self) -> pa.Table:
        """The genes, best first.

        The columns include `index` (in the matrix), `name`, `log2_fold_change`, `p_value`,
        `q_value`, `significant` (by the adjusted p alone) and `differential` (by all thresholds).
        """
        genes = self._read_gene_tests()
        max_padj = self.get_option("max_padj" if self.has_gene_tests else "max_q")
        is_significant = pc.less(genes["q_value"], max_padj).fill_null(False)
        genes = genes.append_column("significant", is_significant)
        if not self.has_gene_tests:
            genes = genes.append_column("differential", is_significant)
        genes = genes.append_column("index", pc.subtract(genes["row"], 1))
        return genes.append_column("name", pc.coalesce(genes["symbol"], genes["gene"]))

    @cached_property
    def sets(self) -> pa.Table:
        """The tested sets in rank order, with every statistic that the job has for them.

        `q_primary` is the false discovery rate that decides `significant`.
        """
        if not self.has_table("gene_sets"):
            sets = self.get_table("segregation")
        else:
            sets = self.get_table("gene_sets")
            min_q = pc.min_element_wise(*(sets[name] for name in ENRICHMENT_Q_COLUMNS))
            sets = sets.append_column("q_enrichment", min_q)
            score = "v_score" if "v_score" in sets.column_names else "q_differs"
            sets = sets.filter(sets[score].is_valid())
        if "q_value" in sets.column_names:
            sets = sets.rename_columns({"q_value": "q_segregation"})
        q_primary = sets["q_specific" if self.has_set_tests else "q_segregation"]
        if not self.has_set_tests:
            is_significant = pc.less_equal(q_primary, self.get_option("max_q"))
            sets = sets.drop_columns("significant").append_column("significant", is_significant)
        return sets.append_column("q_primary", q_primary)

    def select_theme_leaders(self) -> pa.Table:
        """Select the best set of each significant theme or, if there is none, of each theme."""
        sets = self.sets.filter(self.sets["q_primary"].is_valid())
        # Release 0.1 had no themes, so each set leads its own.
        if self.has_set_tests:
            sets = sets.filter(pc.equal(sets["theme"], sets["gene_set"]))
        return sets.filter(sets["significant"]) if pc.any(sets["significant"]).as_py() else sets

    def list_significant_members(self, sets: pa.Table) -> list[list[str]]:
        """Name the significant genes of each row of `sets`, best first."""
        genes = self.genes.select(["index", "name"]).filter(self.genes["significant"])
        indices, members = genes["index"].to_numpy(), self.experiment.list_members(sets)
        return [genes["name"].filter(np.isin(indices, rows)).to_pylist() for rows in members]

    def _read_gene_tests(self) -> pa.Table:
        return self.get_table("differential")


@dataclass(frozen=True)
class Contrast(Hypothesis):
    """A test that compares two classes, and segregates them."""

    summary: SegregationSummary

    @classmethod
    def from_summary(
        cls, experiment: Experiment, directory: str, summary: SegregationSummary
    ) -> Self:
        """Create the contrast whose tables are in `directory`, with a palette for its classes."""
        pair, palette = (summary.reference, summary.test), experiment.palette
        if not set(pair) <= set(palette.class_styles):  # Each of the two classes has several cells.
            output = experiment.output
            classes = extract_strings(output.tables[f"{directory}sample_calls"], "class")
            palette = Palette.from_classes(output.result["parameters"]["palette"], classes, pair)
        reference, test = (palette.prefix + name for name in pair)
        title, labels = f"{test} against {reference}", (f"lower in {test}", f"higher in {test}")
        return cls(experiment, title, directory, summary, palette.select_contrast(*pair), labels)

    @property
    def class_names(self) -> tuple[str, str]:
        """The reference class and the test class, with the palette's prefix."""
        return self.palette.prefix + self.summary.reference, self.palette.prefix + self.summary.test

    @property
    def class_labels(self) -> list[str]:
        """The shortened labels of the reference class and the test class."""
        styles = self.palette.class_styles
        return [styles[self.summary.reference].label, styles[self.summary.test].label]

    @cached_property
    def class_masks(self) -> tuple[BoolArray, BoolArray]:
        """The masks of the reference samples and of the test samples."""
        calls = self.get_table("sample_calls")
        is_tested = calls["in_sample"].to_numpy()
        is_test = np.array(extract_strings(calls, "class"), object) == self.summary.test
        return is_tested & ~is_test, is_tested & is_test

    def _read_gene_tests(self) -> pa.Table:
        return self.get_table("differential") if self.has_gene_tests else self._compare_genes()

    def _compare_genes(self) -> pa.Table:
        """Compare a segregation's genes by a moderated t test, without pairs or covariates.

        With Δ the difference of the class means and f the fraction of samples in the test class,
        the variance between the classes is f(1 − f)Δ², and r² is its share of the total variance.
        Without moderation, genes of one or two reads in each sample would rank first.
        `run_linear_tests` needs several float64 copies of the matrix; this reads its uint8 levels.
        """
        values, (is_reference, is_test) = self.experiment.quantized_values, self.class_masks
        levels, is_tested = values.levels, is_reference | is_test
        difference = levels.mean(1, where=is_test) - levels.mean(1, where=is_reference)
        variance = levels.compress(is_tested, axis=1).var(axis=1, dtype=np.float32)
        fraction = is_test.sum() / (sample_count := is_tested.sum())
        r_squared = (fraction * (1 - fraction) * difference**2 / variance.clip(1e-12)).clip(0, 1)
        step, df = (values.maximum - values.minimum) / MAX_LEVEL, sample_count - 2
        squares = sample_count * variance * step**2
        within, total_df = moderate_variances(
            squares * (1 - r_squared) / max(df, 1), np.full(len(step), df)
        )
        t = np.sqrt(squares * r_squared / within.clip(1e-300))
        p_values = np.nan_to_num(2 * stdtr(total_df, -t), nan=1)
        stored, changes = self.get_table(GENE_VALUES), difference * step
        if "log2_fold_change" in stored.column_names:  # Release 0.2 did not store them.
            changes = stored["log2_fold_change"]
        ids, symbols = self.experiment.gene_names
        columns = {"gene": ids, "symbol": symbols, "row": np.arange(len(ids)) + 1}
        columns |= {"log2_fold_change": changes, "r_squared": r_squared, "p_value": p_values}
        # Release 0.1 stored only the leading genes, whose p-values cannot be adjusted.
        q_values = compute_q_values(p_values) if self.experiment.has_members else p_values * np.nan
        columns["q_value"] = pa.array(q_values, from_pandas=True)
        return pa.table(columns).take(np.argsort(-t, kind="stable"))
