"""Every feature through every interface, on a small and a large simulated input."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy.special import ndtr

from background import run_background_service
from clusterproof.example import generate_example_files
from clusterproof.inputs.sources import InputResolver
from clusterproof.jobs.output_directory import write_artifacts
from clusterproof.jobs.request import JobRequest
from clusterproof.kinds import REQUESTS
from clusterproof.library.local import run_job, warm_up_kernels
from clusterproof.library.writing import write_output
from clusterproof_cli.client import Client
from clusterproof_cli.fields import resolve_field_value
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from clusters import strata
from data.datasets import simulate_dataset
from data.labelled_pairs import simulate_pair
from data.simulated_cells import write_simulated
from timing import measure_peak_bytes, measure_seconds

# A longer case runs once, and a shorter one three times.
MAX_REPEATED_SECONDS = 3


class Size(NamedTuple):
    samples_per_class: int
    item_count: int
    """The rows of each compared table, and the cells of a single-cell job."""
    contrast_count: int
    """The contrasts in the table of an enrichment."""
    calibration_repeats: int
    batch_job_count: int


SIZES = [Size(6, 2_000, 1, 5, 10), Size(48, 50_000, 20, 50, 50)]


@dataclass(frozen=True)
class Case:
    """A job that each interface runs from input files to an output directory."""

    name: str
    kind: str
    arguments: dict[str, Any]
    report: bool = False
    dry_run: bool = False

    def build_request(self) -> tuple[JobRequest, InputResolver]:
        kind, resolver = REQUESTS[self.kind], InputResolver()
        texts = {
            name: list(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in self.arguments.items()
        }
        fields = {
            name: resolve_field_value(kind.model_fields[name], text, resolver)
            for name, text in texts.items()
        }
        return kind.checked(**fields, dry_run=self.dry_run), resolver

    def run_in_process(self, out: Path) -> None:
        request, resolver = self.build_request()
        output = run_job(request, resolver.attachments)
        write_output(output, out, overwrite=True, report=self.report)

    def run_over_http(self, client: Client, out: Path) -> None:
        request, resolver = self.build_request()
        with client.upload_temporarily(resolver.list_files()) as ids:
            job = client.wait(client.submit(request.with_file_ids(ids), wait=60))
        client.download(job, out, True, self.report)
        client.delete(job.id)

    def build_command(self, server: str, out: Path) -> list[str]:
        kind = REQUESTS[self.kind]
        command_line = [*CLUSTERPROOF_COMMAND, kind.command, "--out", str(out), "--overwrite"]
        for name, value in self.arguments.items():
            for item in value if isinstance(value, list) else [value]:
                command_line += (
                    [] if name in kind.positional_fields else ["--" + name.replace("_", "-")]
                )
                command_line.append(str(item))
        return command_line + ["--dry-run"] * self.dry_run + ["--no-report"] * (not self.report)


@dataclass(frozen=True)
class Batch:
    """One job with many seeds. In process they run sequentially; the command uses the service."""

    job: Case
    seeds: range
    name: str = "Batch"

    def run_in_process(self, out: Path) -> None:
        for seed in self.seeds:
            replace(self.job, arguments=self.job.arguments | {"seed": seed}).run_in_process(
                out / str(seed)
            )

    def run_over_http(self, client: Client, out: Path) -> None:
        request, resolver = self.job.build_request()
        with client.upload_temporarily(resolver.list_files()) as ids:
            batch = client.submit_batch([request.with_file_ids(ids)], sweep={"seed": [*self.seeds]})
        for seed, job_id in enumerate(batch.jobs):
            client.download(client.wait(client.job(job_id)), out / str(seed), True, report=False)
        client.delete_batch(batch.id)

    def build_command(self, server: str, out: Path) -> list[str]:
        arguments = self.job.arguments | {"gene_sets": self.job.arguments["gene_sets"][0]}
        rows = [arguments | {"name": seed, "seed": seed} for seed in self.seeds]
        pd.DataFrame(rows).to_csv(manifest := out.with_name("manifest.csv"), index=False)
        rmtree(out, ignore_errors=True)  # Otherwise it would resume and skip all rows.
        options = ["--server", server, "--out", str(out), "--no-report"]
        return [*CLUSTERPROOF_COMMAND, "batch", str(manifest), *options]


def build_batch_case(directory: Path, jobs: int) -> Batch:
    write_artifacts(directory / "example", generate_example_files(), overwrite=True)
    files = {"matrix": "counts.csv", "samples": "samples.csv"}
    arguments: dict[str, Any] = {
        field: directory / "example" / name for field, name in files.items()
    }
    arguments["gene_sets"] = [directory / "example/sets.gmt"]
    classes = {"reference": "control", "test": "treated"}
    return Batch(Case("", "segregation", arguments | classes), range(jobs))


def generate_expression_cases(directory: Path, per_class: int) -> Iterator[Case]:
    dataset = simulate_dataset(per_class, per_class, 20_000)
    counts, numbers = dataset.counts.rename_axis("gene"), np.arange(2 * per_class)
    sheet = dataset.sheet.assign(batch=numbers % 3, day=numbers % per_class // 2)
    sheet.to_csv(directory / "sheet.csv")
    counts.to_csv(directory / "counts.csv")
    arguments = {
        "matrix": directory / "counts.csv",
        "samples": directory / "sheet.csv",
        "reference": "a",
        "test": "b",
    }
    yield Case("Segregation", "segregation", arguments)
    yield Case("… in blocks", "segregation", arguments | {"block": "batch"})
    yield Case("Study", "study", arguments)
    yield Case("… with report and workbook", "study", arguments, report=True)
    files = {"matrix": arguments["matrix"], "samples": arguments["samples"]}
    yield Case("… of a time course", "study", files | {"by": "class", "time": "day"})
    yield Case("Quality control", "qc", files | {"by": "class"})
    yield Case("Training on a trait", "training", files | {"by": "day", "continuous": ["day"]})
    yield (case := Case("Training on classes", "training", files | {"by": "class"}))
    case.run_in_process(directory / "model")
    classification = {
        "matrix": arguments["matrix"],
        "classifier": directory / "model/classifier.zip",
    }
    yield Case("Classification", "classification", classification)


def generate_dry_run_cases(segregation: Case) -> Iterator[Case]:
    """Yield dry runs of `segregation`, with its matrix in three file formats."""
    arguments = segregation.arguments
    directory, counts = arguments["matrix"].parent, pd.read_csv(arguments["matrix"], index_col=0)
    counts.to_excel(directory / "counts.xlsx")
    anndata.AnnData(counts.T).write_h5ad(directory / "counts.h5ad")
    for suffix in ("csv", "xlsx", "h5ad"):
        matrix = {"matrix": directory / f"counts.{suffix}"}
        yield Case(f"Check, .{suffix}", "segregation", arguments | matrix, dry_run=True)


def generate_comparison_cases(directory: Path, items: int, repeats: int) -> Iterator[Case]:
    for name, table in zip("ab", simulate_pair(items), strict=True):
        table.values.round(4).rename_axis("item").to_csv(directory / f"{name}.csv")
        pd.DataFrame({"label": table.labels}).rename_axis("item").to_csv(
            directory / f"of_{name}.csv"
        )
    tables: dict[str, Any] = {"datasets": [directory / f"{name}.csv" for name in "ab"]}
    labels = {f"labels_{name}": directory / f"of_{name}.csv" for name in "ab"}
    yield Case("Comparison, with labels", "comparison", tables | labels)
    yield Case("… without", "comparison", tables)
    files = [directory / f"study{seed}.h5ad" for seed in range(1, 6)]
    for seed, path in enumerate(files, 1):
        write_simulated(path, max(items // 5, 500), 20_000, 1500, seed)
    yield Case("… of five .h5ad", "comparison", {"datasets": files, "labels": "cell_type"})
    yield Case("Calibration", "calibration", {"repeats": repeats})


def generate_cell_cases(directory: Path, cell_count: int) -> Iterator[Case]:
    strata.write_simulated(path := directory / "cells.h5ad", cell_count, 20_000, 1500)
    yield Case("Assessment", "assessment", {"dataset": path, "labels": ["cell_type"]})
    columns = {"by": "condition", "stratify_by": "cell_type"}
    yield Case("Stratified study", "study", {"matrix": path, **columns})


def build_enrichment_case(directory: Path, contrast_count: int) -> Case:
    genes, random = simulate_dataset(1, 1, 20_000).counts.index, np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(contrast_count), genes], names=["contrast", "gene"])
    z = random.normal(0, 2, len(index))
    table = pd.DataFrame({"log2FoldChange": z / 4, "pvalue": 2 * ndtr(-abs(z))}, index)
    table.rename("c{}".format, level="contrast").to_csv(path := directory / "genes.csv")
    return Case("Enrichment", "enrichment", {"genes": path})


def generate_analysis_cases(directory: Path, size: Size) -> Iterator[Case]:
    yield from generate_expression_cases(directory, size.samples_per_class)
    yield build_enrichment_case(directory, size.contrast_count)
    yield from generate_cell_cases(directory, size.item_count)
    yield from generate_comparison_cases(directory, size.item_count, size.calibration_repeats)


def measure_typical_seconds(work: Callable[[], object]) -> float:
    if (seconds := measure_seconds(work)) > MAX_REPEATED_SECONDS:
        return seconds
    return statistics.median([seconds, measure_seconds(work), measure_seconds(work)])


def measure_case(case: Case | Batch, server: str, client: Client, out: Path) -> str:
    peaks = []
    runners: list[Callable[[], object]] = [
        partial(case.run_in_process, out),
        partial(case.run_over_http, client, out),
        lambda: peaks.append(measure_peak_bytes(case.build_command(server, out))),
    ]
    cells = [f"{measure_typical_seconds(runner):.2f}" for runner in runners]
    return f"{' / '.join(cells)} | {max(peaks) / 1e9:.2f}"


def measure_speed(data: Path | None) -> None:
    rows: dict[str, list[str]] = {}
    warm_up_kernels()
    with (
        TemporaryDirectory() as scratch,
        run_background_service(Path(scratch, "service"), 2) as service,
        Client(service.url) as client,
    ):
        directory = Path(scratch)
        for size in SIZES:
            analyses = list(generate_analysis_cases(directory, size))
            cases: list[Case | Batch] = [
                *analyses,
                *generate_dry_run_cases(analyses[0]),
                build_batch_case(directory, size.batch_job_count),
            ]
            for case in cases:
                cell = measure_case(case, service.url, client, directory / "out")
                rows.setdefault(case.name, []).append(cell)
    print("\n| Seconds: in process / HTTP / cold command | Small | GB | Large | GB |")
    print("|---|---|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")
