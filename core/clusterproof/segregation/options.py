"""The options of a segregation job, with their defaults and valid ranges."""

from typing import Literal, Self

from pydantic import Field, model_validator

from clusterproof import limits
from clusterproof.expression.request import ExperimentOptions
from clusterproof.genes.request import SetLayoutOptions, SetSizeOptions, validate_bound_order
from clusterproof.jobs.request import Name, Seed


class SegregationSettings(SetSizeOptions, SetLayoutOptions, ExperimentOptions):
    """The options that segregation shares with a study: all except `reference` and `test`."""

    precision: float = Field(
        default=1e-4,
        ge=limits.MIN_PRECISION,
        le=0.01,
        description="Each set gets from 100 to 4/precision permutations.",
    )
    seed: Seed = Field(default=0, description="Seed of the permutations and the random sets.")
    min_variance: float = Field(
        default=0, ge=0, description="Cluster only on genes whose variance exceeds this."
    )
    max_q: float = Field(
        default=0.05, gt=0, le=1, description="Maximum q-value of a significant or segregating set."
    )
    vote_alpha: float = Field(
        default=0.45,
        gt=0,
        le=0.5,
        description="A set votes reference below this alpha, and test above 1 minus it.",
    )
    gamma_near: float = Field(
        default=0.45, gt=0, le=0.5, description="A sample is near a class below this gamma."
    )
    gamma_close: float = Field(
        default=0.30, gt=0, le=0.5, description="A sample is close to a class below this gamma."
    )
    beta_moderate: float = Field(
        default=2, gt=0, description="A sample is moderately off-axis above this z-score of beta."
    )
    beta_severe: float = Field(
        default=3, gt=0, description="A sample is severely off-axis above this z-score of beta."
    )

    heatmap_sets: int = Field(
        default=40, ge=1, le=150, description="Number of sets in each heatmap."
    )
    palette: Literal["colorblind", "classic"] = Field(
        default="colorblind", description="Figure palette. classic is green, grey and red."
    )

    @model_validator(mode="after")
    def _validate_bound_order(self) -> Self:
        validate_bound_order(self, "gamma_close", "gamma_near")
        validate_bound_order(self, "beta_moderate", "beta_severe")
        return self


def validate_distinct_classes(reference: str | None, test: str | None) -> None:
    """Raise ValueError if `reference` and `test` name the same class."""
    if test is not None and reference == test:
        raise ValueError(f'reference and test are both "{test}"; specify two different classes')


class SegregationOptions(SegregationSettings):
    reference: Name = Field(description="The reference class, whose centroid is at alpha 0.")
    test: Name = Field(description="The test class, whose centroid is at alpha 1.")

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        validate_distinct_classes(self.reference, self.test)
        return self
