"""What all tests of a job share: its samples, gene values and set members."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.genes.synonyms import list_synonyms
from clusterproof.jobs.output import JobOutput
from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.imputation import impute_row_means
from clusterproof.report.embedding import encode_color_scale
from clusterproof.report.plotting.heatmap import Z_SCORE_SCALE
from clusterproof.report.plotting.labels import format_distinct_labels
from clusterproof.report.plotting.palette import ClassStyle, Palette, bin_numbers
from clusterproof.report.tables import extract_matrix, extract_strings, format_set_title
from clusterproof.segregation.gene_tables import (
    GENE_VALUES,
    MAX_LEVEL,
    SET_GENES,
    QuantizedValues,
    parse_set_genes_table,
)


@dataclass(frozen=True)
class Experiment:
    """The samples, genes and gene sets of a segregation or a study."""

    output: JobOutput
    first_directory: str
    """The `Hypothesis.directory` of any one of its tests."""
    samples: list[str]
    palette: Palette

    @classmethod
    def from_output(cls, output: JobOutput, directory: str, pair: tuple[str, str] | None) -> Self:
        """Read the samples' classes. `pair` is (reference, test) if there is only one contrast."""
        table = output.tables["design" if "design" in output.tables else f"{directory}sample_calls"]
        classes = extract_strings(table, "class")
        if output.result["decisions"].get("design", {}).get("is_class_continuous"):
            classes = bin_numbers(classes)
        pair = pair if pair and set(pair) <= set(classes) else None
        name, by = output.result["parameters"]["palette"], output.result["decisions"]["by"]
        palette = Palette.from_classes(name, classes, pair, by)
        return cls(output, directory, extract_strings(table), palette)

    @property
    def sample_styles(self) -> dict[str, ClassStyle]:
        """The style of each sample's class, by the sample's name."""
        return dict(zip(self.samples, self.palette.sample_styles, strict=True))

    @property
    def has_members(self) -> bool:
        """Whether the result records the genes of each set, which release 0.1 did not."""
        return not self.output.tables[SET_GENES]["rows"].null_count

    @cached_property
    def quantized_values(self) -> QuantizedValues:
        """The expression values, which a segregation stores quantized and a study in full."""
        if GENE_VALUES in (tables := self.output.tables):
            return QuantizedValues.from_table(tables[GENE_VALUES])
        return QuantizedValues.from_values(impute_row_means(extract_matrix(tables["normalized"])))

    @cached_property
    def gene_names(self) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """The IDs and the symbols of the genes, in the order of the matrix."""
        if GENE_VALUES in (tables := self.output.tables):
            genes = tables[GENE_VALUES]
            symbols = map_to_symbols(genes["name"].combine_chunks())
            return genes.column(0), pa.chunked_array([symbols])
        genes = tables[f"{self.first_directory}differential"].select(["row", "gene", "symbol"])
        return tuple(genes.sort_by("row").columns[1:])

    def extract_values(self, rows: Int64Array) -> Float64Array:
        """Return the log expression of the matrix's `rows`, genes × samples."""
        if GENE_VALUES not in self.output.tables:
            return impute_row_means(extract_matrix(self.output.tables["normalized"].take(rows)))
        values = self.quantized_values
        steps = (values.maximum[rows] - values.minimum[rows]) / MAX_LEVEL
        return values.minimum[rows, None] + steps[:, None] * values.levels[rows]

    def find_sets(self, set_names: pa.ChunkedArray) -> pa.ChunkedArray:
        """Find each name's row index in `set_genes`."""
        return pc.index_in(set_names, self.output.tables[SET_GENES]["gene_set"])

    def list_members(self, sets: pa.Table) -> list[list[int]]:
        """List the matrix rows of the genes of each row of `sets`."""
        texts = self.output.tables[SET_GENES]["rows"].take(self.find_sets(sets["gene_set"]))
        return [[int(row) - 1 for row in (text or "").split()] for text in texts.to_pylist()]

    def build_data(self) -> dict[str, Any]:
        """Build the data of browser/views/experiment.js, which a page embeds once."""
        (ids, symbols), sets = self.gene_names, self.output.tables[SET_GENES]
        styles, decisions = self.palette.class_styles, self.output.result["decisions"]
        class_indices = {name: index for index, name in enumerate(styles)}
        names, descriptions = extract_strings(sets), extract_strings(sets, "description")
        is_stabilized = decisions["values"] == "counts"
        data = {
            "samples": self.samples,
            "sampleLabels": format_distinct_labels(self.samples, 24),
            "classes": [{"name": name, **style._asdict()} for name, style in styles.items()],
            "classOf": [class_indices[name] for name in self.palette.sample_classes],
            "unit": f"Expression (log2{', variance-stabilised' * is_stabilized})",
            "zScale": encode_color_scale(Z_SCORE_SCALE),
            "geneIds": ids.to_pylist(),
            "symbols": pc.if_else(pc.equal(symbols, ids), None, symbols).to_pylist(),
            "synonyms": list_synonyms(
                pc.coalesce(symbols, ids).combine_chunks(), decisions.get("organism") or "human"
            ).to_pylist(),
            "lowest": self.quantized_values.minimum.astype("<f4"),
            "highest": self.quantized_values.maximum.astype("<f4"),
            "levels": self.quantized_values.levels,
            "setNames": names,
            "setTitles": list(map(format_set_title, names, descriptions, strict=True)),
            "descriptions": [
                text * (not name.startswith("GO:"))
                for name, text in zip(names, descriptions, strict=True)
            ],
        }
        if self.has_members:
            members = parse_set_genes_table(sets)
            data["offsets"] = members.offsets.astype("<u4")
            data["members"] = members.genes.astype("<u2" if len(ids) <= 2**16 else "<u4")
        return data
