"""The request and the summary of a calibration job, which has options but no input files."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from clusterproof.jobs.request import Headline, JobRequest, Options, Seed

MAX_POINTS = 5000

Positive = Annotated[float, Field(gt=0, le=1e6)]


class CalibrationOptions(Options):
    covariances: list[Positive] = Field(
        default=[1.0, 2.5, 5.0, 7.5],
        min_length=1,
        max_length=50,
        description="The variance of each coordinate within a cluster.",
    )
    thresholds: list[Positive] = Field(
        default=[1, 4, 7, 10, 13],
        min_length=1,
        max_length=200,
        description="Score thresholds to test.",
    )
    clusters: int = Field(default=16, ge=2, le=200, description="Gaussian clusters to draw.")
    unshared: int = Field(default=4, ge=0, description="Clusters exclusive to each of A and B.")
    points: int = Field(default=50, ge=4, description="The number of points per cluster.")
    dimensions: int = Field(default=16, le=1000, description="Features; at least clusters.")
    distance: Positive = Field(default=13, description="The distance between cluster means.")
    repeats: int = Field(default=20, ge=1, le=1000, description="Simulations per covariance.")
    seed: Seed = Field(default=0, description="The random seed of the simulations.")

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        if self.clusters <= 2 * self.unshared:
            raise ValueError(f"clusters={self.clusters} must exceed 2 × unshared={self.unshared}")
        if self.dimensions < self.clusters:
            raise ValueError(f"{self.clusters} equidistant means need dimensions ≥ {self.clusters}")
        if (total := self.clusters * self.points) > MAX_POINTS:
            raise ValueError(f"clusters × points is {total:,}; lower it to at most {MAX_POINTS:,}")
        return self

    @property
    def simulation_count(self) -> int:
        return len(self.covariances) * self.repeats

    @property
    def seconds_per_simulation(self) -> float:
        """An estimate of the runtime, which Ward linkage makes quadratic in the point count."""
        return 1e-3 + (self.clusters * self.points) ** 2 * (2e-8 + 5e-11 * self.dimensions)


class Rates(BaseModel):
    covariance: float
    threshold: float
    tpr: float
    fpr: float


class CalibrationSummary(BaseModel):
    best_threshold: float
    """The requested threshold with the highest mean TPR − FPR over the covariances."""
    rates: list[Rates]


class CalibrationRequest(CalibrationOptions, JobRequest):
    """Measure the true and false positive rates of the comparison score, by simulation."""

    command: ClassVar[str] = "calibrate"
    positional_fields: ClassVar[tuple[str, ...]] = ()

    kind: Literal["calibration"] = "calibration"

    def estimate_min_seconds(self) -> float:
        return self.simulation_count * self.seconds_per_simulation / 2

    @staticmethod
    def build_headline(summary: dict[str, Any]) -> Headline:
        return Headline([f"The best threshold is {summary['best_threshold']:g}."], summary["rates"])

    @classmethod
    def build_example(cls) -> Self:
        return cls.checked(kind="calibration", covariances=[5], points=10, repeats=2)
