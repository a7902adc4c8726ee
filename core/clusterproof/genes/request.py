"""Request fields shared by the jobs that take gene sets."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from clusterproof import limits
from clusterproof.inputs.sources import BuiltinSource, GeneSetSource, SetFormat
from clusterproof.jobs.request import Name, Options

DEFAULT_GENE_SETS: list[GeneSetSource] = [
    BuiltinSource(builtin="go"),
    BuiltinSource(builtin="hallmark"),
]
GeneSetList = Annotated[
    list[GeneSetSource],
    Field(
        min_length=1,
        max_length=100,
        description="Files, or go, hallmark or reactome. By default, go and hallmark.",
    ),
]


class SetLayoutOptions(Options):
    """Options for parsing gene set files. Unset options are inferred from the file."""

    set_format: SetFormat | None = Field(
        default=None, description="The gene set files' format. If unset, inferred from the content."
    )
    set_column: Name | None = Field(
        default=None, description="In a table of gene sets, the column of set names."
    )
    member_column: Name | None = Field(
        default=None, description="In a table of gene sets, the column of genes."
    )


class SetSizeOptions(Options):
    """The range of sizes within which a gene set is tested."""

    min_genes: int = Field(
        default=2, ge=2, le=limits.MAX_GENES, description="Skip sets with fewer matched genes."
    )
    max_genes: int | None = Field(
        default=None, ge=2, le=limits.MAX_GENES, description="Skip sets with more matched genes."
    )

    @model_validator(mode="after")
    def _validate_size_range(self) -> Self:
        validate_bound_order(self, "min_genes", "max_genes")
        return self


def validate_bound_order(options: Options, lower_name: str, upper_name: str) -> None:
    """Raise ValueError if the option `lower_name` exceeds the option `upper_name`, if set."""
    lower, upper = getattr(options, lower_name), getattr(options, upper_name)
    if upper is not None and lower > upper:
        raise ValueError(f"{lower_name} must not exceed {upper_name} ({lower} > {upper})")
