"""The stages of a study: fit the genes, cluster the sets, then finish each contrast and term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

from clusterproof.differential.gene_tests import GeneTests
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.runner import run_to_completion
from clusterproof.jobs.stage import Stage, compute_shard_count
from clusterproof.numerics.arrays import Float64Array
from clusterproof.segregation.stages import ClusteredSets
from clusterproof.segregation.two_means import estimate_split_seconds
from clusterproof.studies.fitting import fit_study, select_compared_groups
from clusterproof.studies.preparation import PreparedStudy, prepare_study
from clusterproof.studies.request import StudyRequest
from clusterproof.studies.results.contrasts import build_contrast_result, create_segregation_stage
from clusterproof.studies.results.gene_results import GeneResults
from clusterproof.studies.results.output import TestResult, build_output
from clusterproof.studies.results.terms import build_term_result


def create_first_stage(
    request: StudyRequest, attachments: Attachments, diagnostics: Diagnostics
) -> FittingStage:
    """Read and validate the input, and return the job's first stage."""
    return FittingStage(*prepare_study(request, attachments, diagnostics))


@dataclass(frozen=True)
class FittingStage(Stage[list[GeneTests]]):
    """One shard fits the gene-level model and runs every test of the design."""

    name = "fitting"
    shard_count = 1
    progress_range = (0.05, 0.5)
    study: PreparedStudy
    values: Float64Array
    """The untransformed values, samples × genes."""

    def run_shard(self, shard: int) -> list[GeneTests]:
        return fit_study(self.study, self.values)

    def finish(self, shard_results: Sequence[list[GeneTests]]) -> ClusteringStage | ResultStage:
        if self.study.segregated:
            return ClusteringStage(self.study, shard_results[0])
        return ResultStage(self.study, shard_results[0], [])


@dataclass(frozen=True)
class ClusteringStage(Stage[ClusteredSets]):
    """Each shard clusters a range of one contrast's sets.

    A shard prepares its contrast again, which is faster than storing every prepared contrast.
    """

    name = "clustering"
    progress_range = (0.5, 0.75)
    study: PreparedStudy
    tests: list[GeneTests]

    @cached_property
    def _shards_per_contrast(self) -> int:
        """The shard count of the contrast with the most samples, which all contrasts use."""
        study = self.study
        pairs = (select_compared_groups(study, study.design.tests[i]) for i in study.segregated)
        sample_count = max(sum(int(mask.sum()) for mask in pair.values()) for pair in pairs)
        seconds = estimate_split_seconds(study.experiment.sets.memberships.sizes, sample_count)
        return compute_shard_count(seconds.sum() / 2)

    @property
    def shard_count(self) -> int:
        return len(self.study.segregated) * self._shards_per_contrast

    def run_shard(self, shard: int) -> ClusteredSets:
        contrast_index, chunk_index = divmod(shard, self._shards_per_contrast)
        test = self.study.design.tests[self.study.segregated[contrast_index]]
        stage = create_segregation_stage(self.study, test)
        return stage.run_chunk(chunk_index, self._shards_per_contrast)

    def finish(self, shard_results: Sequence[ClusteredSets]) -> ResultStage:
        groups = batched(shard_results, self._shards_per_contrast, strict=True)
        return ResultStage(self.study, self.tests, list(map(ClusteredSets.concatenate, groups)))


@dataclass(frozen=True)
class ResultStage(Stage[TestResult]):
    """Each shard finishes one test: its set tests, enrichment, permutations and projections."""

    name = "permuting"
    progress_range = (0.75, 0.95)
    study: PreparedStudy
    tests: list[GeneTests]
    clustered: list[ClusteredSets]
    """One for each of `study.segregated`."""

    @property
    def shard_count(self) -> int:
        return len(self.tests)

    def run_shard(self, shard: int) -> TestResult:
        study, test = self.study, self.study.design.tests[shard]
        genes = GeneResults.from_tests(study, test, self.tests[shard])
        if shard not in study.segregated:
            return build_term_result(test, genes)
        clustered = self.clustered[study.segregated.index(shard)]
        output = run_to_completion(create_segregation_stage(study, test).finish([clustered]))
        return build_contrast_result(test, genes, output)

    def finish(self, shard_results: Sequence[TestResult]) -> JobOutput:
        return build_output(self.study, self.tests, shard_results)
