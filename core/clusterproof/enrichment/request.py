"""The request model of an enrichment: its inputs and options."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from clusterproof.enrichment.summary import EnrichmentSummary
from clusterproof.genes.request import (
    DEFAULT_GENE_SETS,
    GeneSetList,
    SetLayoutOptions,
    SetSizeOptions,
)
from clusterproof.inputs.sources import GenesSource, Organism, TableSource
from clusterproof.jobs.request import Headline, JobRequest, Name, Options


class GeneTableOptions(Options):
    """Options for parsing a table of genes. Unset options are inferred from the file."""

    id_column: Name | None = Field(
        default=None, description="The table's column of gene IDs, if it is ambiguous."
    )
    effect_column: Name | None = Field(
        default=None, description="The table's column of log fold changes, or of signed scores."
    )
    p_column: Name | None = Field(default=None, description="The table's column of p-values.")
    padj_column: Name | None = Field(
        default=None, description="The table's column of adjusted p-values."
    )
    contrast_column: Name | None = Field(
        default=None, description="In a long table, the column of contrasts or clusters."
    )
    layer: Name | None = Field(
        default=None, description="The worksheet to read. By default, each is a contrast."
    )
    header_line: int | None = Field(
        default=None, ge=1, le=10_000, description="The line number of the table's header."
    )


class EnrichmentOptions(SetSizeOptions, SetLayoutOptions, GeneTableOptions):
    method: Literal["ranked", "list"] | None = Field(
        default=None,
        description="The competitive test, or over-representation. If unset, ranked for a table "
        "of all tested genes, and otherwise list.",
    )
    organism: Organism | None = Field(
        default=None, description="The genes' species. If unset, inferred from their IDs."
    )
    max_padj: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="For over-representation, the maximum adjusted p of a table's listed genes.",
    )
    max_q: float = Field(
        default=0.05, gt=0, le=1, description="Maximum q-value of a significant set."
    )


class EnrichmentRequest(EnrichmentOptions, JobRequest):
    """Find the pathways in a table of differential genes, or in a list of genes."""

    command: ClassVar[str] = "enrich"
    function_name: ClassVar[str] = "enrich_genes"
    positional_fields: ClassVar[tuple[str, ...]] = ("genes",)

    kind: Literal["enrichment"] = "enrichment"
    genes: GenesSource = Field(
        description="A table from DESeq2, edgeR, limma, Seurat or scanpy, an .rnk, or a gene list."
    )
    background: GenesSource | None = Field(
        default=None, description="For a list, all the genes that were tested."
    )
    gene_sets: GeneSetList = DEFAULT_GENE_SETS
    id_map: TableSource | None = Field(
        default=None, description="A table of equivalent gene IDs, which replaces the built-in map."
    )

    @model_validator(mode="after")
    def _validate_background(self) -> Self:
        if self.background and self.method == "ranked":
            raise ValueError('background: cannot be combined with the method "ranked"')
        return self

    @staticmethod
    def build_headline(summary: dict[str, Any]) -> Headline:
        return EnrichmentSummary.model_validate(summary).build_headline()

    @classmethod
    def build_example(cls) -> Self:
        targets = ["CDKN1A", "MDM2", "BAX"]
        return cls.checked(
            kind="enrichment",
            genes={"ids": targets},
            background={"ids": [*targets, "ACTB", "GAPDH", "B2M", "TBP", "PPIA"]},
            gene_sets=[{"sets": {"p53 targets": targets}}],
        )
